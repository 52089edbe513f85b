"""Dispatch between NumPy and JAX, so that each formula is written once.

Concrete values are computed by NumPy and SciPy in float64, so nothing is compiled and JAX's precision
setting has no effect. Values that JAX is tracing stay in JAX, at their own precision.
"""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy import jax.scipy.special as jax_special
lazy import scipy.special as scipy_special

type Array = Any
"""A NumPy array or a JAX tracer, which share no static type. As an argument, anything array-like."""


def is_traced(*values: Array) -> bool:
    """Whether any value is being traced by ``jit``, ``vmap`` or ``grad``."""
    return any(
        is_traced(*value) if isinstance(value, list | tuple) else isinstance(value, jax.core.Tracer) for value in values
    )


def namespace(*values: Array) -> ModuleType:
    return jnp if is_traced(*values) else np


def special(*values: Array) -> ModuleType:
    return jax_special if is_traced(*values) else scipy_special


def as_float_arrays(*values: Array) -> list[Array]:
    """Return the values in one library and one precision: float64 NumPy, or that of the tracers among them."""
    if not is_traced(*values):
        return [np.asarray(value, dtype=np.float64) for value in values]
    dtype = jnp.result_type(jnp.float32, *(jnp.asarray(value) for value in values if is_traced(value)))
    return [jnp.asarray(value, dtype=dtype) for value in values]


def broadcast_floats(*values: Array) -> list[Array]:
    """``as_float_arrays``, broadcast to one shape."""
    return list(namespace(*values).broadcast_arrays(*as_float_arrays(*values)))


def is_float64(x: Array) -> bool:
    return x.dtype == np.float64


def where(condition: Array, if_true: Array, if_false: Array) -> Array:
    """``where`` in the right library, which returns a scalar for scalars as arithmetic does."""
    return namespace(condition, if_true, if_false).where(condition, if_true, if_false)[()]


def with_jvp(rule: Callable[..., Array]) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Give a function an analytic derivative under JAX, and leave concrete calls to NumPy.

    ``rule(arguments, tangents)`` returns the output's tangent. An argument that is held fixed has the
    tangent ``None``, so that its part need not be traced.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        differentiable = jax.custom_jvp(function)

        def jvp(arguments: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
            nonzero_tangents = [None if isinstance(t, jax.custom_derivatives.SymbolicZero) else t for t in tangents]
            return differentiable(*arguments), rule(arguments, nonzero_tangents)

        differentiable.defjvp(jvp, symbolic_zeros=True)

        @wraps(function)
        def call(*arguments: Array) -> Array:
            return (differentiable if is_traced(*arguments) else function)(*arguments)

        return call

    return decorate


def call_on_host(
    function: Callable[..., Array], shape: tuple[int, ...], *arguments: Array, broadcast: bool = True
) -> Array:
    """Call a NumPy function in float64 from traced code. It must treat leading axes as a batch.

    Without ``broadcast``, an argument that ``vmap`` does not map has length one on the mapped axis.
    """
    dtype = arguments[0].dtype
    # Values are passed as raw 32-bit words. The callback may run on a thread where `jax.enable_x64` is not in force,
    # and JAX would round float64 to float32 there.
    word_count = dtype.itemsize // 4
    words = [jax.lax.bitcast_convert_type(x, jnp.uint32).reshape(*x.shape, word_count) for x in arguments]

    def callback(*words: Array) -> Array:
        values = as_float_arrays(*(np.ascontiguousarray(word).view(dtype)[..., 0] for word in words))
        return np.ascontiguousarray(np.asarray(function(*values), dtype=dtype)[..., None]).view(np.uint32)

    result_type = jax.ShapeDtypeStruct((*shape, word_count), jnp.uint32)
    method = "broadcast_all" if broadcast else "expand_dims"
    result = jax.pure_callback(callback, result_type, *words, vmap_method=method)
    return jax.lax.bitcast_convert_type(result, dtype).reshape(shape)


def broadcast_batch[T](tree: T, batch_shape: tuple[int, ...], shape: tuple[int, ...]) -> T:
    """Broadcast the leading ``batch_shape`` axes of each leaf to ``shape``."""
    return _map_batch(tree, batch_shape, lambda leaf, event: namespace(leaf).broadcast_to(leaf, shape + event))


def reshape_batch[T](tree: T, batch_shape: tuple[int, ...], shape: tuple[int, ...]) -> T:
    """Reshape the leading ``batch_shape`` axes of each leaf to ``shape``."""
    return _map_batch(tree, batch_shape, lambda leaf, event: namespace(leaf).reshape(leaf, shape + event))


def _map_batch[T](tree: T, batch_shape: tuple[int, ...], function: Callable[[Array, tuple[int, ...]], Array]) -> T:
    """Apply ``function(leaf, event_shape)`` to each leaf but the scalars that all rows share."""
    ndim = len(batch_shape)
    return jax.tree.map(lambda leaf: leaf if np.ndim(leaf) < ndim else function(leaf, np.shape(leaf)[ndim:]), tree)
