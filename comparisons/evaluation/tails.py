"""Whether outcomes fall in the predicted tails as rarely, and as independently, as they should.

Every row is tested. Rows that share a date or a group, or whose labels overlap, are dependent even under a right
model, so each likelihood ratio is divided by a design effect (Rao and Scott). For one series of non-overlapping
labels that is 1, and the tests are Kupiec's and Christoffersen's own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc, xlogy

from comparisons.evaluation.sampling_design import MIN_INDEPENDENT_UNITS, count_effective_units

TAILS = (("lower", 0.01), ("lower", 0.05), ("upper", 0.05), ("upper", 0.01))

_MIN_CLUSTERS_IN_TAIL = 20


def _compute_log_likelihood(breaches: np.ndarray, rate: float | None = None) -> float:
    if not breaches.size:
        return 0.0
    rate = breaches.mean() if rate is None else rate
    return xlogy(breaches.sum(), rate) + xlogy((~breaches).sum(), 1 - rate)


def compute_kupiec_p(breaches: np.ndarray, rate: float, design_effect: float = 1.0) -> float:
    """Return the p-value of the likelihood ratio test that breaches occur at ``rate``."""
    ratio = _compute_log_likelihood(breaches) - _compute_log_likelihood(breaches, rate)
    return chdtrc(1, 2 * max(0, ratio) / design_effect)


def compute_christoffersen_p(
    breaches: np.ndarray, dates: np.ndarray, lag: int = 1, design_effect: float = 1.0
) -> float:
    """Return the p-value of the test that the breach rate is the same ``lag`` dates after a breach as otherwise.

    ``dates`` are consecutive indices. A date with several rows counts as a breach if its rate is above the overall one.
    """
    is_breach_date = np.bincount(dates, breaches) / np.bincount(dates) > breaches.mean()
    later, follows_breach = breaches[dates >= lag], is_breach_date[dates[dates >= lag] - lag]
    separate = _compute_log_likelihood(later[follows_breach]) + _compute_log_likelihood(later[~follows_breach])
    return chdtrc(1, 2 * max(0, separate - _compute_log_likelihood(later)) / design_effect)


def _estimate_design_effect(tail_probability: np.ndarray, rate: float, clusters: np.ndarray, overlap: int) -> float:
    """Return the variance of the breach count over its binomial variance. Clusters within ``overlap`` are dependent.

    A period that happens to lack a clustered breach shows no dependence in the tested tail, so a wider tail is also
    measured, and the larger effect is used. With too few clusters it is unknown, and so are the p-values.
    """
    sizes, effects = np.bincount(clusters), [1.0]
    if sizes.max() == 1 and overlap == 1:
        return 1.0
    if count_effective_units(sizes) / overlap < MIN_INDEPENDENT_UNITS:
        return np.nan
    wider_rate = np.clip(_MIN_CLUSTERS_IN_TAIL * overlap / len(sizes), rate, 0.5)
    for breaches in (tail_probability < rate, tail_probability <= np.quantile(tail_probability, wider_rate)):
        if breaches.var() > 0:
            sums = np.bincount(clusters, breaches - breaches.mean())
            neighborhoods = np.convolve(sums, np.ones(2 * overlap - 1))[overlap - 1 :][: len(sums)]
            effects.append(sums @ neighborhoods / (len(breaches) * breaches.var()))
    return max(effects)


def compute_tail_tests(
    pit: np.ndarray, times: np.ndarray | None = None, horizon: int = 0, groups: np.ndarray | None = None
) -> Iterator[dict[str, Any]]:
    """Yield the breach rate and both p-values for each of ``TAILS``."""
    dates = None if times is None else np.unique(times, return_inverse=True)[1]
    lag = max(horizon, 1)
    clusterings = [(codes, overlap) for codes, overlap in [(dates, lag), (groups, 1)] if codes is not None]
    for tail, rate in TAILS:
        tail_probability = pit if tail == "lower" else 1 - pit
        breaches = tail_probability < rate
        effect = 1 + sum(_estimate_design_effect(tail_probability, rate, *each) - 1 for each in clusterings)
        yield {
            "tail": f"{tail} {rate:.0%}",
            "stated": rate,
            "observed": breaches.mean(),
            "rows_tested": len(breaches),
            "design_effect": effect,
            "kupiec_p": compute_kupiec_p(breaches, rate, effect),
            "christoffersen_p": np.nan if dates is None else compute_christoffersen_p(breaches, dates, lag, effect),
        }
