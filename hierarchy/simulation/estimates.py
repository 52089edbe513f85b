"""The members of a distribution that default to simulation of its model."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from hierarchy.numerics.arrays import Array, is_traced
from hierarchy.numerics.piecewise import PiecewiseDensity
from hierarchy.simulation.sampling import sample_blocks
from hierarchy.simulation.tracing import Simulable

_DRAW_COUNT = 2**12
_KNOT_DRAW_COUNT = 2**10
_KNOT_RANKS = np.unique((special.ndtr(np.linspace(-3.2, 3.2, 33)) * _KNOT_DRAW_COUNT).astype(int))
_TAIL_OFFSETS = 3.0 ** np.arange(-2, 14)  # in units of the range of the draws
_MASS_TOLERANCE = 0.01


def reduce_site_draws(
    distribution: Simulable,
    site: str,
    reduce: Callable[[Array, Array], Array],
    points: Array,
    class_indices: Array | None = None,
) -> Array:
    """Return ``reduce(draws, points)`` for the draws of ``site``, shaped `(points, *batch, quantities)`."""
    row_count, quantity_count = math.prod(distribution.batch_shape), 1 if class_indices is None else len(class_indices)
    shape = (len(points), *distribution.batch_shape, quantity_count)
    points = np.broadcast_to(points, shape).reshape(len(points), row_count, quantity_count)
    result = np.empty(points.shape)
    for block in sample_blocks(distribution, site, _DRAW_COUNT):
        draws = block.draws[..., None] if class_indices is None else block.draws[..., class_indices]
        result[:, block.indices] = reduce(draws, points[:, block.indices])
    return result.reshape(shape)


def estimate_entropy_fractions(distribution: Simulable) -> Array:
    """Return the fractions of the predictive entropy that are E[H(p)] and E[KL(p ‖ p̂)], shaped (2, *batch).

    Each is estimated from terms that are not negative, so the smaller one keeps its relative precision.
    """
    parts = np.empty((2, math.prod(distribution.batch_shape)))
    for block in sample_blocks(distribution, "probs", _DRAW_COUNT):
        draws = np.ascontiguousarray(block.draws.swapaxes(1, 2)).clip(np.finfo(float).tiny)
        mean, log_draws = draws.mean(axis=-1, keepdims=True), np.log(draws)
        divergence = (draws * (log_draws - np.log(mean)) - (draws - mean)).sum(axis=(1, 2))
        parts[:, block.indices] = np.maximum([-(draws * log_draws).sum(axis=(1, 2)), divergence], 0)
    return (parts / parts.sum(axis=0)).reshape(2, *distribution.batch_shape)


def fit_predictive_densities(distribution: Simulable) -> Iterator[tuple[Array, PiecewiseDensity]]:
    """Yield row indices and those rows' predictive densities. Simulated observations supply the initial knots."""
    for block in sample_blocks(distribution, "observation", _KNOT_DRAW_COUNT):

        def compute_density(points: Array, rows: Any = block.rows) -> Array:
            with np.errstate(all="ignore"):  # the outer knots may be outside the support
                density = np.exp(rows.predictive_log_density(points.T).T)
            return np.where(np.isfinite(density), density, 0)

        knots = np.sort(block.draws, axis=1)[:, _KNOT_RANKS].clip(-1e290, 1e290)
        offsets = (knots[:, -1:] - knots[:, :1]) * _TAIL_OFFSETS
        knots = np.hstack([knots[:, :1] - offsets[:, ::-1], knots, knots[:, -1:] + offsets])
        density, indices = PiecewiseDensity.from_knots(compute_density, knots), np.unique(block.indices)
        yield indices, PiecewiseDensity(*(array[: len(indices)] for array in density))


def integrate_predictive(
    distribution: Simulable, evaluate: Callable[[PiecewiseDensity, Array], Array], points: Array
) -> Array:
    """Return ``evaluate(density, points)``, with ``points`` broadcast against the batch."""
    family_name, batch_shape = type(distribution).__name__, distribution.batch_shape
    if is_traced(points):
        raise TypeError(f"A simulated member of {family_name} cannot take a traced argument; override it.")
    row_count = math.prod(batch_shape)
    points, row_indices = np.broadcast_arrays(points, np.arange(row_count).reshape(batch_shape))
    result = np.empty(points.shape)
    if points.size == 0:
        return result
    point_indices = np.argsort(row_indices, axis=None, kind="stable").reshape(row_count, -1)
    for indices, density in fit_predictive_densities(distribution):
        mass = density.cumulative_mass[:, -1]
        if (is_invalid := ~(abs(mass - 1) <= _MASS_TOLERANCE)).any():
            raise ValueError(
                f"{family_name}.predictive_log_density must integrate to 1 over the observations of `model`; got "
                f"{mass[is_invalid][0]:.4g} at row {indices[is_invalid][0]}. Compare the two with `hierarchy.verify`."
            )
        result.flat[point_indices[indices]] = evaluate(density, points.flat[point_indices[indices]])
    return result[()]
