"""Loading a whole table from a file or a DataFrame."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.errors import InputError
from comparisons.io.body import TOTAL_WORDS
from comparisons.io.cells import CellBlock
from comparisons.io.frames import as_frame, conform_columns
from comparisons.io.names import match_column
from comparisons.io.options import FilePath, MissingValues, ReaderOptions, TableSource, normalize_missing_values
from comparisons.io.parser import ParsedColumns
from comparisons.io.schema import ColumnSchema, TableSchema
from comparisons.io.table_file import TableFile

MAX_CELLS = 200_000_000

_MIN_ROWS_WITH_TOTAL = 5
_TOTAL_LABEL = re.compile(rf"\b(?:{TOTAL_WORDS})\b", re.IGNORECASE)

type Source = pd.DataFrame | FilePath
type ColumnSelector = Callable[[list[Hashable]], Collection[Hashable]]
"""Given the header's names, returns those to parse. It can refuse a table before any row is read."""


@dataclass(frozen=True)
class LoadedTable:
    """A column that could not be parsed holds its text, and its error is raised only by ``validate``."""

    frame: pd.DataFrame
    schema: TableSchema
    options: ReaderOptions
    notes: list[str]
    errors: dict[Hashable, InputError]

    def validate(self, names: Iterable[Hashable]) -> None:
        for name in names:
            if name in self.errors:
                raise self.errors[name]


def read_table(
    path: FilePath,
    *,
    decimal: str | None = None,
    day_first: bool | None = None,
    date_format: str | None = None,
    missing_values: MissingValues = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read CSV or TSV (compressed or not), Parquet, or a spreadsheet. Numbers and dates get their types.

    The separator, the header and the decimal mark are found from the contents, and ``attrs["notes"]`` lists any
    lines that were not taken for rows. Contents that could be read in two ways are an error, which an option settles.

    Args:
        path: The file.
        decimal: The decimal mark, ``"."`` or ``","``.
        day_first: Whether 01/02/2024 is in February.
        date_format: A ``strptime`` format, for the columns that it fits.
        missing_values: Codes that mean missing, such as -99.99. Once given, even empty, NA is a value in text columns
            unless it is listed.
        encoding: The text encoding.
    """
    options = ReaderOptions(decimal, day_first, date_format, normalize_missing_values(missing_values), encoding)
    table = load_table(TableSource(path, options))
    table.validate(table.frame.columns)
    table.frame.attrs["notes"] = table.notes
    return table.frame


def resolve_options(
    source: Any, schema: TableSchema | None, date_format: str | None = None, missing_values: MissingValues = None
) -> ReaderOptions:
    """Combine a source's own options with a study's, and with the missing values of an earlier table's schema."""
    options = source.options if isinstance(source, TableSource) else ReaderOptions()
    given = [options.missing_values, normalize_missing_values(missing_values), schema and schema.missing_values]
    codes = tuple(dict.fromkeys(code for codes in given for code in codes or ()))
    has_codes = any(codes is not None for codes in given)
    return replace(options, date_format=date_format or options.date_format, missing_values=codes if has_codes else None)


def match_schemas(schema: TableSchema | None, names: list[Hashable]) -> dict[Hashable, ColumnSchema]:
    """Return an earlier table's column schemas under a later table's spellings of their names."""
    exact = set(names)
    matches = (
        (name if name in exact else match_column(names, name), column)
        for name, column in (schema.columns if schema else {}).items()
    )
    return {name: column for name, column in matches if name is not None}


def load_table(
    source: Any,
    *,
    schema: TableSchema | None = None,
    select: ColumnSelector | None = None,
    max_rows: int | None = None,
    date_format: str | None = None,
    missing_values: MissingValues = None,
) -> LoadedTable:
    """Load a DataFrame or a file. Columns that ``schema`` has are read by it, and the others are inferred."""
    options = resolve_options(source, schema, date_format, missing_values)
    if isinstance(source, str | os.PathLike):
        return _load_file(TableFile(source, options, schema), schema, select, max_rows)
    frame = as_frame(source)
    names = _select_names(list(frame.columns), select)
    if max_rows is not None and len(frame) > max_rows:
        raise InputError(f"The limit is {max_rows:,} rows, and the table has {len(frame):,}: take a sample.")
    columns = dict(frame.loc[:, ~frame.columns.duplicated()][names].items())
    parsed = conform_columns(columns, match_schemas(schema, names), options)
    notes = list(frame.attrs.get("notes", []))
    table = _build_table(parsed, names, list(frame.columns), len(frame), options, notes)
    return replace(table, frame=table.frame.set_axis(frame.index))


def _select_names(header: list[Hashable], select: ColumnSelector | None) -> list[Hashable]:
    selected = set(header if select is None else select(header))
    return [name for name in dict.fromkeys(header) if name in selected]


def _load_file(
    file: TableFile, schema: TableSchema | None, select: ColumnSelector | None, max_rows: int | None
) -> LoadedTable:
    names = _select_names(file.names, select)
    if file.has_more_rows_than(limit := min(MAX_CELLS // len(file.names), max_rows or MAX_CELLS)):
        excess = f"{limit:,} rows" if limit == max_rows else f"{MAX_CELLS:,} cells"
        raise InputError(f"{file.path} has over {excess}, which is the limit: take a sample.")
    block, schemas = CellBlock.concatenate(list(file.iterate_blocks())), match_schemas(schema, file.names)
    parsed = file.parse_block(block, names, schemas)
    if file.holds_text and _ends_with_totals(parsed):
        file.notes.append(f"Line {block.text.index[-1]}, which holds the columns' totals, was not taken for a row.")
        parsed = file.parse_block(block := block.take(slice(-1)), names, schemas)
    names = [name for name in names if name not in file.unnamed or parsed.columns[name].notna().any()]
    table = _build_table(parsed, names, file.names, len(block.text), file.options, list(dict.fromkeys(file.notes)))
    return replace(table, schema=replace(table.schema, separator=file.parser.separator, decimal=file.parser.decimal))


def _build_table(
    parsed: ParsedColumns,
    names: list[Hashable],
    header: list[Hashable],
    row_count: int,
    options: ReaderOptions,
    notes: list[str],
) -> LoadedTable:
    repeated = [name for name, count in Counter(header).items() if count > 1]
    errors = parsed.errors | {name: InputError(f"The header has {name!r} more than once.") for name in repeated}
    frame = pd.DataFrame({name: parsed.columns[name] for name in names}, pd.RangeIndex(row_count), copy=False)
    schema = TableSchema({name: parsed.schemas[name] for name in names}, options.missing_values)
    return LoadedTable(frame, schema, options, notes, errors)


def _ends_with_totals(parsed: ParsedColumns) -> bool:
    """Whether the last row holds the sums of the columns. Its label, if it has one, decides how many must match."""
    labels, sums, last_numbers = [], [], []
    for name, column in parsed.columns.items():
        if len(column) <= _MIN_ROWS_WITH_TOTAL:
            return False
        if name in parsed.errors or pd.isna(last := column.iloc[-1]):
            continue
        if (kind := parsed.schemas[name].kind) == "number":
            above = column.to_numpy(float)[:-1]
            if np.count_nonzero(np.nan_to_num(above)) > 1 and last != 0:
                sums.append(np.nansum(above))
                last_numbers.append(last)
        elif kind == "text" and (column == last).sum() == 1:
            labels.append(last)
        else:
            return False
    rounded_count, exact_count = (int(np.isclose(sums, last_numbers, rtol=rtol).sum()) for rtol in (1e-3, 1e-9))
    if any(map(_TOTAL_LABEL.search, labels)):
        return rounded_count >= 2
    if labels:
        return exact_count >= max(2, len(sums) / 2)
    has_gap = any(pd.isna(column.iloc[-1]) for column in parsed.columns.values())
    return rounded_count >= max(1 if has_gap else 2, len(sums) / 2)
