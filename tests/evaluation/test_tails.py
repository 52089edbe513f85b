"""The tail tests, and the baselines of a dated regression."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr

from comparisons.evaluation.garch import forecast_garch
from comparisons.evaluation.past_errors import compute_trailing_errors
from comparisons.evaluation.tails import compute_tail_tests


def run_tail_tests(*arguments, **options):
    return pd.DataFrame(compute_tail_tests(*arguments, **options)).set_index("tail")


def test_tail_tests_of_one_series_are_g_tests(rng):
    pit = np.repeat(rng.beta(0.8, 1, 300), rng.integers(1, 3, 300))
    actual, breaches = run_tail_tests(pit, np.arange(len(pit)), 1).loc["lower 5%"], pit < 0.05
    counts = [breaches.sum(), (~breaches).sum()]
    expected = stats.power_divergence(counts, len(pit) * np.array([0.05, 0.95]), lambda_="log-likelihood")
    assert actual["kupiec_p"] == pytest.approx(expected.pvalue)
    pairs = stats.contingency.crosstab(breaches[:-1], breaches[1:]).count
    assert actual["christoffersen_p"] == pytest.approx(stats.chi2_contingency(pairs, False, "log-likelihood").pvalue)


def test_panel_tail_tests_use_every_row_in_any_order(rng):
    pit, dates = ndtr(rng.normal(size=5000) * np.tile([1, 2, 2, 2, 2], 1000)), np.arange(5000) // 5
    expected, order = run_tail_tests(pit, dates, 1), rng.permutation(5000)
    assert expected["kupiec_p"].max() < 1e-3
    assert set(expected["rows_tested"]) == {5000}
    pd.testing.assert_frame_equal(run_tail_tests(pit[order], dates[order], 1), expected)


@pytest.mark.parametrize(("series_count", "horizon"), [(20, 1), (1, 10), (5, 5)])
def test_tail_tests_hold_their_size_under_dependence(rng, series_count, horizon):
    tables = []
    for _ in range(100):
        daily = (rng.normal(size=(999 + horizon, 1)) + rng.normal(size=(999 + horizon, series_count))) / 2**0.5
        returns = np.lib.stride_tricks.sliding_window_view(daily, horizon, axis=0).sum(axis=-1) / horizon**0.5
        tables.append(run_tail_tests(ndtr(returns.ravel()), np.arange(1000).repeat(series_count), horizon))
    assert (pd.concat(tables)[["kupiec_p", "christoffersen_p"]] < 0.05).mean().max() < 0.075


def test_christoffersen_detects_volatility_clusters_in_panel(rng, simulate_autoregression):
    returns = np.exp(0.5 * simulate_autoregression(rng, 1000, 0.95))[:, None] * rng.normal(size=(1000, 10))
    assert run_tail_tests(ndtr(returns.ravel()), np.arange(1000).repeat(10), 1)["christoffersen_p"].max() < 0.01


@pytest.mark.parametrize("first_index", [0, 1000])
def test_garch_is_calibrated_on_its_own_process_and_uses_no_later_return(rng, first_index):
    returns, variance = np.empty(2000), 1.0
    for index, shock in enumerate(rng.standard_t(6, 2000) * (4 / 6) ** 0.5):
        returns[index] = shock * variance**0.5
        variance = 0.05 + 0.1 * returns[index] ** 2 + 0.85 * variance
    forecasts = forecast_garch(returns, first_index, 1.0)
    assert stats.kstest(forecasts.pit, "uniform").pvalue > 0.01
    for start in (first_index + 100, 1400):
        changed = forecast_garch(np.where(np.arange(2000) < start, returns, 5 * returns), first_index, 1.0)
        rows = slice(start - first_index + 1)
        assert_allclose(changed.confidence_score[rows], forecasts.confidence_score[rows], 1e-9)


def test_trailing_errors_use_only_known_errors_of_same_series(rng):
    dates, series, error = np.arange(60) // 2, np.arange(60) % 2, rng.exponential(size=60)
    actual = compute_trailing_errors(error, dates, dates + 3, series)[0]
    for row in range(6, 60):
        known = error[(series == series[row]) & (dates + 3 <= dates[row])]
        assert actual[row] == pytest.approx(np.average(known, weights=0.5 ** (np.arange(len(known))[::-1] / 5)))


def test_tail_tests_give_no_p_value_if_one_date_dominates(rng):
    dates = np.repeat(np.arange(201), [5] * 200 + [2000])
    assert run_tail_tests(rng.random(3000), dates, 1)[["kupiec_p", "christoffersen_p"]].isna().all(axis=None)


def test_garch_variance_does_not_decay_after_degenerate_fit(rng):
    """A first year of steadily falling volatility is fitted best by a variance that decays to 0."""
    returns = np.exp(np.linspace(2, -3, 3000).clip(1.2) * 3) * rng.normal(size=3000)
    returns[:250] = np.geomspace(4, 1, 250) * returns[1000:].std() * rng.choice([-1, 1], 250)
    forecasts = forecast_garch(returns, 0, 1.0)
    assert np.mean(abs(forecasts.pit[600:] - 0.5) < 0.475) > 0.9
