"""Simulated histories for `verdict_rates`: kinds of dependence between rows, crossed with kinds of outcome.

Every layout's variables are standard normal, whatever their dependence. A claim therefore has the same true value in
all layouts, which a large independent sample gives.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import log_ndtr, ndtr, ndtri, softmax

from comparisons.data.splits import Timeline
from comparisons.data.structure import RowStructure

OUTCOMES = ("two classes", "2% event", "ten classes", "regression")


def simulate_autoregression(rng, count, persistence):
    shocks = rng.normal(size=count)
    shocks[0] /= np.sqrt(1 - persistence**2)
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)


@dataclass(frozen=True)
class Layout:
    """States, such as signals and scores, and shocks each have a part that a date's or a group's rows share."""

    is_dated: bool = True
    cluster_size: int = 1
    persistence: float = 0
    regime_length: int = 0
    horizon: int = 1
    shared_state: float = 1  # fraction of the variance
    shared_shock: float = 1

    def draw_state(self, rng, row_count):
        count = row_count // self.cluster_size
        shared = simulate_autoregression(rng, count, self.persistence)
        if self.regime_length:
            shared = shared[np.cumsum(rng.random(count) < 1 / self.regime_length) % count]
        return self._combine_components(rng, shared, self.shared_state)

    def draw_shock(self, rng, row_count):
        daily = rng.normal(size=row_count // self.cluster_size + self.horizon - 1)
        return self._combine_components(
            rng, np.convolve(daily, np.ones(self.horizon), "valid") / self.horizon**0.5, self.shared_shock
        )

    def _combine_components(self, rng, shared, fraction):
        shared = np.repeat(shared, self.cluster_size)
        return fraction**0.5 * shared + (1 - fraction) ** 0.5 * rng.normal(size=len(shared))

    def add_structure_columns(self, table):
        """Return the table with its dates or identifiers, and the study's options. The study must detect groups."""
        clusters = np.arange(len(table)) // self.cluster_size
        if self.is_dated:
            return table.assign(date=clusters), {"time": "date", "horizon": self.horizon}
        return table.assign(customer_id=clusters), {}

    def build_structure(self, row_count):
        clusters = np.arange(row_count) // self.cluster_size
        if self.is_dated:
            return RowStructure(Timeline.from_columns(pd.Series(clusters), self.horizon, None))
        return RowStructure(groups=clusters)


LAYOUTS = {
    "independent": Layout(is_dated=False),
    "10-day labels": Layout(persistence=0.98, horizon=10),
    "panel": Layout(cluster_size=10, persistence=0.9, shared_state=0.5, shared_shock=0.3),
    "groups": Layout(is_dated=False, cluster_size=10, shared_state=0.8, shared_shock=0.5),
    "regime shifts": Layout(regime_length=500, shared_state=0.7),
    "persistence 0.99": Layout(persistence=0.99),
    "persistence 0.998": Layout(persistence=0.998),
    "persistence 0.999": Layout(persistence=0.999),
}


@dataclass(frozen=True)
class History:
    observed: np.ndarray
    predicted: np.ndarray  # class probabilities, or the sd around a mean of 0
    hidden: np.ndarray  # the standardised log noise level, which the forecast does not know

    @property
    def is_wrong(self):
        if self.predicted.ndim == 1:
            return abs(self.observed) > np.quantile(abs(self.observed), 0.8)
        return self.predicted.argmax(axis=1) != self.observed

    @property
    def confidence_score(self):
        """The usual baseline, on a scale with an sd of about 1."""
        if self.predicted.ndim == 1:
            return np.log(self.predicted) / 0.3
        return ndtri((1 - self.predicted.max(axis=1)).clip(1e-12)) / 0.6


def simulate_history(rng, layout, outcome, row_count, *, sharpness=1.0, hidden_effect=0.0):
    """The forecast is calibrated by default, though a fifth of the noise is a state that it does not know."""

    def draw_noise():
        return 0.2**0.5 * layout.draw_state(rng, row_count) + 0.8**0.5 * layout.draw_shock(rng, row_count)

    if outcome == "regression":
        # Past errors would reveal a persistent noise level, and the true gain would then depend on the layout.
        hidden, sd = rng.normal(size=row_count), np.exp(0.3 * layout.draw_state(rng, row_count))
        return History(sd * np.exp(hidden_effect * hidden) * draw_noise(), sd / sharpness, hidden)
    hidden = layout.draw_state(rng, row_count)
    noise_scale = np.exp(hidden_effect * hidden)
    if outcome == "ten classes":
        logits = np.column_stack([1.5 * layout.draw_state(rng, row_count) for _ in range(10)])
        gumbels = np.column_stack([-np.log(-log_ndtr(draw_noise())) for _ in range(10)])
        return History((logits + noise_scale[:, None] * gumbels).argmax(axis=1), softmax(sharpness * logits, 1), hidden)
    signal, offset = layout.draw_state(rng, row_count), 0 if outcome == "two classes" else -2.9
    # The forecast keeps the event's overall rate, so that its errors cancel over the rows.
    probability = ndtr(sharpness * signal + offset * np.sqrt((1 + sharpness**2) / 2))
    observed = (signal + offset + noise_scale * draw_noise() > 0).astype(int)
    return History(observed, np.column_stack([1 - probability, probability]), hidden)
