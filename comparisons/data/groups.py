"""Groups of rows that describe one entity, and so are not independent. Groups are consecutive integer codes."""

from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from comparisons.data.column_roles import MIN_IDENTIFIER_COUNT, ROW_NUMBER_NAME, holds_dates, is_identifier, is_integer
from comparisons.data.copies import find_copies
from comparisons.errors import InputError
from comparisons.io.names import find_column
from comparisons.io.schema import as_text, is_date, is_number

type GroupOption = Hashable | Literal[False] | None
"""A column or index level; ``None`` to detect groups; ``False`` to take all rows as independent."""

_MAX_GROUP_FRACTION = 0.2  # among many identifiers, a more frequent value is a placeholder such as 0 or "unknown"
_MIN_SERIES_LENGTH, _MAX_SERIES_COLUMNS, _MAX_DUPLICATE_FRACTION = 5, 4, 0.25
_MAX_WITHIN_VARIANCE, _MIN_MEASUREMENT_COUNT = 0.2, 2


class Grouping(NamedTuple):
    codes: np.ndarray | None  # None if every row is its own group
    columns: list[Hashable]  # that define the groups, and so are not features
    notes: list[str]


def encode_groups(identifiers: pd.Series) -> np.ndarray:
    """Each missing identifier is a group of its own. Letter case and surrounding spaces do not matter."""
    if not is_number(identifiers):
        identifiers = as_text(identifiers).str.casefold().replace("", np.nan)
    return _separate_missing(pd.factorize(identifiers)[0])


def _separate_missing(codes: np.ndarray) -> np.ndarray:
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest groups that split neither ``first`` nor ``second``.

    >>> print(merge_groups(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])))
    [0 0 0 1]
    """
    count = len(first)
    graph = coo_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    return pd.factorize(connected_components(graph, directed=False)[1][first])[0]


def _with_index_levels(table: pd.DataFrame) -> pd.DataFrame:
    levels = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(level=levels) if levels else table


def _labels_near_copies(column: pd.Series, table: pd.DataFrame) -> bool:
    """Whether a text column with many values, whatever its name, nearly determines most of the measurements."""
    if is_number(column) or not MIN_IDENTIFIER_COUNT <= column.nunique() <= len(column) / 2:
        return False
    measurements = table.select_dtypes(float).loc[:, lambda frame: frame.nunique() >= MIN_IDENTIFIER_COUNT]
    if measurements.shape[1] < _MIN_MEASUREMENT_COUNT:
        return False
    ranks = measurements.rank()
    return bool((ranks.groupby(encode_groups(column)).var().mean() / ranks.var()).median() < _MAX_WITHIN_VARIANCE)


def _find_identifiers(table: pd.DataFrame) -> Iterator[tuple[Hashable, np.ndarray]]:
    """Yield the name and the groups of each identifier that repeats."""
    for name, column in table.items():
        if ROW_NUMBER_NAME.fullmatch(str(name).strip()) or is_date(column):
            continue
        if (is_identifier(column) or _labels_near_copies(column, table)) and not holds_dates(column):
            sizes = np.bincount(codes := encode_groups(column))
            if len(sizes) >= MIN_IDENTIFIER_COUNT:
                codes = _separate_missing(np.where(sizes[codes] > _MAX_GROUP_FRACTION * len(codes), -1, codes))
            if codes.max() + 1 < len(codes):
                yield name, codes


def _select_content(features: pd.DataFrame) -> pd.DataFrame:
    """Return the columns without row numbers, identifiers and dates, in which copies of a row may differ."""
    is_label = [
        holds_dates(column) or is_identifier(column) or (is_integer(column) and column.is_unique)
        for _, column in features.items()
    ]
    return features.loc[:, np.logical_not(is_label)]


def resolve_groups(
    table: pd.DataFrame,
    features: pd.DataFrame,
    target: pd.Series,
    group: GroupOption,
    *,
    is_dated: bool,
    are_outputs: bool = False,
) -> Grouping:
    """Return the groups that ``group`` names. In an undated table, repeating identifiers and copies also form groups.

    Identifiers are looked for in all of ``table``, since dropping one does not make its rows independent. Copies are
    detected in ``features``, and more strictly if those ``are_outputs``, which a model may round.
    """
    if group is False or (group is None and is_dated):
        return Grouping(None, [], [])
    table, codes, columns = _with_index_levels(table), np.arange(len(table)), []
    if group is not None:
        columns = [find_column(table, group, "group")]
        if (codes := encode_groups(table[columns[0]])).max() == 0:
            raise InputError(f"`group` needs at least two groups; column {columns[0]!r} has a single value.")
    else:
        for name, candidate in sorted(_find_identifiers(table), key=lambda pair: -pair[1].max()):
            merged = merge_groups(codes, candidate)
            if merged.max() + 1 >= MIN_IDENTIFIER_COUNT or codes.max() + 1 > 0.9 * len(codes):
                codes, columns = merged, [*columns, name]
    notes = []
    if columns:
        names = " or ".join(map(repr, columns))
        hint = " Give `group` to choose another column, or none." if group is None else ""
        notes.append(f"Rows with the same {names} form {codes.max() + 1:,} groups.{hint}")
    content = _select_content(features.drop(columns=columns, errors="ignore"))
    if not is_dated and content.shape[1]:
        merged = merge_groups(
            codes, _separate_missing(copies := find_copies(content, target, requires_equal_targets=are_outputs))
        )
        if merged.max() < codes.max():
            codes = merged
            notes.append(f"{(copies >= 0).sum():,} rows are copies of each other, and each set is one group.")
    return Grouping(codes if codes.max() + 1 < len(codes) else None, columns, notes)


def find_panel_series(table: pd.DataFrame, dates: np.ndarray) -> list[np.ndarray]:
    """Return the codes of the columns, such as a ticker, that could tell a panel's series apart."""
    if len(np.unique(dates)) == len(dates):
        return []
    candidates = []
    for name, column in _with_index_levels(table).items():
        if not is_date(column) and (is_integer(column) or not is_number(column)):
            codes = encode_groups(column)
            duplicate_fraction = pd.Index(codes * (dates.max() + 1) + dates).duplicated().mean()
            if _MIN_SERIES_LENGTH * (codes.max() + 1) <= len(codes) and duplicate_fraction < _MAX_DUPLICATE_FRACTION:
                candidates.append((codes.max(), str(name), codes))
    return [codes for *_, codes in sorted(candidates, key=lambda candidate: candidate[:2])[:_MAX_SERIES_COLUMNS]]
