"""From cells of text to typed columns. What could be read in two ways is an error, never a guess."""

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from comparisons.errors import InputError
from comparisons.io.cells import MISSING_TEXT, is_missing_number
from comparisons.io.dates import parse_dates
from comparisons.io.inference import infer_kind, infer_literal_markers
from comparisons.io.numbers import (
    MAX_EXACT_INTEGER,
    NUMBER_PATTERNS,
    match_decimal_marks,
    parse_numbers,
    strip_decorations,
)
from comparisons.io.options import ReaderOptions
from comparisons.io.schema import ColumnSchema, TableSchema, mask_missing_values, select_literals

_SAMPLE_SIZE = 200
_NUMBER_REGEXES = {mark: re.compile(pattern, re.IGNORECASE) for mark, pattern in NUMBER_PATTERNS.items()}


class ColumnCells(NamedTuple):
    """The index of ``text`` holds line numbers, or a frame's own labels."""

    text: pd.Series
    numbers: pd.Series | None = None  # of a spreadsheet's numeric cells


class ParsedColumns(NamedTuple):
    """A column that failed holds its text. Its error is raised only if the column is used."""

    columns: dict[Hashable, pd.Series]
    schemas: dict[Hashable, ColumnSchema]
    errors: dict[Hashable, InputError]


class _Distinct(NamedTuple):
    """Tables repeat their values, so each is parsed once."""

    values: pd.Series
    codes: np.ndarray
    labels: pd.Index  # of the first row that has each value

    @classmethod
    def from_text(cls, text: pd.Series) -> _Distinct:
        codes, values = pd.factorize(text)
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        return cls(pd.Series(values, name=text.name, dtype="str"), codes, text.index[is_first])

    def expand(self, parsed: pd.Series) -> pd.Series:
        """Return the whole column. Values that ``parsed`` lacks are missing."""
        return parsed.reindex(self.values.index).iloc[self.codes].reset_index(drop=True)


@dataclass
class ColumnParser:
    """Parses the blocks of one table, and remembers the decimal marks that they have shown."""

    options: ReaderOptions
    separator: str | None = None
    schema: TableSchema = field(default_factory=TableSchema)  # of an earlier table
    row_name: str = "line"
    notes: list[str] = field(default_factory=list)
    _shown_marks: set[str] = field(default_factory=set)
    _assumed_mark: str | None = None

    @property
    def decimal(self) -> str | None:
        return self.options.decimal or (next(iter(self._shown_marks)) if len(self._shown_marks) == 1 else None)

    def parse(
        self, cells: Mapping[Hashable, ColumnCells], schemas: Mapping[Hashable, ColumnSchema | None]
    ) -> ParsedColumns:
        """Parse each column by its entry in ``schemas``, or infer one if it has none."""
        parsed, pending = ParsedColumns({}, {}, {}), {}
        for name, column in cells.items():
            parsed.schemas[name], pending[name] = self._prepare(column, schemas.get(name))
        for name, finish in pending.items():  # by now every column has shown its decimal mark
            try:
                values, parsed.schemas[name] = finish()
                parsed.columns[name] = mask_missing_values(values, self.options.missing_values)
            except InputError as error:
                parsed.columns[name], parsed.errors[name] = cells[name].text.reset_index(drop=True), error
        return parsed

    def _prepare(
        self, column: ColumnCells, schema: ColumnSchema | None
    ) -> tuple[ColumnSchema, Callable[[], tuple[pd.Series, ColumnSchema]]]:
        number_schema = ColumnSchema("number")
        may_be_plain = column.numbers is None and (schema is None or schema.kind == "number")
        if may_be_plain and (plain := self._cast_plain_numbers(column.text, is_inferred=schema is None)) is not None:
            return number_schema, lambda: (plain, number_schema)
        text = column.text.fillna("").str.strip()
        if self.options.missing_values:
            text = text.mask(text.isin(self.options.missing_values), "")
        is_native = np.zeros(len(text), bool) if column.numbers is None else column.numbers.notna().to_numpy()
        distinct = _Distinct.from_text(text.mask(is_native, ""))
        kind = (
            schema.kind
            if schema
            else infer_kind(distinct.values, np.bincount(distinct.codes), is_native.sum(), self.options)
        )
        if kind == "text":
            return ColumnSchema(kind), lambda: self._parse_text(text, schema)
        values = distinct.values[~is_missing_number(distinct.values)]
        if kind == "date":
            return ColumnSchema(kind), lambda: self._parse_dates(distinct, values, text[is_native], schema)
        is_boolean = values.str.lower().isin(["true", "false"])
        if len(values) and is_boolean.all() and not is_native.any():
            return ColumnSchema("boolean"), lambda: (
                distinct.expand(values.str.lower() == "true"),
                ColumnSchema("boolean"),
            )
        values = values.mask(is_boolean, (values.str.lower() == "true").astype(int).astype("str"))
        matches = match_decimal_marks(strip_decorations(values))
        if len(marks := set(matches.columns[matches.all()])) == 1:
            self._shown_marks |= marks
        return number_schema, lambda: (self._parse_numbers(distinct, values, matches, column.numbers), number_schema)

    def _cast_plain_numbers(self, text: pd.Series, *, is_inferred: bool) -> pd.Series | None:
        """Most columns are bare numbers whose first cells leave no doubt. Arrow casts those in one pass."""
        cells = pa.array(text)
        sample = [cell for cell in cells[:_SAMPLE_SIZE].to_pylist() if cell and cell not in MISSING_TEXT]
        marks = {mark for mark, regex in _NUMBER_REGEXES.items() if all(map(regex.fullmatch, sample))}
        if not marks or not sample or (is_inferred and self.options.date_format):
            return None
        cells = pc.if_else(pc.is_in(cells, pa.array(MISSING_TEXT, cells.type)), None, cells)
        with suppress(pa.ArrowInvalid):
            if len(marks) == 2:
                integers = cells.cast(pa.int64())
                is_padded = pc.any(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0"))).as_py()
                if not is_padded and pc.max(pc.abs(integers)).as_py() < MAX_EXACT_INTEGER:
                    return integers.to_pandas()
            elif self.options.decimal in (None, *marks) and self._assumed_mark in (None, *marks):
                if marks == {","}:  # a thousands separator then fails the cast
                    cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
                numbers = cells.cast(pa.float64()).to_pandas()
                self._shown_marks |= marks
                return numbers
        return None

    def _parse_text(self, text: pd.Series, schema: ColumnSchema | None) -> tuple[pd.Series, ColumnSchema]:
        distinct = _Distinct.from_text(text)
        if schema is None:
            markers = infer_literal_markers(distinct.values, self.options)
            if markers and self.options.missing_values is None:
                self.notes.append(
                    f"In column {text.name!r}, {min(markers)!r} was read as a value. "
                    "If it is not, give `missing_values`."
                )
        else:
            literals = {literal.casefold() for literal in schema.literals}
            markers = {marker for marker in MISSING_TEXT if marker.casefold() in literals}
        values = distinct.values[~distinct.values.isin(MISSING_TEXT - markers)]
        return distinct.expand(values), schema or ColumnSchema("text", select_literals(values))

    def _parse_dates(
        self, distinct: _Distinct, values: pd.Series, numbers: pd.Series, schema: ColumnSchema | None
    ) -> tuple[pd.Series, ColumnSchema]:
        if len(numbers):
            raise InputError(
                f"Column {numbers.name!r} holds dates, but {self.row_name} {numbers.index[0]} has {numbers.iloc[0]}."
            )
        dates, date_format = parse_dates(values, self.options, schema.date_format if schema else None)
        return distinct.expand(dates), ColumnSchema("date", date_format=date_format)

    def _parse_numbers(
        self, distinct: _Distinct, values: pd.Series, matches: pd.DataFrame, native: pd.Series | None
    ) -> pd.Series:
        def locate(mask: pd.Series) -> tuple[str, str]:
            return f"{self.row_name} {distinct.labels[mask.idxmax()]}", repr(values[mask.idxmax()])

        if (is_stray := ~matches.any(axis=1)).any():
            location, value = locate(is_stray)
            raise InputError(
                f"Column {values.name!r} holds numbers, but {location} has {value}: "
                "correct or empty the cell, or list it in `missing_values`."
            )
        possible = set(matches.columns[matches.all()])
        required = self.options.decimal or self._assumed_mark
        if not (marks := possible & {required} if required else possible & self._shown_marks or possible):
            location, value = locate(~matches[required or "."])
            raise InputError(
                f"Column {values.name!r} mixes ways of writing numbers: see {value} on {location}, or give `decimal`."
            )
        if len(marks) == 2 and values.str.contains("[.,]").any():
            marks = {self._assume_mark(values, locate)}
        column = distinct.expand(parse_numbers(values, max(marks)))
        if native is not None and native.notna().any():
            column = native.reset_index(drop=True).fillna(column)
            is_integer = ((column % 1 == 0) & (column.abs() < MAX_EXACT_INTEGER)).all()
            column = column.astype("int64") if is_integer else column
        return column

    def _assume_mark(self, values: pd.Series, locate: Callable[[pd.Series], tuple[str, str]]) -> str:
        """Decide a column such as 1,234 that no other column decides. Only a semicolon casts doubt on 1.234."""
        if self.schema.decimal and self.schema.separator == self.separator:
            self._assumed_mark = self.schema.decimal
            return self.schema.decimal
        if (is_ambiguous := values.str.contains("[.,]" if self.separator == ";" else ",")).any():
            location, value = locate(is_ambiguous)
            raise InputError(
                f"In column {values.name!r}, {location}, the mark in {value} may separate decimals or thousands: "
                "say which is the `decimal` mark, '.' or ','."
            )
        return "."
