"""The rule for every claim: it is decided only when its whole interval lies on one side of a stated threshold."""

import math
from enum import StrEnum, auto
from typing import NamedTuple

import pandas as pd

from comparisons.evaluation.intervals import Interval


class Outcome(StrEnum):
    SUPPORTED = auto()
    CONTRADICTED = auto()
    INCONCLUSIVE = auto()


SUPPORTED, CONTRADICTED, INCONCLUSIVE = Outcome.SUPPORTED, Outcome.CONTRADICTED, Outcome.INCONCLUSIVE
TOO_FEW_ROWS = "There are too few independent rows to decide."


class Claim(NamedTuple):
    """A claim holds if its statistic is above ``threshold``, or below it if not ``holds_above``."""

    threshold: float
    holds_above: bool

    def is_violated_by(self, estimate: float) -> bool:
        """Whether a point estimate lies on the wrong side of the threshold. ``nan`` does not."""
        return estimate < self.threshold if self.holds_above else estimate > self.threshold


CLAIMS = {
    "matches_reference": Claim(1.5, holds_above=False),  # the median factor between two sds
    "calibrated": Claim(0.1, holds_above=False),  # a gap in probability, in sds of the outcome
    "ranks_errors": Claim(0.55, holds_above=True),  # an AUROC
    "beats_confidence": Claim(0.01, holds_above=True),  # a gain in AUROC
    "flags_unfamiliar": Claim(0.55, holds_above=True),  # an AUROC
    "shrinks_with_data": Claim(-0.15, holds_above=False),  # the slope of log sd on log row count
    "stable_to_penalty": Claim(1.5, holds_above=False),  # the largest sd over the smallest
}


class Verdict(NamedTuple):
    """The fields are the columns of ``Result.verdicts``. ``line`` is the threshold."""

    claim: str
    verdict: Outcome
    estimate: float
    low: float
    high: float
    line: float
    against: str = ""
    note: str = ""

    @classmethod
    def from_inapplicable_test(cls, claim: str, reason: str, against: str = "") -> Verdict:
        return cls(claim, INCONCLUSIVE, math.nan, math.nan, math.nan, CLAIMS[claim].threshold, against, reason)

    def add_note(self, note: str) -> Verdict:
        return self._replace(note=f"{self.note} {note}".strip())

    def mark_inconclusive(self, reason: str) -> Verdict:
        return self._replace(verdict=INCONCLUSIVE).add_note(reason)


def compare_to_threshold(interval: Interval, threshold: float, *, holds_above: bool) -> Outcome:
    """
    >>> [str(compare_to_threshold(Interval(0.6, low, 0.7), 0.55, holds_above=True)) for low in (0.56, 0.5, math.nan)]
    ['supported', 'inconclusive', 'inconclusive']
    """
    if interval.low > threshold or interval.high < threshold:
        return SUPPORTED if (interval.low > threshold) == holds_above else CONTRADICTED
    return INCONCLUSIVE


def evaluate_claim(
    claim: str, interval: Interval, *, has_enough_rows: bool = True, against: str = "", threshold: float | None = None
) -> Verdict:
    threshold = CLAIMS[claim].threshold if threshold is None else threshold
    outcome = compare_to_threshold(interval, threshold, holds_above=CLAIMS[claim].holds_above)
    verdict = Verdict(claim, outcome, *interval, threshold, against)
    return verdict if has_enough_rows else verdict.mark_inconclusive(TOO_FEW_ROWS)


def build_verdict_table(verdicts: list[tuple[str, Verdict]]) -> pd.DataFrame:
    """Return one row for each method and claim, with the outcomes as plain strings."""
    order = {method: index for index, method in enumerate(dict(verdicts))}
    verdicts = sorted(verdicts, key=lambda pair: (order[pair[0]], list(CLAIMS).index(pair[1].claim)))
    rows = [(method, verdict.claim, str(verdict.verdict), *verdict[2:]) for method, verdict in verdicts]
    return pd.DataFrame(rows, columns=["method", *Verdict._fields])
