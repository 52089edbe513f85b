"""The claim ``calibrated`` detects errors that cancel on average or are confined to a tail."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, ndtri, softmax

from comparisons import audit


def audit_probabilities(probabilities, labels):
    probabilities = np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities
    result = audit(
        pd.DataFrame({"y": labels}), "y", concentration=probabilities + 1e-12, classes=range(probabilities.shape[1])
    )
    return result.verdicts.set_index("claim").loc["calibrated"]


def audit_gaussian(y, mean=0.0, sd=1.0):
    result = audit(pd.DataFrame({"y": y, "mean": mean, "sd": sd}), "y", draws=["mean"], noise_sd="sd")
    return result.verdicts.set_index("claim").loc["calibrated"]


@pytest.mark.parametrize(("slope", "expected"), [(1, "supported"), (3, "contradicted"), (0.4, "contradicted")])
def test_rare_event_with_correct_mean_needs_correct_log_odds(rng, slope, expected):
    log_odds = rng.normal(-5.5, 2, 50_000)
    offset = brentq(lambda offset: expit(slope * log_odds + offset).mean() - expit(log_odds).mean(), -20, 20)
    assert (
        audit_probabilities(expit(slope * log_odds + offset), rng.binomial(1, expit(log_odds)))["verdict"] == expected
    )


def test_very_rare_event_needs_small_relative_gap(rng):
    verdict = audit_probabilities(np.full(100_000, 0.001), rng.binomial(1, 0.004, 100_000))
    assert verdict["verdict"] == "contradicted"
    assert "0.1%, against 0.4" in verdict["note"]


def test_gap_is_in_sds_of_outcome(rng):
    assert audit_probabilities(np.full(10_000, 0.4), (np.arange(10_000) % 5 < 3) * 1)["estimate"] == pytest.approx(
        0.2 / 0.5
    )


@pytest.mark.parametrize(("probability", "expected"), [(0.3, "contradicted"), (1e-4, "inconclusive")])
def test_verdict_with_two_events_depends_on_predicted_probability(probability, expected):
    assert audit_probabilities(np.full(2000, probability), (np.arange(2000) < 2) * 1)["verdict"] == expected


def test_error_in_class_that_is_never_likeliest_is_detected(rng):
    truth = softmax(rng.normal(size=(20_000, 5)) * [1, 1, 1, 0, 0] + [0, 0, 0, -2, -2], axis=1)
    labels = rng.multinomial(1, truth).argmax(axis=1)
    assert audit_probabilities(truth, labels)["verdict"] == "supported"
    verdict = audit_probabilities(truth * [1, 1, 1, 1.9, 0.1], labels)
    assert (verdict["verdict"], "class 4" in verdict["note"]) == ("contradicted", True)


def test_pit_gap_between_deciles_is_detected(rng):
    pit = rng.random(30_000)
    assert audit_gaussian(ndtri(pit))["verdict"] == "supported"
    assert audit_gaussian(ndtri(np.where((pit > 0.5) & (pit < 0.6), 0.5001, pit)))["verdict"] == "contradicted"


def test_one_percent_quantile_breached_four_times_too_often_is_detected(rng):
    verdict = audit_gaussian(np.where(rng.random(30_000) < 0.03, -5, rng.normal(size=30_000)))
    assert (verdict["verdict"], "below its 1% quantile" in verdict["note"]) == ("contradicted", True)


def test_uniform_pit_from_opposite_errors_is_detected(rng):
    mean = 0.5 * rng.normal(size=10_000)  # unrelated to the target, so y − mean has exactly the stated sd
    assert audit_gaussian(rng.normal(size=10_000), mean, 1.25**0.5)["verdict"] == "contradicted"


def test_rare_class_among_several_has_threshold_of_rare_event(rng):
    truth = softmax(rng.normal(size=(50_000, 3)) + np.array([0, 0, -5]), axis=1)
    labels = rng.multinomial(1, truth).argmax(axis=1)
    assert audit_probabilities(truth, labels)["verdict"] == "supported"
    assert audit_probabilities(truth * [1, 1, 0.25], labels)["verdict"] == "contradicted"
