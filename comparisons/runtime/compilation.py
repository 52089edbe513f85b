"""Compiling with the options that this library needs, without changing JAX's global settings."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
import numpy as np

CPU_OPTIONS: dict[str, Any] = {
    # With every core busy, loops built with these fusions leak hundreds of MB a second in JAX 0.12.2.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Halves the time of a gradient where the processor has AVX-512, and is ignored where it does not.
    "xla_cpu_prefer_vector_width": 512,
}


def _are_supported(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda value: value, compiler_options=options).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def select_compiler_options() -> dict[str, Any]:
    """Return those of ``CPU_OPTIONS`` that this release of JAX has, since it raises on any other."""
    if _are_supported(CPU_OPTIONS):
        return CPU_OPTIONS
    return {name: value for name, value in CPU_OPTIONS.items() if _are_supported({name: value})}


def jit_compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """``jax.jit`` for a function that is called from Python. Pass data as arguments, so that it compiles once."""
    get_compiled = cache(lambda: jax.jit(function, compiler_options=select_compiler_options()))
    return wraps(function)(lambda *arguments: get_compiled()(*arguments))


def is_accelerated() -> bool:
    """A GPU is fastest with few large operations, and a CPU with ones that fit in its cache."""
    return jax.device_put(0).device.platform != "cpu"
