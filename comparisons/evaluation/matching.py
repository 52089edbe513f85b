"""The claim ``matches_reference``: the sds have the reference's size, and order the rows much as it does."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata, zscore

from comparisons.evaluation.agreement import DRAW_BATCH_COUNT, EpistemicScale
from comparisons.evaluation.intervals import Estimate, Interval, compute_critical_value
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.verdicts import (
    CONTRADICTED,
    INCONCLUSIVE,
    SUPPORTED,
    Verdict,
    compare_to_threshold,
    evaluate_claim,
)
from hierarchy.epistemic_sd import compute_log_ratio, compute_rank_correlation

MIN_RANK_CORRELATION = 0.5

_MAX_FLAT_DECILE_RATIO = 1.5  # a reference whose first and last deciles are this close has no order to match
_BIAS_RATIO = 1 / (math.sqrt(2) - 1)  # of a bias that falls as 1/√draws, to its change when the draws are halved


class Reference(NamedTuple):
    description: str
    scale: EpistemicScale
    half_samples: Sequence[EpistemicScale]
    fold_starts: Sequence[int] = ()  # the first row of each fold after the first
    is_exact: bool = False  # a closed form, which has no sampling error

    def center_within_folds(self, scale: EpistemicScale) -> np.ndarray:
        """Rows are ranked within one fit. A change of scale between fits is a matter of size, not of order."""
        return np.concatenate([part - np.median(part) for part in np.split(scale.log_relative_sd, self.fold_starts)])


def evaluate_match(fits: Sequence[EpistemicScale], reference: Reference, design: SamplingDesign) -> Verdict:
    """Evaluate one fit, or the mean over fits with independent seeds.

    Each interval includes the sampling error of the test rows, of the reference's draws and of any seeds.
    """
    design = design.adapt_prior(fits[0].sd, reference.scale.sd)
    log_factor = _combine_errors(
        [design.compute_quantile_interval(_compute_log_factors(fit, reference.scale), 0.5) for fit in fits],
        lambda half: np.mean([np.median(_compute_log_factors(fit, half)) for fit in fits]),
        reference,
    )
    verdict = evaluate_claim(
        "matches_reference",
        log_factor.clip(0, np.inf).exp(),
        has_enough_rows=design.has_enough_blocks(),
        against=reference.description,
    )
    if not (reference.half_samples or reference.is_exact):
        return verdict.mark_inconclusive(f"The reference needs at least {DRAW_BATCH_COUNT} draws.")
    if verdict.verdict == CONTRADICTED or not design.has_enough_blocks():
        return verdict
    return _apply_rank_condition(verdict, fits, reference, design)


def _apply_rank_condition(
    verdict: Verdict, fits: Sequence[EpistemicScale], reference: Reference, design: SamplingDesign
) -> Verdict:
    reference_values, *values = map(reference.center_within_folds, (reference.scale, *fits))
    correlation = _combine_errors(
        [design.compute_interval(_estimate_rank_correlation(each, reference_values)) for each in values],
        lambda half: np.mean([compute_rank_correlation(each, reference.center_within_folds(half)) for each in values]),
        reference,
    )
    is_ordered = compare_to_threshold(correlation, MIN_RANK_CORRELATION, holds_above=True)
    decile_ratio = _estimate_log_decile_ratio(reference, design).exp()
    is_flat = compare_to_threshold(decile_ratio, _MAX_FLAT_DECILE_RATIO, holds_above=False)
    if SUPPORTED in (is_ordered, is_flat):
        return verdict
    quantity = "implied concentrations" if (reference.scale.outcome_sd != 1).any() else "sds"
    relation = "is below" if is_ordered == CONTRADICTED else "is not clearly above"
    note = f"The rank correlation of the {quantity}, {correlation.estimate:.2f}, {relation} {MIN_RANK_CORRELATION}."
    if is_ordered == CONTRADICTED and is_flat == INCONCLUSIVE:
        return verdict.mark_inconclusive(f"{note} But the reference's may vary too little to have an order.")
    return verdict._replace(verdict=is_ordered).add_note(note)


def _compute_log_factors(scale: EpistemicScale, reference: EpistemicScale) -> np.ndarray:
    return abs(compute_log_ratio(scale.sd, reference.sd))


def _estimate_rank_correlation(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The influence values are Pearson's, on the ranks."""
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return Estimate(0.0, np.zeros(len(first)))
    x, y = zscore(rankdata([first, second], axis=1), axis=1)
    correlation = float(np.mean(x * y))
    return Estimate(correlation, (x * y - correlation * (x**2 + y**2) / 2) / len(x))


def _combine_errors(
    intervals: Sequence[Interval], compute_statistic: Callable[[EpistemicScale], float], reference: Reference
) -> Interval:
    """Average the fits' intervals over the test rows, and add the error of the seeds and of the reference's draws.

    Noise in the reference makes a match look worse. The half-samples' mean deviation estimates that bias.
    """
    interval = Interval(*np.mean(intervals, axis=0).tolist())
    if len(intervals) > 1:
        over_seeds = Interval.from_sample(np.array([each.estimate for each in intervals]))
        interval = interval.add_error(over_seeds.high - over_seeds.estimate)
    if not reference.half_samples:
        return interval
    deviations = np.array([compute_statistic(half) for half in reference.half_samples]) - interval.estimate
    half_width = compute_critical_value(len(deviations) - 1) * deviations.std(ddof=1)
    return interval.add_error(half_width).extend(-_BIAS_RATIO * deviations.mean())


def _estimate_log_decile_ratio(reference: Reference, design: SamplingDesign) -> Interval:
    """Return the range between the reference's outer deciles, less what the noise of its draws adds."""
    values = reference.center_within_folds(reference.scale)
    first, last = (design.compute_quantile_interval(values, probability) for probability in (0.1, 0.9))
    ranges = np.array([last.estimate - first.estimate, last.low - first.high, last.high - first.low]).clip(0)
    ranges[-1] *= design.bound_sd_ratio(values)
    noise = np.array([reference.center_within_folds(half) - values for half in reference.half_samples] or 0)
    noise_range = 2 * ndtri(0.9) / ndtri(0.75) * np.median(abs(noise))
    return Interval(*np.sqrt((ranges**2 - noise_range**2).clip(0)).tolist())
