"""Writing tables in the format that a path's extension names. No spreadsheet runs any of their text."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv
lazy import pyarrow.parquet as parquet

from comparisons.errors import InputError
from comparisons.io.compression import STREAM_CODECS
from comparisons.io.numbers import MAX_EXACT_INTEGER

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".dat": ",", ".tsv": "\t", ".tab": "\t"}
_PARQUET_SUFFIXES = (".parquet", ".pq")
_MAX_SHEET_ROWS = 2**20 - 1
_FORMULA_START = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = r"[-+][\d.,]+(?:[eE][-+]?\d+)?%?"


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def validate_output_format(path: Path) -> None:
    if path.suffix.lower() not in (*_PARQUET_SUFFIXES, ".xlsx") and _get_text_suffix(path) not in _SEPARATORS:
        raise InputError(
            f"`out` must end in .csv or .tsv (which may be compressed), .parquet or .xlsx; got {path.name!r}."
        )


def write_table(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write blocks that have the same columns, without their index."""
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        _write_parquet(iter(blocks), path)
    elif is_workbook(path):
        _write_spreadsheet(blocks, path)
    else:
        with _open_compressed(path) as stream:
            for index, block in enumerate(map(_escape_formulas, blocks)):
                columns = [pa.array(c if c.dtype.kind in "fiu" else c.astype("str")) for _, c in block.items()]
                options = csv.WriteOptions(include_header=index == 0, delimiter=_SEPARATORS[_get_text_suffix(path)])
                csv.write_csv(pa.table(columns, list(block.columns)), stream, options)


def unescape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Undo the apostrophes that ``write_table`` adds to delimited text."""
    return _map_text(table, lambda text: text.mask(text.str.match(f"'{_FORMULA_START}"), text.str[1:]))


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Text that starts like a formula, and is not just a number, gets an apostrophe."""
    return _map_text(
        table, lambda text: text.mask(text.str.match(_FORMULA_START) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)
    )


def _map_text(table: pd.DataFrame, transform: Any) -> pd.DataFrame:
    table = table.set_axis(transform(table.columns.astype("str").to_series()), axis=1)
    for index, (_, column) in enumerate(table.items()):
        if column.dtype.kind == "O":
            codes, distinct = pd.factorize(column.astype("str"), use_na_sentinel=False)
            table.isetitem(index, transform(pd.Series(distinct)).array.take(codes))
    return table


def _get_text_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in (*STREAM_CODECS, ".zip") else path).suffix.lower()


@contextmanager
def _open_compressed(path: Path) -> Iterator[Any]:
    if path.suffix.lower() == ".zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as stream,
        ):
            yield stream
    else:
        codec = STREAM_CODECS.get(path.suffix.lower())
        with path.open("wb") if codec is None else codec.open(path, "wb") as stream:
            yield stream


def _write_parquet(blocks: Iterator[pd.DataFrame], path: Path) -> None:
    first = pa.Table.from_pandas(next(blocks), preserve_index=False)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(pa.Table.from_pandas(block, first.schema, preserve_index=False))


def _write_spreadsheet(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    parts, row_count = [], 0
    for block in blocks:
        if (row_count := row_count + len(block)) > _MAX_SHEET_ROWS:
            raise InputError(f"A sheet holds up to {_MAX_SHEET_ROWS:,} rows: write .csv or .parquet instead.")
        parts.append(block)
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    buffer = io.BytesIO()  # after a failed write, xlsxwriter leaves its archive open
    table = pd.concat([_convert_for_sheet(column) for _, column in pd.concat(parts).items()], axis=1)
    table.to_excel(buffer, index=False, engine="xlsxwriter", engine_kwargs={"options": options})
    path.write_bytes(buffer.getbuffer())


def _convert_for_sheet(column: pd.Series) -> pd.Series:
    """A cell has no time zone, and a numeric one has 15 digits: use local times, and text for longer integers."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_localize(None)
    is_exact_type = pd.api.types.infer_dtype(column) in ("integer", "decimal")
    return column.astype("str") if is_exact_type and (column.dropna().abs() >= MAX_EXACT_INTEGER).any() else column
