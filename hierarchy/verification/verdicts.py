"""From a measurement and a claim to a verdict."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from hierarchy.numerics.arrays import Array
from hierarchy.verification.accumulator import Checkpoint, Measurement
from hierarchy.verification.simulation import SET_COUNT

AGREES, DISAGREES, NOT_CHECKABLE = "agrees", "disagrees", "not checkable"

_POWER = 0.99
_RELATIVE_ROUNDING_ERROR = 1e-6  # allows for a claim computed in float32
_MIN_EFFECTIVE_DRAW_COUNT = 100

NOT_FINITE = "some draws of the statistic are not finite, or tie with a threshold in float64"
LOW_EFFECTIVE_SAMPLE_SIZE = "the effective sample size is too small, as for data far from the prior; raise `draws`"
CONSTANT = "every draw gave the same value, so an unsampled rare event may determine the mean"
HEAVY_TAIL = "the statistic's tail is too heavy for a finite variance; check a quantile or a CDF instead"
LOW_POWER = "the check has too little power to detect an error as small as `tolerance`; raise `draws`"


@dataclass(frozen=True, eq=False, repr=False)
class Verification:
    """The outcome of a check. Each array has one entry for every value of the statistic.

    ``detectable_error`` is the smallest absolute error in the claim that would be detected 99% of the time.
    """

    claimed: Array
    estimate: Array
    standard_error: Array
    detectable_error: Array
    verdicts: Array
    reasons: Array
    """Why a value is not checkable; empty for the rest."""
    history: list[Checkpoint]

    @property
    def draws(self) -> int:
        return self.history[-1].draws

    @property
    def needs_draws(self) -> bool:
        """Whether more draws could change the verdict."""
        return self.verdict == NOT_CHECKABLE and any(
            np.any(self.reasons == reason) for reason in (LOW_POWER, LOW_EFFECTIVE_SAMPLE_SIZE)
        )

    @property
    def worst(self) -> tuple[int, ...]:
        """The index of the value that decides `verdict`: the most severe, then the farthest from its claim."""
        severity = 2 * (self.verdicts == DISAGREES) + (self.verdicts == NOT_CHECKABLE)
        with np.errstate(all="ignore"):
            residual = np.nan_to_num(abs(self.estimate - self.claimed) / self.detectable_error)
        last = np.lexsort((np.ravel(residual), np.ravel(severity)))[-1]
        return tuple(int(i) for i in np.unravel_index(last, np.shape(severity)))

    @property
    def verdict(self) -> str:
        """One verdict for all values: "disagrees" if any does, "agrees" if all do, or "not checkable"."""
        return str(self.verdicts[self.worst])

    @property
    def reason(self) -> str:
        """Why the verdict is not "agrees"."""
        if self.verdict == AGREES:
            return ""
        reason = str(self.reasons[self.worst]) or "the claim is farther from the estimate than sampling error explains"
        same_verdict_count = np.count_nonzero(self.verdicts == self.verdict)
        return f"{same_verdict_count} of {self.verdicts.size} values: {reason}" if self.verdicts.size > 1 else reason

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each value of the statistic, with that value's index."""
        numbers = ("claimed", "estimate", "standard_error", "detectable_error")
        columns = {name: getattr(self, name) for name in numbers} | {
            "verdict": self.verdicts,
            "reason": self.reasons,
        }
        shape = self.verdicts.shape
        index = pd.MultiIndex.from_product(map(range, shape)) if len(shape) > 1 else None
        return pd.DataFrame({name: np.ravel(column) for name, column in columns.items()}, index=index)

    def __repr__(self) -> str:
        index = self.worst
        location = f" at {list(index)}" if index else ""
        return (
            f"{self.verdict}: claimed {self.claimed[index]:.7g}{location}, estimated {self.estimate[index]:.7g} "
            f"± {self.standard_error[index]:.1e}, detectable error {self.detectable_error[index]:.1e}"
            + (f" ({self.reason})" if self.reason else "")
        )


def compute_critical_value(level: float) -> float:
    """Return the number of standard errors that sampling error exceeds (two-sided) with probability ``level``."""
    return -special.stdtrit(SET_COUNT - 1, level / 2)


def evaluate_claim(
    measurement: Measurement, claimed: Array, *, level: float, tolerance: float, exclusion_reason: Array = ""
) -> Verification:
    """Test each value at ``level``. ``exclusion_reason`` holds a reason wherever a check is known to be unsound."""
    _, estimate, standard_error = measurement.history[-1]
    claimed = _broadcast_claim(claimed, np.shape(estimate))
    # The sets can all miss a narrow feature, and then agree with each other better than with the truth.
    # They miss one that should have held n draws with probability e⁻ⁿ, so allow for log(2/level) draws.
    unsampled_error = math.log(2 / level) * measurement.granularity
    margin = compute_critical_value(level) * standard_error + unsampled_error + _RELATIVE_ROUNDING_ERROR * abs(estimate)
    detectable = margin + special.stdtrit(SET_COUNT - 1, _POWER) * standard_error
    with np.errstate(invalid="ignore"):
        differs = ~(abs(estimate - claimed) <= margin)
    scale = np.where(claimed == 0, measurement.magnitude, abs(claimed))
    exclusions = [
        (np.not_equal(exclusion_reason, ""), exclusion_reason),
        (measurement.effective_draws < _MIN_EFFECTIVE_DRAW_COUNT, LOW_EFFECTIVE_SAMPLE_SIZE),
        (~np.isfinite(detectable), NOT_FINITE),
        ((measurement.granularity == 0) & (differs | (claimed == 0)), CONSTANT),
        (~(measurement.tail_shape < 0.5), HEAVY_TAIL),
        (~differs & (detectable > tolerance * scale), LOW_POWER),
    ]
    reasons = np.full(claimed.shape, "", dtype=object)
    for applies, reason in reversed(exclusions):
        reasons = np.where(applies, np.asarray(reason, dtype=object), reasons)
    verdicts = np.where(reasons != "", NOT_CHECKABLE, np.where(differs, DISAGREES, AGREES))
    detectable = np.where((reasons == "") | (reasons == LOW_POWER), detectable, math.inf)
    numbers = (np.asarray(array)[()] for array in (claimed, estimate, standard_error, detectable))
    claimed, estimate, standard_error, detectable = numbers
    return Verification(claimed, estimate, standard_error, detectable, verdicts, reasons, measurement.history)


def _broadcast_claim(claimed: Array, shape: tuple[int, ...]) -> Array:
    claimed = np.asarray(claimed, dtype=np.float64)
    try:
        return np.broadcast_to(claimed, shape)
    except ValueError:
        raise ValueError(
            f"`claimed` has shape {claimed.shape}, but each draw of the statistic has shape {shape}."
        ) from None
