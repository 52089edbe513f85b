"""Test claims about expectations, with more draws where the first round has too little power."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hierarchy.numerics.arrays import Array
from hierarchy.verification.accumulator import Statistic, measure
from hierarchy.verification.locality import find_nonlocal_dependence
from hierarchy.verification.simulation import Method, Simulation, Subject
from hierarchy.verification.verdicts import Verification, evaluate_claim

TOLERANCE = 0.01
FALSE_ALARM_RATE = 0.001

_MIN_DRAW_COUNT, _MAX_DRAW_COUNT = 2**10, 2**34
_MAX_DEFAULT_TOTAL_DRAW_COUNT = 2**22


class Claim(NamedTuple):
    statistic: Statistic
    claimed: Array
    exclusion_reason: Array = ""
    """A reason, wherever the check is known beforehand to be unsound."""


@dataclass(frozen=True)
class VerificationOptions:
    seed: int = 0
    draws: int | None = None
    tolerance: float = TOLERANCE
    false_alarm_rate: float = FALSE_ALARM_RATE

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise ValueError(f"`seed` must be a non-negative integer: got {self.seed!r}.")
        if self.draws is not None and not _MIN_DRAW_COUNT <= self.draws <= _MAX_DRAW_COUNT:
            raise ValueError(f"`draws` must be between {_MIN_DRAW_COUNT} and 2**34: got {self.draws}.")
        for name in ("tolerance", "false_alarm_rate"):
            if not 0 < getattr(self, name) < 1:
                raise ValueError(f"`{name}` must be between 0 and 1: got {getattr(self, name)}.")


def verify_formula(
    subject: Subject,
    statistic: Statistic,
    claimed: Array,
    *,
    seed: int = 0,
    draws: int | None = None,
    tolerance: float = TOLERANCE,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    method: Method = "sobol",
) -> Verification:
    """Test by simulation the claim that E[statistic] = claimed.

    Args:
        subject: A `ClassDistribution` (sites ``probs`` and ``label``) or a `RealDistribution` (sites ``variance``,
            ``mean`` and ``observation``) that has a ``model``, or a NumPyro model that takes no arguments; bind
            them with ``functools.partial``. If the model observes data, the expectation is the posterior's.
        statistic: Maps the sites, each shaped `(draws, *batch, ...)`, to an array shaped `(draws, *batch, ...)`.
            Draws are weighted, so a value that depends on other draws or rows makes the claim "not checkable".
        claimed: The expectation, broadcast to `(*batch, ...)`.
        seed: The same seed gives the same result.
        draws: Draws for each row, rounded up to a power of two. By default 2¹⁸, falling to 2¹⁵ for many
            rows, and a check of a few rows with too little power is repeated with up to 16 times as many.
        tolerance: "agrees" requires that an error of this fraction of the claim would have been detected. A claim
            of zero is measured against the statistic's mean absolute value.
        false_alarm_rate: The probability of any "disagrees", over all rows and values, if every claim is correct.
        method: "plain" uses NumPyro's own samplers in place of Sobol points, as a cross-check.

    >>> from hierarchy import DirichletCategorical
    >>> squared_deviation = lambda draws: (draws["probs"][..., 0] - 0.6) ** 2
    >>> [verify_formula(DirichletCategorical([3, 2]), squared_deviation, c).verdict for c in (0.04, 0.0401)]
    ['agrees', 'disagrees']
    """
    simulation = Simulation(subject, method)
    options = VerificationOptions(seed, draws, tolerance, false_alarm_rate)
    (result,) = check(simulation, [Claim(statistic, claimed, find_nonlocal_dependence(simulation, statistic))], options)
    return result


def check(simulation: Simulation, claims: Sequence[Claim], options: VerificationOptions) -> list[Verification]:
    """Test claims on shared draws, and again on more draws wherever that could change a verdict.

    The false-alarm rate is divided evenly among the claims, their values and the rounds (Bonferroni).
    """
    rounds = _schedule_draw_counts(options.draws, math.prod(simulation.batch_shape))
    results: dict[int, Verification] = {}
    pending = dict(enumerate(claims))
    for draws in rounds:
        statistics = [claim.statistic for claim in pending.values()]
        measurements = measure(simulation, statistics, draws, options.seed)
        for (index, claim), measurement in zip(pending.items(), measurements, strict=True):
            level = options.false_alarm_rate / (len(rounds) * len(claims) * np.size(measurement.magnitude))
            results[index] = evaluate_claim(
                measurement,
                claim.claimed,
                level=level,
                tolerance=options.tolerance,
                exclusion_reason=claim.exclusion_reason,
            )
        pending = {index: claim for index, claim in pending.items() if results[index].needs_draws}
        if not pending:
            break
    return [results[index] for index in range(len(claims))]


def _schedule_draw_counts(draws: int | None, rows: int) -> list[int]:
    """Return the number of draws for each row in each round."""
    if draws is not None:
        return [2 ** math.ceil(math.log2(draws))]
    first = 2 ** min(max(21 - (rows - 1).bit_length(), 15), 18)
    return [first] + [first * factor for factor in (4, 16) if first * factor * rows <= _MAX_DEFAULT_TOTAL_DRAW_COUNT]
