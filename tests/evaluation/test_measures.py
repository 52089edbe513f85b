"""Each metric against another library's implementation, or against a closed form."""

from itertools import permutations

import numpy as np
import pytest
import scoringrules
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from comparisons import InputError, distances
from comparisons.evaluation import reliability, selection
from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.ranking import estimate_auroc
from comparisons.evaluation.scores import compute_scores
from hierarchy import CategoricalDraws, DirichletCategorical, NormalDraws, NormalInverseGamma


@pytest.mark.parametrize("classes", [2, 4])
def test_classification_scores_match_scikit_learn(rng, classes):
    dirichlet, y = DirichletCategorical(rng.lognormal(size=(200, classes))), rng.integers(classes, size=200)
    expected = (
        metrics.log_loss(y, dirichlet.mean),
        metrics.brier_score_loss(y, dirichlet.mean),
        np.mean(dirichlet.mean.argmax(1) != y),
    )
    assert_allclose(
        list(compute_scores(Forecasts.from_distribution(dirichlet, y, np.arange(classes))).values()), expected
    )


def test_regression_scores_use_the_student_t(rng):
    nig, y = NormalInverseGamma(rng.normal(size=100), 2, 1.5, 4), rng.normal(size=100)
    student_t, actual = stats.t(3, nig.gamma, 2), Forecasts.from_distribution(nig, y, None)
    expected = (
        -student_t.logpdf(y).mean(),
        metrics.root_mean_squared_error(y, nig.gamma),
        scoringrules.crps_t(y, 3, nig.gamma, 2).mean(),
    )
    assert_allclose(list(compute_scores(actual).values()), expected)
    assert_allclose([actual.pit, actual.columns["high_95"]], [student_t.cdf(y), student_t.ppf(0.975)])


@pytest.mark.parametrize("seed", range(5))
def test_auroc_and_its_influence_values_match_weighted_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    score, is_positive, perturbation = rng.integers(6, size=80), rng.random(80) < 0.4, 1e-6 * rng.normal(size=80)
    actual = estimate_auroc(score, is_positive)
    assert actual.value == pytest.approx(metrics.roc_auc_score(is_positive, score))
    expected_change = metrics.roc_auc_score(is_positive, score, sample_weight=1 + perturbation) - actual.value
    assert actual.influence @ perturbation == pytest.approx(expected_change, rel=1e-3)


def test_selective_risk_averages_over_permutations_of_ties():
    error, score = np.array([1, 0, 0, 1, 0.5]), np.array([2, 2, 1, 2, 3])
    orders = [list(order) for order in permutations(range(5)) if (np.diff(score[list(order)]) >= 0).all()]
    expected = np.mean([np.cumsum(error[order]) / np.arange(1, 6) for order in orders], axis=0)
    assert_allclose(selection.compute_selective_risk(error, score), expected)


def test_augrc_has_its_closed_form_in_the_auroc(rng):
    score = rng.normal(size=500)
    is_error = score + rng.normal(size=500) > 1
    rate, auroc = is_error.mean(), metrics.roc_auc_score(is_error, score)
    assert selection.compute_risk_coverage(is_error * 1.0, score)[1]["augrc"] == pytest.approx(
        (1 - auroc) * rate * (1 - rate) + rate**2 / 2
    )


def test_calibration_slope_detects_overconfidence(rng):
    log_odds = rng.normal(size=50_000)
    y = (log_odds + rng.logistic(size=50_000) > 0) * 1
    distribution = CategoricalDraws.from_logits(np.outer(log_odds, [0, 2])[:, None])
    summary = reliability.summarize_calibration(Forecasts.from_distribution(distribution, y, np.arange(2)))
    assert (summary["slope"], summary["intercept"]) == pytest.approx((0.5, 0), abs=0.03)


@pytest.mark.parametrize("class_count", [2, 3, 12])
def test_brier_decomposition_sums_to_brier_score(rng, class_count):
    distribution = DirichletCategorical(rng.lognormal(0, 2, (500, class_count)).round() + 1)
    y = rng.multinomial(1, rng.dirichlet(np.ones(class_count), 500) / 2 + distribution.mean / 2).argmax(axis=1)
    terms = reliability.decompose_brier_score(Forecasts.from_distribution(distribution, y, np.arange(class_count)))
    total = terms["reliability"] - terms["resolution"] + terms["outcome_variance"]
    assert total == pytest.approx(metrics.brier_score_loss(y, distribution.mean), abs=1e-12)
    assert min(terms.values()) > 0


def test_regression_calibration_error_is_kolmogorov_smirnov_distance(rng):
    y = rng.normal(0.3, 1, 300)
    forecasts = Forecasts.from_distribution(NormalDraws(np.zeros((300, 1)), 1), y, None)
    assert reliability.compute_calibration_error(forecasts) == pytest.approx(stats.kstest(y, "norm").statistic)


def test_distances_between_distribution_and_its_draws_are_small(rng):
    dirichlet = DirichletCategorical(rng.lognormal(1, 1, (30, 3)))
    nig = NormalInverseGamma(rng.normal(size=30), rng.lognormal(size=30), 5, 4)
    variance = 4 / rng.gamma(5, size=(30, 8000))
    normal = NormalDraws(rng.normal(nig.gamma[:, None], np.sqrt(variance / nig.nu[:, None])), variance)
    for exact, draws in [
        (dirichlet, CategoricalDraws([rng.dirichlet(a, 8000) for a in dirichlet.concentration])),
        (nig, normal),
    ]:
        actual = distances(exact, draws)
        assert (actual["factor"], actual["rank_correlation"]) == pytest.approx((1, 1), abs=0.02)
        assert actual["coverage"] == pytest.approx(0.95, abs=0.015)
        assert actual["wasserstein"] < 0.03
    with pytest.raises(InputError, match="same rows and classes"):
        distances(dirichlet, nig)


def test_wasserstein_distance_matches_scipy(rng):
    first, second = rng.normal(0, 1, (1, 5000)), rng.normal(0.5, 2, (1, 5000))
    actual = distances(NormalDraws(first, 1), NormalDraws(second, 1))
    assert actual["wasserstein"] == pytest.approx(stats.wasserstein_distance(first[0], second[0]), rel=0.03)
    assert actual["coverage"] == pytest.approx(np.diff(stats.norm(0.5, 2).cdf([-1.96, 1.96]))[0], abs=0.03)
