"""Reading the cells of a delimited text file, a block at a time."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from comparisons.errors import InputError
from comparisons.io.cells import CellBlock
from comparisons.io.compression import open_decompressed
from comparisons.io.header import SAMPLE_LINE_COUNT, Record, detect_separator, find_layout

_BLOCK_CHARACTERS = 2**23
_SAMPLE_CHARACTERS, _MIN_SAMPLE_LINES = 2**18, 12
_MAX_LINES_IN_CELL = 1000


class DelimitedReader:
    """Blocks have one column more than the header, which holds whatever a line has beyond it."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding, self.notes = path, encoding, list[str]()
        lines: list[str] = []
        with self._open() as stream:
            for line in islice(stream, SAMPLE_LINE_COUNT):
                lines.append(line)
                if len(lines) >= _MIN_SAMPLE_LINES and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
                    break
        self.separator: str | None = detect_separator(lines)
        self._delimiter = self.separator
        numbered = list(self._split_records(lines, 1))
        self._line_numbers = [number for number, _ in numbered] + [len(lines) + 1]
        unquoted = ["".join(lines[number - 1].split('"')[::2]) for number, _ in numbered]
        is_prose = [0 < line.count(self._delimiter) == line.count(f"{self._delimiter} ") for line in unquoted]
        self.layout = find_layout([record for _, record in numbered], path, is_prose)

    def get_line_number(self, record_index: int) -> int:
        return self._line_numbers[record_index]

    def has_more_rows_than(self, limit: int) -> bool:
        """Count line ends without parsing, unless the file is too small to have that many."""
        count = -self.get_line_number(self.layout.body_index)
        with self._open() as stream:
            while count <= limit and (text := stream.read(_BLOCK_CHARACTERS)):
                count += text.count("\n") - text.count("\n\n")
        return count > limit

    def iterate_blocks(self) -> Iterator[CellBlock]:
        line_number = self.get_line_number(self.layout.body_index)
        with self._open() as stream:
            list(islice(stream, line_number - 1))
            while text := stream.read(_BLOCK_CHARACTERS) + stream.readline():
                quote_count, extra_lines = text.count('"'), list[str]()
                while quote_count % 2 and len(extra_lines) < _MAX_LINES_IN_CELL and (line := stream.readline()):
                    extra_lines.append(line)  # a quoted cell continues in it
                    quote_count += line.count('"')
                text += "".join(extra_lines)
                yield CellBlock(self._split_cells(text, line_number, has_open_quote=quote_count % 2 == 1))
                line_number += text.count("\n")

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with open_decompressed(self.path) as stream, io.TextIOWrapper(stream, self.encoding) as text:
            yield text

    def _split_records(self, lines: Iterator[str] | list[str], first_line_number: int) -> Iterator[tuple[int, Record]]:
        reader, line_number = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True), first_line_number
        for record in reader:
            yield line_number, record
            line_number = first_line_number + reader.line_num

    def _split_cells(self, text: str, first_line_number: int, *, has_open_quote: bool) -> pd.DataFrame:
        """Arrow splits a block whose lines are all alike. The csv module takes any other."""
        width = len(self.layout.names)
        if not (has_open_quote or "\n\n" in text or text.startswith("\n") or f'{self._delimiter} "' in text):
            with suppress(pa.ArrowInvalid):
                names = list(map(str, range(width)))
                table = pyarrow.csv.read_csv(
                    pa.py_buffer(text.encode()),
                    pyarrow.csv.ReadOptions(column_names=names, block_size=4 * len(text) + 1, use_threads=False),
                    pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
                )
                table = table.append_column(str(width), pa.repeat(pa.scalar("", pa.large_string()), len(table)))
                frame = table.to_pandas().set_axis(range(width + 1), axis=1)
                return frame.set_axis(range(first_line_number, first_line_number + len(frame)))
        numbered = dict(self._split_records(io.StringIO(text), first_line_number))
        if has_open_quote and (last := numbered[max(numbered)]) and last[-1].count("\n") > 1:
            raise InputError(f"Line {max(numbered)} of {self.path} opens a quotation mark that is never closed.")
        rows = [
            [*record[:width], *[""] * (width - len(record)), "".join(record[width:])]
            if len(record) >= min(2, width) or "".join(record).strip()
            else [None] * (width + 1)
            for record in numbered.values()
        ]
        return pd.DataFrame(rows, list(numbered), dtype="str")
