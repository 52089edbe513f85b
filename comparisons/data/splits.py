"""Which rows train and which test. Each split is a pair of arrays of row positions."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from comparisons.data.resampling import Split, assign_group_strata
from comparisons.data.times import as_complete_times, as_label_ends
from comparisons.errors import InputError, describe_first_row, validate_fraction, validate_integer
from comparisons.io.options import ReaderOptions
from comparisons.io.schema import is_date


def split_at_random(
    strata: np.ndarray, test_size: float, rng: np.random.Generator, groups: np.ndarray | None = None
) -> Split:
    """Hold out ``test_size`` of each stratum's rows in whole ``groups``, and always leave it a training group."""
    groups = np.arange(len(strata)) if groups is None else groups
    table = pd.DataFrame({"stratum": assign_group_strata(strata, groups), "size": np.bincount(groups)})
    table = table.iloc[np.argsort(rng.random(len(table)))]
    sizes = table.groupby("stratum")["size"]
    cumulative, total = sizes.cumsum(), sizes.transform("sum")
    is_held_out = (cumulative - table["size"] / 2 <= np.round(test_size * total)) & (cumulative < total)
    if not is_held_out.any() and (cumulative < total).any():  # every group is larger than twice the test rows
        is_held_out[(cumulative < total).idxmax()] = True
    is_test = is_held_out.sort_index().to_numpy()[groups]
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


@dataclass(frozen=True)
class Timeline:
    """When each row's forecast is made and when its label becomes known, as indices into the distinct dates."""

    times: pd.Series
    forecast_index: np.ndarray
    label_index: np.ndarray  # the last date that is not after the label's end
    available_index: np.ndarray  # the first later date on which a forecast can use the label
    horizon: int  # the dates that a typical label spans

    @classmethod
    def from_columns(
        cls, time: pd.Series, horizon: int | None, label_end: pd.Series | None, options: ReaderOptions | None = None
    ) -> Timeline:
        options = options or ReaderOptions()
        if horizon is not None and label_end is not None:
            raise InputError("Give `horizon` or `label_end`, not both.")
        time = as_complete_times(time, options)
        dates, index = np.unique(time.to_numpy(), return_inverse=True)
        if label_end is None:
            horizon = validate_integer("horizon", horizon or 0, minimum=0)
            return cls(time, index, index + horizon, index + max(horizon, 1), horizon)
        if is_date(ends := as_label_ends(label_end, options)) != is_date(time):
            raise InputError(f"{ends.name!r} and {time.name!r} must both hold dates, or both numbers.")
        if is_date(ends) and ((time - ends).dropna() > pd.Timedelta(days=50 * 365)).all():
            ends += pd.DateOffset(years=100)  # two-digit years that reach into the future were read a century early
        if (is_early := ends.to_numpy() < time.to_numpy()).any():
            raise InputError(
                f"In {describe_first_row(time.index, is_early)}, {ends.name!r} comes before {time.name!r}."
            )
        # A missing end sorts last, so that label is never known.
        label_index = np.searchsorted(dates, ends.to_numpy(), side="right") - 1
        available_index = np.maximum(np.searchsorted(dates, ends.to_numpy()), index + 1)
        return cls(time, index, label_index, available_index, int(np.median(label_index - index)))

    def take(self, indices: np.ndarray) -> Timeline:
        return Timeline(
            self.times.iloc[indices],
            self.forecast_index[indices],
            self.label_index[indices],
            self.available_index[indices],
            self.horizon,
        )

    def sort_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return the indices of the selected rows in time order."""
        rows = np.flatnonzero(mask)
        return rows[np.argsort(self.forecast_index[rows], kind="stable")]

    def split_test_periods(self, fold_count: int, test_size: float) -> list[np.ndarray]:
        """Return the last ``test_size`` of the rows, in periods of about equal size. A date is never split."""
        index, test_size = self.forecast_index, validate_fraction("test_size", test_size)
        rows_before = np.cumsum(np.bincount(index))
        targets = len(index) * (1 - test_size * np.arange(fold_count, 0, -1) / fold_count)
        starts = 1 + abs(rows_before[:-1] - targets[:, None]).argmin(axis=1) if len(rows_before) > 1 else []
        if len(set(starts)) < fold_count:
            raise InputError(f"{self.times.name!r} has too few distinct values for {fold_count} test period(s).")
        return [
            self.sort_rows((start <= index) & (index < stop)) for start, stop in pairwise([*starts, len(rows_before)])
        ]

    def select_training_rows(self, test: np.ndarray, embargo: int = 0, window: int | None = None) -> np.ndarray:
        """Return the rows whose labels were known more than ``embargo`` dates before the first test row."""
        index = self.forecast_index
        is_known = self.label_index + validate_integer("embargo", embargo, minimum=0) < index[test].min()
        if window is not None and is_known.any():
            is_known &= index > index[is_known].max() - validate_integer("window", window)
        return self.sort_rows(is_known)
