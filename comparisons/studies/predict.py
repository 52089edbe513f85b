"""Score new rows with a fitted or saved model."""

import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from comparisons.errors import InputError, as_list
from comparisons.evaluation.forecasts import compute_prediction_columns
from comparisons.io.cells import CellBlock
from comparisons.io.destinations import (
    build_overwrite_error,
    resolve_path,
    stage_files,
    validate_directory,
    validate_inputs_are_kept,
)
from comparisons.io.frames import as_frame, conform_columns
from comparisons.io.names import find_column, match_column
from comparisons.io.options import FilePath, ReaderOptions
from comparisons.io.parser import ParsedColumns
from comparisons.io.schema import ColumnSchema
from comparisons.io.table_file import TableFile
from comparisons.io.tables import Source, resolve_options
from comparisons.io.writers import is_workbook, unescape_formulas, validate_output_format, write_table
from comparisons.learners.interface import Predictor, iterate_row_blocks
from comparisons.learners.saved_predictor import SavedPredictor
from comparisons.progress import make_progress_bar
from hierarchy import ClassDistribution
lazy from comparisons.learners.external import as_estimator


@dataclass
class PredictionSummary:
    notes: list[str]
    row_count: int = 0
    out_of_range_count: int = 0


def predict(model: Any, data: Source, *, keep: Sequence[Hashable] = ()) -> pd.DataFrame:
    """Return the forecast, each kind of uncertainty and the out-of-range flag, under the rows' own index.

    ``model`` is an estimator or the path of a saved one. Columns are matched by name and read as they were in
    training, and ``keep`` names any to copy. A classifier with no ``classes_`` has its classes numbered from 0.
    """
    model = SavedPredictor.load(model) if isinstance(model, str | os.PathLike) else as_estimator(model)
    schema = model.get_input_spec().schema
    options = resolve_options(data, schema)
    if isinstance(data, str | os.PathLike):
        file = TableFile(data, options, schema)
        block = CellBlock.concatenate(list(file.iterate_blocks(keeps_every_row=True)))
        schemas = _match_inputs(model, file.used_names)
        features = _build_features(file.parse_block(block, list(schemas), schemas), list(schemas))
        kept = pd.DataFrame(
            file.parse_block(block, [find_column(file.names, n, "keep") for n in as_list(keep)], schemas).columns,
            features.index,
        )
        table = _predict_features(model, features, kept)
        table.attrs["notes"] = file.notes
        return table
    frame = as_frame(data)
    schemas = _match_inputs(model, list(frame.columns))
    parsed = conform_columns({name: frame[name] for name in schemas}, schemas, options)
    kept = frame[[find_column(frame, name, "keep") for name in as_list(keep)]].reset_index(drop=True)
    return _predict_features(model, _build_features(parsed, list(schemas)), kept).set_axis(frame.index)


def predict_file(
    model_path: FilePath,
    source: FilePath,
    out: FilePath,
    *,
    keep: Sequence[str] = (),
    overwrite: bool = False,
    progress: bool = True,
) -> PredictionSummary:
    """Write one row for each input row, a block at a time. Kept columns are copied as the file has them."""
    out = resolve_path(out)
    _validate_destination(out, [model_path, source])
    model = SavedPredictor.load(model_path)
    file = TableFile(source, resolve_options(source, schema := model.get_input_spec().schema), schema)
    schemas, kept_names = (
        _match_inputs(model, file.used_names),
        [find_column(file.names, name, "keep") for name in keep],
    )
    summary = PredictionSummary(file.notes)

    def read_blocks() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        for block in file.iterate_blocks(keeps_every_row=True):
            features = _build_features(file.parse_block(block, list(schemas), schemas), list(schemas))
            yield features, file.copy_columns(block, kept_names, keeps_cell_types=is_workbook(out))

    def predict_blocks(blocks: Iterator[tuple[pd.DataFrame, pd.DataFrame]]) -> Iterator[pd.DataFrame]:
        for features, kept in blocks:
            features.index += summary.row_count
            table = _predict_features(model, features, kept.set_axis(features.index))
            summary.row_count += len(table)
            summary.out_of_range_count += int(table["out_of_range"].sum())
            bar.update(len(table))
            yield table

    blocks = read_blocks()
    if out.exists() and out.stat().st_size and not overwrite:
        if is_workbook(out):  # it can hold sheets, formulas and charts that its header does not show
            raise InputError(f"The workbook {out} exists: choose another destination, or give `overwrite`.")
        features, kept = next(blocks)
        output_names = list(_predict_features(model, features[:1], pd.DataFrame()).columns)
        if not _holds_predictions(out, output_names, file.names):
            raise build_overwrite_error(out, "an earlier output of predict with only this model's and input's columns")
        blocks = chain([(features, kept)], blocks)
    with stage_files(out.parent) as staging, make_progress_bar("Predicting", 0, unit="row", show=progress) as bar:
        write_table(predict_blocks(blocks), staging / out.name)
    return summary


def _validate_destination(out: Path, inputs: list[FilePath]) -> None:
    validate_inputs_are_kept([out], inputs)
    validate_directory(out.parent)
    if out.is_dir():
        raise InputError(f"Cannot write {out}: it is a directory.")
    validate_output_format(out)


def _holds_predictions(path: Path, output_names: list[Hashable], input_names: list[Hashable]) -> bool:
    """Whether ``path`` is an output of ``predict`` with no other columns than those this run can write."""
    try:
        header = TableFile(path, ReaderOptions()).names
    except InputError:
        return False
    names = list(unescape_formulas(pd.DataFrame(columns=header)).columns)
    known = [*output_names, *input_names, *(f"input_{name}" for name in input_names)]
    return (
        names[-1] in ("out_of_range", "reliable")
        and {"predicted", "epistemic_sd", "total_sd", "out_of_range"} <= set(names)
        and all(match_column(known, name) is not None for name in names)
    )


def _match_inputs(model: Predictor, header: list[Hashable]) -> dict[Hashable, ColumnSchema | None]:
    """Return the table's columns that the model reads, in the model's order, with their schemas."""
    names, spec = header, model.get_input_spec()
    if spec.names is not None:
        exact = set(header)
        names = [name if name in exact else find_column(header, name, "the model") for name in spec.names]
    elif (count := spec.column_count) not in (None, len(header)):
        raise InputError(
            f"The model was fitted without column names, so it needs exactly its {count} columns, "
            f"in order; got {len(header)}."
        )
    if repeated := set(names) & set(pd.Index(header)[pd.Index(header).duplicated()]):
        raise InputError(f"The header has {repeated.pop()!r} more than once.")
    schemas: list[ColumnSchema | None] = list(spec.schema.columns.values())
    return dict(zip(names, schemas or [None] * len(names), strict=True))


def _build_features(parsed: ParsedColumns, names: list[Hashable]) -> pd.DataFrame:
    for error in parsed.errors.values():
        raise error
    return pd.DataFrame({name: parsed.columns[name] for name in names})


def _predict_features(model: Predictor, features: pd.DataFrame, kept: pd.DataFrame) -> pd.DataFrame:
    if features.empty:
        raise InputError("The table has no rows.")
    spec, parts = model.get_input_spec(), []
    if spec.column_count is not None:
        features = features.set_axis(range(spec.column_count) if spec.names is None else spec.names, axis=1)
    for rows in iterate_row_blocks(len(features), model):
        (distribution, flags), classes = model.predict_with_flags(features.iloc[rows]), spec.classes
        if classes is None and isinstance(distribution, ClassDistribution):
            classes = np.arange(distribution.classes)
        parts.append(pd.DataFrame(compute_prediction_columns(distribution, classes) | flags))
    table = pd.concat(parts).set_axis(features.index)
    if diagnostics := model.model_.diagnostics:
        table["reliable"] = diagnostics.reliable
    return pd.concat([kept.rename(columns=lambda name: f"input_{name}" if name in table else name), table], axis=1)
