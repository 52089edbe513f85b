"""Which lines below the header are rows of the table: not blanks, repeated headers, footers or a second table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.errors import InputError
from comparisons.io.cells import CellBlock, CellKinds
from comparisons.io.header import Layout, get_filled_cells

TOTAL_WORDS = "totals?|sum|summe|gesamt"

_TAIL_LENGTH = 20  # lines that wait for the next block, since their meaning depends on what follows
_TOTAL = re.compile(rf"(?:grand )?(?:{TOTAL_WORDS}):?", re.IGNORECASE)
_PROSE = re.compile(r"^#|^```|[A-Za-z]{2}.*\s|\s.*[A-Za-z]{2}")
_FOOTNOTE = re.compile(r"#|```|\*|(?:sources?|notes?|quelle|copyright|©)\b", re.IGNORECASE)


@dataclass
class BodyFilter:
    """With ``keeps_every_row``, a line is left out only if it cannot be a row, so that outputs align with inputs."""

    layout: Layout
    source: object
    notes: list[str]
    keeps_every_row: bool = False

    def filter_blocks(self, blocks: Iterator[CellBlock]) -> Iterator[CellBlock]:
        pending: list[CellBlock] = []
        for block in blocks:
            block = CellBlock.concatenate([*pending, block]) if pending else block
            if (end := self._find_second_table(block.text)) is not None:
                self.notes.append(f"Another table starts on line {block.text.index[end]}. Only the first was read.")
                pending = [block.take(slice(end))]
                break
            pending = [block.take(slice(-_TAIL_LENGTH, None))]
            yield from self._select_rows(block.take(slice(-_TAIL_LENGTH)))
        for block in pending:
            yield from self._select_rows(block.take(slice(self._find_footer(block.text))))

    def _find_sparse_lines(self, text: pd.DataFrame) -> np.ndarray:
        """Return the indices of the lines with at most one filled cell, except a two-column header such as ``,Mom``."""
        if len(self.layout.names) == 2:
            is_filled = text.fillna("").apply(lambda column: column.str.strip() != "")
            return np.flatnonzero(~is_filled[1] & (is_filled.sum(axis=1) <= 1))
        indices, filled_counts = np.arange(len(text)), np.zeros(len(text), int)
        for _, column in text.items():
            filled_counts += (column.iloc[indices].fillna("").str.strip() != "").to_numpy()
            indices, filled_counts = indices[filled_counts <= 1], filled_counts[filled_counts <= 1]
            if not len(indices):
                break
        return indices

    def _find_second_table(self, text: pd.DataFrame) -> int | None:
        """Return the index at which blank lines or a title lead to a header. Joined copies of one table continue."""
        is_typed = np.append(self.layout.is_typed, False)
        if len(is_typed) <= 2 or not is_typed.any():
            return None
        sparse = self._find_sparse_lines(text)
        ends = sparse[np.append(np.diff(sparse) > 1, True)] + 1 if len(sparse) else sparse
        ends = ends[ends < len(text)]
        kinds = CellKinds.from_cells(text.iloc[ends].fillna("").to_numpy(object))
        word_counts = kinds.is_word[:, is_typed].sum(axis=1)
        is_header = (word_counts > 0) & ~kinds.is_value[:, is_typed].any(axis=1)
        for end, word_count in zip(ends[is_header], word_counts[is_header], strict=True):
            start = end
            while start - 1 in sparse:
                start -= 1
            *gap, header = map(get_filled_cells, text.iloc[start : end + 1].fillna("").to_numpy().tolist())
            has_title = any(cells and cells not in self.layout.preamble for cells in gap)
            if has_title or (header not in self.layout.preamble and word_count >= 2):
                return int(start)
        return None

    def _find_footer(self, text: pd.DataFrame) -> int:
        """Return the index at which the trailing blank lines, prose and labelled totals start."""
        records = [[cell.strip() for cell in record] for record in text.fillna("").to_numpy().tolist()]
        end = len(records)
        while end and (not any(record := records[end - 1]) or self._is_footer(record, records[: end - 1])):
            if any(record):
                start = get_filled_cells(record)[0][:40]
                self.notes.append(f"Line {text.index[end - 1]}, which starts with {start!r}, was not taken for a row.")
            end -= 1
        return end

    def _is_footer(self, record: list[str], above: list[list[str]]) -> bool:
        filled, index = get_filled_cells(record), [bool(cell) for cell in record].index(True)
        if not above or len(record) <= 2 or any(other[index] == record[index] for other in above):
            return False
        is_misplaced = bool(index < len(self.layout.is_typed) and self.layout.is_typed[index])
        kinds = CellKinds.from_cells(np.array(filled, object))
        if _TOTAL.fullmatch(filled[0]):
            return is_misplaced or not self.keeps_every_row
        is_footnote = bool(_FOOTNOTE.match(filled[0]))
        if len(filled) > 1:  # a sentence that holds the separator
            return is_footnote and (is_misplaced or (any(self.layout.is_typed) and not kinds.is_value.any()))
        is_set_apart = is_footnote or is_misplaced or not any(above[-1])
        return (
            bool(_PROSE.search(filled[0])) and not kinds.is_value.any() and (is_set_apart or not self.keeps_every_row)
        )

    def _select_rows(self, block: CellBlock) -> Iterator[CellBlock]:
        text, width = block.text, len(self.layout.names)
        first_cells = {"", *(cells[0] for cells in self.layout.preamble)}
        is_row = ~text[0].fillna("").str.strip().isin(first_cells).to_numpy()
        for index, record in zip(np.flatnonzero(~is_row), text[~is_row].to_numpy().tolist(), strict=True):
            is_blank_line = not isinstance(record[0], str)
            cells = () if is_blank_line else get_filled_cells(record)
            is_row[index] = (
                cells not in self.layout.preamble
                if cells
                else self.keeps_every_row and (width == 1 or not is_blank_line)
            )
        block = block if is_row.all() else block.take(is_row)
        if (is_too_long := block.text[width].fillna("").str.strip() != "").any():
            raise InputError(f"Line {is_too_long.idxmax()} of {self.source} has more fields than the header.")
        if len(block.text):
            yield block
