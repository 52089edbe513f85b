"""Equally weighted quasi-Monte Carlo draws of one site of a distribution's model.

Every row gets the same points and every block has the same shape, so a row's draws do not depend on the other rows.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import qmc

from hierarchy.numerics.arrays import Array, reshape_batch
from hierarchy.simulation.handler import UnweightedQuasiRandom
from hierarchy.simulation.tracing import MAX_DIMENSION_COUNT, SOBOL_BITS, RowModel, Simulable, split_model

_BLOCK_SIZE = 2**19
_MAX_BLOCK_ROW_COUNT = 128
_SEED = 0


class DrawBlock(NamedTuple):
    """Consecutive rows of the flattened batch. The last block is padded by repeating its last row."""

    indices: Array
    rows: Any
    draws: Array
    """Shaped (rows, draws, *event)."""


def sample_blocks(distribution: Simulable, site: str, draw_count: int) -> Iterator[DrawBlock]:
    """Yield ``draw_count`` draws of ``site`` for each row. ``draw_count`` is a power of two."""
    family_name, row_count = type(distribution).__name__, math.prod(distribution.batch_shape)
    rows = reshape_batch(distribution, distribution.batch_shape, (row_count,))
    model, leaves = split_model(rows)
    if row_count == 0:
        return
    sample, block_row_count = _compile_sampler(model, site, draw_count, *_inspect_model(model))
    for start in range(0, row_count, block_row_count):
        indices = np.arange(start, start + block_row_count).clip(max=row_count - 1)
        with jax.enable_x64(True):
            draws = np.asarray(sample([leaf[indices] for leaf in leaves]), dtype=np.float64)
        if (is_nan := np.isnan(draws).reshape(len(draws), -1).any(axis=1)).any():
            raise ValueError(f"Site {site!r} of {family_name}.model has nan draws at row {indices[is_nan][0]}.")
        yield DrawBlock(indices, rows[indices], draws)


def _inspect_model(model: RowModel) -> tuple[int, bytes]:
    """Return the number of coordinates that the model uses, and a digest of its computation.

    A model may read a class attribute or a global variable, so the class alone cannot key a compiled sampler.
    """
    dimension_counts = []

    def run_model(leaves: list[Array], point: Array) -> list[Array]:
        messages, used = model.trace(leaves, partial(UnweightedQuasiRandom, point=point), jax.random.key(0))
        dimension_counts.append(used)
        return [message["value"] for message in messages.values()]

    with jax.enable_x64(True):
        jaxpr = jax.make_jaxpr(run_model)(list(model.leaf_types), np.full(MAX_DIMENSION_COUNT, 0.5))
    digest = hashlib.sha256(str(jaxpr).encode())
    for constant in jaxpr.consts:
        digest.update(np.asarray(constant).tobytes())
    return dimension_counts[0], digest.digest()


@lru_cache(maxsize=32)
def _compile_sampler(
    model: RowModel, site: str, draw_count: int, dimension_count: int, _digest: bytes
) -> tuple[Callable[[list[Array]], Array], int]:
    """Return a function from the leaves of a block to its draws, and the number of rows in a block."""
    points = qmc.Sobol(dimension_count, bits=SOBOL_BITS, rng=_SEED).random(draw_count) + 0.5 ** (SOBOL_BITS + 1)
    draw_size = math.prod(dict(model.site_shapes)[site])
    row_count = min(max(_BLOCK_SIZE // (draw_count * draw_size), 1), _MAX_BLOCK_ROW_COUNT)

    def sample_once(leaves: list[Array], point: Array, key: Array) -> Array:
        messages, _ = model.trace(leaves, partial(UnweightedQuasiRandom, point=point), key)
        return jnp.asarray(messages[site]["value"])

    def sample_block(leaves: list[Array]) -> Array:
        keys = jax.random.split(jax.random.key(_SEED), draw_count)
        sample_row = jax.vmap(sample_once, in_axes=(None, 0, 0))
        return jax.vmap(sample_row, in_axes=(0, None, None), axis_size=row_count)(leaves, points, keys)

    block_types = [jax.ShapeDtypeStruct((row_count, *leaf.shape), leaf.dtype) for leaf in model.leaf_types]
    with jax.enable_x64(True):
        return jax.jit(sample_block).lower(block_types).compile(), row_count
