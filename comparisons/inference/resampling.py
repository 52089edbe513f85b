"""How refits' rows are drawn, and how many refits are needed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from comparisons.data.resampling import draw_block_counts
from comparisons.data.rows import EncodedDataset
from comparisons.errors import validate_choice, validate_integer
from hierarchy import Distribution

MONITORED_ROW_COUNT = 128

_DESCRIPTIONS = {"bootstrap": "bootstrap", "block": "block bootstrap", "none": "new starting weights only"}
_MIN_DRAW_COUNT, _MAX_DRAW_COUNT = 48, 384
_MAX_RELATIVE_ERROR = 0.06  # of the median sd
_ERROR_RESAMPLE_COUNT = 100


@dataclass(frozen=True)
class ResamplingConfig:
    """``scheme`` is a name, or a function ``(row_count, rng)`` that simulates fresh rows."""

    scheme: str | Callable[..., object]
    block_length: int | None = None
    draw_count: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.scheme):
            validate_choice("resampling", self.scheme, _DESCRIPTIONS)
        for name, value in {"block_length": self.block_length, "draws": self.draw_count}.items():
            if value is not None:
                validate_integer(name, value)

    def describe(self, rows: EncodedDataset) -> str:
        if callable(self.scheme):
            return "fresh data"
        suffixes = {} if rows.groups is None else {"bootstrap": " of groups", "block": ", and of groups"}
        return _DESCRIPTIONS[self.scheme] + suffixes.get(self.scheme, "")

    def draw_weights(self, rows: EncodedDataset, rng: np.random.Generator) -> np.ndarray:
        """Return each row's weight in one refit, under a named scheme."""
        if self.scheme == "none":
            return rows.weights
        if self.scheme == "bootstrap" and rows.groups is None:
            return rng.multinomial(count_resampled_rows(rows), rows.weights / rows.weights.sum()).astype(float)
        counts = np.ones(rows.size)
        if self.scheme == "block":
            counts *= draw_block_counts(rows.size, self.block_length or round(rows.size ** (1 / 3)), rng)
        if rows.groups is not None:
            drawn_groups, codes = np.unique(rows.groups[counts > 0], return_inverse=True)
            counts[counts > 0] *= draw_block_counts(len(drawn_groups), 1, rng)[codes]
        return rows.weights * counts

    def count_pending_draws(self, completed: int, predict: Callable[[], Distribution], rng: np.random.Generator) -> int:
        """Return how many refits to add. ``predict`` gives those so far on some rows."""
        if self.draw_count is not None:
            return self.draw_count - completed
        return 0 if completed >= _MAX_DRAW_COUNT or (completed and _is_precise(predict(), rng)) else _MIN_DRAW_COUNT


def count_resampled_rows(rows: EncodedDataset) -> int:
    return max(rows.size, round(rows.weights.sum()))


def _is_precise(distribution: Distribution, rng: np.random.Generator) -> bool:
    """Whether a bootstrap over the draws puts the median sd's relative error within ``_MAX_RELATIVE_ERROR``."""
    values = np.asarray(distribution.epistemic_draws, float)
    values, count = values - values.mean(axis=1, keepdims=True), values.shape[1]
    weights = rng.multinomial(count, np.full(count, 1 / count), _ERROR_RESAMPLE_COUNT) / count
    medians = np.sqrt(np.median((weights @ values**2 - (weights @ values) ** 2).sum(axis=-1), axis=0).clip(0))
    return bool(medians.std() <= _MAX_RELATIVE_ERROR * medians.mean())
