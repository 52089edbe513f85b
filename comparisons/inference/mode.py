"""The posterior's mode, where chains start and around which Laplace's approximation is taken."""

from dataclasses import dataclass

import jax
import numpy as np

from comparisons.data.rows import EncodedDataset
from comparisons.inference.training import Batch, OptimizerConfig, TrainingRun, train
from comparisons.models.bayesian_network import BayesianNetwork, Latents
from comparisons.models.wide_network import WideNetwork
from hierarchy.numerics.arrays import Array

_MIN_MAP_STEPS, _MAX_MAP_STEPS = 500, 50_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _PosteriorLoss:
    model: BayesianNetwork
    total_weight: float

    def __call__(self, latents: Latents, batch: Batch) -> Array:
        parameters = self.model.compute_parameters(latents)
        log_likelihood = self.model.log_likelihood(parameters, batch.features, batch.targets, 1.0)
        return -log_likelihood / len(batch.targets) - self.model.log_prior(latents) / self.total_weight


def find_posterior_mode(
    model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator, config: OptimizerConfig | None = None
) -> Latents:
    """Return the MAP estimate of the latents. If ``config`` is None, run min(500 + row count, 50,000) Adam steps.

    A wide network takes 500, since its chains converge quickly from a rough start.
    """
    steps = _MIN_MAP_STEPS + (0 if isinstance(model.network, WideNetwork) else rows.size)
    config = config or OptimizerConfig(steps=min(steps, _MAX_MAP_STEPS), batch_size=128, learning_rate=0.02)
    loss = _PosteriorLoss(model, float(rows.weights.sum()))
    return train([TrainingRun(loss, model.initialize_latents(rng), rows, rng)], config)[0][0]
