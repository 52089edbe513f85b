"""A result's files: writing them together, and reading them back."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pandas as pd
lazy from xarray import DataTree, load_datatree

from comparisons.errors import InputError
from comparisons.io.destinations import stage_files
from comparisons.io.writers import unescape_formulas, write_table
from comparisons.serialization.result_directory import (
    POSTERIOR,
    PREDICTIONS,
    REPORT,
    SUMMARY,
    compute_checksum,
    find_replaceable_files,
    is_result_file,
    read_summary,
)
from comparisons.serialization.result_schema import (
    FORMAT_VERSION,
    STORAGE_FIELDS,
    ResultDocument,
    TableRecord,
    restore_infinite_scores,
)
lazy from comparisons.serialization.model_contents import ModelContents
lazy from comparisons.serialization.models import serialize_model, write_model


class ResultContents(NamedTuple):
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    models: dict[str, Any]
    export_posterior: Callable[[], Any] | None


def get_model_file(index: int, method: str) -> str:
    """Only a lower-case identifier is safe as a file name on every system."""
    return (
        f"models/{method if method.isascii() and method.isidentifier() and method.islower() else f'method-{index}'}.edl"
    )


def write_result(
    contents: ResultContents,
    get_contents: Callable[[Any], ModelContents],
    render_report: Callable[[], str],
    directory: Path,
    *,
    overwrite: bool,
) -> None:
    """``get_contents`` raises ``InputError`` for a model that cannot be saved, and the summary then names it."""
    summary, model_files, unsaved = contents.summary, {}, {}
    for index, (method, model) in enumerate(contents.models.items()):
        try:
            model_files[get_model_file(index, method)] = serialize_model(get_contents(model))
        except InputError as error:
            unsaved[method] = str(error)
    files = sorted([REPORT, PREDICTIONS, *model_files, *[POSTERIOR] * (contents.export_posterior is not None)])
    earlier = find_replaceable_files(
        directory, summary["study"], summary["data"]["target"], [*files, SUMMARY], overwrite=overwrite
    )
    predictions = contents.tables["predictions"]
    flat = predictions.reset_index(names=_name_index_levels(predictions))
    with stage_files(directory) as staging:
        (staging / REPORT).write_text(render_report(), encoding="utf-8")
        write_table([flat], staging / PREDICTIONS)
        if contents.export_posterior is not None:
            _write_posterior(contents.export_posterior(), staging / POSTERIOR)
        for name, arrays in model_files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            write_model(arrays, staging / name)
        types = flat.infer_objects().dtypes.map(
            lambda dtype: "str" if isinstance(dtype, pd.IntervalDtype) else str(dtype)
        )
        fields = {"format_version": FORMAT_VERSION, **summary} | {
            "unsaved_models": summary.get("unsaved_models", {}) | unsaved,
            "files": files,
            "checksums": {name: compute_checksum(staging / name) for name in files},
            "prediction_types": types[predictions.index.nlevels :].to_dict(),
            "index_types": types[: predictions.index.nlevels].to_dict(),
            "tables": {
                name: TableRecord.from_frame(table) for name, table in contents.tables.items() if name != "predictions"
            },
        }
        text = json.dumps(msgspec.to_builtins(fields), indent=1, ensure_ascii=False, allow_nan=False)
        (staging / SUMMARY).write_text(text, encoding="utf-8")
    for name in earlier - {*files, SUMMARY}:
        (directory / name).unlink(missing_ok=True)


def read_result(directory: Path, load_model: Callable[[Path], Any]) -> ResultContents:
    fields, document = read_summary(directory)
    files = [name for name in document.files if is_result_file(name)]
    try:
        tables = {name: table.to_frame() for name, table in document.tables.items()}
        tables["predictions"] = _read_predictions(directory / PREDICTIONS, document)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{directory} does not hold a whole saved result: {error}") from None
    if missing := [name for name in files if name != REPORT and not (directory / name).is_file()] + sorted(
        {"scores", "verdicts"} - set(tables)
    ):
        raise InputError(f"{directory} does not hold a whole saved result: it lacks {missing[0]}.")
    if document.format_version == 1:
        restore_infinite_scores(tables)
    return ResultContents(
        {name: value for name, value in fields.items() if name not in STORAGE_FIELDS},
        tables,
        {Path(name).stem: load_model(directory / name) for name in files if name.endswith(".edl")},
        (lambda: load_datatree(directory / POSTERIOR)) if POSTERIOR in files else None,
    )


def _name_index_levels(predictions: pd.DataFrame) -> list[str]:
    names = predictions.index.names
    return [f"row_{n}" if name in predictions else str(name or f"row{n or ''}") for n, name in enumerate(names)]


def _write_posterior(posterior: DataTree, path: Path) -> None:
    try:
        posterior.to_netcdf(path, engine="netcdf4")
    except RuntimeError as error:  # how netCDF reports a full disk
        raise OSError(f"{path.name} could not be written, and the disk may be full ({error})") from None


def _read_predictions(path: Path, document: ResultDocument) -> pd.DataFrame:
    types = (document.index_types or {}) | document.prediction_types
    text = {name: "str" for name, dtype in types.items() if dtype in ("str", "category")}
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""], low_memory=False)
    table = unescape_formulas(table)
    if missing := set(types) - set(table):
        raise ValueError(f"{path.name} has no column {missing.pop()!r}.")
    for name, dtype in types.items():
        if zone := getattr(pd.api.types.pandas_dtype(dtype), "tz", None):
            table[name] = pd.to_datetime(table[name], utc=True).dt.tz_convert(zone)
    return table.astype(types).set_index([name for name in table if name not in document.prediction_types])
