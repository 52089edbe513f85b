"""How the test rows depend on each other, and the confidence intervals that follow.

A statistic's sampling error is the sum of its rows' influence values. A design aggregates those into a few nearly
independent quantities, sums over clusters or cosine transforms over dates, and takes the error from their spread.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.fft import dct
from scipy.special import ndtri
from scipy.stats import rankdata

from comparisons.data.structure import RowStructure
from comparisons.evaluation.intervals import LEVEL, Estimate, Interval, compute_critical_value
from comparisons.evaluation.long_run import SpectrumPrior

MIN_INDEPENDENT_UNITS = 10

_MAX_UNITS = 8192
_MAX_TRANSFORMS = 64
_HORIZONS_PER_BLOCK = 3


def count_effective_units(sizes: np.ndarray) -> float:
    """Kish's effective number, which is smaller than the count if the sizes are unequal."""
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 0.0


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(values) - 0.5) / len(values))


class Dimension(Protocol):
    """One source of dependence. Rows in the same unit may depend on each other in any way."""

    @property
    def units(self) -> np.ndarray:
        """The unit of each row."""

    @property
    def blocks(self) -> np.ndarray:
        """The block of each row. Different blocks share no group, and hardly any overlapping labels."""

    @property
    def block_count(self) -> float: ...

    def transform_sums(self, sums: np.ndarray) -> np.ndarray:
        """Map centred sums shaped (units, series) to aggregates whose sum of squares estimates the variance."""

    def compute_half_widths(self, aggregates: np.ndarray, level: float) -> np.ndarray: ...


@dataclass(frozen=True)
class Clusters:
    """Independent clusters of rows. Undated rows without groups are clusters of one."""

    blocks: np.ndarray
    units: np.ndarray

    @classmethod
    def from_groups(cls, groups: np.ndarray, seed: int) -> Clusters:
        """Clusters beyond ``_MAX_UNITS`` are merged at random, which bounds memory and leaves them independent."""
        blocks = np.unique(groups, return_inverse=True)[1]
        count = blocks.max() + 1
        return cls(blocks, (np.random.default_rng(seed).permutation(count) % _MAX_UNITS)[blocks])

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.bincount(self.units) / len(self.units)

    @property
    def block_count(self) -> float:
        return count_effective_units(self._shares)

    def transform_sums(self, sums: np.ndarray) -> np.ndarray:
        """Centring shrinks a large cluster's sum the most, which the factor undoes (Bell and McCaffrey)."""
        return sums / np.sqrt(np.maximum(1 - self._shares, 1e-12))[:, None]

    def compute_half_widths(self, aggregates: np.ndarray, level: float) -> np.ndarray:
        degrees_of_freedom = self.block_count - 1 if self.block_count >= 2 else math.nan
        return compute_critical_value(degrees_of_freedom, level) * np.linalg.norm(aggregates, axis=0)


@dataclass(frozen=True)
class TimeSeries:
    """Dates in order. Time is measured in rows, so that a period with few rows takes up little of it."""

    blocks: np.ndarray
    units: np.ndarray
    block_count: float
    cosines: np.ndarray  # (transforms, units)
    prior: SpectrumPrior

    @classmethod
    def from_times(cls, times: np.ndarray, horizon: int) -> TimeSeries:
        _, dates, sizes = np.unique(times, return_inverse=True, return_counts=True)
        block_length = max(1, _HORIZONS_PER_BLOCK * horizon)
        units = dates // math.ceil(len(sizes) / _MAX_UNITS)
        block_count, unit_sizes = min(len(sizes) / block_length, count_effective_units(sizes)), np.bincount(units)
        midpoints = (np.cumsum(unit_sizes) - unit_sizes / 2) / len(units)
        count = min(_MAX_TRANSFORMS, int(block_count), len(unit_sizes) - 1)
        cosines = math.sqrt(2 / max(count, 1)) * np.cos(np.pi * np.arange(1, count + 1)[:, None] * midpoints)
        blocks = dates // max(block_length, math.ceil(len(sizes) / _MAX_TRANSFORMS))
        return cls(blocks, units, block_count, cosines, SpectrumPrior.from_date_count(len(sizes)))

    def transform_sums(self, sums: np.ndarray) -> np.ndarray:
        return self.cosines @ sums

    def compute_half_widths(
        self, aggregates: np.ndarray, level: float, contrast: np.ndarray | None = None
    ) -> np.ndarray:
        if len(aggregates) < 2:
            return np.full(aggregates.shape[1], np.nan)
        return self.prior.compute_half_widths(aggregates * math.sqrt(len(aggregates)), level, contrast)

    def compute_contrast_half_width(self, residuals: np.ndarray, weights: np.ndarray, level: float) -> float:
        """Return the half-width for Σ weights × noise, with the noise's spectrum estimated from all ``residuals``.

        A short period contains too few rows to show how far a persistent series drifts over such a period.
        """
        unit_weights = (np.bincount(self.units, weights) / np.bincount(self.units))[np.sort(self.units)]
        contrast = dct(unit_weights, norm="ortho")[:_MAX_UNITS] * math.sqrt(len(weights))
        aggregates = self.transform_sums(np.bincount(self.units, residuals - residuals.mean())[:, None] / len(weights))
        return float(self.compute_half_widths(aggregates, level, contrast)[0])


@dataclass(frozen=True)
class Noise:
    """The joint sampling error of several statistics, as each dimension's aggregates shaped (any, statistics)."""

    aggregates: list[tuple[Dimension, np.ndarray]]

    def __matmul__(self, matrix: np.ndarray) -> Noise:
        """Return the noise of linear combinations of the statistics."""
        return Noise([(dimension, values @ matrix) for dimension, values in self.aggregates])

    @property
    def covariance(self) -> np.ndarray:
        """For dated rows this averages over the low frequencies, so it understates a persistent error."""
        return np.sum([values.T @ values for _, values in self.aggregates], axis=0)

    def compute_half_widths(self, level: float = LEVEL) -> np.ndarray:
        half_widths = [dimension.compute_half_widths(values, level) for dimension, values in self.aggregates]
        return np.linalg.norm(half_widths, axis=0)


@dataclass(frozen=True)
class SamplingDesign:
    """Rows depend on each other through their dates, their groups, both or neither. With both, the errors add."""

    time_series: TimeSeries | None
    clusters: Clusters | None

    @classmethod
    def from_structure(cls, row_count: int, structure: RowStructure, seed: int = 0) -> SamplingDesign:
        times, groups = structure.times, structure.groups
        if times is None and groups is None:
            groups = np.arange(row_count)
        return cls(
            None if times is None else TimeSeries.from_times(times.to_numpy(), structure.horizon),
            None if groups is None else Clusters.from_groups(groups, seed),
        )

    @property
    def _dimensions(self) -> list[Dimension]:
        return [dimension for dimension in (self.time_series, self.clusters) if dimension is not None]

    def adapt_prior(self, *inputs: np.ndarray) -> SamplingDesign:
        """Return the design for a statistic of ``inputs``, each with one value a row, given how persistent they are."""
        if (time_series := self.time_series) is None or len(time_series.cosines) < 2:
            return self
        ranks = (rankdata(values) - (len(values) + 1) / 2 for values in inputs)
        transforms = time_series.transform_sums(np.transpose([np.bincount(time_series.units, each) for each in ranks]))
        return replace(self, time_series=replace(time_series, prior=time_series.prior.adapt(transforms)))

    def has_enough_blocks(self, *masks: np.ndarray) -> bool:
        """Whether there are enough independent blocks for an interval, and each mask's rows are spread over enough."""
        counts = [dimension.block_count for dimension in self._dimensions]
        counts += [count_effective_units(np.bincount(d.blocks[mask])) for d in self._dimensions for mask in masks]
        return min(counts) >= MIN_INDEPENDENT_UNITS - 1e-6

    def estimate_noise(self, values: np.ndarray, bins: np.ndarray | None = None, bin_count: int = 1) -> Noise:
        """Return the noise of the sum of ``values``, or of their sum in each of ``bin_count`` bins."""
        aggregates = []
        for dimension in self._dimensions:
            sizes = np.bincount(dimension.units)
            cells = dimension.units if bins is None else dimension.units * bin_count + bins
            sums = np.bincount(cells, values, len(sizes) * bin_count).reshape(len(sizes), bin_count)
            sums -= np.outer(sizes / len(values), sums.sum(axis=0))
            aggregates.append((dimension, dimension.transform_sums(sums)))
        return Noise(aggregates)

    def compute_interval(self, estimate: Estimate, level: float = LEVEL) -> Interval:
        half_width = self.estimate_noise(estimate.influence).compute_half_widths(level)[0]
        return Interval.from_half_width(estimate.value, half_width)

    def compute_sparsity_factor(self, mask: np.ndarray) -> float:
        """Return the factor by which to widen an interval that rests on the rows of ``mask``.

        Rare rows may lie in far fewer blocks than the others do, and the interval then has that few degrees of freedom.
        """

        def compute_width(sizes: np.ndarray) -> float:
            count = max(count_effective_units(sizes), 2)
            return compute_critical_value(count - 1) * math.sqrt(count / (count - 1))

        ratios = (
            compute_width(np.bincount(d.blocks[mask])) / compute_width(np.bincount(d.blocks)) for d in self._dimensions
        )
        return max(1.0, *ratios)

    def bound_sd_ratio(self, values: np.ndarray) -> float:
        """Return an upper bound on the long-run sd of ``values`` over their sd in these rows.

        A persistent series covers only part of its range in one period. The variance that it misses is the squared
        error of its mean.
        """
        if self.time_series is None:
            return 1.0
        mean = self.compute_interval(Estimate.from_mean(compute_normal_scores(values)))
        return math.hypot(1, mean.high - mean.estimate)

    def compute_quantile_interval(self, values: np.ndarray, probability: float) -> Interval:
        """Woodruff's interval: that of the fraction of rows below the quantile, mapped back to ``values``."""
        quantile = np.quantile(values, probability)
        influence = Estimate.from_mean((values < quantile) + (values == quantile) / 2).influence
        levels = self.compute_interval(Estimate(probability, influence)).clip(0, 1)
        if np.isnan(levels.low):
            return Interval.from_half_width(quantile, np.nan)
        return Interval(*np.quantile(values, levels).tolist())

    def count_effective_rows(self, values: np.ndarray) -> int:
        """Return the number of independent rows that would estimate the mean of ``values`` as precisely."""
        is_independent = self.time_series is None and self._dimensions[0].blocks.max() + 1 == len(values)
        if is_independent or np.ptp(values) == 0:
            return len(values)
        quartiles = self.compute_interval(Estimate.from_mean(values), level=0.5)
        variance = ((quartiles.high - quartiles.estimate) / ndtri(0.75)) ** 2
        if np.isnan(variance):
            return 1
        return len(values) if variance * len(values) <= values.var() else max(1, round(values.var() / variance))
