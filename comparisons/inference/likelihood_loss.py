"""The negative log likelihood, which is how an ordinary network is trained."""

from dataclasses import dataclass

import jax

from comparisons.inference.training import Batch
from comparisons.models.likelihoods import Likelihood
from comparisons.models.networks import Architecture, Parameters
from hierarchy.numerics.arrays import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LikelihoodLoss:
    """With a ``keep_rate``, hidden units are dropped in training, but not in validation."""

    network: Architecture
    likelihood: Likelihood
    keep_rate: float | None = None

    def __call__(self, parameters: Parameters, batch: Batch) -> Array:
        if self.keep_rate is None:
            outputs = self.network(parameters, batch.features)
        else:
            outputs = self.network.apply_with_dropout(parameters, batch.features, batch.key, self.keep_rate)
        log_likelihood = self.likelihood.build_observation(outputs).log_prob(batch.targets)
        return batch.compute_warmup_loss(outputs) - log_likelihood.mean()

    def compute_nll(self, parameters: Parameters, features: Array, targets: Array) -> Array:
        return -self.likelihood.build_observation(self.network(parameters, features)).log_prob(targets)
