"""The Dirichlet's closed forms against textbook formulas in 60-digit arithmetic."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hierarchy import DirichletCategorical


@pytest.fixture(autouse=True)
def _use_strict_arithmetic():
    with mp.workdps(60), jax.numpy_rank_promotion("raise"):
        yield


def to_mpf(values):
    return np.array([mp.mpf(float(value)) for value in values])


def log_beta(a):
    return sum(map(mp.loggamma, a)) - mp.loggamma(sum(a))


def compute_kl(a, b):
    total = mp.digamma(sum(a))
    return log_beta(b) - log_beta(a) + sum((x - y) * (mp.digamma(x) - total) for x, y in zip(a, b, strict=True))


def compute_squared_error(a):
    p = a / sum(a)
    return sum((p - np.eye(len(a))[0]) ** 2 + p * (1 - p) / (sum(a) + 1))


# Each loss for the label 0, as (implementation, reference).
LOSSES = {
    "log_density": (lambda d: d.predictive_log_density(0), lambda a: mp.log(a[0] / sum(a))),
    "cross_entropy": (lambda d: d.expected_cross_entropy(0), lambda a: mp.digamma(sum(a)) - mp.digamma(a[0])),
    "squared_error": (lambda d: d.expected_squared_error(0), compute_squared_error),
    "kl": (lambda d: d.kl_to_uniform, lambda a: compute_kl(a, a**0)),
    "masked_kl": (lambda d: d.masked(0).kl_to_uniform, lambda a: compute_kl([mp.mpf(1), *a[1:]], a**0)),
}


def compute_properties(a):
    s, k = sum(a), len(a)
    p = a / s
    predictive = -sum(x * mp.log(x) for x in p)
    expected = sum(x / s * (mp.digamma(s + 1) - mp.digamma(x + 1)) for x in a)
    return {
        "mean": p,
        "epistemic_variance": a * (s - a) / (s**2 * (s + 1)),
        "aleatoric_variance": p - a * (a + 1) / (s * (s + 1)),
        "total_variance": p * (1 - p),
        "covariance": (np.diag(p) - np.outer(p, p)) / (s + 1),
        "belief": (a - 1) / s,
        "uncertainty_mass": k / s,
        "predictive_entropy": predictive,
        "expected_entropy": expected,
        "mutual_information": predictive - expected,
        "differential_entropy": log_beta(a) - sum((x - 1) * (mp.digamma(x) - mp.digamma(s)) for x in a),
    }


def sample_concentrations(classes, low, high, rows):
    """Wide, similar, dominated and nearly uniform rows, with exponents from ``low`` to ``high``."""
    rng = np.random.default_rng(classes)
    shape = (rows, classes)
    wide = 10 ** rng.uniform(low, high, shape)
    similar = 10 ** rng.uniform(low + 0.5, high, (rows, 1)) * rng.uniform(0.4, 1, shape)
    dominated = np.where(rng.permuted(np.eye(classes)[[0] * rows], axis=1), wide, 1)
    near_uniform = 1 + 10 ** rng.uniform(-6.5, 0, (rows, 1)) * rng.uniform(-0.5, 1, shape)
    return np.concatenate([wide, similar, dominated, near_uniform]).astype(np.float32)


@pytest.mark.parametrize(("classes", "rows"), [(2, 25), (3, 15), (10, 4), (50, 1)])
def test_values_match_mpmath_for_concentrations_from_1e_minus_3_to_1e12(classes, rows):
    batch = sample_concentrations(classes, -3, 12, rows)
    d = DirichletCategorical(batch)
    expected_rows = [compute_properties(to_mpf(row)) for row in batch]
    for name in expected_rows[0]:
        assert_allclose(getattr(d, name), np.array([t[name] for t in expected_rows], float), rtol=1e-8, err_msg=name)
    for name, (implementation, reference) in LOSSES.items():
        assert_allclose(implementation(d), [float(reference(to_mpf(row))) for row in batch], 1e-8, 1e-40, err_msg=name)


@pytest.mark.parametrize("classes", [2, 5])
def test_kl_is_exact_between_near_and_distant_dirichlets(classes):
    rng = np.random.default_rng(0)
    a = sample_concentrations(classes, -3, 12, 10).astype(float)
    perturbed = a * (1 + 10 ** rng.uniform(-7, -1, (len(a), 1)) * rng.normal(size=a.shape))
    for b in (rng.permutation(a), perturbed, 1.5 * a):
        expected = [float(compute_kl(to_mpf(x), to_mpf(y))) for x, y in zip(a, b, strict=True)]
        assert_allclose(DirichletCategorical(a).kl_divergence(DirichletCategorical(b)), expected, 1e-6, 1e-40)


def log_gradient(function, a):
    step = mp.mpf("1e-15")
    return [float((function(a * (1 + step * e)) - function(a * (1 - step * e))) / (2 * step)) for e in np.eye(len(a))]


@pytest.mark.parametrize("loss", LOSSES)
def test_float32_losses_and_gradients_are_accurate(loss):
    implementation, reference = LOSSES[loss]
    corners = np.float32([[1e8, 1, 1], [1, 1e8, 1], [1e8, 1e8, 1e8], [1e-2, 1e-2, 1e-2], [1e-2, 1e8, 1e-2]])
    batch = np.concatenate([sample_concentrations(3, -2, 8, 15), corners])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(lambda a: implementation(DirichletCategorical(a)))))(batch)
    assert values.dtype == np.float32
    assert_allclose(values, [float(reference(to_mpf(row))) for row in batch], 1e-4, 1e-30)
    # A network moves log α, so that is the gradient whose length sets the scale of the error.
    expected = np.array([log_gradient(reference, to_mpf(row)) for row in batch])
    error = np.linalg.norm(np.asarray(gradients) * batch - expected, axis=1)
    assert np.all(error <= 1e-4 * np.linalg.norm(expected, axis=1) + 1e-25)


def test_kl_has_gradients_in_both_arguments():
    a, b = np.float32([3, 0.2, 700]), np.float32([0.1, 40, 5])
    implementation = jax.jit(
        jax.grad(lambda a, b: DirichletCategorical(a).kl_divergence(DirichletCategorical(b)), (0, 1))
    )
    in_a, in_b = implementation(a, b)
    assert_allclose(in_a * a, log_gradient(lambda x: compute_kl(x, to_mpf(b)), to_mpf(a)), 1e-4)
    assert_allclose(in_b * b, log_gradient(lambda x: compute_kl(to_mpf(a), x), to_mpf(b)), 1e-4)


def test_kl_has_second_derivatives():
    hessian = jax.jit(jax.hessian(lambda a: DirichletCategorical(a).kl_to_uniform))(jnp.ones(2))
    assert_allclose(hessian, np.pi**2 / 6 * np.eye(2) - (np.pi**2 / 6 - 1), 1e-5)


@pytest.mark.parametrize("alpha", [(3, 2, 7), (0.05, 0.4, 0.3), (200, 1, 30)])
def test_marginal_cdf_is_the_incomplete_beta(alpha):
    expected = [float(mp.betainc(a, sum(alpha) - a, 0, 0.8, regularized=True)) for a in alpha]
    assert_allclose(DirichletCategorical(alpha).marginal_cdf(0.8), expected, 1e-10)


def test_marginal_quantiles_invert_the_cdf_at_extreme_shapes():
    rows = np.sort(10 ** np.random.default_rng(0).uniform(0, 12, (100, 2)))
    d = DirichletCategorical([*rows, (1000, 3e9), (1000, 1e12)])  # SciPy's inverse fails on the last two
    levels = np.array([1e-6, 0.025, 0.5, 0.975])[:, None, None]
    recovered = d.marginal_cdf(d.marginal_quantile(levels))[..., 0]
    assert_allclose(recovered, np.broadcast_to(levels[..., 0], recovered.shape), 1e-6)
    assert_allclose(d[0].marginal_quantile([[0], [1]]), [[0, 0], [1, 1]])


def test_belief_and_uncertainty_masses_sum_to_one():
    d = DirichletCategorical.from_evidence(np.random.default_rng(0).lognormal(0, 3, (4, 5, 3)))
    assert_allclose(d.belief.sum(axis=-1) + d.uncertainty_mass, 1)
    assert_allclose(d.belief + d.uncertainty_mass[..., None] / 3, d.mean)
    assert_allclose(d.updated([1, 0, 2]).evidence, d.evidence + np.array([1, 0, 2]))
