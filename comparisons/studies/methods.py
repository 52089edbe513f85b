"""The methods that a study knows by name, and the estimators that it builds from names or from a user's objects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from comparisons.data.problem import DataPartition
from comparisons.datasets.simulators import Simulator
from comparisons.errors import InputError, get_choice
from comparisons.learners.approximations import (
    LaplaceClassifier,
    LaplaceRegressor,
    VariationalClassifier,
    VariationalRegressor,
)
from comparisons.learners.bayesian import BayesianClassifier, BayesianRegressor
from comparisons.learners.distilled import DistilledClassifier, DistilledRegressor
from comparisons.learners.dropout import DropoutClassifier, DropoutRegressor
from comparisons.learners.evidential import EvidentialClassifier, EvidentialRegressor
from comparisons.learners.external import as_estimator, predicts_distributions
from comparisons.learners.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from comparisons.learners.interface import Estimator, clone_with_defaults
from comparisons.learners.linear import ConjugateRegressor, LinearClassifier, LinearRegressor
from comparisons.learners.refits import EnsembleClassifier, EnsembleRegressor, RefitClassifier, RefitRegressor
from comparisons.models.network_config import NetworkConfig
from comparisons.models.posteriors import NetworkPosterior
lazy from comparisons.learners.scikit_learn import BaselineClassifier, BaselineRegressor

DEFAULT_METHODS = ("evidential", "bayesian", "refits", "distilled", "linear")
REFERENCE_METHODS = ("bayesian", "refits")  # that an audit fits on the training rows

type Methods = str | Sequence[Any] | Mapping[str, Any]
"""Names or estimators; or a mapping from names of your own to either."""


@dataclass(frozen=True)
class StudyConfig:
    """What a study sets on the methods that it builds by name."""

    task: str
    network: NetworkConfig
    seed: int
    progress: bool
    simulator: Simulator | None = None
    block_length: int | None = None  # None for undated rows

    def bind_rows(self, train: DataPartition, horizon: int) -> StudyConfig:
        return replace(self, block_length=None if train.times is None else compute_block_length(train.times, horizon))

    def select[T](self, for_classes: T, for_numbers: T) -> T:
        return for_classes if self.task == "classification" else for_numbers

    @property
    def network_parameters(self) -> dict[str, Any]:
        hidden, activation, network, _ = self.network
        return {"hidden": hidden, "activation": activation, "network": network, "random_state": self.seed}

    @property
    def training_parameters(self) -> dict[str, Any]:
        return self.network_parameters | {"early_stopping": "random" if self.block_length is None else "last"}


@dataclass(frozen=True)
class MethodSpec:
    build: Callable[[StudyConfig], Estimator]
    attach_posterior: Callable[[Estimator, Estimator], Any] | None = None  # for a method that is fitted after it
    companion: str | None = None  # a method that is always shown beside this one
    losses: Sequence[Any] = (None,)  # that a sweep varies by default; None is the estimator's own


def _build_evidential(config: StudyConfig, preset: str | None = None) -> Estimator:
    estimator_class: Any = config.select(EvidentialClassifier, EvidentialRegressor)
    return estimator_class(**config.training_parameters | (estimator_class.PRESETS[preset] if preset else {}))


def _build_bayesian(config: StudyConfig) -> Estimator:
    estimator_class = config.select(BayesianClassifier, BayesianRegressor)
    return estimator_class(
        **config.network_parameters, prior_scale="auto", block_length=config.block_length, progress=config.progress
    )


def _build_gaussian_process(config: StudyConfig) -> Estimator:
    return config.select(GaussianProcessClassifier, GaussianProcessRegressor)(block_length=config.block_length)


def _build_refits(config: StudyConfig) -> Estimator:
    estimator_class: Any = config.select(RefitClassifier, partial(RefitRegressor, noise=config.network.noise))
    resampling = config.simulator or ("bootstrap" if config.block_length is None else "block")
    return estimator_class(
        **config.training_parameters, resampling=resampling, block_length=config.block_length, progress=config.progress
    )


def _build_ensemble(config: StudyConfig) -> Estimator:
    return config.select(EnsembleClassifier, EnsembleRegressor)(**config.training_parameters, progress=config.progress)


def _build_dropout(config: StudyConfig) -> Estimator:
    return config.select(DropoutClassifier, DropoutRegressor)(**config.training_parameters)


def _build_approximation(for_classes: Any, for_numbers: Any, config: StudyConfig) -> Estimator:
    return config.select(for_classes, for_numbers)(**config.network_parameters, block_length=config.block_length)


def _build_distilled(config: StudyConfig) -> Estimator:
    """The student has a network of its own; the study's is the teacher's."""
    teacher = _build_bayesian(config).set_params(random_state=None)  # it takes the student's
    return config.select(DistilledClassifier, DistilledRegressor)(teacher=teacher, random_state=config.seed)


def _attach_teacher(student: Estimator, posterior: Estimator) -> None:
    student.set_params(teacher=FrozenEstimator(posterior))


def _attach_prior(approximation: Estimator, posterior: Estimator) -> None:
    if isinstance(posterior.model_, NetworkPosterior):
        model = posterior.model_.model
        approximation.set_params(prior="fan_in" if model.prior == "learned" else model.prior, prior_scale=model.scale)


def _specify_presets(estimator_class: Any) -> dict[str, MethodSpec]:
    return {name: MethodSpec(partial(_build_evidential, preset=name)) for name in estimator_class.PRESETS}


_COMMON_METHODS = {
    "bayesian": MethodSpec(_build_bayesian),
    "distilled": MethodSpec(_build_distilled, _attach_teacher),
    "dropout": MethodSpec(_build_dropout),
    "ensemble": MethodSpec(_build_ensemble),
    "gp": MethodSpec(_build_gaussian_process),
    "laplace": MethodSpec(partial(_build_approximation, LaplaceClassifier, LaplaceRegressor), _attach_prior),
    "linear": MethodSpec(lambda config: config.select(LinearClassifier, LinearRegressor)()),
    "refits": MethodSpec(_build_refits),
    "svi": MethodSpec(partial(_build_approximation, VariationalClassifier, VariationalRegressor), _attach_prior),
}
METHODS: dict[str, dict[str, MethodSpec]] = {
    "classification": {
        **_COMMON_METHODS,
        "evidential": MethodSpec(_build_evidential, companion="sensoy", losses=("inner", "squared_error")),
        **_specify_presets(EvidentialClassifier),
    },
    "regression": {
        **_COMMON_METHODS,
        "conjugate": MethodSpec(lambda _: ConjugateRegressor()),
        "evidential": MethodSpec(_build_evidential, companion="amini", losses=("inner", "outer")),
        **_specify_presets(EvidentialRegressor),
    },
}
"""By task and name."""


def _build_user_estimator(estimator: Any, config: StudyConfig) -> Estimator:
    """A user's estimator keeps its parameters, and takes the seed and the block length only if it left them unset."""
    if not predicts_distributions(estimator):
        estimator = config.select(BaselineClassifier, BaselineRegressor)(estimator=estimator)
    built = as_estimator(clone_with_defaults(estimator, random_state=config.seed, block_length=config.block_length))
    if config.block_length is not None:
        built.apply_time_order()
    return built


def resolve_method(method: Any, task: str) -> MethodSpec:
    if isinstance(method, str):
        return get_choice("methods", method, METHODS[task])
    if not (predicts_distributions(method) or isinstance(method, BaseEstimator)):
        raise InputError(
            f"A method needs `fit` and `predict_distribution`, or to be a scikit-learn estimator; got {method!r}."
        )
    return MethodSpec(partial(_build_user_estimator, method))


def get_method_name(method: Any) -> str:
    return method if isinstance(method, str) else type(method).__name__


def resolve_methods(methods: Methods, task: str, reference: str | None = None) -> dict[str, MethodSpec]:
    """Return each method under a name of its own. A ``reference`` that is a known name is added if it is absent."""
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        pairs = [
            (get_method_name(each), each) for each in (methods if isinstance(methods, list | tuple) else [methods])
        ]
    specs: dict[str, MethodSpec] = {}
    for name, method in pairs:
        if name in specs and not isinstance(method, str):
            raise InputError(f"Two methods are called {name!r}: give `methods` as a dict of names and estimators.")
        specs[str(name)] = spec = resolve_method(method, task)
        if spec.companion:
            specs.setdefault(spec.companion, METHODS[task][spec.companion])
    if not specs:
        raise InputError("`methods` is empty.")
    if reference is not None:
        specs[reference] = get_choice("reference", reference, METHODS[task] | specs)
    return specs


def list_method_names(methods: Sequence[str]) -> list[str]:
    """Return the names that a result may have for these named methods, before the task is known."""
    companions = (table[name].companion for table in METHODS.values() for name in methods if name in table)
    return [*methods, *filter(None, companions)]


def compute_block_length(times: pd.Series, horizon: int) -> int:
    """Return the rows in three horizons, or in the cube root of the dates if that is more. Ten blocks must fit."""
    date_count = times.nunique()
    return max(1, round(min(max(date_count ** (1 / 3), 3 * horizon), date_count / 10) * len(times) / date_count))
