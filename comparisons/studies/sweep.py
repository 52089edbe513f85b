"""Vary what should not matter to a network's epistemic sd, and what should, and see which does."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from comparisons.data.groups import GroupOption
from comparisons.data.problem import MIN_TRAINING_ROWS, Fold, prepare_problem
from comparisons.data.resampling import assign_group_strata, draw_stratified_order, get_thinning_slice
from comparisons.data.split_config import SplitConfig
from comparisons.datasets.simulators import Simulator
from comparisons.errors import InputError, validate_integer, validate_positive
from comparisons.evaluation.agreement import EpistemicScale, compute_summary_distances
from comparisons.evaluation.matching import Reference, evaluate_match
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.scores import compute_scores
from comparisons.evaluation.sensitivity import evaluate_penalty_stability, evaluate_shrinkage
from comparisons.evaluation.verdicts import Verdict
from comparisons.io.options import MissingValues
from comparisons.io.tables import Source
from comparisons.learners.interface import Estimator, Variant
from comparisons.models.fitted import FittedModel
from comparisons.models.network_config import NetworkConfig
from comparisons.runtime.threads import map_in_threads
from comparisons.studies.method_results import Evaluation, MethodResult, evaluate_estimator, evaluate_method
from comparisons.studies.methods import METHODS, StudyConfig, compute_block_length, get_method_name, resolve_method
from comparisons.studies.references import as_reference, describe_architecture_difference
from comparisons.studies.result import Result, build_summary, record_call
from comparisons.studies.tables import TableBuilder
from comparisons.studies.tasks import Cache, TaskRunner

_MAX_TEST_ROWS = 500
_MIN_SEED_COUNT = 3


class _Cell(NamedTuple):
    size: int
    seed: int
    penalty_weight: float | None
    own_weight: bool


def sweep(
    data: Source,
    target: Hashable,
    *,
    time: Hashable | None = None,
    horizon: int | None = None,
    label_end: Hashable | None = None,
    group: GroupOption = None,
    test: Source | None = None,
    test_size: float | None = None,
    task: str | None = None,
    drop: Sequence[Hashable] = (),
    features: Sequence[Hashable] | None = None,
    method: Any = "evidential",
    losses: Sequence[Any] | None = None,
    weights: Sequence[float] = (0.001, 0.01, 0.1, 1.0),
    sizes: Sequence[int] | None = None,
    seeds: int = 8,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    network: Any = None,
    simulator: Simulator | None = None,
    date_format: str | None = None,
    missing_values: MissingValues = None,
    seed: int = 0,
    executor: Executor | None = None,
    cache: Cache = None,
    progress: bool = True,
) -> Result:
    """Train over penalty weights, training sizes, losses and seeds, and test what sets the epistemic sd.

    Args:
        data: A DataFrame, or the path of a file. Every column that has no other role is a feature.
        target: The column to predict.
        time: A column of dates. Test rows then come after training rows.
        horizon: How many distinct dates a label spans.
        label_end: In place of `horizon`, a column with the date on which each label became known.
        group: A column that identifies an entity, such as a customer, whose rows stay on one side of every split.
            In an undated table, the default is any repeating identifier, and identical rows. False turns that off.
        test: A table of test rows, in place of a split.
        test_size: The fraction of rows to hold out: by default 0.2. Up to 500 of them are used.
        task: classification or regression.
        drop: Columns that are not features.
        features: The features, in this order, even if one looks like an identifier. By default every other column
            that is not a date, an identifier or constant.
        method: A name that `compare` knows. In Python, also any `DistributionEstimator`.
        losses: By default an inner and an outer loss for evidential, and any other method's own.
        weights: Penalty weights. The method's own is added.
        sizes: Numbers of training rows: by default a ninth, a third and all.
        seeds: Repeats, each with its own starting weights and subsets. Intervals come from their variation.
        hidden: The widths of the hidden layers, of a named method and of the refits. By default the refits have the
            method's own `hidden`, none for conjugate, and otherwise one layer of 50.
        activation: tanh, relu, softplus or silu. By default the method's own, or tanh.
        network: Your own network for a named method and the refits. By default the refits have the method's own.
        simulator: The simulator that made the data. The refits then get fresh data.
        date_format: A `strptime` format, where the dates alone leave it unclear.
        missing_values: Codes that mean missing in any column, such as -99.99.
        seed: The same seed gives the same result.
        executor: Any `concurrent.futures` executor to run the fits.
        cache: A directory in which finished fits are kept, so that an interrupted study resumes.
        progress: Show progress bars.
    """
    call = record_call(sweep, locals())
    split = SplitConfig.from_arguments(locals(), task=task or (simulator and simulator.task))
    problem, changes = (
        prepare_problem(data, target, split),
        {"hidden": hidden, "activation": activation, "network": network},
    )
    [fold], spec = problem.folds, resolve_method(method, problem.task)
    config = StudyConfig(problem.task, _override_network(NetworkConfig(), changes), seed, progress, simulator)
    base = spec.build(config.bind_rows(fold.train, problem.horizon))
    if losses is not None and "loss" not in base.get_params(deep=False):
        raise InputError(f"{type(base.unwrap()).__name__} has no `loss` to vary.")
    sizes, seed_offsets = _validate_sizes(sizes, len(fold.train.target)), range(validate_integer("seeds", seeds))
    subsets = [
        draw_nested_subsets(fold, problem.horizon, sizes, np.random.default_rng([seed, n])) for n in seed_offsets
    ]
    test_rows = np.arange(count := len(fold.test.target))[get_thinning_slice(count, _MAX_TEST_ROWS)]
    fold = fold._replace(test=fold.test.take(test_rows))
    design = SamplingDesign.from_structure(len(test_rows), problem.test_structure.take(test_rows), seed)

    config = replace(config, network=_override_network(base.get_reference_network() or NetworkConfig(), changes))
    tasks: dict[Any, Any] = {}
    for size, rows in subsets[0].items():
        refits = METHODS[problem.task]["refits"].build(
            config.bind_rows(train := fold.train.take(rows), problem.horizon)
        )
        tasks[size] = partial(evaluate_method, refits, fold._replace(train=train), is_reference=True)
    cells = [
        _Cell(size, seed + n, *weight) for size, n, weight in product(sizes, seed_offsets, _list_weights(base, weights))
    ]
    variants = [
        ({"penalty_weight": cell.penalty_weight, "random_state": cell.seed}, subsets[cell.seed - seed][cell.size])
        for cell in cells
    ]
    for loss in losses or spec.losses:
        name = get_method_name(method) + ("" if loss is None else f", {getattr(loss, '__name__', loss)} loss")
        tasks[name] = partial(
            _evaluate_variants, base if loss is None else clone(base).set_params(loss=loss), fold, variants
        )
    outcomes = TaskRunner(executor, cache, progress).run(tasks, "Sweeping")

    tables, references = TableBuilder(), {size: outcomes.pop(size) for size in sizes}
    for size, result in references.items():
        noise_floor = compute_summary_distances(*result.evaluation.halves)
        tables.add("reference", "refits", [{"size": size, "spread": np.median(result.summary.sd)} | noise_floor])
    for name, (model, evaluations) in outcomes.items():
        if model.indexes_columns:
            problem.validate_column_positions(name)
        _tabulate_cells(tables, name, dict(zip(cells, evaluations, strict=True)), references, fold, design)
        if note := describe_architecture_difference(name, model.architecture, references[sizes[-1]].architecture):
            problem.notes.append(note)
    return Result(build_summary(call, data=problem.describe()), tables.build())


def _override_network(config: NetworkConfig, changes: dict[str, Any]) -> NetworkConfig:
    """Asking for ``hidden`` asks for a perceptron, even if the method has a network of its own."""
    config = config if changes["hidden"] is None else config._replace(network=None)
    return config._replace(**{name: value for name, value in changes.items() if value is not None})


def _list_weights(estimator: Estimator, weights: Sequence[float]) -> list[tuple[float | None, bool]]:
    """Return each penalty weight, and whether it is the estimator's own."""
    if (own := estimator.get_penalty_weight()) is None:
        return [(None, True)]
    grid = sorted({validate_positive("weights", weight, or_zero=True) for weight in (*weights, own)})
    return [(weight, weight == own) for weight in grid]


def _tabulate_cells(
    tables: TableBuilder,
    name: str,
    evaluations: dict[_Cell, Evaluation],
    references: dict[int, MethodResult],
    fold: Fold,
    design: SamplingDesign,
) -> None:
    records = [
        {"penalty_weight": cell.penalty_weight, **cell._asdict(), "spread": np.median(evaluation.summary.sd)}
        | compute_summary_distances(evaluation.summary, references[cell.size].summary)
        | compute_scores(evaluation.forecasts)
        for cell, evaluation in evaluations.items()
    ]
    final = [evaluation for cell, evaluation in evaluations.items() if cell.own_weight and cell.size == max(references)]
    columns = {"observed": fold.test.target.to_numpy()} | final[0].forecasts.columns
    tables.add("predictions", name, pd.DataFrame(columns, index=fold.test.target.index))
    tables.add("scores", name, records)
    reference = as_reference("refits", result := references[max(references)])
    reference = reference._replace(description=f"{reference.description} of {result.architecture}")
    verdicts = _evaluate_claims(pd.DataFrame(records), [each.summary.scale for each in final], reference, design)
    tables.verdicts += [(name, verdict) for verdict in verdicts]


def _validate_sizes(sizes: Sequence[int] | None, row_count: int) -> list[int]:
    if sizes is None:
        return sorted({max(row_count // divisor, MIN_TRAINING_ROWS) for divisor in (9, 3, 1)})
    sizes = sorted({validate_integer("sizes", size, MIN_TRAINING_ROWS) for size in sizes})
    if not sizes or sizes[-1] > row_count:
        raise InputError(f"`sizes` needs numbers up to the {row_count} training rows; got {sizes}.")
    return sizes


def draw_nested_subsets(fold: Fold, horizon: int, sizes: list[int], rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Return random subsets, each inside the next, that keep the classes' proportions and the rows' order.

    They consist of whole groups or blocks of dates. Scattered dependent rows would hold nearly all the information.
    """
    train = fold.train
    strata, units = (
        np.zeros(len(train.target)) if fold.classes is None else train.target.to_numpy(),
        np.arange(len(train.target)),
    )
    if train.groups is not None:
        units = pd.factorize(train.groups)[0]
    elif train.times is not None:
        units //= compute_block_length(train.times, horizon)
    order = np.argsort(np.argsort(draw_stratified_order(assign_group_strata(strata, units), rng))[units], kind="stable")
    first_of_class = order[np.sort(np.unique(strata[order], return_index=True)[1])]
    order = pd.unique(np.concatenate([first_of_class, order]))
    return {size: np.sort(order[:size]) for size in sizes}


def _evaluate_variants(
    estimator: Estimator, fold: Fold, variants: list[Variant]
) -> tuple[FittedModel, list[Evaluation]]:
    """Return the first variant's model, and each variant's outputs. Parameters that it lacks are not set."""
    parameters, train = estimator.get_params(deep=False), fold.train
    variants = [
        ({name: value for name, value in changes.items() if name in parameters and value is not None}, rows)
        for changes, rows in variants
    ]
    fitted = list(estimator.fit_variants(train.features, train.target, variants, train.groups))
    return fitted[0].model_, map_in_threads(partial(evaluate_estimator, fold=fold), fitted)


def _evaluate_claims(
    cells: pd.DataFrame, final_scales: list[EpistemicScale], reference: Reference, design: SamplingDesign
) -> list[Verdict]:
    """``final_scales`` has one entry for each seed, at the largest size and the method's own penalty weight."""
    cells = cells.assign(log_sd=np.log(cells["spread"].clip(1e-30, 1e30)))
    verdicts = [evaluate_match(final_scales, reference, design)]
    if cells["size"].nunique() > 1:
        verdicts.append(
            evaluate_shrinkage(cells[cells["own_weight"]].pivot(index="size", columns="seed", values="log_sd"))
        )
    if cells["penalty_weight"].nunique() > 1:
        largest = cells[cells["size"] == cells["size"].max()]
        verdicts.append(
            evaluate_penalty_stability(largest.pivot(index="penalty_weight", columns="seed", values="log_sd"))
        )
    if not cells["spread"].any():
        return [Verdict.from_inapplicable_test(v.claim, "It has no epistemic sd.", v.against) for v in verdicts]
    if np.isinf(cells["spread"]).any():
        reason = "Its epistemic variance is infinite on most rows of some fits."
        verdicts[1:] = [Verdict.from_inapplicable_test(v.claim, reason, v.against) for v in verdicts[1:]]
    if len(final_scales) < _MIN_SEED_COUNT:
        return [verdict.mark_inconclusive(f"At least {_MIN_SEED_COUNT} seeds are needed.") for verdict in verdicts]
    return verdicts
