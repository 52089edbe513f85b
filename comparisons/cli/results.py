"""The output directory of a study: validating it before the fits, and saving the result in it."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from comparisons.cli.messages import format_flags
lazy from comparisons.io.destinations import resolve_path, validate_inputs_are_kept
lazy from comparisons.serialization.result_directory import POSTERIOR, RESULT_FILES, find_replaceable_files
lazy from comparisons.studies.result import Result


def validate_destination(
    out: Path,
    study: str,
    target: str,
    *,
    inputs: Sequence[Path | None] = (),
    methods: Sequence[str] = (),
    overwrite: bool,
) -> None:
    """Raise the ``InputError`` that saving a result with the models of ``methods`` would raise after the fits."""
    directory = resolve_path(out)
    names = [name for name in RESULT_FILES if name != POSTERIOR or "bayesian" in methods]
    names += [f"models/{method}.edl" for method in methods]
    validate_inputs_are_kept([directory / name for name in {*names, *RESULT_FILES}], inputs)
    find_replaceable_files(directory, study, target, names, overwrite=overwrite)


def save_and_print(result: Result, out: Path, *, overwrite: bool, command: str | None = None) -> None:
    """``command`` is recorded in the report, and defaults to that of this process."""
    result.summary["command"] = command or shlex.join(["edlcheck", *sys.argv[1:]])
    report_path = result.save(out, overwrite=overwrite)
    print(f"{format_flags(repr(result))}\n\nReport: {report_path}")
