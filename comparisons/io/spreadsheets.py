"""Reading the cells of a spreadsheet. Numeric cells stay numbers."""

import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from comparisons.errors import InputError
from comparisons.io.cells import CellBlock
from comparisons.io.header import SAMPLE_LINE_COUNT, Layout, Record, find_layout, get_filled_cells

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The row and column indices of the first cell and of the last."""


def _format_cell(value: Any) -> str:
    match value:
        case float() if value.is_integer() and abs(value) < 2**63:
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(" ")
    return str(value)


def _find_merged_layout(records: list[Record], merged_ranges: list[CellRange], path: Path) -> Layout:
    """Repeat each merged heading over its columns, if that gives the same rows a header of distinct names."""
    layout, filled = find_layout(records, path), [record.copy() for record in records]
    for (top, left), (bottom, right) in merged_ranges:
        is_level = top == bottom < layout.body_index - 1 and right < len(records[top])
        if is_level and len(get_filled_cells(records[top])) > 1:  # a title is alone on its line
            filled[top][left : right + 1] = [records[top][left]] * (right + 1 - left)
    if filled == records:
        return layout
    merged = find_layout(filled, path)
    names = get_filled_cells(merged.names)
    if merged.body_index != layout.body_index or len(set(names)) < len(names):
        return layout
    return merged._replace(preamble=merged.preamble | layout.preamble)


class SpreadsheetReader:
    """Reads the largest visible sheet."""

    separator = None

    def __init__(self, path: Path) -> None:
        reads_merged_cells = path.suffix.lower() != ".ods"  # calamine does not report those of ODS
        try:
            with CalamineWorkbook.from_path(path) as workbook:
                names = [
                    sheet.name
                    for sheet in workbook.sheets_metadata
                    if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
                ]
                if not names:
                    raise InputError(f"{path} has no visible sheet.")
                sheets = (workbook.get_sheet_by_name(name, load_merged_cells=reads_merged_cells) for name in names)
                sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
                self._rows = sheet.to_python(skip_empty_area=False)
                merged_ranges = sheet.merged_cell_ranges if reads_merged_cells else []
        except CalamineError as error:
            raise InputError(f"{path} cannot be read as a table: {error}") from None
        self.notes = [f"The largest visible sheet, {sheet.name!r}, was read."] * (len(names) > 1)
        records = [list(map(_format_cell, row)) for row in self._rows[:SAMPLE_LINE_COUNT]]
        self.layout = _find_merged_layout(records, merged_ranges, path)
        self._fill_merged_rows(merged_ranges)

    def get_line_number(self, record_index: int) -> int:
        return record_index + 1

    def has_more_rows_than(self, limit: int) -> bool:
        return len(self._rows) - self.layout.body_index > limit

    def iterate_blocks(self) -> Iterator[CellBlock]:
        width, rows = len(self.layout.names), self._rows[self.layout.body_index :]
        index = pd.RangeIndex(len(rows)) + self.get_line_number(self.layout.body_index)
        text = pd.DataFrame(
            [[*map(_format_cell, row[:width]), "".join(map(str, row[width:]))] for row in rows], index, dtype="str"
        )
        numbers = [[value if type(value) in (int, float) else np.nan for value in [*row[:width], ""]] for row in rows]
        if rows:
            yield CellBlock(text, pd.DataFrame(numbers, index, dtype=float))

    def get_typed_cells(self, line_numbers: pd.Index, column_indices: Sequence[int]) -> pd.DataFrame:
        """Return numeric, boolean and date cells as such, and any other cell as text."""
        rows = ([self._rows[number - 1][index] for index in column_indices] for number in line_numbers)
        cells = [
            [cell if isinstance(cell, int | float | datetime.date) else _format_cell(cell) for cell in row]
            for row in rows
        ]
        return pd.DataFrame(cells, line_numbers, column_indices, dtype=object)

    def _fill_merged_rows(self, merged_ranges: list[CellRange]) -> None:
        """Below the header, a cell that is merged down one column holds the value of each of its rows."""
        for (top, left), (bottom, right) in merged_ranges:
            if top >= self.layout.body_index and left == right < len(self._rows[0]):
                for row in self._rows[top + 1 : bottom + 1]:
                    row[left] = self._rows[top][left]
