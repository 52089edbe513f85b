"""Whether chains have mixed. Weights are not identified, so the diagnostics are taken on predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from arviz_stats.base import array_stats

MAX_R_HAT = 1.05
MIN_ESS = 100
MAX_EXCESS_TEMPERATURE = 0.02
MAX_DIVERGENCES_PER_GRADIENT = 1e-4


def _split_chains(predictions: np.ndarray, chain_count: int) -> np.ndarray:
    """Return (quantities, chains, draws), without the quantities that the model fixes, such as a known noise sd."""
    quantities = predictions.swapaxes(1, 2).reshape(-1, predictions.shape[1])
    is_varying = (quantities != quantities[:, :1]).any(axis=1)
    quantities = quantities[is_varying] if is_varying.any() else quantities
    return quantities.reshape(len(quantities), chain_count, -1)


@dataclass(frozen=True)
class ConvergenceDiagnostics:
    """ArviZ's rank-normalised R-hat and ESS over a set of predictions, and the sampler's own statistics.

    Attributes:
        worst_r_hat: The largest R-hat. A frozen chain makes it ``nan``.
        median_ess: The median bulk effective sample size.
        lowest_ess: The smallest bulk or tail effective sample size.
        chains: The number of chains.
        draws: The number of draws in all chains together.
        gradients: The most gradient evaluations that one chain took, with warm-up.
        divergences: The number of divergences since warm-up.
        excess_temperature: The relative bias in energy of the unadjusted Langevin integrator.
        out_of_steps: Whether the run ended at its step limit.
    """

    worst_r_hat: float
    median_ess: float
    lowest_ess: float
    chains: int
    draws: int
    gradients: int = 0
    divergences: int = 0
    excess_temperature: float = 0.0
    out_of_steps: bool = False

    @classmethod
    def from_predictions(cls, predictions: np.ndarray, chain_count: int) -> Self:
        """``predictions`` are shaped (rows, draws, quantities), with one chain's draws after another's."""
        chains = _split_chains(predictions, chain_count)
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat = array_stats.rhat(chains)
            bulk = array_stats.ess(chains)
            tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
        is_frozen = (np.ptp(chains, axis=-1) == 0).any()
        worst, lowest = np.nan if is_frozen else np.max(r_hat), np.minimum(bulk, tail).min()
        return cls(float(worst), float(np.median(bulk)), float(lowest), chain_count, predictions.shape[1])

    def include_predictions(self, predictions: np.ndarray) -> Self:
        """Return the same run's diagnostics, taken on these predictions as well."""
        other = self.from_predictions(predictions, self.chains)
        return replace(
            self,
            worst_r_hat=float(np.maximum(self.worst_r_hat, other.worst_r_hat)),
            median_ess=other.median_ess,
            lowest_ess=float(np.minimum(self.lowest_ess, other.lowest_ess)),
        )

    @property
    def reliable(self) -> bool:
        """Whether the posterior can serve as a reference."""
        return self.problem is None

    @property
    def problem(self) -> str | None:
        """The first failed criterion and what to try, or ``None``."""
        advice = "raise `max_steps`, or try a smaller model or constant noise"
        if np.isnan(self.worst_r_hat):
            return "A chain did not move, or gave NaN; look for extreme values in the data."
        if self.worst_r_hat > MAX_R_HAT:
            return f"Chains disagree on predictions: R-hat is {self.worst_r_hat:.2f}, maximum {MAX_R_HAT}; {advice}."
        if not self.lowest_ess >= MIN_ESS:
            return f"Too few independent draws: the lowest ESS is {self.lowest_ess:.0f}, minimum {MIN_ESS}; {advice}."
        if self.excess_temperature > MAX_EXCESS_TEMPERATURE:
            return (
                f"Integrator bias is too large: `excess_temperature` is {self.excess_temperature:.2f}, maximum "
                f'{MAX_EXCESS_TEMPERATURE}; use `sampler="nuts"`.'
            )
        if self.divergences > max(2, MAX_DIVERGENCES_PER_GRADIENT * self.gradients * self.chains):
            return f"There were {self.divergences} divergences; try constant noise, or a smoother or non-centred model."
        return None
