"""Confidence intervals have their nominal coverage under dependence between rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import toeplitz

from comparisons.data.splits import Timeline
from comparisons.data.structure import RowStructure
from comparisons.evaluation import long_run
from comparisons.evaluation.intervals import Estimate
from comparisons.evaluation.ranking import evaluate_marked_rows
from comparisons.evaluation.sampling_design import SamplingDesign


def build_design(row_count, dates=None, horizon=1, groups=None):
    timeline = None if dates is None else Timeline.from_columns(pd.Series(dates), horizon, None)
    return SamplingDesign.from_structure(row_count, RowStructure(timeline, groups))


def test_interval_for_independent_rows_matches_t_interval(rng):
    values = rng.exponential(size=40)
    actual = build_design(40).compute_interval(Estimate.from_mean(values))
    assert actual[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_interval_for_groups_matches_t_interval_of_group_means(rng):
    values = rng.normal(size=(15, 1)) + rng.normal(size=(15, 8))
    actual = build_design(120, groups=np.arange(120) // 8).compute_interval(Estimate.from_mean(values.ravel()))
    assert actual[1:] == pytest.approx(stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval())


def test_spectrum_matches_covariance_matrix_of_autoregression():
    times = (np.arange(2000) + 0.5) / 2000
    cosines = np.cos(np.pi * np.arange(9)[:, None] * times) * np.sqrt([1, *[2] * 8])[:, None]
    for index, rate in enumerate(np.geomspace(0.5, 200, 10)):
        variances = np.vecdot(cosines @ toeplitz(np.exp(-rate * (times - times[0]))), cosines)
        assert long_run._compute_spectra(0.5, 8)[1 + index] - 1 == pytest.approx(variances / variances[1], rel=1e-3)


@pytest.mark.parametrize(("persistence", "noise_sd"), [(0, 0), (0.9, 0), (0.99, 0), (0.99, 3), (0.999, 0)])
def test_interval_for_mean_covers_under_persistence(rng, simulate_autoregression, persistence, noise_sd):
    design, noncoverage_count = build_design(2000, np.arange(2000)), 0
    for _ in range(2000):
        values = simulate_autoregression(rng, 2000, persistence) + noise_sd * rng.normal(size=2000)
        interval = design.compute_interval(Estimate.from_mean(values))
        noncoverage_count += not interval.low < 0 < interval.high
    assert stats.binomtest(noncoverage_count, 2000, 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize("persistence", [0.9, 0.999])
def test_unchanged_period_is_rarely_flagged(rng, simulate_autoregression, persistence):
    design, is_marked = build_design(2000, np.arange(2000)), np.arange(2000) >= 1800
    verdicts = [
        evaluate_marked_rows(simulate_autoregression(rng, 2000, persistence), is_marked, design, "").verdict
        for _ in range(200)
    ]
    assert verdicts.count("supported") <= 10


def test_effective_rows_count_overlapping_labels_and_shared_dates_once(rng):
    overlapping, repeated = build_design(5000, np.arange(5000), 10), build_design(5000, np.arange(5000) // 25, 0)
    counts = [
        [
            overlapping.count_effective_rows(np.convolve(rng.normal(size=5009), np.ones(10), "valid")),
            repeated.count_effective_rows(np.repeat(rng.normal(size=200), 25)),
        ]
        for _ in range(20)
    ]
    assert np.median(counts, axis=0) == pytest.approx([500, 200], rel=0.2)


def test_effective_rows_detect_one_regime_shift(rng):
    errors = rng.random(1000) < np.where(np.arange(1000) < 500, 0.2, 0.6)
    assert build_design(1000, np.arange(1000) // 2, 0).count_effective_rows(errors * 1.0) < 100


def test_quantile_interval_matches_order_statistics(rng):
    values = rng.lognormal(size=2000)
    actual = build_design(2000).compute_quantile_interval(values, 0.5)
    assert actual[1:] == pytest.approx(stats.quantile_test(values).confidence_interval(), rel=0.01)
