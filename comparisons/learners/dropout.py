"""MC dropout."""

from typing import Any

from comparisons.errors import validate_fraction, validate_integer
from comparisons.inference.dropout import fit_dropout
from comparisons.inference.likelihood_loss import LikelihoodLoss
from comparisons.learners.base import Classifier, Regressor, TrainingData, expose_fitted
from comparisons.learners.network_mixin import NetworkMixin
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.fitted import FittedModel

_RATE = "The probability that a hidden unit is dropped."


class _DropoutMixin(NetworkMixin):
    rate: float
    draws: int
    steps_ = expose_fitted("step_count", "The number of steps that were taken.")

    def _fit_model(self, data: TrainingData) -> FittedModel:
        network = self._get_network_config().build(data.rows.features.shape[1], self.likelihood_.output_count)
        loss = LikelihoodLoss(network, self.likelihood_, 1 - validate_fraction("rate", self.rate))
        draw_count = validate_integer("draws", self.draws)
        return fit_dropout(loss, data.rows, make_rng(self.random_state), self._build_optimizer_config(), draw_count)


@define_parameters(rate=_RATE)
class DropoutClassifier(_DropoutMixin, Classifier):
    """MC dropout (Gal and Ghahramani). Its epistemic sd is set by ``rate``, and does not shrink as rows are added."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 3e-3
    early_stopping: str = "random"
    rate: float = 0.05
    draws: int = 256


@define_parameters(rate=_RATE)
class DropoutRegressor(_DropoutMixin, Regressor):
    """MC dropout, with a noise sd that varies with the input."""

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    early_stopping: str = "random"
    mean_warmup: float = 30.0
    rate: float = 0.05
    draws: int = 256
