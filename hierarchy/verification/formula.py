"""An entry of the catalogue: a closed form, and a way to estimate the same quantity without it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hierarchy.numerics.arrays import Array
from hierarchy.verification.check import Claim
from hierarchy.verification.simulation import Draws

QUANTILE_LEVEL = 0.75
"""The level at which quantiles are checked."""


class Requirement[D](NamedTuple):
    """The rows for which simulation can test a formula, and the reason reported for the others."""

    holds: Callable[[D], Array]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Formula[D]:
    """``value(d)`` is the mean of ``statistic(d, draws)``, or its quantile at ``quantile_level``."""

    name: str
    expression: str = ""
    conditions: str = ""
    source: str = ""
    value: Callable[[D], Array]
    """Calls the public method, so that what is checked is what training and evaluation use."""
    statistic: Callable[[D, Draws], Array]
    mutant: Callable[[D], Array] | None = None
    """A plausible wrong version, which the check must reject."""
    requires: Requirement[D] | None = None
    quantile_level: Array | None = None
    """If given, ``value`` is a quantile, and the claim is this fraction of draws at or below it."""
    data: Callable[[D], Array] | None = None
    """Observations on which the model is conditioned first, shaped (*batch, n)."""

    def build_claim(self, distribution: D, value: Array) -> Claim:
        """Return the claim that this formula equals ``value``."""
        exclusion_reason: Array = ""
        if self.requires is not None:
            holds = np.asarray(self.requires.holds(distribution))
            holds = np.expand_dims(holds, tuple(range(holds.ndim, np.ndim(value))))
            exclusion_reason = np.where(holds, "", self.requires.reason)
        if self.quantile_level is not None:
            return Claim(
                lambda draws: compute_below_indicator(self.statistic(distribution, draws), value),
                self.quantile_level,
                exclusion_reason,
            )
        return Claim(lambda draws: self.statistic(distribution, draws), value, exclusion_reason)


def compute_below_indicator(x: Array, threshold: Array) -> Array:
    """Return [x ≤ threshold] for a continuous x. A tie indicates a loss of precision in float64, and gives nan."""
    return np.where(x == threshold, np.nan, x < threshold)
