"""Equal-weight mixtures of normals. Components are on the last axis, and cost is linear in their number."""

import math

import jax
import numpy as np
lazy from scipy.special import ndtr, ndtri

from hierarchy.numerics.arrays import Array, call_on_host, is_traced, namespace, special, where
from hierarchy.numerics.gamma import LOG_TWO_PI

_MAX_PAIRWISE_COMPONENT_COUNT = 32
_CRPS_TOLERANCE = 2e-5
_BLOCK_SIZE = 2**15
_INITIAL_INTERVAL_COUNT, _TRACED_INTERVAL_COUNT, _MAX_INTERVAL_COUNT = 16, 128, 1024


def log_mean_exp(x: Array) -> Array:
    xp = namespace(x)
    maximum = x.max(axis=-1, keepdims=True)
    maximum = where(xp.isfinite(maximum), maximum, 0)
    with np.errstate(divide="ignore"):
        return xp.log(xp.exp(x - maximum).mean(axis=-1)) + maximum[..., 0]


def log_density(mu: Array, variance: Array, y: Array) -> Array:
    squares = (y[..., None] - mu) ** 2 / variance
    return log_mean_exp(-(squares + namespace(variance).log(variance) + LOG_TWO_PI) / 2)


def cdf(mu: Array, variance: Array, y: Array) -> Array:
    return special(mu, variance, y).ndtr((y[..., None] - mu) / variance**0.5).mean(axis=-1)


def quantile(mu: Array, variance: Array, q: Array) -> Array:
    if not is_traced(mu, variance, q):
        return _solve_quantile(mu, variance, q)
    root = call_on_host(_solve_quantile, q.shape, *jax.lax.stop_gradient((mu, variance, q)))
    # A Newton step of length zero carries the derivative of the root.
    xp = namespace(root, q, mu, variance)
    finite = where(xp.isfinite(root), root, 0)
    residual = q - cdf(mu, variance, finite)
    density = jax.lax.stop_gradient(xp.exp(log_density(mu, variance, finite)))
    return root + (residual - jax.lax.stop_gradient(residual)) / where(density > 0, density, 1)


def _solve_quantile(mu: Array, variance: Array, q: Array) -> Array:
    """Newton's method on the probit scale, where a mixture's CDF is nearly linear, inside a bracket."""
    shape, q = q.shape, q.ravel()
    sign = np.where(q > 0.5, -1.0, 1.0)  # solve in the lower tail, where the CDF keeps its precision
    flat = q.size, mu.shape[-1]
    mu, sd = sign[:, None] * mu.reshape(flat), np.sqrt(variance).reshape(flat)
    target = ndtri(np.minimum(q, 1 - q))
    component_quantiles = mu + sd * target[:, None]
    low, high, x = component_quantiles.min(axis=-1), component_quantiles.max(axis=-1), component_quantiles.mean(axis=-1)
    last_step = np.full(q.size, np.inf)
    rows = np.flatnonzero(low < high)
    with np.errstate(all="ignore"):  # a divergent Newton step fails the comparison below and is replaced
        while rows.size:
            current, width = x[rows], sd[rows]
            z = (current[:, None] - mu[rows]) / width
            probit = ndtri(ndtr(z).mean(axis=-1))
            residual = probit - target[rows]
            step = residual * np.exp(-(probit**2) / 2) / (np.exp(z * z / -2) / width).mean(axis=-1)
            low[rows], high[rows] = (
                np.where(residual < 0, current, low[rows]),
                np.where(residual < 0, high[rows], current),
            )
            is_safe = (low[rows] <= current - step) & (current - step <= high[rows]) & (abs(step) < last_step[rows] / 2)
            solved = abs(residual) < np.where(is_safe, 1e-6, 1e-12)  # the last step squares the residual
            x[rows] = np.where(is_safe, current - step, np.where(solved, current, (low[rows] + high[rows]) / 2))
            last_step[rows] = abs(x[rows] - current)
            rows = rows[~solved & (last_step[rows] > 0)]
    return (sign * x).reshape(shape)


def _compute_mean_absolute(mu: Array, variance: Array) -> Array:
    """E|X| for X ~ Normal(mu, variance), averaged over the last axis."""
    width = (2 * variance) ** 0.5
    z = mu / width
    gaussian_term = namespace(z).exp(-z * z) / math.sqrt(math.pi)
    return (width * (z * special(z).erf(z) + gaussian_term)).mean(axis=-1)


def crps(mu: Array, variance: Array, y: Array) -> Array:
    """E|X − y| − ½E|X − X′|."""
    return _compute_mean_absolute(mu - y[..., None], variance) - _compute_half_mean_difference(mu, variance)


def _compute_half_mean_difference(mu: Array, variance: Array) -> Array:
    """½E|X − X′|: over all pairs if they are few, or else through a single normal W.

    It equals E|X − W| − ½E|W − W′| − ∫(F_X − F_W)². Only the last term needs quadrature, and it is small.
    """
    xp = namespace(mu, variance)
    if mu.shape[-1] <= _MAX_PAIRWISE_COMPONENT_COUNT:
        differences, sums = mu[..., None] - mu[..., None, :], variance[..., None] + variance[..., None, :]
        return _compute_mean_absolute(differences, sums).mean(axis=-1) / 2
    fixed_mu, fixed_variance = jax.lax.stop_gradient((mu, variance)) if xp is not np else (mu, variance)
    subsample = slice(None, None, max(1, mu.shape[-1] // 128))
    center = xp.median(fixed_mu[..., subsample], axis=-1, keepdims=True)
    squares = fixed_variance[..., subsample] + (fixed_mu[..., subsample] - center) ** 2
    scale = xp.median(squares, axis=-1, keepdims=True) ** 0.5
    mu, variance = (mu - center) / scale, variance / scale**2
    distance = _compute_distance_to_standard_normal(mu, variance**0.5)
    return scale[..., 0] * (_compute_mean_absolute(mu, variance + 1) - 1 / math.sqrt(math.pi) - distance)


def _compute_distance_to_standard_normal(mu: Array, sd: Array) -> Array:
    """∫(F − Φ)² by the trapezoid rule in arsinh x, its step halved row by row until the value converges."""
    xp = namespace(mu, sd)
    start = xp.arcsinh(xp.minimum((mu - 3.5 * sd).min(axis=-1, keepdims=True), -3.5))
    length = xp.arcsinh(xp.maximum((mu + 3.5 * sd).max(axis=-1, keepdims=True), 3.5)) - start

    def average_integrand(rows: Array, fractions: Array) -> Array:
        u = start[rows] + length[rows] * fractions.reshape((1,) * (mu.ndim - 1) + (-1,))
        x = xp.sinh(u)
        difference = _cdf_on_grid(mu[rows], sd[rows], x) - special(x).ndtr(x)
        return (difference * difference * xp.cosh(u) * length[rows]).mean(axis=-1)

    if xp is not np:
        start, length = jax.lax.stop_gradient((start, length))
        return average_integrand(..., xp.arange(_TRACED_INTERVAL_COUNT, dtype=mu.dtype) / _TRACED_INTERVAL_COUNT)
    intervals, rows = _INITIAL_INTERVAL_COUNT, np.arange(len(mu))
    distance = average_integrand(rows, np.arange(intervals) / intervals)
    while rows.size and intervals < _MAX_INTERVAL_COUNT:
        change = (average_integrand(rows, (np.arange(intervals) + 0.5) / intervals) - distance[rows]) / 2
        distance[rows] += change
        intervals, rows = 2 * intervals, rows[abs(change) > _CRPS_TOLERANCE]
    return distance


# Φ(z) = ½ + ½ tanh(z P(z²)) to 2e-6. The coefficients of P are a minimax fit, constant term first.
_PROBIT_TO_TANH = (0.79786956, 0.03639281, -8.821976e-05, -3.6599983e-05, 1.4185286e-06)


def _cdf_on_grid(mu: Array, sd: Array, x: Array) -> Array:
    """The mixture's CDF at each ``x`` on the last axis, to 2e-6.

    This is the inner loop of the CRPS. NumPy's float32 ``tanh`` is vectorised and SciPy's ``ndtr`` is not.
    """
    if is_traced(mu, sd, x):
        return special(mu, sd, x).ndtr((x[..., None] - mu[..., None, :]) / sd[..., None, :]).mean(axis=-1)
    mu, precision, x = (array.astype(np.float32) for array in (mu, 1 / np.maximum(sd, 1e-12), x))
    sums, nodes = [], max(1, _BLOCK_SIZE // max(mu.size, 1))
    with np.errstate(over="ignore"):  # an infinite argument gives tanh its limit
        for start in range(0, x.shape[-1], nodes):
            z = x[:, start : start + nodes, None] - mu[:, None]
            z *= precision[:, None]
            square = np.square(z)
            total = square * _PROBIT_TO_TANH[-1]
            for coefficient in _PROBIT_TO_TANH[-2:0:-1]:
                total += coefficient
                total *= square
            total += _PROBIT_TO_TANH[0]
            total *= z
            sums.append(np.tanh(total, out=total).sum(axis=-1))
    return 0.5 + np.concatenate(sums, axis=-1, dtype=np.float64) / (2 * mu.shape[-1])
