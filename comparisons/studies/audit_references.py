"""The references of an audit: a posterior and refits, fitted on the rows that the audited model was trained on."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from comparisons.data.holdout import make_class_keys
from comparisons.data.problem import Problem, prepare_problem
from comparisons.data.split_config import SplitConfig
from comparisons.errors import InputError
from comparisons.io.tables import Source
from comparisons.models.network_config import NetworkConfig
from comparisons.studies.comparison import Comparison
from comparisons.studies.methods import REFERENCE_METHODS, StudyConfig, resolve_methods
from comparisons.studies.tasks import TaskRunner


def fit_references(
    train: Source,
    target: Hashable,
    split: SplitConfig,
    classes: np.ndarray | None,
    name: str,
    network: NetworkConfig,
    runner: TaskRunner,
    reference: str | None,
    score: str | None,
) -> Comparison:
    """``split.test`` is the audited table. The references predict ``classes`` in the order of the model's outputs."""
    problem = prepare_problem(train, target, split)
    if name in (specs := resolve_methods(REFERENCE_METHODS, problem.task, reference)):
        raise InputError(f"`name` must differ from the references' names; got {name!r}.")
    problem = problem if classes is None else _reorder_classes(problem, classes)
    config = StudyConfig(problem.task, network, split.seed, runner.progress)
    # The references have draws, and so no mass or differential entropy.
    score = None if score in ("uncertainty_mass", "differential_entropy") else score
    return Comparison.fit(problem, specs, config, runner, reference=reference, score=score)


def _reorder_classes(problem: Problem, classes: np.ndarray) -> Problem:
    trained = np.asarray(problem.classes)
    order = make_class_keys(trained.tolist()).get_indexer(make_class_keys(classes.tolist()))
    if len(trained) != len(classes) or order.min() < 0:
        raise InputError(f"The outputs stand for the classes {classes.tolist()}, but `train` has {trained.tolist()}.")
    return replace(problem, folds=[fold._replace(classes=trained[order]) for fold in problem.folds])
