"""The contracts between a density, a sampler and a run. A chain is an immutable state."""

import math
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from comparisons.models.networks import Parameters
from hierarchy.numerics.arrays import Array


class Point(NamedTuple):
    potential: Array  # the negative log density
    gradient: Array
    latents: Array  # flattened
    parameters: Parameters


def unflatten_latents(flat: Array, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
    parts = jax.lax.split(flat, [math.prod(shape) for shape in shapes.values()])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


class Density(Protocol):
    """A pytree. ``coordinates`` is any reparametrisation that the density defines, and that leaves it unchanged."""

    def evaluate(self, coordinates: Any, position: Array) -> Point: ...


class Draws(NamedTuple):
    """Each array has a leading axis of draws."""

    parameters: Parameters
    latents: Array
    gradient: Array
    excess_temperature: Array  # a noisy estimate from each draw; 0 for an exact sampler

    @property
    def size(self) -> int:
        return len(self.latents)


def select_draws(draws: Draws, index: Any) -> Draws:
    return jax.tree.map(lambda values: values[index].copy(), draws)


def concatenate_draws(parts: list[Draws]) -> Draws:
    return jax.tree.map(lambda *values: np.concatenate(values), *parts)


class ChainState(Protocol):
    @property
    def gradient_count(self) -> int: ...

    @property
    def divergence_count(self) -> int:
        """Since warm-up."""

    @property
    def spacing(self) -> int:
        """The transitions between draws to start with."""


class Sampler[State: ChainState](Protocol):
    def initialize(self, rng: np.random.Generator) -> State:
        """Return a state that is warmed up."""

    def advance(self, state: State, rng: np.random.Generator, draw_count: int, spacing: int) -> tuple[State, Draws]: ...

    def adapt(self, state: State, rng: np.random.Generator, recent: Draws) -> State: ...
