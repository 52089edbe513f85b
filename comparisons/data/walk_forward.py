"""The walk-forward split, as a scikit-learn splitter."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from comparisons.data.resampling import Split
from comparisons.data.splits import Timeline
from comparisons.errors import InputError, validate_integer
from comparisons.io.frames import as_frame
from comparisons.io.names import find_column


@dataclass(repr=False, eq=False)
class WalkForward(BaseCrossValidator):
    """A scikit-learn splitter that tests on later and later periods, and trains on what was known by then.

    ``time`` and ``label_end`` are arrays, or names of columns of ``X``. With no ``time``, the rows are dated by
    a date index, or else by their order. ``horizon``, ``embargo`` and ``window`` count distinct dates. The last
    ``test_size`` of the rows is tested. The training period expands, or rolls if ``window`` is given.

    >>> for train, test in WalkForward(2, horizon=2, test_size=0.4).split(np.zeros((10, 1))):
    ...     print(train, test)
    [0 1 2 3] [6 7]
    [0 1 2 3 4 5] [8 9]
    """

    n_splits: int = 5
    _: KW_ONLY
    time: Any = None
    horizon: int | None = None
    label_end: Any = None
    embargo: int = 0
    window: int | None = None
    test_size: float = 0.5

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        is_dated = isinstance(getattr(X, "index", None), pd.DatetimeIndex | pd.PeriodIndex)
        time = self.time if self.time is not None else X.index if is_dated else np.arange(len(X))
        label_end = None if self.label_end is None else _get_column(X, self.label_end, "label_end")
        timeline = Timeline.from_columns(_get_column(X, time, "time"), self.horizon, label_end)
        for test in timeline.split_test_periods(self.get_n_splits(), self.test_size):
            if not len(train := timeline.select_training_rows(test, self.embargo, self.window)):
                raise InputError("No label was known before the first test period: lower `test_size`.")
            yield train, test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return validate_integer("n_splits", self.n_splits)


def _get_column(X: Any, given: Any, option: str) -> pd.Series:
    if np.ndim(given) == 0:
        return (frame := as_frame(X) if hasattr(X, "columns") else pd.DataFrame(X))[find_column(frame, given, option)]
    if len(given) != len(X):
        raise InputError(f"`{option}` needs one value for each row; got {len(given)} for {len(X)} rows.")
    return pd.Series(given, name=option)
