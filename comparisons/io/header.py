"""Finding the table among the first lines of a file: its separator, its column names and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from comparisons.errors import InputError
from comparisons.io.cells import CellKinds

SAMPLE_LINE_COUNT = 200

_SEPARATORS = "\t;|,"  # commas last: they also occur in numbers and in prose
_MIN_FILLED_FRACTION = 0.6  # of a typical row's cells, in a header
_MIN_TABLE_LINES = 5
_PLACEHOLDER = re.compile(r"[A-Za-z]?\d*|(?:col|column|var|field)[ _]?\d+", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°$€£^²³].*|[kcmµn]?(?:m|g|s|l|pa|w|v|j|n|hz)|h|min|k|bp|bps|pct|percent|usd|eur|units?|days?|years?|-",
    re.IGNORECASE,
)
_TIME_NAME = re.compile(r"(?:observation[ _])?date|time|datetime|timestamp", re.IGNORECASE)

type Record = list[str]


class Layout(NamedTuple):
    names: list[str]  # empty where the header is
    header_index: int  # records above the names
    body_index: int  # records above the first row
    is_typed: np.ndarray  # whether each column holds numbers or dates
    preamble: set[tuple[str, ...]]  # the filled cells of each record above the first row


def detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines into the same number of cells."""

    def count_agreeing_lines(separator: str) -> int:
        records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(len(record) for record in records if len(get_filled_cells(record)) > 1)
        return max(widths.values(), default=0)

    return max(
        ",",
        *_SEPARATORS[::-1],
        key=lambda separator: (count := count_agreeing_lines(separator), count and -_SEPARATORS.index(separator)),
    )


def get_filled_cells(record: Sequence[str]) -> tuple[str, ...]:
    return tuple(cell for cell in (" ".join(cell.split()) for cell in record) if cell)


def join_header_levels(levels: Sequence[Sequence[object]]) -> list[str]:
    """Return one name for each column of a header with several levels. A level with a single value is left out.

    >>> join_header_levels([["Close", "Open"], ["AAA", "AAA"]]), join_header_levels([["Close"] * 2, ["AAA", "BBB"]])
    (['Close', 'Open'], ['Close_AAA', 'Close_BBB'])
    """
    rows = [[str(cell).strip() for cell in level] for level in levels]
    rows = [rows[0], *(row for row in rows[1:] if len(set(row) - {""}) > 1)]
    return ["_".join(filter(None, parts)) for parts in zip(*rows, strict=True)]


def find_layout(records: list[Record], source: object, is_prose: Sequence[bool] = ()) -> Layout:
    """``is_prose`` says which records had a space after every separator, as a sentence does after a comma."""
    records = _trim_to_first_table([[" ".join(cell.split()) for cell in record] for record in records])
    if not (nonempty := [record for record in records if any(record)]):
        raise InputError(f"{source} is empty.")
    width = Counter(map(len, nonempty[::-1])).most_common(1)[0][0]
    padded_width = max(map(len, records))
    cells = np.array([record + [""] * (padded_width - len(record)) for record in records], object)
    kinds, filled_counts = CellKinds.from_cells(cells), (cells != "").sum(axis=1)
    later = np.flatnonzero(filled_counts)[max(1, len(nonempty) // 2) :]
    is_typed = kinds.is_value[later].sum(axis=0) > 4 * kinds.is_word[later].sum(axis=0)
    has_values = kinds.is_value[:, is_typed].any(axis=1)

    min_filled = max(min(2, width - 1) or 1, _MIN_FILLED_FRACTION * np.median(filled_counts[filled_counts > 0]))
    # The header of a dated series, such as ",Mom", leaves the name of its first column empty.
    has_unnamed_index = (cells[:, 0] == "") & (cells[:, 1:width] != "").all(axis=1) & (filled_counts > 0) & ~has_values
    name_counts = filled_counts + (has_unnamed_index & (cells[later, 0] != "").any())
    candidates = [
        index
        for index, record in enumerate(records)
        if name_counts[index] >= min_filled and len(record) >= width - 1
        and (not record[0].startswith("# ") or len(record) == width)
    ] or [int(np.argmax(filled_counts > 0))]  # fmt: skip
    header = candidates[0]
    for following in candidates[1:]:
        names_columns = not has_values[following] and (is_typed.any() or following == header + 2)
        is_title = (
            len(records[header]) < len(records[following]) == width
            or not filled_counts[header + 1 : following].all()
            or (filled_counts[header] == 1 < filled_counts[following] and is_typed.any())
            or (bool(is_prose) and is_prose[header] and not is_prose[following])
            or (
                _TIME_NAME.fullmatch(records[following][0])
                and not _TIME_NAME.fullmatch(records[header][0])
                and width == 2
            )
        )
        if has_values[following] or (not is_typed.any() and following > header + 2):
            break
        if names_columns and is_title:
            header = following
    if (
        is_typed.any()
        and kinds.is_value[header, is_typed].all()
        and any(re.search(r"\d[.,/-]\d", c) for c in records[header])
    ):
        raise InputError(f"{source} seems to have no header: its first line holds values. Add a line of names.")

    body = _find_first_row(cells, kinds, is_typed, header, later)
    width = max(width, len(records[header]))
    names, names_index = _read_names(cells[header:body, :width], (cells[body:, :width] != "").any(axis=0))
    if len(records[header]) == width - 1 and (cells[body:, width - 1] != "").any():
        first_cells = [record[0] for record in records[body:] if any(record)]
        if len(set(first_cells)) < len(first_cells):
            raise InputError(f"The header of {source}, line {header + 1}, has one field fewer than the rows.")
        names = ["", *names[:-1]]  # R leaves out the name of the row names
    return Layout(
        names, header + names_index, body, is_typed[:width], set(map(get_filled_cells, records[:body])) - {()}
    )


def _trim_to_first_table(records: list[Record]) -> list[Record]:
    """A second table, after a blank line, must not decide the first one's width or types."""
    end, has_table = 0, False
    for is_filled, group in groupby(records, key=any):
        segment = list(group)
        if is_filled and (rows := [record for record in segment if any(record[1:])]):
            flat = CellKinds.from_cells(np.array([cell for record in rows for cell in record], object)).is_value
            has_values = np.add.reduceat(flat, np.cumsum([0, *map(len, rows[:-1])])) > 0
            if has_table and not has_values[0]:
                return records[:end]
            has_table |= (
                len(rows) >= _MIN_TABLE_LINES and not has_values[0] and bool(has_values[-_MIN_TABLE_LINES + 1 :].all())
            )
        end += len(segment)
    return records


def _find_first_row(cells: np.ndarray, kinds: CellKinds, is_typed: np.ndarray, header: int, later: np.ndarray) -> int:
    """Skip lines of units or notes under the header. They have words where the rows have values."""
    for index in range(header + 1, max(header + 1, later[0] + 1 if len(later) else 0)):
        row = cells[index]
        word_count = kinds.is_word[index, is_typed].sum()
        has_values = (kinds.is_value[index] & is_typed & ~np.isin(row, ["1", "100", "1000"])).any()
        recurs = ((cells[later] == row) & (row != ""))[:, ~is_typed].any()
        is_units = (
            not has_values and not recurs and (word_count >= 2 or (word_count == 1 and not kinds.is_value[index].any()))
        )
        is_date_label = (
            is_typed[0]
            and kinds.is_date[later, 0].any()
            and not re.search(r"\d", row[0])
            and (kinds.is_word[index, 0] or not kinds.is_value[index].any())
        )
        is_index_name = row[0] != "" and is_typed[0] and kinds.is_word[index, 0] and not any(row[1:])
        if not (is_units or is_date_label or is_index_name or not any(row)):
            return index
    return later[0] + 1 if len(later) and later[0] > header else header + 1


def _read_names(lines: np.ndarray, is_used: np.ndarray) -> tuple[list[str], int]:
    """Return the names among the ``lines`` above the first row, and the index of the line that has them."""
    first = lines[0].tolist()
    index_names = list(takewhile(bool, lines[-1]))  # pandas writes them on a line under the levels of its columns
    level_names, levels = np.hsplit(lines[:-1], [len(index_names)])
    if (
        len(lines) >= 3
        and 0 < len(index_names) == np.count_nonzero(lines[-1]) < len(first)
        and levels.all()
        and np.count_nonzero(level_names, axis=1).max() <= 1
    ):
        return [*index_names, *join_header_levels(levels.tolist())], 0
    if len(lines) < 2 or not is_used.any():
        return first, 0
    upper, lower = lines[0, is_used].tolist(), lines[1, is_used].tolist()
    has_groups = len(set(upper)) < len(upper)
    is_units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in lower) >= len(lower)
    has_placeholders = all(map(_PLACEHOLDER.fullmatch, upper)) and any(re.search(r"\d", cell) for cell in upper)
    if all(lower) and len(set(lower)) == len(lower) and (has_groups or (has_placeholders and not is_units)):
        return lines[1].tolist(), 1
    if has_groups and not is_units and any(lower):
        headings = pd.Series(first, dtype="str").replace("", np.nan).ffill().fillna("").where(is_used, "")
        return join_header_levels([headings.tolist(), lines[1].tolist()]), 0
    return first, 0
