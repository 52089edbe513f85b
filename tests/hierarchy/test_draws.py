"""Draws against direct NumPy, SciPy and scoringrules."""

import tracemalloc

import numpy as np
import pytest
import scoringrules
from numpy.testing import assert_allclose
from scipy import special, stats

from hierarchy import CategoricalDraws, NormalDraws


@pytest.mark.parametrize("given", ["probs", "logits"])
def test_categorical_draws_match_their_definitions(given):
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(4, 30, 200, 3))
    p, label = special.softmax(logits, axis=-1), rng.integers(3, size=(4, 30))
    d = CategoricalDraws(p) if given == "probs" else CategoricalDraws.from_logits(logits)
    mean = p.mean(axis=-2)
    assert_allclose(d.probs, p)
    assert_allclose(d.mean, mean)
    assert_allclose(d.epistemic_variance, p.var(axis=-2))
    assert_allclose(d.total_variance, mean * (1 - mean))
    assert_allclose(d.predictive_entropy, stats.entropy(mean, axis=-1))
    assert_allclose(d.expected_entropy, stats.entropy(p, axis=-1).mean(axis=-1))
    assert_allclose(d.mutual_information, d.predictive_entropy - d.expected_entropy)
    assert_allclose(d.predictive_log_density(label), np.log(np.take_along_axis(mean, label[..., None], -1))[..., 0])


def test_logits_preserve_precision_in_both_tails():
    d, small = CategoricalDraws.from_logits(np.float32([[0, -100], [0, -101]])), np.exp([-100.0, -101.0])
    assert_allclose(d.predictive_log_density([0, 1]), [-small.mean(), np.log(small.mean())])
    assert_allclose(d.epistemic_variance, small.var())
    assert_allclose(d.aleatoric_variance, small.mean())
    assert_allclose(d.expected_entropy, (small * [101, 102]).mean())


def test_one_hot_draws_have_zero_entropy_and_zero_probability_labels():
    d = CategoricalDraws([[1, 0, 0], [0, 1, 0]])
    assert d.expected_entropy == 0
    assert_allclose(d.mutual_information, np.log(2))
    assert_allclose(d.predictive_log_density([0, 2]), [-np.log(2), -np.inf])


def sample_mixture(draws, spread, log_sd_spread, rows=6):
    rng = np.random.default_rng(draws)
    mu, sd = spread * rng.normal(size=(rows, draws)), rng.lognormal(0, log_sd_spread, (rows, draws))
    return mu, sd, spread * rng.normal(size=rows)


def test_normal_draws_match_their_definitions():
    mu, sd, y = sample_mixture(50, 2, 0.5)
    n, components = NormalDraws(mu, sd**2), stats.norm(mu, sd)
    assert_allclose(n.total_variance, (mu**2 + sd**2).mean(axis=1) - n.mean**2)
    assert_allclose(n.predictive_cdf(y), components.cdf(y[:, None]).mean(axis=1))
    assert_allclose(n.predictive_log_density(1e4), special.logsumexp(components.logpdf(1e4), axis=1, b=1 / 50))
    assert_allclose(n.predictive_cdf([[-np.inf], [np.inf]]), [[0] * 6, [1] * 6])


@pytest.mark.parametrize(
    ("draws", "spread", "log_sd_spread", "error"),
    [
        (1, 1, 1, 1e-12),
        (32, 30, 2, 1e-10),
        (400, 0.3, 0.2, 1e-5),
        (400, 1, 0.7, 1e-4),
        (400, 3, 2, 1e-3),
        (400, 1000, 0, 1e-3),
        (33, 1000, 0, 1e-3),
    ],
)
def test_crps_matches_the_sum_over_all_pairs(draws, spread, log_sd_spread, error):
    mu, sd, y = sample_mixture(draws, spread, log_sd_spread)
    assert_allclose(NormalDraws(mu + 1e6, sd**2).crps(y + 1e6), scoringrules.crps_mixnorm(y, mu, sd), error, 1e-9)


@pytest.mark.parametrize(("draws", "spread", "log_sd_spread"), [(1, 1, 1), (2, 100, 0), (300, 1, 0.5), (300, 50, 3)])
def test_quantiles_invert_the_cdf(draws, spread, log_sd_spread):
    mu, sd, _ = sample_mixture(draws, spread, log_sd_spread, rows=20)
    n, levels = NormalDraws(mu, sd**2), np.array([[1e-12], [0.025], [0.5], [0.7], [1 - 1e-6]])
    assert_allclose(n.predictive_cdf(n.predictive_quantile(levels)) / levels, 1, 1e-8)
    assert n[0].predictive_quantile([0, 1]).tolist() == [-np.inf, np.inf]


def test_float32_draws_are_not_copied_or_upcast_at_once():
    mu = np.random.default_rng(0).standard_normal((2000, 1000), np.float32)
    NormalDraws(mu[:1], 1).crps(0)  # imports happen outside the measurement
    tracemalloc.start()
    n = NormalDraws(mu, np.float32(1))
    results = n.crps(0), n.predictive_quantile(0.9), n.total_variance
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n.mu.dtype == np.float32
    assert {result.dtype for result in results} == {np.dtype(np.float64)}
    assert peak < mu.nbytes / 2
