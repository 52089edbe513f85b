"""Treatment of a numeric column's extreme values, so that they leave its other rows informative.

An ordinary column is left exactly as it is.
"""

from dataclasses import dataclass

import numpy as np

from comparisons.data.missing_codes import find_missing_codes

_MAX_SD_RATIO = 5  # of the distinct values' sd to their robust sd, beyond which the tails are compressed
_MAX_LEVEL_COUNT, _MAX_LEVEL_SD_RATIO = 20, 30  # a few levels, such as loan terms, are often spaced unevenly
_LINEAR_SDS = 3
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class TailTransform:
    """``sentinels``, such as 9999999, become missing. With a ``scale``, the rest pass through arcsinh."""

    sentinels: tuple[float, ...] = ()
    median: float = 0.0
    scale: float | None = None

    @classmethod
    def fit(cls, values: np.ndarray) -> TailTransform:
        sentinels = tuple(find_missing_codes(values))
        regular = np.setdiff1d(values[~np.isnan(values)], sentinels)
        if len(regular) > 2:
            median = float(np.median(regular))
            robust_sd = _MAD_TO_SD * float(np.median(abs(regular - median)))
            if regular.std() > (_MAX_SD_RATIO if len(regular) > _MAX_LEVEL_COUNT else _MAX_LEVEL_SD_RATIO) * robust_sd:
                return cls(sentinels, median, _LINEAR_SDS * robust_sd)
        return cls(sentinels)

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = np.where(np.isin(values, self.sentinels), np.nan, values)
        return values if self.scale is None else np.arcsinh((values - self.median) / self.scale)

    def invert(self, values: np.ndarray) -> np.ndarray:
        return values if self.scale is None else self.median + self.scale * np.sinh(values)
