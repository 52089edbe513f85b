"""CDFs and quantiles of the Student-t, Beta and inverse gamma distributions, from SciPy, usable in traced code.

JAX's incomplete beta function has no derivative in its shapes and loses precision when they are large.
Traced calls therefore call SciPy on the host. None of these is part of a training loss.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy import special, stats

from hierarchy.numerics.arrays import Array, broadcast_floats, call_on_host, is_traced, where, with_jvp

type Function = Callable[..., Array]

_STEP = 1e-6


def make_traceable(function: Function, derivative: Function) -> Function:
    """Make a NumPy ``function(point, *shapes)`` work under ``jit``, ``vmap`` and ``grad``.

    ``derivative`` is with respect to the point. Those in the shapes are central differences in float64.
    """

    def compute_central_difference(index: int, *arguments: Array) -> Array:
        before, shape, after = arguments[:index], arguments[index], arguments[index + 1 :]
        up, down = (function(*before, shape * (1 + step), *after) for step in (_STEP, -_STEP))
        return (up - down) / (2 * _STEP * shape)

    def compute_tangent(arguments: tuple[Array, ...], tangents: list[Array]) -> Array:
        return sum(
            call_on_host(partial(compute_central_difference, index) if index else derivative, change.shape, *arguments)
            * change
            for index, change in enumerate(tangents)
            if change is not None
        )

    @with_jvp(compute_tangent)
    def call_traced(*arguments: Array) -> Array:
        return call_on_host(function, arguments[0].shape, *arguments)

    return lambda *arguments: (call_traced if is_traced(*arguments) else function)(*broadcast_floats(*arguments))


def _make_traceable_pair(density: Function, cdf: Function, quantile: Function) -> tuple[Function, Function]:
    def inverse_density(q: Array, *shapes: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / density(quantile(q, *shapes), *shapes)

    return make_traceable(cdf, density), make_traceable(quantile, inverse_density)


def _correct_quantiles(estimate: Array, tail: Function, upper_bound: float, q: Array, *shapes: Array) -> Array:
    """Check quantiles on [0, upper_bound] against ``tail(x, is_upper, *shapes)``, and bisect for those that fail.

    SciPy's inverses can be inaccurate at extreme shapes: for Beta(1000, 3e9) they are not even increasing.
    """
    is_upper, mass = q > 0.5, np.minimum(q, 1 - q)
    x = np.array(estimate)
    is_inaccurate = ~(abs(tail(x, is_upper, *shapes) - mass) <= 1e-10 * mass) & (mass > 0)
    if not is_inaccurate.any():
        return x[()]
    is_upper, mass, *rest = (np.asarray(array)[is_inaccurate] for array in (is_upper, mass, *shapes))
    # Positive floats are ordered as their bit patterns are, so 63 halvings reach the last bit.
    low, high = np.zeros(mass.shape, np.int64), np.full(mass.shape, upper_bound).view(np.int64)
    for _ in range(63):
        middle = low + (high - low) // 2
        actual = tail(middle.view(np.float64), is_upper, *rest)
        is_beyond = np.where(is_upper, actual <= mass, actual >= mass)
        low, high = np.where(is_beyond, low, middle), np.where(is_beyond, middle, high)
    x[is_inaccurate] = np.where(low == 0, 0.0, high.view(np.float64))
    return x[()]


def _compute_beta_tail(x: Array, is_upper: Array, a: Array, b: Array) -> Array:
    """SciPy's upper tail is eight times slower than its lower, so it is used only where 1 − CDF loses precision."""
    x, is_upper, a, b = np.broadcast_arrays(x, is_upper, a, b)
    lower = special.betainc(a, b, x)
    tail, is_far = np.where(is_upper, 1 - lower, lower), is_upper & ~(lower < 0.99)
    tail[is_far] = special.betaincc(a[is_far], b[is_far], x[is_far])
    return tail


def _beta_quantile(q: Array, a: Array, b: Array) -> Array:
    return _correct_quantiles(special.betaincinv(a, b, q), _compute_beta_tail, 1.0, q, a, b)


def _compute_inverse_gamma_tail(x: Array, is_upper: Array, alpha: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        inverse = 1 / np.maximum(x, 0.0)
    direct = where(is_upper, special.gammainc(alpha, inverse), special.gammaincc(alpha, inverse))
    # SciPy's incomplete gamma has a relative error of 1/3 in one tail at α = 1e8. As a limit of the beta it is exact.
    as_beta = _compute_beta_tail(np.minimum(inverse / 1e40, 1), np.logical_not(is_upper), alpha, 1e40)
    return where(alpha > 1e5, as_beta, direct)


def _inverse_gamma_quantile(q: Array, alpha: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return _correct_quantiles(1 / special.gammainccinv(alpha, q), _compute_inverse_gamma_tail, np.inf, q, alpha)


beta_cdf, beta_quantile = _make_traceable_pair(
    lambda x, a, b: stats.beta.pdf(x, a, b), lambda x, a, b: special.betainc(a, b, x), _beta_quantile
)
inverse_gamma_cdf, inverse_gamma_quantile = _make_traceable_pair(
    lambda x, alpha: stats.invgamma.pdf(x, alpha),
    lambda x, alpha: _compute_inverse_gamma_tail(x, False, alpha),
    _inverse_gamma_quantile,
)
student_cdf, student_quantile = _make_traceable_pair(
    lambda t, degrees_of_freedom: stats.t.pdf(t, degrees_of_freedom),
    lambda t, degrees_of_freedom: special.stdtr(degrees_of_freedom, t),
    lambda q, degrees_of_freedom: stats.t.ppf(q, degrees_of_freedom),
)
