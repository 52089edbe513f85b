"""A table in a file of any supported format, read a block at a time."""

import csv
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
lazy import pyarrow.parquet as parquet

from comparisons.errors import InputError
from comparisons.io.body import BodyFilter
from comparisons.io.cells import CellBlock
from comparisons.io.compression import ARCHIVE_ERRORS, is_compressed
from comparisons.io.delimited import DelimitedReader
from comparisons.io.frames import conform_columns, flatten_frame
from comparisons.io.options import FilePath, ReaderOptions
from comparisons.io.parser import ColumnCells, ColumnParser, ParsedColumns
from comparisons.io.schema import ColumnSchema, TableSchema
lazy from comparisons.io.spreadsheets import SpreadsheetReader

MAX_COLUMNS = 10_000

_PARQUET_SUFFIXES = (".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET_BLOCK_CELLS = 1_000_000


def _convert_batch(batch: pa.Table | pa.RecordBatch, first_row: int) -> pd.DataFrame:
    """An index that has a name, or holds dates, becomes a column. Integers with nulls stay integers."""
    nullable_types = {
        column.type: pd.api.types.pandas_dtype(str(column.type).replace("uint", "UInt").replace("int", "Int"))
        for column in batch.columns
        if pa.types.is_integer(column.type) and column.null_count
    }
    frame = batch.to_pandas(types_mapper=nullable_types.get)
    match (batch.schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range", "name": name, "start": start, "step": step}]:  # stored as its bounds alone
            frame.index = pd.Index(start + step * pd.RangeIndex(first_row, first_row + len(frame)), name=name)
    frame = flatten_frame(frame)
    return frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)


class TableFile:
    """Opening reads only the header. A block's columns are labelled by their indices into ``names``."""

    def __init__(self, path: FilePath, options: ReaderOptions, schema: TableSchema | None = None) -> None:
        self.path, self.options = Path(path).expanduser(), options
        if not self.path.is_file():
            raise InputError(f"There is no file {path}.")
        self._reader: DelimitedReader | SpreadsheetReader | None = None
        self.notes: list[str] = []
        with self._translate_errors():
            if (suffix := self.path.suffix.lower()) in _PARQUET_SUFFIXES:
                header = list(_convert_batch(parquet.read_schema(self.path).empty_table(), 0).columns)
            else:
                is_spreadsheet = suffix in _SPREADSHEET_SUFFIXES
                self._reader = reader = (
                    SpreadsheetReader(self.path) if is_spreadsheet else DelimitedReader(self.path, options.encoding)
                )
                header, self.notes = reader.layout.names, reader.notes
                if reader.layout.body_index > 1:
                    lines = map(reader.get_line_number, (reader.layout.header_index, reader.layout.body_index))
                    self.notes.append("Names were read from line {}, and rows from line {}.".format(*lines))
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{self.path} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
        self.names: list[Hashable] = [f"Unnamed: {index}" if name == "" else name for index, name in enumerate(header)]
        self.unnamed = {name for name, given in zip(self.names, header, strict=True) if given == ""}
        self.parser = ColumnParser(
            options, self._reader.separator if self._reader else None, schema or TableSchema(), notes=self.notes
        )

    @property
    def used_names(self) -> list[Hashable]:
        """The names without a last unnamed one, which a separator at the end of each line leaves."""
        return self.names[: -1 if self.names[-1] in self.unnamed else None]

    @property
    def holds_text(self) -> bool:
        return self._reader is not None

    def has_more_rows_than(self, limit: int) -> bool:
        with self._translate_errors():
            if self._reader is None:
                return parquet.read_metadata(self.path).num_rows > limit
            is_plain = isinstance(self._reader, DelimitedReader) and not is_compressed(self.path)
            if is_plain and self.path.stat().st_size <= limit * len(self.names):
                return False
            return self._reader.has_more_rows_than(limit)

    def iterate_blocks(self, *, keeps_every_row: bool = False) -> Iterator[CellBlock]:
        """A Parquet file's blocks hold its typed values in place of text."""
        is_empty = True
        with self._translate_errors():
            if self._reader is None:
                blocks = self._iterate_parquet_blocks()
            else:
                body = BodyFilter(self._reader.layout, self.path, self.notes, keeps_every_row)
                blocks = body.filter_blocks(self._reader.iterate_blocks())
            for block in blocks:
                is_empty = False
                yield block
        if is_empty:
            raise InputError(f"{self.path} has a header and no rows.")

    def parse_block(
        self, block: CellBlock, names: Sequence[Hashable], schemas: Mapping[Hashable, ColumnSchema | None]
    ) -> ParsedColumns:
        """Parse the columns ``names``, each by its entry in ``schemas`` if it has one."""
        indices = {name: index for index, name in reversed(list(enumerate(self.names)))}
        columns = {name: block.text[indices[name]].rename(name) for name in names}
        if self._reader is None:
            return conform_columns(columns, schemas, self.options)
        numbers = block.numbers
        cells = {
            name: ColumnCells(text, None if numbers is None else numbers[indices[name]])
            for name, text in columns.items()
        }
        return self.parser.parse(cells, schemas)

    def copy_columns(self, block: CellBlock, names: Sequence[Hashable], *, keeps_cell_types: bool) -> pd.DataFrame:
        """Return the columns ``names`` unparsed. A spreadsheet's cells become text unless ``keeps_cell_types``."""
        indices = [self.names.index(name) for name in names]
        if keeps_cell_types and isinstance(self._reader, SpreadsheetReader):
            return self._reader.get_typed_cells(block.text.index, indices).set_axis(names, axis=1)
        return block.text[indices].set_axis(names, axis=1)

    def _iterate_parquet_blocks(self) -> Iterator[CellBlock]:
        with parquet.ParquetFile(self.path) as file:
            start = 0
            for batch in file.iter_batches(max(1, _PARQUET_BLOCK_CELLS // len(self.names))):
                frame = _convert_batch(batch, start).set_axis(range(len(self.names)), axis=1)
                yield CellBlock(frame.set_axis(range(start, start := start + len(frame))))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            encoding = self.options.encoding
            raise InputError(f"{self.path} is not {encoding} text: save it as CSV UTF-8, or give `encoding`.") from None
        except (OSError, csv.Error, pa.ArrowException, NotImplementedError, *ARCHIVE_ERRORS) as error:
            raise InputError(f"{self.path} cannot be read as a table: {' '.join(str(error).split())}") from None
