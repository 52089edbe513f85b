"""The commands that call one Python function each. Their docstrings are the text of ``--help``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

lazy import pandas as pd

import comparisons
from comparisons.cli.execution import open_executor, open_fit_cache
from comparisons.cli.messages import format_flags, summarize_verification
from comparisons.cli.options import (
    AuditReferenceOptions,
    ComparisonOptions,
    DependenceOptions,
    EvaluationOptions,
    FileOptions,
    ModelOutputOptions,
    Names,
    Overwrite,
    SweepOptions,
    TrainingOptions,
    merge_options,
)
from comparisons.cli.results import save_and_print, validate_destination
from comparisons.errors import InputError
lazy import hierarchy
lazy from comparisons.io.options import ReaderOptions, TableSource, normalize_missing_values
lazy from comparisons.studies.methods import DEFAULT_METHODS, REFERENCE_METHODS, list_method_names
lazy from comparisons.studies.predict import predict_file
lazy from comparisons.studies.result import Result


def run_compare(
    file: Path,
    /,
    *,
    target: str,
    out: Path,
    test: Path | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    scheduler: str | None = None,
    dependence: DependenceOptions | None = None,
    training: TrainingOptions | None = None,
    comparison: ComparisonOptions | None = None,
    evaluation: EvaluationOptions | None = None,
    reader: FileOptions | None = None,
) -> None:
    """Compare an evidential network's uncertainty with that of a posterior and of refits.

    Args:
        file: A CSV, TSV, Parquet or xlsx table.
        target: The column to predict.
        out: The directory for the report, predictions and models.
        test: A table of test rows, instead of a split.
        seed: The same seed gives the same result.
        scheduler: The address of a Dask scheduler to run the fits.
    """
    settings = merge_options(dependence, training, comparison, evaluation)
    methods = list_method_names(settings.get("methods", DEFAULT_METHODS))
    validate_destination(out, "compare", target, inputs=[file, test], methods=methods, overwrite=overwrite)
    source, settings["test"] = _build_source(file, reader), test and _build_source(test, reader)
    _run_resumable_study(
        partial(comparisons.compare, source, target, seed=seed, **settings), out, scheduler, overwrite=overwrite
    )


def run_audit(
    file: Path,
    /,
    *,
    target: str,
    out: Path,
    train: Path | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    scheduler: str | None = None,
    outputs: ModelOutputOptions | None = None,
    references: AuditReferenceOptions | None = None,
    dependence: DependenceOptions | None = None,
    evaluation: EvaluationOptions | None = None,
    reader: FileOptions | None = None,
) -> None:
    """Test any model's uncertainty from its stored outputs.

    Args:
        file: A table with the model's outputs and the observed target.
        target: The column of the observed target.
        out: The directory for the report.
        train: A table of training rows. A posterior and refits are fitted on it, as references for the outputs.
        seed: The same seed gives the same result.
        scheduler: With --train, the address of a Dask scheduler to run the fits.
    """
    settings = merge_options(outputs, references, dependence, evaluation)
    source = _build_source(file, reader)
    if train is None:
        if unused := [*merge_options(references), *(["scheduler"] if scheduler else [])]:
            raise InputError(f"`{unused[0]}` requires `train`: without it, no reference is fitted.")
        validate_destination(out, "audit", target, inputs=[file], overwrite=overwrite)
        save_and_print(comparisons.audit(source, target, seed=seed, **settings), out, overwrite=overwrite)
        return
    validate_destination(out, "audit", target, inputs=[file, train], methods=REFERENCE_METHODS, overwrite=overwrite)
    settings["train"] = _build_source(train, reader)
    _run_resumable_study(
        partial(comparisons.audit, source, target, seed=seed, **settings), out, scheduler, overwrite=overwrite
    )


def run_sweep(
    file: Path,
    /,
    *,
    target: str,
    out: Path,
    test: Path | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    scheduler: str | None = None,
    grid: SweepOptions | None = None,
    dependence: DependenceOptions | None = None,
    training: TrainingOptions | None = None,
    reader: FileOptions | None = None,
) -> None:
    """Test whether the data or the loss determines the epistemic sd.

    Args:
        file: A CSV, TSV, Parquet or xlsx table.
        target: The column to predict.
        out: The directory for the report.
        test: A table of test rows, instead of a split.
        seed: The same seed gives the same result.
        scheduler: The address of a Dask scheduler to run the fits.
    """
    settings = merge_options(grid, dependence, training)
    validate_destination(out, "sweep", target, inputs=[file, test], overwrite=overwrite)
    source, settings["test"] = _build_source(file, reader), test and _build_source(test, reader)
    _run_resumable_study(
        partial(comparisons.sweep, source, target, seed=seed, **settings), out, scheduler, overwrite=overwrite
    )


def run_predict(
    model: Path,
    file: Path,
    /,
    *,
    out: Path,
    keep: Names = None,
    overwrite: Overwrite = False,
    reader: FileOptions | None = None,
) -> None:
    """Score new rows with a saved model.

    Args:
        model: A saved model, such as models/distilled.edl in the directory that compare wrote.
        file: A table with the model's columns, in any order.
        out: The file to write, with one row for each input row: .csv or .tsv (maybe compressed), .parquet or .xlsx.
        keep: Columns to copy into it, such as an identifier.
    """
    summary = predict_file(model, _build_source(file, reader), out, keep=keep or (), overwrite=overwrite)
    outcome = f"Wrote {summary.row_count:,} rows to {out}. Out of the model's range: {summary.out_of_range_count:,}."
    print(*map(format_flags, summary.notes), outcome, sep="\n")


def run_verify(*, seed: int = 0) -> int:
    """Check every formula against simulation of the generative models.

    Args:
        seed: The same seed gives the same result.
    """
    checks = hierarchy.verify(seed=seed)
    print(checks.to_string(index=False, float_format="{:.6g}".format), summarize_verification(checks), sep="\n\n")
    return get_verification_status(checks)


def get_verification_status(checks: pd.DataFrame) -> int:
    """Return the exit status: 1 if any formula disagrees with simulation, and otherwise 0."""
    return int((checks["verdict"] == "disagrees").any())


def _run_resumable_study(study: Callable[..., Result], out: Path, scheduler: str | None, *, overwrite: bool) -> None:
    """The result is saved before the cache of fits is removed, so a failed save loses none of them."""
    with open_fit_cache(out) as cache, open_executor(scheduler) as executor:
        save_and_print(study(executor=executor, cache=cache), out, overwrite=overwrite)


def _build_source(path: Path, reader: FileOptions | None) -> TableSource:
    options = merge_options(reader)
    options["missing_values"] = normalize_missing_values(options.get("missing_values"))
    return TableSource(path, ReaderOptions(**options))
