"""Format version 2 of ``summary.json``, and the migration to it. These field names are the format."""

from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd
from msgspec import Struct

FORMAT_VERSION = 2

_DTYPES = {"number": "float64", "integer": "int64", "boolean": "bool", "datetime": "datetime64[us]", "string": "str"}


class FieldRecord(Struct):
    name: str
    type: Literal["number", "integer", "boolean", "datetime", "string"]


class FieldsRecord(Struct):
    fields: list[FieldRecord]


class TableRecord(Struct):
    """The Table Schema layout that pandas reads. An infinite number is the string "Infinity" or "-Infinity"."""

    schema: FieldsRecord
    data: list[dict[str, str | bool | int | float | None]]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> TableRecord:
        kinds: dict[str, Any] = {"f": "number", "i": "integer", "u": "integer", "b": "boolean", "M": "datetime"}
        fields = [FieldRecord(name, kinds.get(column.dtype.kind, "string")) for name, column in frame.items()]
        cells = frame.astype({field.name: "str" for field in fields if field.type in ("datetime", "string")}).astype(
            object
        )
        cells = cells.where(frame.notna(), None).mask(frame == np.inf, "Infinity").mask(frame == -np.inf, "-Infinity")
        return cls(FieldsRecord(fields), cells.to_dict("records"))

    def to_frame(self) -> pd.DataFrame:
        """Raise ``ValueError`` or ``TypeError`` if a cell is not of its field's type."""
        frame = pd.DataFrame(self.data, columns=[field.name for field in self.schema.fields], dtype=object)
        return frame.astype({field.name: _DTYPES[field.type] for field in self.schema.fields})


class DataRecord(Struct):
    """The fields that the report needs. A study adds others, which are kept as they are."""

    target: str
    task: Literal["classification", "regression"]
    classes: list[str | bool | int | float] | None
    test_rows: int
    notes: list[str]


class ResultDocument(Struct):
    format_version: int
    study: str
    seed: int
    settings: dict[str, Any]
    call: str
    data: DataRecord
    versions: dict[str, str]
    files: list[str]
    checksums: dict[str, str]  # SHA-256, by file
    prediction_types: dict[str, str]
    index_types: dict[str, str] | None  # None if they must be inferred
    tables: dict[str, TableRecord]


STORAGE_FIELDS = ("format_version", "files", "checksums", "prediction_types", "index_types", "tables")
"""The other fields are ``Result.summary``."""


def validate_document(fields: dict[str, Any]) -> ResultDocument:
    """Migrate and validate. Version 1 had no checksums or index types."""
    if fields.get("format_version") == 1:
        fields = fields | {"checksums": {}, "index_types": None}
    return msgspec.convert(fields, ResultDocument)


def restore_infinite_scores(tables: dict[str, pd.DataFrame]) -> None:
    """Version 1 wrote an infinite mean as null, but kept each row's value in the predictions."""
    scores, predictions = tables["scores"], tables["predictions"]
    if "nll" in scores and "nll" in predictions:
        scores["nll"] = scores["nll"].fillna(scores["method"].map(predictions.groupby("method")["nll"].mean()))
