"""Evaluate any model's uncertainty from its stored outputs."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.copies import hash_rows
from comparisons.data.groups import GroupOption, resolve_groups
from comparisons.data.holdout import Holdout
from comparisons.data.labeled_table import MIN_ROWS, LabeledTable, Unfamiliar
from comparisons.data.split_config import SplitConfig
from comparisons.data.targets import as_target
from comparisons.errors import InputError, validate_row_count
from comparisons.evaluation.forecasts import SCORES, Forecasts, compute_score, get_score_name
from comparisons.evaluation.mismatch import fits_clearly_better
from comparisons.io.names import find_columns
from comparisons.io.options import MissingValues
from comparisons.io.tables import Source, load_table
from comparisons.studies.audit_classes import find_untrained_classes, resolve_classes
from comparisons.studies.evaluator import Evaluator
from comparisons.studies.model_outputs import Output, OutputReader
from comparisons.studies.result import Result, build_summary, record_call
from hierarchy import ClassDistribution, Distribution
lazy from comparisons.evaluation.garch import GARCH_HISTORY, forecast_garch, validate_returns
lazy from comparisons.evaluation.novelty import compute_mahalanobis
lazy from comparisons.models.network_config import NetworkConfig
lazy from comparisons.studies.audit_references import fit_references
lazy from comparisons.studies.tasks import Cache, TaskRunner


@dataclass(frozen=True)
class _StoredOutputs:
    """For every row that has a target, in the table's order."""

    distribution: Distribution
    classes: np.ndarray | None
    observed: np.ndarray  # numbers; or indices into the classes, and −1 for a class that the model lacks
    score: np.ndarray
    score_name: str | None  # None for the default, or for a column of the user's
    output_columns: list[Hashable]  # of the table
    score_columns: list[Hashable]
    notes: list[str]

    @property
    def is_held_out(self) -> np.ndarray:
        return np.zeros(len(self.observed), bool) if self.classes is None else self.observed < 0


def audit(
    data: Source,
    target: Hashable,
    *,
    concentration: Output | None = None,
    evidence: Output | None = None,
    nig: Output | None = None,
    draws: Output | None = None,
    distribution: Distribution | None = None,
    noise_sd: Output | None = None,
    classes: Sequence[Any] | None = None,
    holdout_classes: Sequence[Any] | None = None,
    time: Hashable | None = None,
    horizon: int | None = None,
    label_end: Hashable | None = None,
    group: GroupOption = None,
    score: Output | None = None,
    unfamiliar: Unfamiliar | None = None,
    features: Sequence[Hashable] | None = None,
    train: Source | None = None,
    reference: str | None = None,
    drop: Sequence[Hashable] = (),
    hidden: Sequence[int] = (50,),
    activation: str = "tanh",
    network: Any = None,
    returns: bool = False,
    name: str = "model",
    date_format: str | None = None,
    missing_values: MissingValues = None,
    seed: int = 0,
    executor: Executor | None = None,
    cache: Cache = None,
    progress: bool = True,
) -> Result:
    """Test whether a model's uncertainty marks the forecasts that go wrong.

    Nothing is trained, unless `train` is given.

    Give one kind of output, for rows that the model did not train on, as column names (* matches anything).
    In Python it may also be an array or a tensor with one row for each of the table's, or a frame, which is
    aligned on its index.

    Args:
        data: A DataFrame, or the path of a file.
        target: The column with what happened.
        concentration: A Dirichlet's concentration, one column for each class.
        evidence: Its evidence, which is the concentration less 1.
        nig: Four columns: gamma, nu, alpha and beta, known by their usual names or else in that order.
        draws: Draws of the second class's probability; or, with `noise_sd`, draws of the mean.
        distribution: In Python, a `Distribution` of any family, with one entry for each row.
        noise_sd: The sd of the noise: a number, one column, or one column for each draw.
        classes: The class that each output stands for. By default they follow the columns' names, or else sorted
            order, and the audit stops if the outputs fit other classes far better.
        holdout_classes: Classes that the model lacks. Their rows are the unfamiliar ones, and are in no other score.
            By default, those that no output stands for.
        time: A column of dates. Intervals then use blocks of dates, and a rejection rule is tried forward.
        horizon: How many distinct dates a label spans.
        label_end: In place of `horizon`, a column with the date on which each label became known.
        group: A column that identifies an entity, such as a customer, whose rows count as one observation. In an
            undated table, the default is any repeating identifier, and identical rows. False turns that off.
        score: The uncertainty score: a name such as mutual_information, or a column of your own in which
            higher is more uncertain. By default K/S for a Dirichlet, and otherwise the epistemic variance.
        unfamiliar: Rows from changed conditions: a period start..end, a group column=value, or a column of
            true and false.
        features: The model's inputs: for the references, or for the Mahalanobis distance as a baseline on unfamiliar
            rows. With `train`, by default its columns that have no other role.
        train: The rows that the model was trained on. A posterior and refits are fitted to them, and the outputs are
            compared with those. `data` must then have the inputs too.
        reference: With `train`, the method that the outputs must match: by default bayesian.
        drop: With `train`, its columns that are not inputs.
        hidden: With `train`, the widths of the references' hidden layers. Give your model's own.
        activation: With `train`, the references' activation: tanh, relu, softplus or silu.
        network: With `train`, your own network for the references: see `Network`.
        returns: The target is the next period's return, so score a GARCH-t model as a baseline.
        name: What to call the model.
        date_format: A `strptime` format, where the dates alone leave it unclear.
        missing_values: Codes that mean missing in any column, such as -99.99.
        seed: The same seed gives the same result.
        executor: With `train`, any `concurrent.futures` executor to run the fits.
        cache: With `train`, a directory in which finished fits are kept.
        progress: Show progress bars.
    """
    call = record_call(audit, locals())
    split = SplitConfig.from_arguments(locals(), test=data)
    if train is None and (reference is not None or len(drop) or network is not None):
        raise InputError("`reference`, `drop` and `network` concern the references, which need `train`.")
    table = load_table(data, date_format=date_format, missing_values=missing_values)
    rows = LabeledTable.from_table(table, target, time, horizon, label_end)
    kinds = {
        "concentration": concentration,
        "evidence": evidence,
        "nig": nig,
        "draws": draws,
        "distribution": distribution,
    }
    outputs = _read_outputs(rows, kinds, noise_sd, classes, score, split, train)
    order = (
        np.arange(len(rows.target))
        if rows.timeline is None
        else rows.timeline.sort_rows(np.ones(len(rows.target), bool))
    )
    known, held_out = order[~outputs.is_held_out[order]], order[outputs.is_held_out[order]]
    validate_row_count(len(known), MIN_ROWS, "rows of the model's classes")
    forecasts = Forecasts.from_distribution(outputs.distribution[known], outputs.observed[known], outputs.classes)
    forecasts = replace(forecasts, score=outputs.score[known])

    notes = [*rows.notes, *outputs.notes]
    evaluator = _build_evaluator(rows, outputs, order, split, notes)
    if returns:
        evaluator.garch = _forecast_garch(forecasts, evaluator, notes)
    evaluator.evaluate_forecasts(name, forecasts)
    if forecasts.has_score:
        evaluator.evaluate_novelty(name, forecasts.score, outputs.score[held_out] if len(held_out) else None)
    task = "regression" if outputs.classes is None else "classification"
    summary = {"target": str(rows.target.name), "task": task, "test_rows": len(known), "notes": notes}
    summary |= {
        "schema": table.schema.describe(),
        "classes": None if outputs.classes is None else outputs.classes.tolist(),
    }
    if train is None:
        if features is not None:
            _evaluate_mahalanobis(evaluator, rows, features, known, held_out)
        result = Result(build_summary(call, data=summary), evaluator.build_tables())
    else:
        holdout_classes = None if evaluator.holdout is None else np.unique(evaluator.holdout.labels).tolist()
        split = replace(
            split,
            task=task,
            output_columns=outputs.output_columns,
            score_columns=outputs.score_columns,
            unfamiliar=None,
            holdout_classes=holdout_classes,
        )
        network_config, runner = NetworkConfig(hidden, activation, network), TaskRunner(executor, cache, progress)
        comparison = fit_references(
            train, target, split, outputs.classes, name, network_config, runner, reference, outputs.score_name
        )
        comparison.add_stored_outputs(name, outputs.distribution[known], forecasts)
        notes += [
            note for note in (*comparison.problem.notes[1:], *comparison.evaluate(evaluator)) if note not in notes
        ]
        result = comparison.build_result(call, comparison.problem.describe() | summary, evaluator.build_tables())
    indices = np.arange(len(result.predictions)).reshape(-1, len(known))[:, np.argsort(known)]
    result.tables["predictions"] = result.predictions.iloc[indices.ravel()]
    return result


def _read_outputs(
    rows: LabeledTable,
    kinds: dict[str, Any],
    noise_sd: Output | None,
    given_classes: Sequence[Any] | None,
    score: Output | None,
    split: SplitConfig,
    train: Source | None,
) -> _StoredOutputs:
    reader, notes, classes = OutputReader(rows), [], None
    distribution, columns = reader.read_distribution(noise_sd, **kinds)
    output_columns, holdout_classes = list(reader.used_columns), split.holdout_classes
    if isinstance(distribution, ClassDistribution):
        if holdout_classes is None and train is not None and rows.target.nunique() > distribution.classes:
            holdout_classes = find_untrained_classes(rows.target, train, split)
        classes, observed = resolve_classes(rows.target, distribution, columns, given_classes, holdout_classes)
        pairs = zip(columns or range(len(classes)), classes.tolist(), strict=True)
        notes.append(f"Output columns and their classes: {'; '.join(f'{c} is {k!r}' for c, k in pairs)}.")
    elif holdout_classes is not None:
        raise InputError("`holdout_classes` needs outputs for classes.")
    else:
        observed = as_target(rows.target, "regression").values.to_numpy()
    known = np.flatnonzero((observed >= 0) | (classes is None))

    def fits_better(other: Distribution) -> bool:
        return fits_clearly_better(
            *(-each[known].predictive_log_density(observed[known]) for each in (other, distribution))
        )

    if reader.is_alignment_ambiguous and fits_better(
        OutputReader(rows, by_position=True).read_distribution(noise_sd, **kinds)[0]
    ):
        raise InputError(
            "The outputs fit the rows far better by position than by index: give them the table's index, or pass "
            "them as an array."
        )
    index = rows.target.index
    may_follow_index = not output_columns and index.dtype.kind in "iuM" and not index.is_monotonic_increasing
    if may_follow_index and fits_better(distribution[np.argsort(np.argsort(index, kind="stable"))]):
        raise InputError("The outputs fit the rows far better in the order of the table's index: sort the table by it.")
    score_name = score if isinstance(score, str) and score in SCORES and score not in rows.others else None
    if score_name or score is None:
        notes.append(f"The score is the {get_score_name(distribution, score_name).replace('_', ' ')}.")
        values = compute_score(distribution, score_name)
    elif (values := reader.read_values(score, "score").values.ravel()).size != len(observed) or np.isnan(values).any():
        raise InputError("`score` needs one number for each row.")
    return _StoredOutputs(
        distribution,
        classes,
        observed,
        values,
        score_name,
        output_columns,
        reader.used_columns[len(output_columns) :],
        notes,
    )


def _build_evaluator(
    rows: LabeledTable, outputs: _StoredOutputs, order: np.ndarray, split: SplitConfig, notes: list[str]
) -> Evaluator:
    # The outputs stand for the features, which the table need not hold.
    moments = outputs.distribution.mean, outputs.distribution.total_variance, outputs.score
    content = rows.others.assign(_outputs=hash_rows(pd.DataFrame(np.column_stack(moments))))
    grouping = resolve_groups(
        rows.others, content, rows.target, split.group, is_dated=rows.timeline is not None, are_outputs=True
    )
    notes += grouping.notes
    if rows.timeline is None:
        unit = "Rows" if grouping.codes is None else "Groups"
        notes.append(f"{unit} were taken to be independent. If they are dated, give `time` and `horizon`.")
    structure, is_held_out, holdout = rows.build_structure(grouping.codes), outputs.is_held_out[order], None
    if is_held_out.any():
        labels = as_target(rows.target, "classification").values
        holdout = Holdout.from_test_rows(labels.iloc[order], is_held_out, structure.take(order))
        if split.unfamiliar is not None:
            raise InputError(f"The model lacks the classes {holdout.class_names}, so `unfamiliar` does not apply.")
        notes.append(holdout.describe())
    marked, known = (
        None if split.unfamiliar is None else rows.mark_unfamiliar(split.unfamiliar, order),
        order[~is_held_out],
    )
    return Evaluator(
        rows.target.iloc[known], outputs.classes, structure.take(known), marked, split.seed, holdout=holdout
    )


def _forecast_garch(forecasts: Forecasts, evaluator: Evaluator, notes: list[str]) -> Forecasts:
    task = "regression" if forecasts.is_regression else "classification"
    validate_returns(task, evaluator.structure.times, evaluator.structure.horizon)
    notes.append(f"GARCH is fitted once {GARCH_HISTORY} returns are known, and has fixed parameters until then.")
    first_width = forecasts.columns["high_95"][0] - forecasts.columns["low_95"][0]
    return forecast_garch(forecasts.observed, 0, (first_width / 4) ** 2)


def _evaluate_mahalanobis(
    evaluator: Evaluator, rows: LabeledTable, features: Sequence[Hashable], known: np.ndarray, held_out: np.ndarray
) -> None:
    """With no training rows, distances are from the familiar test rows."""
    if evaluator.unfamiliar is None and evaluator.holdout is None:
        raise InputError(
            "`features` serve the references, or a baseline on unfamiliar rows: give `train` or `unfamiliar` too."
        )
    inputs = rows.others[names := find_columns(rows.others, features, "features")]
    rows.source.validate(names)
    familiar = known if evaluator.unfamiliar is None else known[~evaluator.unfamiliar[0]]
    validate_row_count(len(familiar), 2, "familiar rows")
    evaluator.evaluate_novelty(
        "mahalanobis", *compute_mahalanobis(inputs.iloc[familiar], inputs.iloc[known], inputs.iloc[held_out])
    )
