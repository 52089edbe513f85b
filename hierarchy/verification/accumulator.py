"""Running summaries of a weighted statistic, in memory that does not grow with the number of draws."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hierarchy.numerics.arrays import Array
from hierarchy.verification.simulation import SET_COUNT, Draws, Simulation

type Statistic = Callable[[Draws], Array]


class Checkpoint(NamedTuple):
    """The estimate after some number of draws."""

    draws: int
    estimate: Array
    standard_error: Array


class Measurement(NamedTuple):
    """The simulation's summary of each value of a statistic."""

    history: list[Checkpoint]
    """One checkpoint at each doubling of the draws; the last is the result."""
    granularity: Array
    """How far one draw can move the estimate."""
    magnitude: Array
    """The mean absolute value."""
    effective_draws: Array
    """Kish's effective sample size."""
    tail_shape: Array
    """An upper bound on k, where P(|value| > x) falls as x^(−1/k). The variance is finite for k < ½."""


def measure(simulation: Simulation, statistics: Sequence[Statistic], draws: int, seed: int) -> list[Measurement]:
    """Measure every statistic in one pass over the draws."""
    accumulators: list[_Accumulator] = []
    with np.errstate(all="ignore"):  # values that are not finite reach the verdict, which reports them
        for block in simulation.sample_blocks(draws, seed):
            for index, statistic in enumerate(statistics):
                values, log_weight = block.evaluate(statistic)
                if index == len(accumulators):
                    accumulators.append(
                        _Accumulator(values, log_weight, extreme_count=min(max(draws // 128, 256), 2048))
                    )
                accumulators[index].add(values, log_weight)
        return [accumulator.summarize() for accumulator in accumulators]


class _Accumulator:
    """Sums over the last axis. The first block fixes a center and a unit of weight, to keep sums small."""

    def __init__(self, values: Array, log_weight: Array, extreme_count: int) -> None:
        self.log_unit = log_weight.max(axis=-1, keepdims=True)
        weight = np.exp(log_weight - self.log_unit)
        # Starting from one of the values leaves a constant statistic with deviations of exactly zero.
        anchor = np.take_along_axis(values, log_weight.argmax(axis=-1, keepdims=True), axis=-1)
        shift = np.where(weight > 0, weight * (values - anchor), 0).sum(axis=-1, keepdims=True)
        self.center = anchor + shift / weight.sum(axis=-1, keepdims=True)
        self.history: list[Checkpoint] = []
        self.draws, self.extreme_count = 0, extreme_count
        self.set_weights = self.set_sums = self.squared_weights = self.absolute_sum = np.zeros(())
        self.lowest = self.highest = np.zeros(())
        self.extreme_distances = self.extreme_weights = np.empty((*values.shape[:-1], 0))

    def add(self, values: Array, log_weight: Array) -> None:
        weight = np.exp(log_weight - self.log_unit)
        if not weight.all():
            values = np.where(weight > 0, values, self.center)
        deviation = values - self.center
        terms = weight * deviation
        self.squared_weights = self.squared_weights + np.vecdot(weight, weight)
        self.absolute_sum = self.absolute_sum + np.vecdot(weight, abs(values))
        self.lowest = np.minimum(self.lowest, terms.min(axis=-1))
        self.highest = np.maximum(self.highest, terms.max(axis=-1))
        self._update_extremes(abs(deviation), np.broadcast_to(weight, terms.shape))

        terms, weight = (array.reshape(*array.shape[:-1], SET_COUNT, -1) for array in (terms, weight))
        length = terms.shape[-1]
        stops = [length] if self.draws else [2**power for power in range(4, length.bit_length())]
        for start, stop in zip([0, *stops], stops, strict=False):
            self.set_sums = self.set_sums + terms[..., start:stop].sum(axis=-1)
            self.set_weights = self.set_weights + weight[..., start:stop].sum(axis=-1)
            self.draws += SET_COUNT * (stop - start)
            if self.draws.bit_count() == 1:
                self.history.append(self._build_checkpoint())

    def summarize(self) -> Measurement:
        total = self.set_weights.sum(axis=-1)
        return Measurement(
            history=self.history,
            granularity=(self.highest - self.lowest) / total,
            magnitude=self.absolute_sum / total,
            effective_draws=total**2 / self.squared_weights,
            tail_shape=self._estimate_tail_shape(),
        )

    def _build_checkpoint(self) -> Checkpoint:
        """A ratio of sums, with the delta method's standard error."""
        weight = self.set_weights.mean(axis=-1, keepdims=True)
        shift = self.set_sums.mean(axis=-1, keepdims=True) / weight
        errors = (self.set_sums - shift * self.set_weights) / weight
        return Checkpoint(self.draws, (self.center + shift)[..., 0], errors.std(axis=-1, ddof=1) / SET_COUNT**0.5)

    def _update_extremes(self, distances: Array, weights: Array) -> None:
        distances = np.concatenate([self.extreme_distances, distances], axis=-1)
        weights = np.concatenate([self.extreme_weights, weights], axis=-1)
        retained_count = min(self.extreme_count, distances.shape[-1])
        farthest = np.argpartition(distances, -retained_count, axis=-1)[..., -retained_count:]
        self.extreme_distances = np.take_along_axis(distances, farthest, axis=-1)
        self.extreme_weights = np.take_along_axis(weights, farthest, axis=-1)

    def _estimate_tail_shape(self) -> Array:
        """Hill's estimator on the farthest values, weighted, plus three of its standard errors."""
        distances, weights = self.extreme_distances, self.extreme_weights
        excess = np.log(distances / distances.min(axis=-1, keepdims=True))
        total = weights.sum(axis=-1)
        bound = np.vecdot(weights, excess) / total * (1 + 3 * np.linalg.norm(weights, axis=-1) / total)
        is_bounded = (distances == distances.max(axis=-1, keepdims=True)).sum(axis=-1) > 8
        return np.where(is_bounded, 0.0, bound)
