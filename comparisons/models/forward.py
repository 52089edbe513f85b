"""Forward passes in blocks of a fixed shape: memory stays bounded, and new sizes compile nothing."""

from dataclasses import dataclass
from itertools import product
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from comparisons.models.networks import Architecture, Parameters
from comparisons.models.wide_network import WideNetwork
from comparisons.runtime.compilation import jit_compile
from comparisons.runtime.threads import map_in_threads
from hierarchy.numerics.arrays import Array

_BLOCK_ROWS, _BLOCK_DRAWS = 512, 32


class Forward(Protocol):
    """A pytree that is called as an ``Architecture`` is."""

    @property
    def output_count(self) -> int: ...

    def __call__(self, parameters: Parameters, features: Array) -> Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinearizedNetwork:
    network: Architecture
    center: Parameters

    @property
    def output_count(self) -> int:
        return self.network.output_count

    def __call__(self, parameters: Parameters, features: Array) -> Array:
        change = jax.tree.map(jnp.subtract, parameters, self.center)
        return jnp.add(*jax.jvp(lambda point: self.network(point, features), (self.center,), (change,)))


def pad_rows(array: np.ndarray, length: int) -> np.ndarray:
    """Return the array with zeros added along its first axis."""
    if len(array) == length:
        return array
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def count_draws(draws: Parameters) -> int:
    return len(next(iter(draws.values())))


def stack_draws(draws: list[Parameters]) -> Parameters:
    return {name: np.stack([parameters[name] for parameters in draws]) for name in draws[0]}


@jit_compile
def _compute_block(forward: Forward, draws: Parameters, features: Array) -> Array:
    if isinstance(forward, WideNetwork):
        return forward.apply_draws(draws, features)
    return jax.lax.map(lambda parameters: forward(parameters, features.T), draws)


def compute_outputs(forward: Forward, draws: Parameters, features: np.ndarray) -> np.ndarray:
    """Return outputs shaped (rows, draws, outputs), of the features' dtype."""
    draw_count = count_draws(draws)
    block_draws = 1 if draw_count == 1 else _BLOCK_DRAWS
    block_rows = 4 * _BLOCK_ROWS if draw_count == 1 and len(features) > 4 * _BLOCK_ROWS else _BLOCK_ROWS
    outputs = np.empty((len(features), draw_count, forward.output_count), features.dtype)

    def fill_block(start: tuple[int, int]) -> None:
        rows, selected = slice(start[0], start[0] + block_rows), slice(start[1], start[1] + block_draws)
        parameters = {name: pad_rows(values[selected], block_draws) for name, values in draws.items()}
        block = np.asarray(_compute_block(forward, parameters, pad_rows(features[rows], block_rows)))
        destination = outputs[rows, selected]
        destination[:] = block.transpose(2, 0, 1)[: destination.shape[0], : destination.shape[1]]

    map_in_threads(fill_block, product(range(0, len(features), block_rows), range(0, draw_count, block_draws)))
    return outputs
