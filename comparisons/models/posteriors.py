"""Fitted posteriors: the interface that diagnostics, ArviZ export and plots read, and the Bayesian network's."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from comparisons.data.rows import EncodedDataset
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.fitted import FittedModel
from comparisons.models.forward import Forward, LinearizedNetwork, compute_outputs, count_draws
from comparisons.models.likelihoods import Likelihood
from comparisons.models.networks import Parameters
from comparisons.models.wide_network import WideLayer, expand_features
from hierarchy import Distribution


class PredictiveChecks(NamedTuple):
    """Each is shaped (draws, rows). The log likelihood is unweighted."""

    log_likelihood: np.ndarray
    posterior_predictive: np.ndarray
    prior_predictive: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior(FittedModel):
    parameters: Parameters  # one chain's draws after another's
    likelihood: Likelihood
    variance_inflation: float = 1.0
    prior_is_tight: bool = False

    @abstractmethod
    def compute_outputs(self, features: np.ndarray) -> np.ndarray:
        """Return what ``likelihood`` reads, shaped (rows, draws, outputs)."""

    @abstractmethod
    def sample_prior(self, draw_count: int) -> Parameters:
        """The draws are the same on every call."""

    @abstractmethod
    def simulate_checks(self, rows: EncodedDataset, prior: Parameters) -> PredictiveChecks: ...

    @property
    def parameter_dimensions(self) -> dict[str, list[str]]:
        """Names for the parameters' axes, where there are any."""
        return {}

    @property
    def draw_count(self) -> int:
        return count_draws(self.parameters)

    def predict(self, features: np.ndarray) -> Distribution:
        return self.likelihood.build_draws(self.compute_outputs(features))

    def compute_monitored_predictions(self, features: np.ndarray) -> np.ndarray:
        return self.likelihood.select_monitored(self.compute_outputs(features).astype(np.float64))


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkPosterior(Posterior):
    """Draws from MCMC or from an approximation. With a ``linearization_point``, the network's tangent predicts."""

    model: BayesianNetwork
    linearization_point: Parameters | None = None
    wide_layer: WideLayer | None = None  # under the hierarchical prior, it gives the inputs of `model`

    @property
    def architecture(self) -> str:
        return self.model.network.description

    @property
    def parameter_dimensions(self) -> dict[str, list[str]]:
        return self.model.network.parameter_dimensions

    def compute_outputs(self, features: np.ndarray) -> np.ndarray:
        forward: Forward = self.model.network
        if self.linearization_point is not None:
            forward = LinearizedNetwork(self.model.network, self.linearization_point)
        return compute_outputs(forward, self.parameters, expand_features(self.wide_layer, features))

    def sample_prior(self, draw_count: int) -> Parameters:
        return self.model.compute_parameter_draws(self.model.sample_prior_latents(np.random.default_rng(0), draw_count))

    def simulate_checks(self, rows: EncodedDataset, prior: Parameters) -> PredictiveChecks:
        inputs = expand_features(self.wide_layer, rows.features)
        fitted, unfitted = (
            self.likelihood.build_observation(compute_outputs(self.model.network, draws, inputs).T)
            for draws in (self.parameters, prior)
        )
        arrays = fitted.log_prob(rows.targets), fitted.sample(jax.random.key(0)), unfitted.sample(jax.random.key(1))
        return PredictiveChecks(*map(np.asarray, arrays))
