"""The fields of a family: how they are declared, and which of them are pytree leaves."""

import annotationlib
import inspect
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from hierarchy import validation
from hierarchy.numerics.arrays import Array, is_traced, namespace


class Layout(NamedTuple):
    """The static part of a distribution's pytree."""

    parameter_names: tuple[str, ...]
    constants: tuple[tuple[str, Any], ...]
    batch_leaf_index: int
    """The leaf that gives the batch shape, once its last ``event_ndim`` axes are removed."""
    event_ndim: int


class InstanceField:
    """Hides an inherited property, so that a family can store a field of that name, such as ``mean``."""

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"A field of {owner.__name__} was read before it was assigned.")


def get_field_annotations(family: type) -> dict[str, str]:
    """Return the source text of each field's annotation, base classes first."""
    annotations: dict[str, str] = {}
    for base in reversed(family.__mro__):
        annotations |= vars(base).get("_field_annotations", {})
        annotations |= annotationlib.get_annotations(base, format=annotationlib.Format.STRING)
    return {name: text for name, text in annotations.items() if "ClassVar" not in text}


def build_signature(family: Any) -> inspect.Signature:
    """Return the signature that a dataclass with the annotated fields of ``family`` would have."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    defaults = {name: getattr(family, name, empty) for name in family._field_annotations}
    return inspect.Signature([inspect.Parameter(name, kind, default=value) for name, value in defaults.items()])


def bind_fields(family: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Match constructor arguments to the annotated fields of ``family``."""
    try:
        bound = build_signature(family).bind(*args, **kwargs)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{family.__name__} has the fields {list(family._field_annotations)}: {error}.") from None
    bound.apply_defaults()
    return bound.arguments


def get_assigned_fields(instance: object) -> dict[str, Any]:
    """Return the attributes in ``__dict__`` and ``__slots__``."""
    state: Any = object.__getstate__(instance)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    return (attributes or {}) | slots


def convert_field(name: str, value: Any, annotation: str) -> Any:
    """Return ``value`` with its numeric content as read-only float64 arrays.

    Tracers, booleans and values that are not numeric are unchanged. So is an integer, unless ``annotation`` gives
    the field another type.
    """
    if isinstance(value, Integral) and annotation.removesuffix(" | None") in ("", "int"):
        return value

    def convert_leaf(leaf: Any) -> Any:
        is_numeric = isinstance(leaf, Real) or hasattr(leaf, "__array__") or _is_number_sequence(leaf)
        if not is_numeric or is_traced(leaf) or np.asarray(leaf).dtype.kind in "bSU":
            return leaf
        return validation.validate_array(name, leaf, validation.NUMBER)

    return jax.tree.map(convert_leaf, value, is_leaf=_is_number_sequence)


def split_fields(
    family_name: str, fields: dict[str, Any], batch_shape: tuple[int, ...]
) -> tuple[dict[str, Any], Layout]:
    """Return the fields that hold arrays, broadcast to ``batch_shape``, and a layout with the others as constants."""
    parameters, constants = {}, {}
    for name, value in fields.items():
        leaves = jax.tree.leaves(value)
        if batch_shape and isinstance(value, np.ndarray) and value.ndim == 0:
            constants[name] = value[()]
        elif any(isinstance(leaf, np.ndarray | jax.Array) for leaf in leaves):
            label = f"{family_name}.{name}"
            parameters[name] = jax.tree.map(lambda leaf, label=label: _broadcast_leaf(label, leaf, batch_shape), value)
        else:
            constants[name] = value
    ndims = [np.ndim(leaf) for leaf in jax.tree.leaves(list(parameters.values()))] or [0]
    if max(ndims) < len(batch_shape):
        raise ValueError(f"{family_name}.mean has batch shape {batch_shape}, but no parameter has that shape.")
    layout = Layout(tuple(parameters), tuple(constants.items()), int(np.argmax(ndims)), max(ndims) - len(batch_shape))
    return parameters, layout


def _is_number_sequence(value: Any) -> bool:
    is_sequence = type(value) in (list, tuple) and len(value) > 0
    return is_sequence and all(isinstance(item, Real) or _is_number_sequence(item) for item in value)


def _broadcast_leaf(label: str, leaf: Array, batch_shape: tuple[int, ...]) -> Array:
    shape = np.shape(leaf)
    if not shape or shape[: len(batch_shape)] == batch_shape:
        return leaf
    if shape[: len(batch_shape)] != (1,) * len(batch_shape):
        raise ValueError(
            f"The leading axes of {label} must be the batch shape {batch_shape}, which `mean` determines; got shape "
            f"{shape}. Broadcast it, or make an array that all rows share a class attribute."
        )
    return namespace(leaf).broadcast_to(leaf, batch_shape + shape[len(batch_shape) :])
