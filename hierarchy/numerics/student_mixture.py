"""Equal-weight mixtures of Student-t distributions, in NumPy. Arguments are shaped (rows, components) and (rows,).

Components are given by their variances, so the degrees of freedom are above 2.
"""

import numpy as np
lazy from scipy.optimize import elementwise
lazy from scipy.special import ndtri, stdtr, stdtrit

from hierarchy.numerics import student
from hierarchy.numerics.arrays import Array
from hierarchy.numerics.mixture import log_mean_exp

_MIN_CELL_COUNT, _MIN_POINT_COUNT = 64, 4096  # for each component, and for the mixture


def _compute_width(variance: Array, degrees_of_freedom: Array) -> Array:
    """Return the scale of ``student``'s z, which is t/√ν."""
    return np.sqrt(variance * (degrees_of_freedom - 2))


def log_density(mu: Array, variance: Array, degrees_of_freedom: Array, y: Array) -> Array:
    width = _compute_width(variance, degrees_of_freedom)
    return log_mean_exp(student.log_density((y[:, None] - mu) / width, degrees_of_freedom / 2) - np.log(width))


def cdf(mu: Array, variance: Array, degrees_of_freedom: Array, y: Array) -> Array:
    scale = _compute_width(variance, degrees_of_freedom) / np.sqrt(degrees_of_freedom)
    return stdtr(degrees_of_freedom, (y[:, None] - mu) / scale).mean(axis=-1)


def quantile(mu: Array, variance: Array, degrees_of_freedom: Array, q: Array) -> Array:
    """The root lies among the components' quantiles. It is found in the lower tail, on the probit scale."""
    sign, tail = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
    mu, levels = sign[:, None] * mu, tail.clip(1e-300)
    # A Student-t's lower quantile lies between the normal's and that of the fewest degrees of freedom.
    scale = _compute_width(variance, degrees_of_freedom) / np.sqrt(degrees_of_freedom)
    low = (mu + scale * stdtrit(degrees_of_freedom.min(axis=-1), levels)[:, None]).min(axis=-1)
    high = (mu + scale * ndtri(levels)[:, None]).max(axis=-1)
    unit = scale.min(axis=-1)

    def compute_residual(offset: Array, rows: Array) -> Array:
        probability = cdf(mu[rows], variance[rows], degrees_of_freedom[rows], high[rows] + unit[rows] * offset)
        return ndtri(probability.clip(1e-307, 1 - 1e-16)) - ndtri(levels[rows])

    bracket, tolerances = ((low - high) / unit - 1, 1.0), {"fatol": 1e-9, "xatol": 1e-9}
    offset = elementwise.find_root(compute_residual, bracket, args=(np.arange(len(q)),), tolerances=tolerances).x
    return sign * np.where(tail > 0, high + unit * offset, -np.inf)


def _compute_cell_means(degrees_of_freedom: Array, cell_count: int) -> Array:
    """Return the mean of z within each of ``cell_count`` equally probable cells, on the last axis."""
    edges = stdtrit(degrees_of_freedom, np.arange(1, cell_count) / cell_count) / np.sqrt(degrees_of_freedom)
    upper_means = np.exp(student.log_density(edges, degrees_of_freedom / 2)) * (1 + edges**2) / (degrees_of_freedom - 1)
    return -cell_count * np.diff(upper_means, prepend=0, append=0)


def _compute_half_mean_difference(sorted_points: Array) -> Array:
    count = sorted_points.shape[-1]
    return sorted_points @ (2 * np.arange(count) + 1 - count) / count**2


def crps(mu: Array, variance: Array, degrees_of_freedom: Array, y: Array) -> Array:
    """The components' mean CRPS, less the excess of ½E|X − X′| in the mixture over that within a component.

    The first is exact. The excess is taken on cells of each component, whose errors nearly cancel.
    """
    width, cell_count = (
        _compute_width(variance, degrees_of_freedom),
        max(_MIN_CELL_COUNT, _MIN_POINT_COUNT // mu.shape[-1]),
    )
    residuals, scores = mu - y[:, None], np.empty(len(y))
    component_scores = (width * student.crps(residuals / width, degrees_of_freedom / 2)).mean(axis=-1)
    distinct, codes = np.unique(degrees_of_freedom, return_inverse=True)  # rows usually share their draws' values
    cells = _compute_cell_means(distinct[:, None], cell_count)
    for row, (centers, widths, row_codes) in enumerate(zip(residuals, width, codes, strict=True)):
        points = centers[:, None] + widths[:, None] * cells[row_codes]
        excess = (
            _compute_half_mean_difference(np.sort(points, axis=None)) - _compute_half_mean_difference(points).mean()
        )
        scores[row] = component_scores[row] - excess
    return scores
