"""Descriptive calibration statistics: the reliability diagram, interval coverage and the Brier decomposition."""

from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from comparisons.evaluation.forecasts import Forecasts

_DIAGRAM_LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
_MIN_DIAGRAM_BINS, _MAX_DIAGRAM_BINS, _ROWS_PER_DIAGRAM_BIN = 5, 10, 50


def assign_probability_bins(probability: np.ndarray, bin_count: int) -> np.ndarray:
    """Return consecutive bin indices, in bins that are neither very full nor very wide. Equal values share a bin.

    Bins of equal counts put the whole high-risk tail of a rare event in one bin, where opposite errors cancel. Bins of
    equal width do the same to the bulk. These have equal steps in the sum of the rank and of arcsin √p, each scaled
    to the unit interval.

    >>> print(assign_probability_bins(np.array([0.01] * 4 + [0.02] * 4 + [0.3, 0.9]), 4))
    [0 0 0 0 1 1 1 1 2 3]
    """
    values, codes, counts = np.unique(probability, return_inverse=True, return_counts=True)
    angles = np.arcsin(np.sqrt(values.clip(0, 1)))
    positions = (np.cumsum(counts) - counts / 2) / len(codes) + (angles - angles[0]) / (np.ptp(angles) or 1)
    return np.unique((positions * bin_count / 2).astype(int), return_inverse=True)[1][codes]


def get_primary_event(forecasts: Forecasts) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability and the 0/1 outcome of the second of two classes, or else of the likeliest class."""
    if forecasts.mean.shape[1] == 2:
        return forecasts.mean[:, 1], (forecasts.observed == 1).astype(float)
    return forecasts.mean.max(axis=1), 1 - forecasts.error


def compute_reliability_curve(forecasts: Forecasts) -> dict[str, np.ndarray]:
    """Return stated and observed frequencies: by bin of probability, or of targets below each predictive quantile."""
    if forecasts.is_regression:
        row_count = len(forecasts.pit)
        observed = np.searchsorted(np.sort(forecasts.pit), _DIAGRAM_LEVELS, side="right") / row_count
        return {"stated": _DIAGRAM_LEVELS, "observed": observed, "rows": np.full(len(observed), row_count)}
    probability, outcome = get_primary_event(forecasts)
    bin_count = np.clip(len(outcome) // _ROWS_PER_DIAGRAM_BIN, _MIN_DIAGRAM_BINS, _MAX_DIAGRAM_BINS)
    counts = np.bincount(bins := assign_probability_bins(probability, bin_count))
    stated, observed = (np.bincount(bins, values) / counts for values in (probability, outcome))
    return {"stated": stated, "observed": observed, "rows": counts}


def compute_calibration_error(forecasts: Forecasts) -> float:
    """Return a gap in probability: the mean over the diagram's bins, or the PIT's Kolmogorov–Smirnov distance."""
    if forecasts.is_regression:
        gaps = np.sort(forecasts.pit) - (np.arange(row_count := len(forecasts.pit)) + 0.5) / row_count
        return float(abs(gaps).max() + 0.5 / row_count)
    stated, observed, counts = compute_reliability_curve(forecasts).values()
    return float(np.average(abs(stated - observed), weights=counts))


def decompose_brier_score(forecasts: Forecasts) -> dict[str, float]:
    """Return terms with reliability − resolution + outcome_variance equal to the Brier score.

    Each class is recalibrated by isotonic regression (the CORP decomposition of Dimitriadis, Gneiting and Jordan), so
    no bins are chosen and no remainder is left.
    """
    class_count, terms = forecasts.mean.shape[1], np.zeros(3)
    for index in [1] if class_count == 2 else range(class_count):
        probability, outcome = forecasts.mean[:, index], (forecasts.observed == index).astype(float)
        _, codes, counts = np.unique(probability, return_inverse=True, return_counts=True)
        recalibrated = isotonic_regression(np.bincount(codes, outcome) / counts, weights=counts).x[codes]
        score, best_score = (np.mean((values - outcome) ** 2) for values in (probability, recalibrated))
        terms += [score - best_score, outcome.var() - best_score, outcome.var()]
    return dict(zip(("reliability", "resolution", "outcome_variance"), terms.tolist(), strict=True))


def summarize_calibration(forecasts: Forecasts) -> dict[str, Any]:
    """Return interval coverage; or the Brier decomposition, and a logistic fit of the outcome on the log odds."""
    if forecasts.is_regression:
        return {f"coverage_{level}": np.mean(abs(forecasts.pit - 0.5) <= level / 200) for level in (50, 80, 95, 99)}
    probability, outcome = get_primary_event(forecasts)
    log_odds, slope, intercept = logit(probability.clip(1e-9, 1 - 1e-9)), np.nan, np.nan
    if np.ptp(outcome) > 0 and np.ptp(log_odds) > 0:
        fit = LogisticRegression(alpha=1e-6, max_iter=1000).fit(log_odds[:, None], outcome)
        slope, intercept = fit.coef_.item(), fit.intercept_.item()
    return decompose_brier_score(forecasts) | {"slope": slope, "intercept": intercept}
