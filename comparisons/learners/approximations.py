"""Approximations to the Bayesian network's posterior: linearised Laplace, and mean-field variational inference."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from comparisons.errors import validate_integer
from comparisons.inference.hierarchical_prior import resolve_prior
from comparisons.inference.laplace import fit_laplace
from comparisons.inference.variational import fit_variational
from comparisons.learners.base import Classifier, Regressor, TrainingData, expose_fitted
from comparisons.learners.network_mixin import NetworkMixin, discount_dependent_rows
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.posteriors import NetworkPosterior
from comparisons.models.wide_network import expand_features


class _ApproximationMixin(NetworkMixin):
    prior: str
    prior_scale: float | str
    block_length: int | None
    draws: int
    variance_inflation_ = expose_fitted("variance_inflation", "How many dependent rows were counted as one.")

    def _approximate(self, fit: Callable[..., NetworkPosterior], data: TrainingData) -> NetworkPosterior:
        model = self._build_bayesian_network(data.rows.features.shape[1], self.prior, self.prior_scale)
        rows, inflation = discount_dependent_rows(data.rows, self.block_length)
        config, draw_count = self._build_optimizer_config(), validate_integer("draws", self.draws)
        model, wide_layer = resolve_prior(model, rows)
        rows = rows._replace(features=expand_features(wide_layer, rows.features))
        posterior = fit(model, rows, make_rng(self.random_state), config, draw_count)
        return replace(posterior, variance_inflation=inflation, wide_layer=wide_layer)


@define_parameters(prior="`fan_in` or `hierarchical`.")
class LaplaceClassifier(_ApproximationMixin, Classifier):
    """The linearised Laplace approximation to the posterior of ``BayesianClassifier``."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    draws: int = 512

    def _fit_model(self, data: TrainingData) -> NetworkPosterior:
        return self._approximate(fit_laplace, data)


@define_parameters(prior="`fan_in` or `hierarchical`.")
class LaplaceRegressor(_ApproximationMixin, Regressor):
    """The linearised Laplace approximation to the posterior of ``BayesianRegressor``."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    draws: int = 512
    noise: str | float = "input"

    def _fit_model(self, data: TrainingData) -> NetworkPosterior:
        return self._approximate(fit_laplace, data)


@define_parameters()
class VariationalClassifier(_ApproximationMixin, Classifier):
    """An independent Gaussian for each weight, fitted to the posterior of ``BayesianClassifier``."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    draws: int = 512

    def _fit_model(self, data: TrainingData) -> NetworkPosterior:
        return self._approximate(fit_variational, data)


@define_parameters()
class VariationalRegressor(_ApproximationMixin, Regressor):
    """An independent Gaussian for each weight, fitted to the posterior of ``BayesianRegressor``."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    draws: int = 512
    noise: str | float = "input"

    def _fit_model(self, data: TrainingData) -> NetworkPosterior:
        return self._approximate(fit_variational, data)
