"""Wrappers that give the members of a user's family the contract of the built-in ones.

Arguments are validated and broadcast. With concrete parameters, a formula runs in float64, whether it is written in
NumPy or in ``jax.numpy``, and its result is a NumPy array. The shape of the result is checked.
"""

import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, wraps
from typing import Any

import jax
import numpy as np

from hierarchy.numerics.arrays import Array, as_float_arrays, broadcast_batch, is_traced, namespace, reshape_batch

type Member = Callable[..., Any]

_MOMENTS = ("mean", "center", "epistemic_variance", "aleatoric_variance", "total_variance")
_ENTROPIES = ("predictive_entropy", "expected_entropy", "mutual_information", "differential_entropy")
_POINTWISE_METHODS = ("predictive_log_density", "predictive_cdf", "predictive_quantile", "crps")
_EPISTEMIC_METHODS = ("epistemic_quantile", "epistemic_cdf")


def select_precision(*values: Any) -> AbstractContextManager[Any]:
    """Return a context that enables float64 in JAX, unless ``values`` contain a tracer."""
    return nullcontext() if is_traced(jax.tree.leaves(values)) else jax.enable_x64(True)


def wrap_overrides(family: type) -> None:
    """Replace the interface members that ``family`` defines, or takes from a plain mixin, with their wrappers."""
    for name in (*_MOMENTS, *_ENTROPIES, *_POINTWISE_METHODS, *_EPISTEMIC_METHODS, "from_outputs", "rescaled"):
        owner = next((base for base in family.__mro__ if name in vars(base)), None)
        if owner is family or (owner is not None and not isinstance(owner, type(family))):
            setattr(family, name, _wrap_member(family, name, vars(owner)[name]))


def _wrap_member(family: type, name: str, member: Any) -> Any:
    if name in _MOMENTS + _ENTROPIES:
        if inspect.isfunction(member):
            raise TypeError(f"{family.__name__}.{name} must be a property; add `@property` above its definition.")
        if isinstance(member, property | cached_property):
            getter: Any = member.fget if isinstance(member, property) else member.func
            return property(_wrap_property(name, getter))
        return member
    if name == "from_outputs":
        if not isinstance(member, classmethod | staticmethod):
            raise TypeError(f"{family.__name__}.from_outputs must be a classmethod; add `@classmethod`.")
        return type(member)(_wrap_precision(member.__func__))
    if name == "rescaled":
        return _wrap_precision(member)
    return (_wrap_pointwise if name in _POINTWISE_METHODS else _wrap_epistemic)(name, member)


def _wrap_precision(function: Member) -> Member:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with select_precision(args, kwargs):
            return function(*args, **kwargs)

    return call


def _wrap_property(name: str, getter: Member) -> Member:
    @wraps(getter)
    def get_value(self: Any) -> Array:
        if "_layout" not in vars(self):  # the constructor is still running, and has selected the precision
            return getter(self)
        with select_precision(self):
            (value,) = as_float_arrays(getter(self))
        if name == "mean":  # it defines the shapes
            return value[()]
        return _validate_result(self, name, value, np.shape(self.mean) if name in _MOMENTS else self.batch_shape)

    return get_value


def _wrap_pointwise(name: str, method: Member) -> Member:
    """The formula receives one point for each row. Extra axes of the points become extra rows."""

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Array:
        point, *others = _get_positional_arguments(method, self, args, kwargs)
        point = self._validate_point(name, point)
        shape = np.broadcast_shapes(point.shape, self.batch_shape)
        rows, point = self, namespace(point).broadcast_to(point, shape)
        if shape != self.batch_shape:
            rows = reshape_batch(broadcast_batch(self, self.batch_shape, shape), shape, (math.prod(shape),))
            point = point.reshape(-1)
        with select_precision(rows, point):
            (value,) = as_float_arrays(method(rows, point, *others))
        return _validate_result(self, name, value, point.shape).reshape(shape)[()]

    return call


def _wrap_epistemic(name: str, method: Member) -> Member:
    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Array:
        points, *others = _get_positional_arguments(method, self, args, kwargs)
        points, *others = self._validate_epistemic_arguments(name, points, *others)
        shape = (len(points), *self.batch_shape, *map(len, others))
        with select_precision(self, points):
            (value,) = as_float_arrays(method(self, points.reshape(-1) if "quantile" in name else points, *others))
        return _validate_result(self, name, value, shape)

    return call


def _get_positional_arguments(
    method: Member, instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    return inspect.signature(method).bind(instance, *args, **kwargs).args[1:]


def _validate_result(instance: Any, name: str, value: Array, shape: tuple[int, ...]) -> Array:
    if value.shape not in ((), shape):
        raise ValueError(f"{type(instance).__name__}.{name} must have shape {shape}; got {value.shape}.")
    return (value if value.shape == shape else namespace(value).full(shape, value))[()]
