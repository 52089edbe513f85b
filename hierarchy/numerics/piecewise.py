"""A density for each row as a piecewise polynomial, fitted by adaptive Gauss–Lobatto quadrature."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import legendre

from hierarchy.numerics.arrays import Array

_NODES = np.array([-1, -0.7650553239294647, -0.2852315164806451, 0.2852315164806451, 0.7650553239294647, 1])
_WEIGHTS = 2 / (30 * legendre.legval(_NODES, [0, 0, 0, 0, 0, 1]) ** 2)
_VALUES_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, 5)).T
_VALUES_TO_ANTIDERIVATIVE = legendre.legint(_VALUES_TO_COEFFICIENTS, lbnd=-1, axis=1)
_VALUES_TO_NODE_INTEGRALS = _VALUES_TO_ANTIDERIVATIVE @ legendre.legvander(_NODES, 6).T

_INTERVAL_TOLERANCE = 1e-6
_SPLITS_PER_ROUND, _MAX_ROUND_COUNT = 4, 100


class PiecewiseDensity(NamedTuple):
    """Adjacent intervals, shaped (rows, intervals). The methods take and return arrays shaped (rows, points)."""

    low: Array
    high: Array
    values: Array
    """The density at each interval's nodes, times half its width."""

    @classmethod
    def from_knots(cls, density: Callable[[Array], Array], knots: Array) -> Self:
        """Fit ``density``, which maps (rows, points) to the same shape, between the sorted ``knots`` of each row."""

        def evaluate(low: Array, high: Array) -> Array:
            nodes = _compute_nodes(low, high)
            return density(nodes.reshape(len(low), -1)).reshape(nodes.shape) * (high - low)[..., None] / 2

        low, high, rows = knots[:, :-1].copy(), knots[:, 1:].copy(), np.arange(len(knots))[:, None]
        values = evaluate(low, high)
        for _ in range(_MAX_ROUND_COUNT):
            errors = abs(values @ _VALUES_TO_COEFFICIENTS[:, -2:]).sum(axis=-1)
            worst = np.argsort(-errors, axis=1, kind="stable")[:, :_SPLITS_PER_ROUND]
            needs_split = errors[rows, worst] > _INTERVAL_TOLERANCE
            if not needs_split.any():
                break
            # An accurate interval gains an empty neighbour, so that a row does not depend on the other rows.
            start, stop = low[rows, worst], high[rows, worst]
            middle = np.where(needs_split, (start + stop) / 2, stop)
            left, right = np.split(evaluate(np.hstack([start, middle]), np.hstack([middle, stop])), 2, axis=1)
            high[rows, worst], values[rows, worst] = middle, left
            low, high, values = np.hstack([low, middle]), np.hstack([high, stop]), np.hstack([values, right])
        order = np.lexsort((high, low), axis=1)
        return cls(low[rows, order], high[rows, order], values[rows, order])

    @property
    def cumulative_mass(self) -> Array:
        """The integral up to the start of each interval, and then the total. It is not normalised."""
        return np.cumulative_sum(self.values @ _WEIGHTS, axis=1, include_initial=True)

    def integrate(self, y: Array) -> Array:
        """Return the integral of the density up to ``y``, not normalised."""
        index = self._find_intervals(self.high, y)
        low, high = self.low[index], self.high[index]
        position = 2 * (np.clip(y, low, high) - low) / np.where(high > low, high - low, 1) - 1
        return self.cumulative_mass[index] + legendre.legval(position, self._get_antiderivative(index), tensor=False)

    def cdf(self, y: Array) -> Array:
        probability = (self.integrate(y) / self.cumulative_mass[:, -1:]).clip(0, 1)
        return np.where(np.isinf(y), y > 0, probability)

    def quantile(self, q: Array) -> Array:
        cumulative = self.cumulative_mass
        mass = q * cumulative[:, -1:]
        index = self._find_intervals(cumulative[:, 1:], mass)
        antiderivative, remainder, position = self._get_antiderivative(index), mass - cumulative[index], 0 * mass
        for step in 0.5 ** np.arange(1, 41):  # bisection on [−1, 1]
            position += np.where(legendre.legval(position, antiderivative, tensor=False) < remainder, step, -step)
        y = self.low[index] + (self.high[index] - self.low[index]) * (position + 1) / 2
        return np.select([q == 0, q == 1], [-np.inf, np.inf], y)

    def crps(self, y: Array) -> Array:
        """Return 2E[([X > y] − F(X))(X − y)], which is finite wherever the CRPS is."""
        cumulative, nodes = self.cumulative_mass, _compute_nodes(self.low, self.high)
        total = cumulative[:, -1, None, None]
        cdf = (cumulative[:, :-1, None] + self.values @ _VALUES_TO_NODE_INTEGRALS) / total
        weights = self.values * _WEIGHTS / total
        residuals = (nodes - column[:, None, None] for column in y.T)
        return np.stack([2 * (weights * ((r > 0) - cdf) * r).sum(axis=(1, 2)) for r in residuals], axis=1)

    def _find_intervals(self, upper_bounds: Array, points: Array) -> tuple[Array, Array]:
        columns = np.array([np.searchsorted(*row) for row in zip(upper_bounds[:, :-1], points, strict=True)])
        return np.arange(len(points))[:, None], columns

    def _get_antiderivative(self, index: tuple[Array, Array]) -> Array:
        return np.moveaxis(self.values[index] @ _VALUES_TO_ANTIDERIVATIVE, -1, 0)


def _compute_nodes(low: Array, high: Array) -> Array:
    return low[..., None] + (high - low)[..., None] * (_NODES + 1) / 2
