"""What the text of a cell looks like, before its column's type is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from comparisons.io.dates import is_date_text
from comparisons.io.numbers import is_number_text

MISSING_TEXT = frozenset(
    ["", ".", "-", "--", "–", "—", "?", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "\\N"]
) | {"NaN", "nan", "NAN", "NULL", "null", "NaT"}
"""In a text column only these spellings are missing: Nan, Nat and Null are names."""

MISSING_NUMBER_TEXT = frozenset(map(str.lower, MISSING_TEXT)) | {
    "none",
    "missing",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
}
"""In any other column these are missing, in any letter case."""


class CellBlock(NamedTuple):
    """Rows of a file, under their line numbers. An empty cell is ``""``, and a blank line is missing throughout."""

    text: pd.DataFrame
    numbers: pd.DataFrame | None = None  # a spreadsheet's numeric cells, which are never parsed from their text

    def take(self, rows: np.ndarray | slice) -> CellBlock:
        return CellBlock(self.text.iloc[rows], None if self.numbers is None else self.numbers.iloc[rows])

    def select(self, columns: list[int]) -> CellBlock:
        return CellBlock(self.text[columns], None if self.numbers is None else self.numbers[columns])

    @classmethod
    def concatenate(cls, blocks: list[CellBlock]) -> CellBlock:
        numbers = [block.numbers for block in blocks if block.numbers is not None]
        return cls(pd.concat([block.text for block in blocks]), pd.concat(numbers) if numbers else None)


def is_missing_number(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(MISSING_NUMBER_TEXT)


class CellKinds(NamedTuple):
    """Masks shaped like the cells. A word is neither a number, a date nor a missing value."""

    is_date: np.ndarray
    is_value: np.ndarray
    is_word: np.ndarray

    @classmethod
    def from_cells(cls, cells: np.ndarray) -> CellKinds:
        codes, distinct = pd.factorize(cells.ravel())
        text = pd.Series(distinct, dtype=object).str.strip()  # Python caches compiled patterns, and Arrow does not
        is_date, is_number, is_missing = (
            test(text).to_numpy(bool)[codes].reshape(cells.shape)
            for test in (is_date_text, is_number_text, is_missing_number)
        )
        return cls(is_date, is_date | is_number, ~(is_date | is_number | is_missing))
