"""Inspecting a traced JAX program."""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr


def iterate_equations(program: Jaxpr | ClosedJaxpr) -> Iterator[Any]:
    """Yield every equation, with those of nested calls."""
    for equation in program.eqns:
        yield equation
        for value in equation.params.values():
            if isinstance(value, Jaxpr | ClosedJaxpr):
                yield from iterate_equations(value)
