"""The error of a time average whose persistence is unknown.

A block length, or a bandwidth, treats the persistence as known, and cannot detect any that is longer than itself.
Here a series is reduced to its lowest cosine transforms, which are close to independent Gaussians (Müller and
Watson's low-frequency approach). Their variances are modelled as white noise plus an Ornstein–Uhlenbeck process, and
the interval averages over a grid of such spectra, weighted by their posterior probability. A series whose first few
transforms dominate therefore gets an interval as wide as a near-unit root requires.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from comparisons.evaluation.intervals import LEVEL, compute_critical_value

_MAX_CORRELATION_DATES = 3000
_MIN_DECAY_RATE_RANGE, _MAX_DECAY_RATE, _DECAY_RATE_COUNT = (1 / 3, 2.0), 200, 10  # correlation times in the period
_POWER_RATIOS = np.array([1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e5])  # persistent over white, at the first transform
_PERSISTENCE_PROBABILITY_RANGE = 0.05, 0.35
_BISECTION_STEPS = 16


@lru_cache(maxsize=8)
def _compute_spectra(min_decay_rate: float, transform_count: int) -> np.ndarray:
    """Return the variances of transforms 0 to ``transform_count``, shaped (spectra, transforms). Row 0 is white."""
    index = np.arange(transform_count + 1)
    rate = np.geomspace(min_decay_rate, _MAX_DECAY_RATE, _DECAY_RATE_COUNT)[:, None]
    scale = rate**2 + (np.pi * index) ** 2
    edge_effect = np.where(index == 0, 2, 4) * rate**2 * (1 - (-1) ** index * np.exp(-rate)) / scale**2
    persistent = 2 * rate / scale - edge_effect
    spectra = 1 + _POWER_RATIOS[:, None, None] * persistent / persistent[:, 1:2]
    return np.vstack([np.ones(len(index)), *spectra])


@dataclass(frozen=True)
class SpectrumPrior:
    """Methods take ``transforms`` shaped (q, series): Σ √2 cos(πjt) x(t) for j from 1 to q, with t from 0 to 1."""

    min_decay_rate: float
    persistence_probability: float = 0.2  # that a series is not white at these frequencies

    @classmethod
    def from_date_count(cls, date_count: int) -> SpectrumPrior:
        """Allow correlation times up to ``_MAX_CORRELATION_DATES``, clipped to between 0.5 and 3 periods."""
        return cls(float(np.clip(date_count / _MAX_CORRELATION_DATES, *_MIN_DECAY_RATE_RANGE)))

    def adapt(self, transforms: np.ndarray) -> SpectrumPrior:
        """Return the prior for a function of these series.

        Noise can hide the persistence of a statistic's influence values where that of its inputs is plain. Conversely,
        a function of series with short memory seldom has a long one.
        """
        evidence = 1 - self._compute_posterior(transforms)[0][0].min()
        probability = np.interp(evidence, [0.5, 1], _PERSISTENCE_PROBABILITY_RANGE)
        return replace(self, persistence_probability=float(probability))

    def compute_half_widths(
        self, transforms: np.ndarray, level: float = LEVEL, contrast: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the half-width of an interval for each series' sum.

        To bound a weighted sum instead, give as ``contrast`` its weights' coefficients on transforms 0, 1, 2, ...

        >>> print(SpectrumPrior.from_date_count(1000).compute_half_widths(np.ones((64, 1))).round(1))
        [2.1]
        """
        coefficients = np.ones(1) if contrast is None else contrast
        weights, scales = self._compute_posterior(transforms)
        spectra = _compute_spectra(self.min_decay_rate, max(len(transforms), len(coefficients) - 1))
        variances = scales * (spectra[:, : len(coefficients)] @ coefficients**2)[:, None]
        half_widths = compute_critical_value(len(transforms), level) * np.sqrt(variances)
        return _solve_mixture_quantile(half_widths, weights, level) * transforms.any(axis=0)

    def _compute_posterior(self, transforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each spectrum's posterior probability and fitted scale, both shaped (spectra, series)."""
        count = len(transforms)
        spectra = _compute_spectra(self.min_decay_rate, count)[:, 1:]
        scales = np.maximum((1 / spectra) @ transforms**2 / count, np.finfo(float).tiny)
        prior = np.full(len(spectra), self.persistence_probability / (len(spectra) - 1))
        prior[0] = 1 - self.persistence_probability
        log_posterior = (np.log(prior) - np.log(spectra).sum(axis=1) / 2)[:, None] - count / 2 * np.log(scales)
        return softmax(log_posterior, axis=0), scales


def _solve_mixture_quantile(half_widths: np.ndarray, weights: np.ndarray, level: float) -> np.ndarray:
    """Return the half-width that covers ``level`` of a mixture of centred normals with these half-widths."""
    tail = (1 - level) / 2
    low, high = half_widths.min(axis=0), half_widths.max(axis=0)
    for _ in range(_BISECTION_STEPS):
        middle = np.sqrt(low) * np.sqrt(high)
        is_too_narrow = np.vecdot(weights, ndtr(ndtri(tail) * middle / half_widths), axis=0) > tail
        low, high = np.where(is_too_narrow, middle, low), np.where(is_too_narrow, high, middle)
    return high
