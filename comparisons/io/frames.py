"""Tables that arrive already typed: DataFrames and Parquet files. Only text that plainly holds numbers is parsed."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from comparisons.errors import InputError
from comparisons.io.cells import is_missing_number
from comparisons.io.header import join_header_levels
from comparisons.io.inference import infer_kind
from comparisons.io.numbers import is_number_text
from comparisons.io.options import ReaderOptions
from comparisons.io.parser import ColumnCells, ColumnParser, ParsedColumns
from comparisons.io.schema import ColumnSchema, TableSchema, is_number, mask_missing_values

_MIN_DISTINCT_NUMBERS, _SAMPLE_SIZE = 25, 200


def as_frame(source: Any) -> pd.DataFrame:
    frame = source.to_pandas() if hasattr(source, "to_pandas") else source
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Give a DataFrame or the path of a file; got {type(source).__name__}.")
    return flatten_frame(frame)


def flatten_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each column of a MultiIndex one name, and an unnamed index of dates the name ``date``."""
    if frame.columns.nlevels > 1:
        levels = [frame.columns.get_level_values(index) for index in range(frame.columns.nlevels)]
        frame = frame.set_axis(join_header_levels(levels), axis=1)
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) and frame.index.name is None and "date" not in frame:
        frame = frame.rename_axis("date")
    return frame


def _holds_quantities(column: pd.Series) -> bool:
    """Whether a column holds durations, or numbers that another reader left as text because of a cell such as '.'."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind == "m"
    if column.nunique() <= _MIN_DISTINCT_NUMBERS:
        return False
    if not is_number_text(column.dropna().iloc[:_SAMPLE_SIZE].astype("str").str.strip()).any() or is_number(column):
        return False
    values = column.dropna().drop_duplicates().astype("str").str.strip()
    is_missing = is_missing_number(values)
    return bool(
        (is_missing | is_number_text(values)).all()
        and (is_missing.any() or values.str.contains(r"\d[.,]\d").mean() > 0.5)
        and infer_kind(values, np.ones(len(values)), 0, ReaderOptions()) == "number"
    )


def conform_by_position(frame: pd.DataFrame, schema: TableSchema | None = None) -> pd.DataFrame:
    """Apply ``schema`` to a frame that has exactly its columns, in order. With none, only quantities are converted."""
    schemas: dict[Hashable, ColumnSchema] = dict(enumerate(schema.columns.values())) if schema else {}
    options = ReaderOptions(missing_values=schema.missing_values if schema else None)
    columns: dict[Hashable, pd.Series] = {
        index: frame.iloc[:, index]
        for index, dtype in enumerate(frame.dtypes)
        if dtype.kind not in "fiub" or options.missing_values or (schemas and schemas[index].literals)
    }
    parsed, frame = conform_columns(columns, schemas, options), frame.copy(deep=False)
    for index, column in parsed.columns.items():
        if index in parsed.errors:
            raise parsed.errors[index]
        frame.isetitem(index, column.array)
    return frame


def conform_columns(
    columns: Mapping[Hashable, pd.Series], schemas: Mapping[Hashable, ColumnSchema | None], options: ReaderOptions
) -> ParsedColumns:
    """Apply ``schemas``, where a column has one. A duration becomes a number of days."""
    number = ColumnSchema("number")
    schemas = {
        name: schemas.get(name) or (number if _holds_quantities(each) else None) for name, each in columns.items()
    }
    columns = {
        name: column / pd.Timedelta(days=1) if column.dtype.kind == "m" and schemas[name] == number else column
        for name, column in columns.items()
    }
    text = {
        name: ColumnCells(column.astype("str"))
        for name, column in columns.items()
        if (schema := schemas.get(name)) and schema.kind in ("number", "boolean") and not is_number(column)
    }
    parsed = ColumnParser(options, row_name="row").parse(text, schemas)
    for name, column in columns.items():
        if name not in text:
            column = mask_missing_values(column.reset_index(drop=True), options.missing_values)
            schema = schemas.get(name)
            parsed.schemas[name] = schema or ColumnSchema.from_column(column)
            parsed.columns[name] = schema.restore_codes(column) if schema else column
    return parsed
