"""Which files of an output directory belong to an earlier result, and may therefore be replaced."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec

from comparisons.errors import InputError
from comparisons.io.destinations import build_overwrite_error, validate_directory
from comparisons.io.names import match_column
from comparisons.serialization.result_schema import FORMAT_VERSION, ResultDocument, validate_document

REPORT, SUMMARY, PREDICTIONS, POSTERIOR = RESULT_FILES = (
    "report.html",
    "summary.json",
    "predictions.csv",
    "posterior.nc",
)


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_result_file(name: str) -> bool:
    return name in RESULT_FILES or PurePosixPath(name).full_match("models/*.edl")


def read_summary(directory: Path) -> tuple[dict, ResultDocument]:
    """Return the fields of ``summary.json`` as they are, and validated."""
    try:
        fields = json.loads((directory / SUMMARY).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{directory} does not hold a whole saved result: {error}") from None
    match fields:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise InputError(f"{directory} has format version {version}, from a newer edlcheck: upgrade to open it.")
    try:
        return fields, validate_document(fields if isinstance(fields, dict) else {})
    except msgspec.ValidationError as error:
        raise InputError(f"{directory} does not hold a whole saved result: in {SUMMARY}, {error}.") from None


def find_replaceable_files(
    directory: Path, study: str, target: str, names: Iterable[str], *, overwrite: bool
) -> set[str]:
    """Return the earlier result's files, which a new one replaces or removes.

    Without ``overwrite``, refuse if that result is another study's, or if any of its files or of ``names`` holds
    something that it did not write.
    """
    validate_directory(directory)
    try:
        earlier = read_summary(directory)[1]
    except InputError:
        earlier = None
    files = {name for name in earlier.files if is_result_file(name)} | {SUMMARY} if earlier else set()
    changed = {
        name
        for name, checksum in (earlier.checksums.items() if earlier else ())
        if name in files and (directory / name).is_file() and compute_checksum(directory / name) != checksum
    }
    if not overwrite:
        if earlier and (earlier.study != study or match_column([earlier.data.target], target) is None):
            raise InputError(
                f"{directory} holds the result of {earlier.study} for {earlier.data.target!r}: "
                "choose another destination, or give `overwrite`."
            )
        for name in sorted(changed | (set(names) - files)):
            if (directory / name).exists():
                raise build_overwrite_error(directory / name, "as an earlier result of this study wrote it")
    return files - changed
