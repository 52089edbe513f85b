"""Fit evidential networks and their references on the same rows, and evaluate them on the same held-out rows."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.groups import GroupOption
from comparisons.data.labeled_table import Unfamiliar
from comparisons.data.problem import Problem, prepare_problem
from comparisons.data.split_config import SplitConfig
from comparisons.datasets.simulators import Simulator
from comparisons.errors import validate_choice
from comparisons.evaluation.forecasts import SCORES, Forecasts
from comparisons.evaluation.novelty import stretch_rows
from comparisons.io.options import MissingValues
from comparisons.io.tables import Source
from comparisons.models.network_config import NetworkConfig
from comparisons.studies.comparison import Comparison
from comparisons.studies.evaluator import Evaluator
from comparisons.studies.methods import (
    DEFAULT_METHODS,
    Methods,
    StudyConfig,
    resolve_methods,
)
from comparisons.studies.references import evaluate_truth_coverage
from comparisons.studies.result import Result, record_call
from comparisons.studies.tasks import Cache, TaskRunner
lazy from comparisons.evaluation.garch import forecast_garch, validate_returns

_DEFAULT_SCORE = "K/S for a Dirichlet, and otherwise the epistemic variance"


def compare(
    data: Source,
    target: Hashable,
    *,
    time: Hashable | None = None,
    horizon: int | None = None,
    label_end: Hashable | None = None,
    group: GroupOption = None,
    test: Source | None = None,
    test_size: float | None = None,
    folds: int = 1,
    window: int | None = None,
    embargo: int = 0,
    task: str | None = None,
    event_quantile: float | None = None,
    drop: Sequence[Hashable] = (),
    features: Sequence[Hashable] | None = None,
    unfamiliar: Unfamiliar | None = None,
    holdout_classes: Sequence[Any] | None = None,
    methods: Methods = DEFAULT_METHODS,
    reference: str | None = None,
    hidden: Sequence[int] = (50,),
    activation: str = "tanh",
    network: Any = None,
    score: str | None = None,
    check_prior: bool = False,
    returns: bool = False,
    simulator: Simulator | None = None,
    date_format: str | None = None,
    missing_values: MissingValues = None,
    seed: int = 0,
    executor: Executor | None = None,
    cache: Cache = None,
    progress: bool = True,
) -> Result:
    """Compare an evidential network's uncertainty with a posterior and with refits, on your own table.

    Args:
        data: A DataFrame, or the path of a file. Every column that has no other role is a feature.
        target: The column to predict.
        time: A column of dates. Test rows then come after training rows, and intervals use blocks of dates.
        horizon: How many distinct dates a label spans. Rows whose labels reach the test period do not train.
        label_end: In place of `horizon`, a column with the date on which each label became known.
        group: A column that identifies an entity, such as a customer, whose rows stay on one side of every split.
            In an undated table, the default is any repeating identifier, and identical rows. False turns that off.
        test: A table of test rows, in place of a split.
        test_size: The fraction of rows to test: by default 0.2, or 0.5 in all if there are several folds.
        folds: Walk forward through this many test periods, fitting everything anew before each.
        window: Train on only this many of the latest dates.
        embargo: Leave this many more dates between the last training label and the test period.
        task: classification or regression. By default text, booleans or two distinct values mean classes.
        event_quantile: Predict whether the target passes this quantile, taken on each fold's training rows.
        drop: Columns that are not features.
        features: The features, in this order, even if one looks like an identifier. By default every other column
            that is not a date, an identifier or constant.
        unfamiliar: Test rows from changed conditions: a period start..end, a group column=value, or a column
            of true and false. By default the test rows are shifted to make some.
        holdout_classes: Classes to leave out of training. Their test rows are the unfamiliar ones, and are in no
            other score.
        methods: Any of evidential, bayesian, gp, refits, distilled, ensemble, svi, laplace, dropout, linear,
            conjugate and the presets' names. In Python, also any `DistributionEstimator` or scikit-learn
            estimator, or a dict of these by name.
        reference: The method that the others must match. By default the first posterior, or else gp or refits.
        hidden: The widths of the hidden layers, for every named method.
        activation: tanh, relu, softplus or silu.
        network: Your own network for every named method, in place of `hidden` and `activation`: see `Network`.
        score: The uncertainty score, such as mutual_information. By default K/S, or the epistemic variance.
        check_prior: Sample again with the prior's sds halved and doubled, to see whether the finding changes.
        returns: The target is the next period's return, so score a GARCH-t model as a baseline.
        simulator: The simulator that made the data. Refits then get fresh data, and intervals are checked against it.
        date_format: A `strptime` format, where the dates alone leave it unclear.
        missing_values: Codes that mean missing in any column, such as -99.99.
        seed: The same seed gives the same result.
        executor: Any `concurrent.futures` executor, such as a Dask client's `get_executor()`, to run the fits.
        cache: A directory in which finished fits are kept, so that an interrupted study resumes.
        progress: Show progress bars.
    """
    call = record_call(compare, locals())
    split = SplitConfig.from_arguments(locals(), task=task or (simulator and simulator.task))
    if score is not None:
        validate_choice("score", score, SCORES)
    problem = _add_shifted_rows(prepare_problem(data, target, split))
    specs, garch = resolve_methods(methods, problem.task, reference), _forecast_garch(problem) if returns else None
    config = StudyConfig(problem.task, NetworkConfig(hidden, activation, network), seed, progress, simulator)
    runner = TaskRunner(executor, cache, progress)
    comparison = Comparison.fit(
        problem, specs, config, runner, reference=reference, score=score, check_prior=check_prior
    )

    test_target = pd.concat([fold.test.target for fold in problem.folds])
    evaluator = Evaluator(
        test_target, problem.classes, problem.test_structure, problem.unfamiliar, seed, garch, problem.holdout
    )
    problem.notes.extend([f"The score is {score or _DEFAULT_SCORE}.", *comparison.evaluate(evaluator)])
    if simulator is not None:
        inputs = pd.concat([fold.test.features for fold in problem.folds])
        evaluate_truth_coverage(
            evaluator.tables, comparison.results, simulator, problem.folds[-1].train.features, inputs
        )
    if check_prior:
        comparison.evaluate_prior_sensitivity(evaluator, runner)
    return comparison.build_result(call, problem.describe(), evaluator.build_tables())


def _add_shifted_rows(problem: Problem) -> Problem:
    """Where no rows were named unfamiliar, shifted copies of the test rows serve."""
    if problem.unfamiliar or problem.holdout:
        return problem
    folds = [fold._replace(unfamiliar=stretch_rows(fold.test.features, fold.train.features)) for fold in problem.folds]
    return replace(problem, folds=folds)


def _forecast_garch(problem: Problem) -> Forecasts:
    validate_returns(problem.task, problem.test_structure.times, problem.horizon)
    history = problem.folds[0].train.target
    returns = np.concatenate([history, *(fold.test.target for fold in problem.folds)])
    return forecast_garch(returns, len(history), history.var())
