"""Whether a score ranks the wrong forecasts, or the unfamiliar inputs, above the other rows."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.intervals import Estimate, Interval
from comparisons.evaluation.sampling_design import MIN_INDEPENDENT_UNITS, SamplingDesign, compute_normal_scores
from comparisons.evaluation.verdicts import Verdict, evaluate_claim

_PERIOD_LEVEL = 0.98  # the residuals lack the very drift that is in question, so 0.95 would cover too seldom


class _Ranking(NamedTuple):
    auroc: Estimate
    attenuation: float
    """The most by which the AUROC may move away from 0.5 once the score has covered its whole range."""


def estimate_auroc(score: np.ndarray, is_positive: np.ndarray) -> Estimate:
    """Return P(a positive row scores above a negative one), with DeLong's influence values. A tie counts a half.

    >>> estimate_auroc(np.array([1, 2, 2, 3]), np.array([False, False, True, True])).value
    0.875
    """
    if is_positive.all() or not is_positive.any():
        return Estimate(math.nan, np.full(len(score), np.nan))
    codes = np.unique(score, return_inverse=True)[1]
    negatives, positives = (np.bincount(codes, mask) / mask.sum() for mask in (~is_positive, is_positive))
    negatives_below, positives_above = np.cumsum(negatives) - negatives / 2, 1 - np.cumsum(positives) + positives / 2
    auroc = float(positives @ negatives_below)
    placements = np.where(is_positive, negatives_below[codes], positives_above[codes])
    return Estimate(auroc, (placements - auroc) / np.where(is_positive, is_positive.sum(), (~is_positive).sum()))


def _measure_ranking(score: np.ndarray, is_wrong: np.ndarray, design: SamplingDesign) -> _Ranking:
    """Range restriction biases a persistent score's AUROC towards 0.5, in proportion to its sd on the probit scale."""
    value, influence = estimate_auroc(score, is_wrong)
    influence *= design.compute_sparsity_factor(is_wrong if is_wrong.mean() < 0.5 else ~is_wrong)
    attenuation = ndtr(design.bound_sd_ratio(score) * ndtri(np.clip(value, 0, 1))) - value
    return _Ranking(Estimate(value, influence), float(attenuation))


def evaluate_error_ranking(
    forecasts: Forecasts, design: SamplingDesign, other_baselines: Mapping[str, Sequence[np.ndarray]] | None = None
) -> list[Verdict]:
    """Evaluate ``ranks_errors``, and ``beats_confidence`` as the paired gain over the best baseline.

    The model's own confidence is always a baseline. ``other_baselines`` maps descriptions to further scores.
    """
    is_wrong = forecasts.is_wrong
    design = design.adapt_prior(forecasts.score, forecasts.confidence_score, is_wrong)
    confidence = "the predicted noise" if forecasts.is_regression else "the largest class probability"
    ranking = _measure_ranking(forecasts.score, is_wrong, design)
    gains = []
    for name, scores in {confidence: [forecasts.confidence_score], **(other_baselines or {})}.items():
        for score in scores:
            baseline = _measure_ranking(score, is_wrong, design)
            gain = design.compute_interval(ranking.auroc.subtract(baseline.auroc))
            gains.append((name, gain.extend(ranking.attenuation - baseline.attenuation)))
    auroc = design.compute_interval(ranking.auroc).extend(ranking.attenuation).clip(0, 1)
    smallest_gain = Interval(*np.min([gain for _, gain in gains], axis=0)).clip(-1, 1)
    best_baseline = min(gains, key=lambda pair: pair[1].estimate)[0]
    has_enough_rows = design.has_enough_blocks(is_wrong, ~is_wrong)
    return [
        evaluate_claim("ranks_errors", auroc, has_enough_rows=has_enough_rows),
        evaluate_claim("beats_confidence", smallest_gain, has_enough_rows=has_enough_rows, against=best_baseline),
    ]


def evaluate_marked_rows(score: np.ndarray, is_marked: np.ndarray, design: SamplingDesign, against: str) -> Verdict:
    """Evaluate whether the score is higher on the marked rows.

    A marked period is one observation of a persistent process, whose drift its own rows cannot show. The interval
    therefore also covers the drift that the whole series implies for a period of that length.
    """
    value, influence = estimate_auroc(score, is_marked)
    marked_count, other_count = is_marked.sum(), (~is_marked).sum()
    influence *= design.compute_sparsity_factor(is_marked if marked_count < other_count else ~is_marked)
    auroc = design.compute_interval(Estimate(value, influence))
    if design.time_series is not None:
        pooled, residuals = compute_normal_scores(score), np.empty(len(score))
        for rows in (is_marked, ~is_marked):
            residuals[rows] = compute_normal_scores(score[rows])
        weights = is_marked / marked_count - ~is_marked / other_count
        half_width = design.time_series.compute_contrast_half_width(residuals, weights, _PERIOD_LEVEL)
        # A short period also covers less of the score's range, which moves its AUROC away from 0.5.
        smaller, larger = sorted(pooled[rows].var() for rows in (is_marked, ~is_marked))
        shift = ndtri(np.clip(value, 0.5 / len(score), 1 - 0.5 / len(score))) * math.sqrt(1 + smaller / (larger or 1))
        low, high = ndtr((shift + np.array([-half_width, half_width])) / math.sqrt(2))
        auroc = Interval(auroc.estimate, np.minimum(auroc.low, low), np.maximum(auroc.high, high))
    has_enough_rows = (
        design.has_enough_blocks()
        and min(marked_count, other_count) >= MIN_INDEPENDENT_UNITS
        and (design.clusters is None or SamplingDesign(None, design.clusters).has_enough_blocks(is_marked, ~is_marked))
    )
    return evaluate_claim("flags_unfamiliar", auroc.clip(0, 1), has_enough_rows=has_enough_rows, against=against)


def evaluate_shifted_rows(
    score: np.ndarray, shifted_score: np.ndarray, design: SamplingDesign, against: str
) -> Verdict:
    """Evaluate whether the score is higher on shifted copies of the rows. A row and its copy are one observation."""
    pooled = estimate_auroc(np.concatenate([score, shifted_score]), np.arange(2 * len(score)) >= len(score))
    auroc = design.compute_interval(Estimate(pooled.value, pooled.influence.reshape(2, -1).sum(axis=0)))
    has_enough_rows = design.has_enough_blocks()
    return evaluate_claim("flags_unfamiliar", auroc.clip(0, 1), has_enough_rows=has_enough_rows, against=against)
