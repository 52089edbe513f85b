"""Confidence intervals, and the estimates from which they are computed."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

LEVEL = 0.95


def compute_critical_value(degrees_of_freedom: float, level: float = LEVEL) -> float:
    """Return the half-width of a two-sided Student-t interval, in standard errors."""
    return float(stdtrit(degrees_of_freedom, (1 + level) / 2))


class Estimate(NamedTuple):
    """A statistic and its linearisation: its sampling error is approximately the sum of ``influence`` over rows."""

    value: float
    influence: np.ndarray

    @classmethod
    def from_mean(cls, values: np.ndarray) -> Estimate:
        mean = float(values.mean())
        return cls(mean, (values - mean) / len(values))

    def subtract(self, other: Estimate) -> Estimate:
        """Return the paired difference of two statistics of the same rows."""
        return Estimate(self.value - other.value, self.influence - other.influence)


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @classmethod
    def from_half_width(cls, estimate: float, half_width: float) -> Interval:
        return cls(float(estimate), float(estimate - half_width), float(estimate + half_width))

    @classmethod
    def from_sample(cls, values: np.ndarray, level: float = LEVEL) -> Interval:
        """Return Student's interval for the mean of independent ``values``, such as one for each seed."""
        if len(values) < 2:
            return cls.from_half_width(np.mean(values), np.nan)
        standard_error = np.std(values, ddof=1) / math.sqrt(len(values))
        return cls.from_half_width(np.mean(values), compute_critical_value(len(values) - 1, level) * standard_error)

    def add_error(self, half_width: float) -> Interval:
        """Add an independent source of error, in quadrature on each side."""
        below, above = np.hypot([self.estimate - self.low, self.high - self.estimate], half_width).tolist()
        return Interval(self.estimate, self.estimate - below, self.estimate + above)

    def extend(self, *shifts: float) -> Interval:
        """Return the smallest interval that contains this one and its copies moved by each of ``shifts``."""
        return Interval(self.estimate, self.low + min(0, *shifts), self.high + max(0, *shifts))

    def clip(self, minimum: float, maximum: float) -> Interval:
        return Interval(*np.clip(self, minimum, maximum).tolist())

    def exp(self) -> Interval:
        with np.errstate(over="ignore"):
            return Interval(*np.exp(self).tolist())
