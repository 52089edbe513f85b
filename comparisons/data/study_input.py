"""Loading a study's training table and any test table under one schema. An unused column is never parsed strictly."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from comparisons.data.column_roles import has_identifier_name
from comparisons.data.encoding import validate_input_count
from comparisons.data.screening import find_exclusion_reason
from comparisons.data.split_config import SplitConfig
from comparisons.data.times import as_times
from comparisons.io.names import find_column, match_column
from comparisons.io.schema import is_date
from comparisons.io.tables import LoadedTable, Source, load_table

MAX_ROWS = 2_000_000


class StudyInput(NamedTuple):
    table: LoadedTable  # the training rows, then any test rows
    training_row_count: int
    dropped: list[Hashable]
    excluded: dict[Hashable, str]  # columns that are no features, with the reasons


def load_study_input(source: Source, target: Hashable, config: SplitConfig) -> StudyInput:
    roles, test = [target, *config.role_columns], config.test
    options: dict[str, Any] = {"date_format": config.date_format, "missing_values": config.missing_values}
    dropped: list[Hashable] = []

    def select_columns(header: list[Hashable]) -> list[Hashable]:
        used = {match_column(header, name) for name in roles}
        dropped.extend(config.find_dropped_columns(header))
        validate_input_count(len(set(header) - used - set(dropped)))
        used.add(match_column(header, config.marker_column))  # it is read even if dropped, as an identifier is
        return [
            name for name in header if name not in dropped or name in used or has_identifier_name(pd.Series(name=name))
        ]

    table = load_table(source, select=select_columns, max_rows=MAX_ROWS, **options)
    role_columns = [column for name in roles if (column := match_column(table.frame, name)) is not None]
    candidates = [name for name in table.frame if name not in dropped and name not in role_columns]
    validate_input_count(len(candidates), len(table.frame))
    excluded = {
        name: reason
        for name in (candidates if test is not None else [name for name in candidates if name in table.errors])
        if config.features is None and (reason := _find_early_exclusion(table, name))
    }
    features = [name for name in candidates if name not in excluded]
    table.validate(features)
    if test is not None:
        return StudyInput(
            _append_test_table(table, test, features, role_columns, options), len(table.frame), dropped, excluded
        )
    return StudyInput(table, len(table.frame), dropped, excluded)


def _find_early_exclusion(table: LoadedTable, name: Hashable) -> str | None:
    """A column of numbers that failed to parse holds unique text, which must not pass for an identifier."""
    column, kind = table.frame[name], table.schema.columns[name].kind
    if kind == "date":
        return "dates"
    if name in table.errors and kind == "number" and not has_identifier_name(column):
        return None
    return find_exclusion_reason(column)


def _append_test_table(
    table: LoadedTable, test: Source, features: list[Hashable], roles: list[Hashable], options: dict[str, Any]
) -> LoadedTable:
    renames: dict[Hashable, Hashable] = {}

    def select_columns(header: list[Hashable]) -> list[Hashable]:
        exact = set(header)
        for name in table.frame:
            column = name if name in exact else match_column(header, name)
            if column is not None or name in features or name in roles:
                renames[find_column(header, name, "the test rows") if column is None else column] = name
        return list(renames)

    later = load_table(test, schema=table.schema, select=select_columns, max_rows=MAX_ROWS, **options)
    errors = {renames[name]: error for name, error in later.errors.items() if name in renames} | table.errors
    frame = later.frame.rename(columns=renames).drop(columns=list(errors), errors="ignore")
    for name, dtype in table.frame.dtypes.items():  # a file has dates where a frame has periods or a time zone
        if name in frame and dtype != frame[name].dtype and is_date(table.frame[name]) and is_date(frame[name]):
            table.frame[name], frame[name] = as_times(table.frame[name]), as_times(frame[name])
    notes = table.notes + [f"In the test table: {note}" for note in later.notes if note not in table.notes]
    combined = replace(table, frame=pd.concat([table.frame, frame]), notes=notes, errors=errors)
    combined.validate(features)
    return combined
