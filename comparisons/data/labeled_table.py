"""A user's table as every study takes it: the rows that have a target, with their times."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.groups import find_panel_series
from comparisons.data.splits import Timeline
from comparisons.data.structure import RowStructure
from comparisons.data.targets import validate_no_missing_code
from comparisons.data.times import format_time
from comparisons.errors import InputError, validate_row_count
from comparisons.io.names import find_column, match_column
from comparisons.io.schema import as_text, is_date, is_number
from comparisons.io.tables import LoadedTable

MIN_ROWS = 25

type Unfamiliar = str | tuple[Any, Any]
"""A period, ``(start, end)`` or ``"start..end"``; a group, ``"column=value"``; or a column of true and false."""


@dataclass(frozen=True)
class LabeledTable:
    others: pd.DataFrame  # every column but the target, the time and the label's end
    target: pd.Series
    timeline: Timeline | None
    positions: np.ndarray  # in the table as given
    notes: list[str]  # sentences for the user
    source: LoadedTable

    @classmethod
    def from_table(
        cls,
        table: LoadedTable,
        target: Hashable,
        time: Hashable | None,
        horizon: int | None,
        label_end: Hashable | None,
    ) -> LabeledTable:
        if time is None and (horizon is not None or label_end is not None):
            raise InputError("`horizon` and `label_end` need a `time` column.")
        frame = table.frame
        if time is not None and match_column(frame, time) is None and (level := match_column(frame.index.names, time)):
            frame = frame.assign(**{str(time): frame.index.get_level_values(level)})
        options = {"target": target, "time": time, "label_end": label_end}
        roles = {option: find_column(frame, name, option) for option, name in options.items() if name is not None}
        if len(set(roles.values())) < len(roles):
            raise InputError(f"{' and '.join(f'`{option}`' for option in roles)} must be different columns.")
        table.validate(roles.values())
        values, notes = frame[roles["target"]], list(table.notes)
        has_target = values.notna() if is_number(values) else as_text(values).fillna("") != ""
        if not has_target.all():
            notes.append(f"Rows dropped for having no target: {(~has_target).sum():,}.")
        frame = frame[has_target.to_numpy()]
        validate_row_count(len(frame), MIN_ROWS, "rows with a target")
        if table.options.missing_values is None:
            validate_no_missing_code(frame[roles["target"]])
        timeline = None
        if time is not None:
            ends = None if label_end is None else frame[roles["label_end"]]
            timeline = Timeline.from_columns(frame[roles["time"]], horizon, ends, table.options)
        others = frame.drop(columns=list(roles.values()))
        return cls(others, frame[roles["target"]], timeline, np.flatnonzero(has_target), notes, table)

    def get_column(self, name: Hashable, option: str) -> pd.Series:
        self.source.validate([column := find_column(self.others, name, option)])
        return self.others[column]

    def build_structure(self, groups: np.ndarray | None) -> RowStructure:
        series = []
        if self.timeline is not None:
            series = find_panel_series(self.others, self.timeline.forecast_index) if groups is None else [groups]
        return RowStructure(self.timeline, groups, series)

    def mark_unfamiliar(self, unfamiliar: Unfamiliar, among: np.ndarray) -> tuple[np.ndarray, str]:
        """Return which of the rows at the positions ``among`` are unfamiliar, and a description of them."""
        is_column = isinstance(unfamiliar, str) and (unfamiliar in self.others or ".." not in unfamiliar)
        is_marked, description = self._mark_by_column(str(unfamiliar)) if is_column else self._mark_period(unfamiliar)
        if not 0 < (count := is_marked[among].sum()) < len(among):
            raise InputError(
                f"`unfamiliar` marks {count} of the {len(among)} test rows: it must mark some, but not all."
            )
        return is_marked[among], description

    def _mark_by_column(self, unfamiliar: str) -> tuple[np.ndarray, str]:
        name, _, value = (unfamiliar, "", "") if unfamiliar in self.others else unfamiliar.partition("=")
        column = self.get_column(name, "unfamiliar")
        text = as_text(column).str.casefold()
        if value:
            return (text == value.strip().casefold()).to_numpy(), f"rows where {column.name} is {value.strip()}"
        if not text.dropna().isin(["0", "1", "false", "true", "no", "yes"]).all():
            raise InputError(f"{column.name!r} does not hold true and false: write `unfamiliar` as column=value.")
        return text.isin(["1", "true", "yes"]).to_numpy(), f"rows marked {column.name}"

    def _mark_period(self, period: Unfamiliar) -> tuple[np.ndarray, str]:
        if self.timeline is None:
            raise InputError("A period for `unfamiliar` needs a `time` column.")
        times = self.timeline.times
        try:
            start, end = period.split("..") if isinstance(period, str) else period
            bounds = (
                (_parse_period(start).start_time, _parse_period(end).end_time)
                if is_date(times)
                else (float(start), float(end))
            )
        except ValueError, TypeError:
            raise InputError(f"`unfamiliar` is not a period such as 2008-09..2008-12; got {period!r}.") from None
        return times.between(*bounds).to_numpy(), f"{format_time(start)} to {format_time(end)}"


def _parse_period(bound: object) -> pd.Period:
    """As in pandas, 2008-12 runs to the end of that month. So does 200812. Ten digits or more count from 1970."""
    text = format_time(bound)
    if text.isdigit() and len(text) in (9, 10, 13):
        return pd.Period(pd.Timestamp(int(text), unit="s" if len(text) <= 10 else "ms"), "s")
    return pd.Period(f"{text[:4]}-{text[4:]}" if text.isdigit() and len(text) == 6 else text)
