"""The claim ``calibrated``. It concerns the averaged prediction, and says nothing about concentration.

A gap between a stated and an observed frequency is measured in sds of the outcome at that frequency. A gap of 0.1 is
then 0.05 at even odds and 0.012 at 1%, so the tails are resolved. The test is of equivalence: the claim is that the
gap is small, not that it is zero, and more rows never count against a model.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.intervals import LEVEL, Interval
from comparisons.evaluation.reliability import assign_probability_bins, get_primary_event
from comparisons.evaluation.sampling_design import Noise, SamplingDesign
from comparisons.evaluation.verdicts import CLAIMS, CONTRADICTED, TOO_FEW_ROWS, Verdict, evaluate_claim

_BIN_COUNT = 8
_MAX_RELATIVE_GAP = 0.5  # of a rare event's rate
_PIT_LEVELS = np.arange(2, 199) / 200
_INDEPENDENT_PIT_LEVELS = 25  # the maximum over `_PIT_LEVELS` has the tail of that many independent gaps
_MAX_HEAVY_TAILED_COMPARISONS = 10
_CONTRAST_LEVELS = np.array([0.1, 0.5, 0.9])
_MIN_NOTABLE_BIAS = 0.5  # of the gap


class _Gap(NamedTuple):
    """``interval.low`` allows for the gap having been selected as the largest of several."""

    interval: Interval
    description: str
    threshold: float = CLAIMS["calibrated"].threshold
    has_enough_events: bool = True


def evaluate_calibration(forecasts: Forecasts, design: SamplingDesign, class_names: Sequence[Any] = ()) -> Verdict:
    """Evaluate the largest gap over the classes, or over the levels of the predictive quantile."""
    if forecasts.is_regression:
        design = design.adapt_prior(forecasts.pit, forecasts.error, forecasts.mean, forecasts.confidence_score)
        gaps = list(_measure_quantile_gaps(forecasts, design))
    else:
        design = design.adapt_prior(forecasts.observed, *get_primary_event(forecasts))
        gaps = list(_measure_class_gaps(forecasts, design, class_names or range(forecasts.mean.shape[1])))
    # Each gap is scaled to the threshold of the one that is largest relative to its own.
    worst = max(gaps, key=lambda gap: (gap.interval.low > gap.threshold, gap.interval.estimate / gap.threshold))
    limits = np.max([np.divide(gap.interval, gap.threshold) for gap in gaps], axis=0) * worst.threshold
    verdict = evaluate_claim("calibrated", Interval(*limits.tolist()), threshold=worst.threshold)
    if verdict.estimate > worst.threshold:
        verdict = verdict.add_note(worst.description)
    # Too few events cannot show a small gap, but can show that many were predicted and did not occur.
    has_enough_events = verdict.verdict == CONTRADICTED or all(gap.has_enough_events for gap in gaps)
    return verdict if has_enough_events and design.has_enough_blocks() else verdict.mark_inconclusive(TOO_FEW_ROWS)


def _compute_outcome_sd(stated: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Taken midway, so that a stated probability of 0 or 1 gives a finite gap."""
    midpoint = (stated + observed) / 2
    return np.sqrt(np.maximum(midpoint * (1 - midpoint), 1e-12))


def _compute_half_widths(noise: Noise, row_count: int, level: float = LEVEL) -> np.ndarray:
    """No half-width is below that of independent rows, which few events would understate."""
    return np.maximum(noise.compute_half_widths(level), ndtri((1 + level) / 2) / math.sqrt(row_count))


def _compute_simultaneous_half_widths(noise: Noise, row_count: int, comparison_count: int) -> np.ndarray:
    """Return Bonferroni half-widths. The comparisons share their persistence, so its tail is not counted for each."""
    level = 1 - (1 - LEVEL) / min(comparison_count, _MAX_HEAVY_TAILED_COMPARISONS)
    gaussian_ratio = ndtri((1 - LEVEL) / 2 / comparison_count) / ndtri((1 - level) / 2)
    return _compute_half_widths(noise, row_count, level) * gaussian_ratio


def _measure_class_gaps(forecasts: Forecasts, design: SamplingDesign, class_names: Sequence[Any]) -> Iterator[_Gap]:
    if len(class_names) == 2:
        yield _measure_event_gap(*get_primary_event(forecasts), design, f"class {class_names[1]}", 1)
        return
    event_count = len(class_names) + 1
    yield _measure_event_gap(*get_primary_event(forecasts), design, "the likeliest class", event_count)
    for index, name in enumerate(class_names):
        outcome = (forecasts.observed == index).astype(float)
        if outcome.any() or forecasts.mean[:, index].sum() >= 1:  # or else it is rightly predicted not to occur
            yield _measure_event_gap(forecasts.mean[:, index], outcome, design, f"class {name}", event_count)


def _measure_event_gap(
    probability: np.ndarray, outcome: np.ndarray, design: SamplingDesign, name: str, event_count: int
) -> _Gap:
    """Return the root mean square over rows of their bin's gap.

    It is the norm of a vector with one entry for each bin. Noise along the vector moves the norm either way, and could
    hide a gap in any direction. Noise across it adds its variance to the squared norm, and is subtracted.
    """
    row_count, counts = len(outcome), np.bincount(bins := assign_probability_bins(probability, _BIN_COUNT))
    stated, observed = (np.bincount(bins, values) / counts for values in (probability, outcome))
    scale = 1 / (_compute_outcome_sd(stated, observed) * np.sqrt(counts * row_count))
    gaps = (observed - stated) * counts * scale
    influence = (outcome - probability - (observed - stated)[bins] / 2) * scale[bins]
    noise = design.estimate_noise(influence, bins, len(counts))
    variances, directions = np.linalg.eigh(noise.covariance)
    norm, cross_variance = float(np.linalg.norm(gaps)), variances[:-1].sum()
    [along] = _compute_simultaneous_half_widths(noise @ (gaps[:, None] / (norm or 1)), row_count, event_count)
    principal = np.sort(_compute_half_widths(noise @ directions, row_count))
    long_run_cross_variance = np.sum((principal[:-1] / ndtri((1 + LEVEL) / 2)) ** 2)
    squares = [
        norm**2 - cross_variance,
        np.maximum(norm - along, 0) ** 2 - max(long_run_cross_variance, cross_variance),
        np.maximum((norm + principal[-1]) ** 2 - cross_variance, principal[-1] ** 2),
    ]
    interval = Interval(*np.sqrt(np.maximum(squares, 0)).tolist())

    worst, means = abs(gaps).argmax(), (probability.mean(), outcome.mean())
    description = f"On {counts[worst]:,} rows it gave {name} {_format_rates(stated[worst], observed[worst])}."
    if abs(means[0] - means[1]) / _compute_outcome_sd(*means) >= _MIN_NOTABLE_BIAS * norm:
        description = f"On average it gave {name} {_format_rates(*means)}."
    rate = max(min(max(means), 1 - min(means)), 1 / row_count)
    threshold = min(CLAIMS["calibrated"].threshold, _MAX_RELATIVE_GAP * math.sqrt(rate))
    return _Gap(interval, description, threshold, design.has_enough_blocks(outcome == (means[1] < 0.5)))


def _format_rates(stated: float, observed: float) -> str:
    return f"a probability of {_format_percentage(stated)}, against {_format_percentage(observed)} observed"


def _format_percentage(fraction: float) -> str:
    return f"{100 * fraction:.{3 if fraction > 0.95 else 2}g}%"


def _measure_quantile_gaps(forecasts: Forecasts, design: SamplingDesign) -> Iterator[_Gap]:
    """Yield the largest gap of the PIT's distribution, and of its difference between two halves of the rows.

    A forecast that is too high where it is high and too low where it is low can have a uniform PIT, and likewise for
    its sd. The halves are therefore split by each of the two.
    """
    pit = forecasts.pit
    interval, level = _measure_pit_gap(pit, np.ones(len(pit)), _PIT_LEVELS, design)
    side, stated, observed = "below", level, np.mean(pit <= level)
    if level > 0.5:
        side, stated, observed = "above", 1 - stated, 1 - observed
    yield _Gap(
        interval,
        f"{_format_percentage(observed)} of the targets were {side} its {100 * level:g}% quantile, "
        f"against {_format_percentage(stated)} expected.",
    )
    for name, values in {"mean": forecasts.mean, "sd": forecasts.columns["total_sd"]}.items():
        is_high = values > np.quantile(values, 0.5, method="lower")
        if is_high.any():
            signs = (is_high - is_high.mean()) / is_high.std()
            interval, level = _measure_pit_gap(pit, signs, _CONTRAST_LEVELS, design)
            low, high = (_format_percentage(np.mean(pit[rows] <= level)) for rows in (~is_high, is_high))
            yield _Gap(
                interval,
                f"Its {100 * level:g}% quantile had {low} of the targets below it where the predicted {name} was low, "
                f"and {high} where it was high.",
            )


def _measure_pit_gap(
    pit: np.ndarray, weights: np.ndarray, levels: np.ndarray, design: SamplingDesign
) -> tuple[Interval, float]:
    """Return the largest standardised mean of weights × ([PIT ≤ level] − level), and the level that gives it."""
    bins, bin_count = np.searchsorted(levels, pit), len(levels) + 1
    below = np.triu(np.ones((bin_count, len(levels))))
    observed = np.bincount(bins, minlength=bin_count) @ below / len(pit)
    combination = (below - levels) / _compute_outcome_sd(levels, observed)
    gaps = abs(np.bincount(bins, weights / len(pit), bin_count) @ combination)
    noise = design.estimate_noise(weights / len(pit), bins, bin_count) @ combination
    half_widths = _compute_half_widths(noise, len(pit))
    simultaneous = _compute_simultaneous_half_widths(noise, len(pit), _INDEPENDENT_PIT_LEVELS)
    interval = Interval(gaps.max(), (gaps - simultaneous).max(), (gaps + half_widths).max())
    return interval.clip(0, math.inf), float(levels[gaps.argmax()])
