"""Fitted models on disk: a NumPy zip of one JSON document and its arrays. Loading runs none of it as code."""

import json
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from comparisons.errors import InputError
from comparisons.io.destinations import build_overwrite_error, resolve_path, stage_files
from comparisons.io.options import FilePath
from comparisons.serialization.arrays import ArrayStore, InvalidDocumentError
from comparisons.serialization.input_records import record_inputs, record_target, restore_inputs, restore_target
from comparisons.serialization.model_contents import EstimatorSpec, ModelContents
from comparisons.serialization.model_migrations import MIGRATIONS
from comparisons.serialization.model_schema import FORMAT, FORMAT_VERSION, EstimatorRecord, ModelDocument
from comparisons.serialization.predictor_records import record_predictor, restore_predictor


def serialize_model(contents: ModelContents) -> dict[str, Any]:
    """Return the file's arrays. No training rows are saved, nor a fitted teacher, and a user's loss only by name."""
    store = ArrayStore()
    document = ModelDocument(
        estimator=_record_estimator(contents.estimator),
        inputs=record_inputs(contents.inputs, store),
        target=record_target(contents.target),
        predictor=record_predictor(contents.model, store),
    )
    # The json module keeps NaN and Infinity, which the diagnostics of a failed chain hold.
    text = json.dumps(msgspec.to_builtins(document, enc_hook=lambda scalar: scalar.item()))
    return {"document": np.frombuffer(text.encode(), np.uint8), **store.arrays}


def write_model(arrays: dict[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def save_model(contents: ModelContents, path: FilePath, *, overwrite: bool = False) -> Path:
    destination = resolve_path(path)
    if destination.is_file() and destination.stat().st_size and not overwrite:
        try:
            _read_archive(destination)
        except InvalidDocumentError:
            raise build_overwrite_error(destination, "a saved model") from None
    arrays = serialize_model(contents)
    with stage_files(destination.parent) as staging:
        write_model(arrays, staging / destination.name)
    return Path(path).expanduser()


def read_model[Model](path: FilePath, build: Callable[[ModelContents], Model]) -> Model:
    """Migrate and validate the file. ``build`` may validate further, and raise ``InvalidDocumentError``."""
    if not (path := Path(path).expanduser()).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        fields, store = _read_archive(path)
        if fields["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {fields['version']}, from a newer edlcheck: upgrade to open it."
            )
        while fields["version"] in MIGRATIONS:
            fields = MIGRATIONS[fields["version"]](fields, store)
        document = msgspec.convert(fields, ModelDocument)
        inputs, target = restore_inputs(document.inputs, store), restore_target(document.target)
        model = restore_predictor(document.predictor, len(inputs.encoder.center), target, store)
        return build(ModelContents(_restore_estimator(document.estimator), inputs, target, model))
    except (InvalidDocumentError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not a saved model, or it is truncated or damaged: {error}.") from None


def _read_archive(path: Path) -> tuple[dict[str, Any], ArrayStore]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        fields = json.loads(arrays.pop("document").tobytes()) if "document" in arrays else {}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InvalidDocumentError(str(error).rstrip(".")) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    match fields:
        case {"format": name, "version": int(version)} if name == FORMAT and version > 0:
            return fields, ArrayStore(arrays)
    raise InvalidDocumentError("it has no edlcheck document")


def _record_estimator(spec: EstimatorSpec) -> EstimatorRecord:
    return EstimatorRecord(spec.name, {name: _record_parameter(value) for name, value in spec.parameters.items()})


def _record_parameter(value: Any) -> Any:
    match value:
        case np.generic() | np.ndarray():
            return value.tolist()
        case None | bool() | int() | float() | str():
            return value
        case tuple():
            return {"tuple": list(map(_record_parameter, value))}
        case list():
            return list(map(_record_parameter, value))
        case EstimatorSpec():
            return {"estimator": _record_estimator(value)}
    return f"unsaved: {getattr(value, '__name__', type(value).__name__)}" if callable(value) else None


def _restore_estimator(record: EstimatorRecord) -> EstimatorSpec:
    return EstimatorSpec(record.name, {name: _restore_parameter(value) for name, value in record.parameters.items()})


def _restore_parameter(value: Any) -> Any:
    match value:
        case {"tuple": list(items)}:
            return tuple(items)
        case {"estimator": fields}:
            return _restore_estimator(msgspec.convert(fields, EstimatorRecord))
    return value
