"""Fast gamma quantiles, from which every Dirichlet, Beta, Student-t and inverse gamma draw is computed."""

from functools import cache, lru_cache

import jax.numpy as jnp
import numpy as np
from scipy import interpolate, special

from hierarchy.numerics.arrays import Array

_MAX_Z = 9.0
"""Normal scores are clipped to this, which moves a mass of 1e-19."""

_INTERVAL_COUNT = 256
_SPLINE_TOLERANCE = 1e-8  # as a fraction of the distribution's width

_GRID_SIZE, _GRID_MAX_LOG_SHAPE, _GRID_MAX_Z = 385, 14.0, 6.0


def log_gamma_quantile(shape: Array, z: Array) -> Array:
    """log x, where P(Gamma(shape) ≤ x) = Φ(z). Draws are on the first axis.

    SciPy needs a third of a microsecond for each. A shape that all draws share is tabulated instead.
    """
    z = np.clip(z, -_MAX_Z, _MAX_Z)
    if z.ndim == 0 or len(shape) == len(z):
        return _compute_exact_quantile(shape, z)
    coefficients, is_accurate = _fit_splines(shape.tobytes())
    position = (z + _MAX_Z) * (_INTERVAL_COUNT / (2 * _MAX_Z))
    interval = np.minimum(position.astype(np.intp), _INTERVAL_COUNT - 1)
    offset = (position - interval) * (2 * _MAX_Z / _INTERVAL_COUNT)
    index = interval * shape.size + np.arange(shape.size).reshape(shape.shape)
    result = coefficients[0].take(index)
    for coefficient in coefficients[1:]:
        result *= offset
        result += coefficient.take(index)
    if not is_accurate.all():
        shape, z, is_inaccurate = np.broadcast_arrays(shape, z, ~is_accurate.reshape(shape.shape))
        result[is_inaccurate] = _compute_exact_quantile(shape[is_inaccurate], z[is_inaccurate])
    return result


def interpolate_log_gamma_quantile(shape: Array, z: Array) -> Array:
    """Return `log_gamma_quantile` in JAX, by bilinear interpolation in one table that serves every shape."""

    def find_cell(value: Array, limit: float) -> tuple[Array, Array]:
        position = (jnp.clip(value / limit, -1, 1) + 1) * ((_GRID_SIZE - 1) / 2)
        index = jnp.minimum(position.astype(jnp.int32), _GRID_SIZE - 2)
        return index, position - index

    log_shape, table = jnp.log(shape), jnp.asarray(_build_grid())
    (row, row_offset), (column, column_offset) = find_cell(log_shape, _GRID_MAX_LOG_SHAPE), find_cell(z, _GRID_MAX_Z)
    corners = [table.take(row * _GRID_SIZE + column + step, mode="clip") for step in (0, 1, _GRID_SIZE, _GRID_SIZE + 1)]
    lower, upper = (left + column_offset * (right - left) for left, right in (corners[:2], corners[2:]))
    return log_shape + (lower + row_offset * (upper - lower)) * jnp.sqrt(1 + shape) / shape


@cache
def _build_grid() -> Array:
    """Return log(x/a) a/√(1 + a) over log a and z, flattened. It has a limit as a tends to 0 and to infinity."""
    log_shape = np.linspace(-_GRID_MAX_LOG_SHAPE, _GRID_MAX_LOG_SHAPE, _GRID_SIZE)[:, None]
    shape, z = np.exp(log_shape), np.linspace(-_GRID_MAX_Z, _GRID_MAX_Z, _GRID_SIZE)
    return ((_compute_exact_quantile(shape, z) - log_shape) * shape / np.sqrt(1 + shape)).ravel()


@lru_cache(maxsize=2)  # a simulation uses the same shapes in every block
def _fit_splines(shapes: bytes) -> tuple[Array, Array]:
    """Return a spline for each shape, and whether it is accurate halfway between its knots."""
    grid = np.linspace(-_MAX_Z, _MAX_Z, 2 * _INTERVAL_COUNT + 1)
    values = _compute_exact_quantile(np.frombuffer(shapes), grid[:, None])
    spline = interpolate.make_interp_spline(grid[::2], values[::2], k=5, check_finite=False)
    width = values[_INTERVAL_COUNT + 16] - values[_INTERVAL_COUNT - 16]
    is_accurate = abs(spline(grid[1::2]) - values[1::2]).max(axis=0) <= _SPLINE_TOLERANCE * width
    taylor = [spline(grid[:-1:2], order) / special.factorial(order) for order in range(5, -1, -1)]
    return np.reshape(taylor, (len(taylor), -1)), is_accurate


def _compute_exact_quantile(shape: Array, z: Array) -> Array:
    shape, z = np.broadcast_arrays(shape, z)
    x, lower = np.empty(z.shape), z < 0
    x[lower] = special.gammaincinv(shape[lower], special.ndtr(z[lower]))
    x[~lower] = special.gammainccinv(shape[~lower], special.ndtr(-z[~lower]))
    # Small shapes underflow; there P = xᵃ/Γ(a + 1). Large ones break SciPy's lower tail; there x^⅓ is normal.
    power_law = (special.log_ndtr(z) + special.gammaln(shape + 1)) / shape
    large = np.maximum(shape, 1e5)
    cube_root = np.log(large) + 3 * np.log1p(z / (3 * np.sqrt(large)) - 1 / (9 * large))
    return np.where(shape > 1e5, cube_root, np.where(x < 1e-100, power_law, np.log(np.maximum(x, 1e-100))))
