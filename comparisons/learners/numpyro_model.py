"""A user's NumPyro model as an estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from comparisons.data.encoding import Table
from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError
from comparisons.inference.mcmc.run import SamplingConfig
from comparisons.inference.user_posterior import fit_user_model
from comparisons.learners.base import Classifier, Regressor, TrainingData
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.learners.posterior_mixin import PosteriorMixin
from comparisons.models.likelihoods import Gaussian, Likelihood, Softmax
from comparisons.models.posteriors import Posterior
from comparisons.models.user_model import UserModel


class _NumPyroMixin(PosteriorMixin):
    model: Callable[..., Any] | None
    random_state: RandomState
    _is_restorable = False

    def _sample(self, rows: EncodedDataset, config: SamplingConfig) -> Posterior:
        if not callable(self.model):
            raise InputError(f"`model` must be a function of `features` and `target`; got {self.model!r}.")
        likelihood: Likelihood = self.likelihood_ if isinstance(self.likelihood_, Softmax) else Gaussian()
        return fit_user_model(
            UserModel(self.model, likelihood), rows.take(rows.weights > 0), make_rng(self.random_state), config
        )

    def _select_rows(self, data: TrainingData) -> EncodedDataset:
        targets = data.rows.targets if isinstance(self.likelihood_, Softmax) else np.ravel(data.target).astype(float)
        return data.rows._replace(features=self._encode_inputs(data.table), targets=targets)

    def _encode_inputs(self, table: Table) -> np.ndarray:
        return self.encoder_.transform_unscaled(table).to_numpy(float)

    def _predict(self, table: Table, features: np.ndarray) -> Any:
        return self.model_.predict(self._encode_inputs(table))

    def _get_sampler_name(self) -> str:
        return "nuts"


@define_parameters(
    model="A function `(features, target=None)`, with a site `probs` shaped (rows, classes), or (rows,) for the second "
    "of two classes. `target` holds indices into `classes_`."
)
class NumPyroClassifier(_NumPyroMixin, Classifier):
    """Your own NumPyro model, sampled by NUTS, with the diagnostics, ArviZ export and role of ``BayesianClassifier``.

    ``features`` is a float64 array in your own units: the numeric columns in order, then an indicator for each that
    has missing values, then one 0/1 column for each value of each text column. A missing number takes the
    training mean.
    """

    model: Callable[..., Any] | None = None
    random_state: RandomState = None
    block_length: int | None = None
    chains: int = 4
    target_ess: float = 400
    max_steps: int | None = None
    progress: bool = True


@define_parameters(
    model="A function `(features, target=None)`, with the sites `mean` and `noise_sd`, in the target's units. Each "
    "draw predicts a Gaussian with those."
)
class NumPyroRegressor(_NumPyroMixin, Regressor):
    """Your own NumPyro model of a numeric target. See ``NumPyroClassifier``."""

    model: Callable[..., Any] | None = None
    random_state: RandomState = None
    block_length: int | None = None
    chains: int = 4
    target_ess: float = 400
    max_steps: int | None = None
    progress: bool = True
