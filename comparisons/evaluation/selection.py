"""What happens to the error when the least certain rows are set aside. Retained error comes with its coverage."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from comparisons.evaluation.forecasts import Forecasts

COVERAGES = (1.0, 0.9, 0.8, 0.5)
RULE_COVERAGE = 0.8

_CURVE_POINTS = 100
_SCORE_BINS = 5
_MAX_REPORTED_CLASSES = 10


def compute_selective_risk(error: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return the mean error of the 1, 2, ..., n most certain rows, averaged over every order of rows that tie.

    >>> print(compute_selective_risk(np.array([0, 1, 0, 1]), np.array([1, 2, 2, 3])).round(2))
    [0.   0.25 0.33 0.5 ]
    """
    _, group, sizes = np.unique(score, return_inverse=True, return_counts=True)
    return np.cumsum(np.repeat(np.bincount(group, error) / sizes, sizes)) / np.arange(1, len(score) + 1)


def compute_risk_coverage(error: np.ndarray, score: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return the curve, and the areas under it: AURC, and AUGRC, which weighs each risk by its coverage."""
    risk = compute_selective_risk(error, score)
    coverage = np.arange(1, len(risk) + 1) / len(risk)
    shown = np.unique(np.ceil(np.linspace(0, len(risk), _CURVE_POINTS + 1)[1:]).astype(int)) - 1
    areas = {"aurc": risk.mean(), "augrc": np.trapezoid(np.append(0, risk * coverage), dx=1 / len(risk))}
    return {"coverage": coverage[shown], "risk": risk[shown]}, areas


def _assign_quantile_bins(values: np.ndarray, bin_count: int) -> np.ndarray:
    """Equal values share a bin."""
    return np.searchsorted(np.quantile(values, np.arange(1, bin_count) / bin_count, method="lower"), values)


def compute_error_by_score(forecasts: Forecasts) -> dict[str, np.ndarray]:
    bins = _assign_quantile_bins(forecasts.score, _SCORE_BINS)
    used = (rows := np.bincount(bins)) > 0
    middle = (np.cumsum(rows) - rows / 2) / len(bins)
    return {
        "score_rank": middle[used],
        "error": np.bincount(bins, forecasts.error)[used] / rows[used],
        "rows": rows[used],
    }


def _compute_retention_probabilities(score: np.ndarray, among: np.ndarray, coverage: float) -> tuple[np.ndarray, float]:
    """Return each row's probability of being kept, and the threshold that keeps ``coverage`` of the scores ``among``.

    Rows that tie with the threshold are kept at random, so their order in the table cannot matter.
    """
    threshold = np.quantile(among, coverage, method="inverted_cdf")
    probability = (coverage - np.mean(among < threshold)) / np.mean(among == threshold)
    return (score < threshold) + probability * (score == threshold), threshold


def _summarize_retained(
    forecasts: Forecasts, rows: np.ndarray, retained: np.ndarray, class_names: list[Any]
) -> Iterator[dict[str, Any]]:
    """Yield coverage and retained error among ``rows``: for all of them, and for each observed class."""
    groups = {"all": rows}
    if len(class_names) <= _MAX_REPORTED_CLASSES:
        groups |= {f"class {name}": rows & (forecasts.observed == index) for index, name in enumerate(class_names)}
    for name, group in groups.items():
        if group.any():
            error, weights = forecasts.error[group], retained[group]
            yield {
                "among": name,
                "rows": len(error),
                "coverage": weights.mean(),
                "retained_error": weights @ error / weights.sum() if weights.any() else np.nan,
                "error": error.mean(),
            }


def compute_retention(forecasts: Forecasts, class_names: list[Any]) -> Iterator[dict[str, Any]]:
    """With hindsight: each threshold is set on the very rows that it is applied to."""
    everything = np.ones(len(forecasts.score), bool)
    for coverage in COVERAGES:
        retained, _ = _compute_retention_probabilities(forecasts.score, forecasts.score, coverage)
        yield from (
            {"aim": coverage} | row for row in _summarize_retained(forecasts, everything, retained, class_names)
        )


def apply_rejection_rule(
    forecasts: Forecasts, periods: list[tuple[str, slice]], class_names: list[Any]
) -> Iterator[dict[str, Any]]:
    """Without hindsight: each period's threshold is the one that would have kept 80% of all earlier rows."""
    for period, span in periods[1:]:
        retained, threshold = _compute_retention_probabilities(
            forecasts.score, forecasts.score[: span.start], RULE_COVERAGE
        )
        rows = np.zeros(len(retained), bool)
        rows[span] = True
        yield from (
            {"period": period, "threshold": threshold} | row
            for row in _summarize_retained(forecasts, rows, retained, class_names)
        )
