"""The schema of a table. It is inferred once, saved with each model, and applied to every later table."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from comparisons.io.cells import MISSING_TEXT

type ColumnKind = Literal["number", "boolean", "date", "text"]

_MAX_LITERALS = 1000


def is_date(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in {"datetime64", "datetime", "date", "period"}


def is_number(column: pd.Series) -> bool:
    kinds = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
    return pd.api.types.infer_dtype(column) in kinds


def as_text(column: pd.Series) -> pd.Series:
    """Return values as text, with single spaces between words. An integer is the same stored as 1 or as 1.0."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    text = distinct.astype("str").str.normalize("NFC").str.replace("[\\s\\x00\u00a0]+", " ", regex=True).str.strip()
    text = text.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    return pd.Series(text.take(codes), column.index, name=column.name)


def select_literals(values: pd.Series) -> tuple[str, ...]:
    """Return the distinct ``values`` that a reader would take for missing, as NA, or for a number, as 01."""
    text = as_text(values.dropna().drop_duplicates())
    is_literal = text.str.lower().isin({marker.lower() for marker in MISSING_TEXT} - {""})
    return tuple(
        sorted(set(text[is_literal])) + sorted(set(text[text.str.fullmatch(r"0\d+|\d+\.\d*0")]))[:_MAX_LITERALS]
    )


def mask_missing_values(column: pd.Series, codes: tuple[str, ...] | None) -> pd.Series:
    if not codes or is_date(column) or column.dtype.kind == "b":
        return column
    if is_number(column):
        numbers = pd.to_numeric(pd.Series(codes), errors="coerce").dropna().to_numpy(float)
        is_missing = np.isin(
            column.to_numpy(np.float32 if column.dtype == np.float32 else float, na_value=np.nan),
            numbers.astype(np.float32) if column.dtype == np.float32 else numbers,
        )
    else:
        is_missing = as_text(column).isin(codes).to_numpy()
    return column.mask(is_missing) if is_missing.any() else column


@dataclass(frozen=True)
class ColumnSchema:
    kind: ColumnKind
    literals: tuple[str, ...] = ()  # text values that look like missing values or numbers
    date_format: str | None = None

    @classmethod
    def from_column(cls, column: pd.Series) -> ColumnSchema:
        if is_number(column):
            return cls("boolean" if pd.api.types.infer_dtype(column) == "boolean" else "number")
        return cls("date") if is_date(column) else cls("text", select_literals(column))

    def restore_codes(self, column: pd.Series) -> pd.Series:
        """Give codes such as 01 back their text, if another reader made numbers of them."""
        if not self.literals or not is_number(column):
            return column
        codes = pd.Series(self.literals, pd.to_numeric(pd.Series(self.literals), errors="coerce"))
        codes = codes[codes.index.notna() & ~codes.index.duplicated(keep=False)]
        return column.astype(float).map(codes).astype("str").fillna(as_text(column))


@dataclass(frozen=True)
class TableSchema:
    """``decimal`` settles an ambiguous later file only if that has the same ``separator``."""

    columns: dict[Hashable, ColumnSchema] = field(default_factory=dict)
    missing_values: tuple[str, ...] | None = None
    separator: str | None = None
    decimal: str | None = None

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> TableSchema:
        return cls({name: ColumnSchema.from_column(column) for name, column in frame.items()})

    def describe(self) -> dict[str, Any]:
        """Return the schema as a result's summary shows it."""
        kinds = {
            str(name): f"date, {schema.date_format}" if schema.date_format else schema.kind
            for name, schema in self.columns.items()
        }
        return {"columns": kinds, "decimal": self.decimal, "missing_values": list(self.missing_values or ())}
