"""The NIG's closed forms against textbook formulas and quadrature."""

import itertools

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hierarchy import NormalInverseGamma


@pytest.fixture(autouse=True)
def _use_strict_arithmetic():
    with mp.workdps(60), jax.numpy_rank_promotion("raise"):
        yield


def log_density(gamma, nu, alpha, beta, y):
    omega = 2 * beta * (1 + nu)
    gammas = mp.loggamma(alpha + 0.5) - mp.loggamma(alpha)
    return (
        gammas - mp.log(mp.pi / nu) / 2 + alpha * mp.log(omega) - (alpha + 0.5) * mp.log(nu * (y - gamma) ** 2 + omega)
    )


def expected_nll(gamma, nu, alpha, beta, y):
    return (alpha / beta * (y - gamma) ** 2 + 1 / nu - mp.digamma(alpha) + mp.log(2 * mp.pi * beta)) / 2


def entropy(_gamma, nu, alpha, beta, _y):
    gammas = mp.loggamma(alpha) + alpha - (alpha + 1.5) * mp.digamma(alpha)
    return (1 + mp.log(2 * mp.pi * beta**3 / nu)) / 2 + gammas


def compute_kl(g, n, a, b, g2, n2, a2, b2):
    gammas = (a - a2) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(a2) + a2 * mp.log(b / b2) + a * (b2 / b - 1)
    return gammas + (n2 * a / b * (g - g2) ** 2 + n2 / n - 1 - mp.log(n2 / n)) / 2


FORMS = {
    "log_density": (lambda n, y: n.predictive_log_density(y), log_density),
    "expected_nll": (lambda n, y: n.expected_nll(y), expected_nll),
    "entropy": (lambda n, _: n.differential_entropy, entropy),
}


def to_mpf(row):
    return np.array([mp.mpf(float(value)) for value in row])


def sample_cases(rows, low):
    """Rows of (γ, ν, α, β, y), with y from a hundredth to a thousand scales away."""
    rng = np.random.default_rng(0)
    nu, beta = 10 ** rng.uniform(low, 8, (2, rows))
    alpha = np.where(np.arange(rows) % 2, 10 ** rng.uniform(-2, 8, rows), 1 + 10 ** rng.uniform(-6.5, 1, rows))
    scale = np.sqrt(beta * (1 + nu) / (nu * alpha))
    gamma = scale * rng.normal(size=rows)
    y = gamma + scale * rng.choice([-1, 1], rows) * 10 ** rng.uniform(-2, 3, rows)
    return np.float32([gamma, nu, alpha, beta, y]).T


@pytest.mark.parametrize("form", FORMS)
def test_values_are_exact_over_sixteen_decades(form):
    implementation, reference = FORMS[form]
    rows = sample_cases(200, -8)
    expected = [float(reference(*to_mpf(row))) for row in rows]
    assert_allclose(implementation(NormalInverseGamma(*rows.T[:4]), rows[:, 4]), expected, 1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_float32_losses_and_gradients_are_accurate(form):
    implementation, reference = FORMS[form]
    rows = sample_cases(80, -2)
    loss = jax.value_and_grad(lambda row: implementation(NormalInverseGamma(*row[:4]), row[4]))
    values, gradients = jax.jit(jax.vmap(loss))(rows)
    assert values.dtype == np.float32
    # A log density crosses zero, so its error is measured in nats there.
    assert_allclose(values, [float(reference(*to_mpf(row))) for row in rows], 1e-5, 1e-5)
    step = mp.mpf("1e-20")
    for row, gradient in zip(map(to_mpf, rows), np.asarray(gradients) * rows, strict=True):
        expected = [
            (reference(*row * (1 + step * e)) - reference(*row * (1 - step * e))) / (2 * step) for e in np.eye(5)
        ]
        assert_allclose(gradient, np.array(expected, float), 1e-4, 1e-5)


def test_kl_is_exact_between_near_and_distant_distributions():
    rng = np.random.default_rng(1)
    a = sample_cases(60, -8)[:, :4].astype(float)
    for b in (a[::-1], a * (1 + 10 ** rng.uniform(-7, -1, (60, 1)) * rng.normal(size=a.shape))):
        expected = [float(compute_kl(*to_mpf(x), *to_mpf(y))) for x, y in zip(a, b, strict=True)]
        assert_allclose(NormalInverseGamma(*a.T).kl_divergence(NormalInverseGamma(*b.T)), expected, 1e-6)


def log_tail(gamma, nu, alpha, beta, y):
    """log P(Y beyond y) by Craig's integral, (1/π)∫(1 + z²/sin²θ)^−α dθ, which the implementation does not use."""
    square = (y - gamma) ** 2 * nu / (2 * beta * (1 + nu))
    c = square / (1 + square)
    s = np.arange(-45, 45, 0.05)  # cot θ = eˢ
    area = 0.05 * np.sum(np.exp(-alpha * np.log1p(c * np.exp(2 * s))) / (2 * np.cosh(s)))
    return np.log(area / np.pi) - alpha * np.log1p(square)


def test_log_cdf_and_log_sf_are_accurate_in_both_tails():
    rows = sample_cases(300, -8).astype(float)
    n, y = NormalInverseGamma(*rows.T[:4]), rows[:, 4]
    small = np.array([log_tail(*row) for row in rows])
    large = np.log1p(-np.exp(small))
    assert small.min() < -1e4
    assert_allclose(n.predictive_log_cdf(y), np.where(y < n.gamma, small, large), 1e-7, 1e-300)
    assert_allclose(n.predictive_log_sf(y), np.where(y < n.gamma, large, small), 1e-7, 1e-300)
    assert_allclose(n.predictive_cdf(y), np.exp(np.where(y < n.gamma, small, large)), 1e-7, 1e-300)


@pytest.mark.parametrize("variable", ["predictive", "mu", "variance"])
def test_quantiles_invert_the_cdfs(variable):
    n = NormalInverseGamma(0, *sample_cases(200, -8).T[1:4])
    n = n[n.alpha > 0.05]  # below this, the outer quantiles overflow
    levels = np.array([[1e-6], [0.025], [0.4], [0.975], [1 - 1e-6]])
    recovered = getattr(n, f"{variable}_cdf")(getattr(n, f"{variable}_quantile")(levels))
    assert_allclose(recovered, np.broadcast_to(levels, recovered.shape), 1e-8)


def test_variance_cdf_tail_is_accurate_at_large_alpha():
    alpha, x = mp.mpf(10**8), 10**8 - 46_000  # SciPy's incomplete gamma is a third too small here
    tail = mp.quad(lambda t: mp.exp((alpha - 1) * mp.log(t) - t - mp.loggamma(alpha)), [x - 10**5, x - 10**4, x])
    assert_allclose(1 - NormalInverseGamma(0, 1, 1e8, 1).variance_cdf(1 / x), float(tail), 1e-6)


@pytest.mark.parametrize("alpha", [0.3, 0.4999, 0.5, 0.50005, 0.5002, 1, 3, 1e4, 1e8])
def test_crps_is_the_integral_that_defines_it(alpha):
    n, y = NormalInverseGamma(1, 2, alpha, 4 * alpha), 3.5
    student = stats.t(2 * alpha, 1, np.sqrt(6))
    s = np.arange(-35, 170, 0.1)  # x = y ± eˢ
    expected = integrate.trapezoid((student.cdf(y - np.exp(s)) ** 2 + student.sf(y + np.exp(s)) ** 2) * np.exp(s), s)
    assert_allclose(n.crps(y), expected, 1e-8)


def test_undefined_moments_are_nan_or_inf():
    n = NormalInverseGamma(1, 1, [0.2, 0.5, 0.75, 1, 2], 1)
    assert_allclose(n.mean, [np.nan, np.nan, 1, 1, 1])
    for variance in (n.aleatoric_variance, n.epistemic_variance, n.total_variance / 2):
        assert_allclose(variance, [np.inf] * 4 + [1])
    assert np.isinf(n.crps(0)).tolist() == [True, False, False, False, False]


def test_alpha_and_excess_preserve_precision():
    assert NormalInverseGamma(0, 1, 1e-20, 1).alpha == 1e-20
    tiny = NormalInverseGamma.from_excess(0, 1, 1e-20, 1)
    assert_allclose([tiny.aleatoric_variance, tiny.rescaled(1, 2)[...].aleatoric_variance], [1e20, 4e20])
    assert_allclose(jax.jit(lambda n: n.aleatoric_variance)(tiny), 1e20, 1e-6)


def test_extreme_network_outputs_give_a_finite_loss_and_gradient():
    def loss(outputs):
        nu, excess, beta = jax.nn.softplus(outputs[1:]) + jnp.array([1e-10, 0, 1e-10])
        return NormalInverseGamma.from_excess(outputs[0], nu, excess, beta).predictive_log_density(1.0)

    outputs = np.float32(list(itertools.product([-200, -17, 0, 200], repeat=4)))
    assert np.isfinite(np.column_stack(jax.jit(jax.vmap(jax.value_and_grad(loss)))(outputs))).all()


def test_updating_in_steps_equals_updating_at_once():
    y = np.random.default_rng(0).normal(size=(2, 7))
    prior = NormalInverseGamma([0, 5], 2, 3, 4)
    at_once, in_steps = prior.updated(y), prior.updated(y[:, :3]).updated(y[:, 3:]).updated(y[:, :0])
    assert_allclose(jax.tree.leaves(at_once), jax.tree.leaves(in_steps))
