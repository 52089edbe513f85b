"""Remainders of the gamma functions after subtracting their leading asymptotic terms.

Textbook forms subtract values of log Γ or ψ that agree in every digit. With these remainders the large
terms cancel analytically instead. Each is an asymptotic series, reached from small arguments by recurrence.
"""

import math
from collections.abc import Callable, Sequence

from hierarchy.numerics.arrays import Array, is_float64, namespace, special, where

LOG_TWO_PI = math.log(2 * math.pi)

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}

# The three-point Gauss rule for the weight 1 − s on [0, 1], as (node, weight).
_GAUSS_JACOBI = (
    (0.08858795951270395, 0.20093191373895963),
    (0.40946686444073477, 0.22924110635958624),
    (0.78765946176084700, 0.06982697990145412),
)


def evaluate_polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Horner's rule, constant term first."""
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _get_series_start(x: Array) -> int:
    """The argument from which the series are exact to the precision of ``x``."""
    return 12 if is_float64(x) else 4


def _sum_bernoulli_series(inverse: Array, factor: Callable[[int], float]) -> Array:
    """Σ factor(n) Bₙ / xⁿ⁻² over even n, where Bₙ are the Bernoulli numbers."""
    coefficients = [number * factor(n) for n, number in _BERNOULLI.items()]
    return evaluate_polynomial(inverse * inverse, coefficients if is_float64(inverse) else coefficients[:3])


def _compute_reciprocals(x: Array) -> list[Array]:
    """1/x, 1/(x + 1), ..., up to the start of the asymptotic series."""
    return [1 / (x + step) for step in range(_get_series_start(x) + 1)]


def log_gamma_remainder(x: Array) -> Array:
    """log Γ(x) − (x − ½) log x + x − ½ log 2π, which tends to 1/(12x)."""
    is_small = x < _get_series_start(x)
    small, inverse = where(is_small, x, 1), 1 / where(is_small, 1, x)
    direct = special(x).gammaln(small) - (small - 0.5) * namespace(x).log(small) + small - LOG_TWO_PI / 2
    return where(is_small, direct, inverse * _sum_bernoulli_series(inverse, lambda n: 1 / (n * (n - 1))))


def digamma_remainder(x: Array) -> Array:
    """log x − ψ(x), which tends to 1/(2x)."""
    *steps, last = _compute_reciprocals(x)
    recurrence = sum(steps) - namespace(x).log1p(len(steps) * steps[0])
    return recurrence + last * (0.5 + last * _sum_bernoulli_series(last, lambda n: 1 / n))


def trigamma_remainder(x: Array) -> Array:
    """ψ₁(x) − 1/x, which tends to 1/(2x²)."""
    *steps, last = inverses = _compute_reciprocals(x)
    recurrence = sum(current * current * following for current, following in zip(steps, inverses[1:], strict=True))
    return recurrence + last * last * (0.5 + last * _sum_bernoulli_series(last, lambda n: 1))


def half_step_remainder(x: Array) -> Array:
    """log Γ(x + ½) − log Γ(x) − ½ log x, which tends to −1/(8x)."""
    *steps, last = _compute_reciprocals(x)
    product = math.prod(1 + inverse / 2 for inverse in steps)
    recurrence = namespace(x).log((1 + len(steps) * steps[0]) / product / product) / 2
    return recurrence + last * _sum_bernoulli_series(last, lambda n: (2 ** (1 - n) - 2) / (n * (n - 1)))


def digamma_increase(x: Array, step: Array) -> Array:
    """ψ(x + step) − ψ(x), also where ``step`` is lost in the rounding of that sum."""
    return namespace(x, step).log1p(step / x) + (digamma_remainder(x) - digamma_remainder(x + step))


def log_gap(ratio: Array, change: Array) -> Array:
    """t − log(1 + t), given ``ratio`` = 1 + t and ``change`` = t, each to its own precision."""
    is_close = abs(change) < 0.25
    small = where(is_close, change, 0)
    u = small / (2 + small)  # log(1 + t) = 2 artanh u
    odd_terms = evaluate_polynomial(u * u, [2 / (2 * n + 3) for n in range(8 if is_float64(u) else 4)])
    return where(is_close, u * (small - u * u * odd_terms), change - namespace(ratio).log(ratio))


def gamma_divergence(a: Array, b: Array, step: Array) -> Array:
    """KL(Gamma(a) ‖ Gamma(b)) for shapes ``a`` and ``b`` and equal means. ``step`` is b − a.

    It vanishes to second order as ``b`` approaches ``a``, so there it is Taylor's remainder, by quadrature.
    """
    is_close = abs(step) < (0.03 if is_float64(a) else 0.3) * a
    small = where(is_close, step, 0)
    curvature = sum(weight * trigamma_remainder(a + node * small) for node, weight in _GAUSS_JACOBI)
    stirling = log_gamma_remainder(b) - log_gamma_remainder(a) - namespace(a, b).log(b / a) / 2
    return where(is_close, small * curvature * small, stirling + step * digamma_remainder(a))
