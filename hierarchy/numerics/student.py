"""The standard Student-t with 2α degrees of freedom: density, far tails and CRPS."""

import math

import numpy as np

from hierarchy.numerics.arrays import Array, broadcast_floats, is_float64, namespace, where
from hierarchy.numerics.gamma import LOG_TWO_PI, evaluate_polynomial, half_step_remainder
from hierarchy.numerics.univariate import make_traceable, student_cdf

_APERY = 1.2020569031595942


def log_density(z: Array, alpha: Array) -> Array:
    """Log density of z = t/√(2α), a scaling under which α appears in no large term that must cancel."""
    xp = namespace(z, alpha)
    return half_step_remainder(alpha) + xp.log(alpha / math.pi) / 2 - (alpha + 0.5) * xp.log1p(z * z)


def cdf(z: Array, alpha: Array) -> Array:
    return student_cdf(z * namespace(alpha).sqrt(2 * alpha), 2 * alpha)


def _log_cdf(z: Array, alpha: Array) -> Array:
    tail = cdf(-abs(z), alpha)
    underflows = tail < 1e-290
    # There the tail is the density times ₂F₁(½, 1; α + 1; −1/z²) (1 + z²)/(2αz), and αz² > 600.
    far = np.where(underflows, np.minimum(abs(z), 1e150), 1e3)
    ratios = [-(n + 0.5) / (alpha + n + 1) / far**2 for n in range(6)]
    series = 1 + np.cumprod(ratios, axis=0).sum(axis=0)
    log_far = log_density(far, alpha) + np.log(series * (far + 1 / far) / (2 * alpha))
    log_tail = np.where(underflows, log_far, np.log(np.where(underflows, 1, tail)))
    return where(z > 0, np.log1p(-tail), np.where(np.isinf(z), -np.inf, log_tail))


log_cdf = make_traceable(_log_cdf, lambda z, alpha: np.exp(log_density(z, alpha) - _log_cdf(z, alpha)))


def crps(z: Array, alpha: Array) -> Array:
    """∫(F(x) − [x ≥ z])² dx, which is finite for α > ¼ although the mean needs α > ½."""
    xp = namespace(z, alpha)
    exists = alpha > 0.25
    z, alpha = broadcast_floats(z, where(exists, alpha, 1))
    # The usual form is (eᴬ − eᴮ)/(α − ½), and both A and B vanish at the Cauchy, α = ½.
    offset = alpha - 0.5
    is_cauchy = abs(offset) < (1e-4 if is_float64(alpha) else 5e-3)
    small, divisor = where(is_cauchy, offset, 0), where(is_cauchy, 1, offset)
    doubled = 2 * alpha - 0.5
    log_spread = half_step_remainder(alpha) - half_step_remainder(doubled) + xp.log(alpha / doubled) / 2
    rates = -xp.log1p(z * z), evaluate_polynomial(small, [-math.log(4), math.pi**2 / 2, -14 * _APERY])
    near, spread = (rate * evaluate_polynomial(rate * small, [1, 1 / 2, 1 / 6, 1 / 24]) for rate in rates)
    quotient = where(is_cauchy, near - spread, (xp.exp(rates[0] * divisor) - xp.exp(log_spread)) / divisor)
    peak = xp.exp(half_step_remainder(alpha) - LOG_TWO_PI / 2) * xp.sqrt(2 * alpha)
    return where(exists, z * (2 * cdf(z, alpha) - 1) + peak * quotient, math.inf)
