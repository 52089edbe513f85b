"""Models fitted many times: the refit reference, and deep ensembles."""

from collections.abc import Callable
from typing import Any

import numpy as np

from comparisons.data.encoding import Table, as_table
from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError, validate_choice
from comparisons.inference.likelihood_loss import LikelihoodLoss
from comparisons.inference.refits import fit_refits
from comparisons.inference.resampling import ResamplingConfig
from comparisons.learners.base import Classifier, Regressor, TrainingData, expose_fitted
from comparisons.learners.interface import ReferenceRole
from comparisons.learners.network_mixin import NetworkMixin
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.bayesian_network import NOISES
from comparisons.models.fitted import FittedModel, NetworkDraws
from comparisons.progress import track_progress
lazy from comparisons.learners.scikit_learn import fit_estimator_refits

type Simulate = Callable[[int, np.random.Generator], tuple[Any, Any]]

_DRAWS = (
    "The number of refits. By default they are added 48 at a time, up to 384, until the Monte Carlo error of the "
    "median epistemic sd is within 6%."
)
_ESTIMATOR = (
    "A scikit-learn estimator to refit, in parallel. The network's and the optimiser's parameters then do not apply."
)


class _RefitMixin(NetworkMixin):
    resampling: str | Simulate
    block_length: int | None
    draws: int | None
    progress: bool
    early_stopping: str
    estimator: Any = None
    noise: str = "input"
    likelihood: str = "gaussian"
    kind_ = expose_fitted("resampling", "How the rows were resampled, in words.")
    steps_ = expose_fitted("step_count", "The number of steps that each network took.")

    def apply_time_order(self) -> None:
        """A bootstrap of single rows would make the reference too narrow."""
        if self.resampling == "bootstrap":
            self.set_params(resampling="block", early_stopping="off" if self.early_stopping == "off" else "last")

    def _fit_model(self, data: TrainingData) -> FittedModel:
        resampling, rng = ResamplingConfig(self.resampling, self.block_length, self.draws), make_rng(self.random_state)
        if self.estimator is not None and self.network is not None:
            raise InputError("Give `estimator` or `network`, not both.")
        if self.estimator is not None and self.likelihood != "gaussian":
            raise InputError(f"Refits of an `estimator` are Gaussian, so `likelihood` cannot be {self.likelihood!r}.")
        with track_progress("Refitting", unit="fit", show=self.progress) as report_progress:
            if self.estimator is not None:
                return fit_estimator_refits(self, self.estimator, data, rng, resampling, report_progress)
            validate_choice("noise", self.noise, NOISES)
            loss = LikelihoodLoss(*self._build_likelihood_network(data.rows.features.shape[1], self.noise))
            config = self._build_optimizer_config()
            simulate = self._simulate_rows if callable(self.resampling) else None
            return fit_refits(loss, data.rows, rng, config, resampling, simulate, report_progress)

    def _simulate_rows(self, row_count: int, rng: np.random.Generator) -> EncodedDataset:
        features, target = self.resampling(row_count, rng)  # type: ignore[operator]
        features = self.encoder_.transform(as_table(features))
        return EncodedDataset(features, self._encode_target(np.asarray(target)), np.ones(row_count))

    def _predict(self, table: Table, features: np.ndarray) -> Any:
        return (
            super()._predict(table, features) if isinstance(self.model_, NetworkDraws) else self.model_.predict(table)
        )


@define_parameters(estimator=_ESTIMATOR, draws=_DRAWS)
class RefitClassifier(_RefitMixin, Classifier):
    """How a model's prediction changes when its training rows are drawn again. It is no posterior.

    ``kind_`` describes the resampling. Every refit has new initial weights or seeds. All networks take the step count
    with the best total NLL on eight validation splits, which does not depend on ``random_state``.
    """

    reference_role = ReferenceRole.REFITS

    estimator: Any = None
    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 3e-3
    early_stopping: str = "random"
    resampling: str | Simulate = "bootstrap"
    block_length: int | None = None
    draws: int | None = None
    progress: bool = True


@define_parameters(
    estimator=_ESTIMATOR, draws=_DRAWS, noise="`input` for a noise sd that varies with the input, or `constant`."
)
class RefitRegressor(_RefitMixin, Regressor):
    """``RefitClassifier`` for a numeric target. An ``estimator`` has one noise sd, from cross-validation."""

    reference_role = ReferenceRole.REFITS

    estimator: Any = None
    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    early_stopping: str = "random"
    mean_warmup: float = 30.0
    resampling: str | Simulate = "bootstrap"
    block_length: int | None = None
    draws: int | None = None
    progress: bool = True
    noise: str = "input"
    likelihood: str = "gaussian"


@define_parameters(draws="The number of networks.")
class EnsembleClassifier(_RefitMixin, Classifier):
    """A deep ensemble (Lakshminarayanan, Pritzel and Blundell): the same rows, and new initial weights."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 3e-3
    early_stopping: str = "random"
    resampling: str | Simulate = "none"
    block_length: int | None = None
    draws: int | None = 16
    progress: bool = True


@define_parameters(draws="The number of networks.")
class EnsembleRegressor(_RefitMixin, Regressor):
    """A deep ensemble of networks that predict a mean and a noise sd."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    early_stopping: str = "random"
    mean_warmup: float = 30.0
    resampling: str | Simulate = "none"
    block_length: int | None = None
    draws: int | None = 16
    progress: bool = True
    likelihood: str = "gaussian"
