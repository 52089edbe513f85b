"""Training evidential networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from comparisons.data.rows import EncodedDataset
from comparisons.inference.training import Batch, OptimizerConfig, TrainingRun, train
from comparisons.models.fitted import EvidentialModel
from comparisons.models.forward import stack_draws
from comparisons.models.networks import Architecture, Parameters
from comparisons.runtime.threads import map_in_batches
from hierarchy.numerics.arrays import Array

_MAX_BATCH_SIZE = 2  # networks trained together; a batch lasts until its last member stops


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """fit + weight · min(1, epoch/anneal_epochs) · penalty. It is a pytree, so new numbers compile nothing."""

    head: Partial
    fit: Partial
    penalty: Partial | None
    weight: float
    anneal_epochs: float

    def compute_weight(self, epoch: Array) -> Array:
        return self.weight * jnp.where(epoch < self.anneal_epochs, epoch / jnp.maximum(self.anneal_epochs, 1e-30), 1)

    def __call__(self, raw: Array, targets: Array, epoch: Array = jnp.inf) -> Array:
        """Return the loss of each row, from raw outputs shaped (rows, outputs)."""
        distribution, targets = self.head(raw), targets.reshape(raw.shape[:-1])
        loss = self.fit(distribution, targets)
        return loss if self.penalty is None else loss + self.compute_weight(epoch) * self.penalty(distribution, targets)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _EvidentialLoss:
    network: Architecture
    objective: Objective

    def __call__(self, parameters: Parameters, batch: Batch) -> Array:
        outputs = self.network(parameters, batch.features)
        return self.objective(outputs.T, batch.targets, batch.epoch).mean() + batch.compute_warmup_loss(outputs)

    def compute_nll(self, parameters: Parameters, features: Array, targets: Array) -> Array:
        return -self.objective.head(self.network(parameters, features).T).predictive_log_density(targets)


class EvidentialVariant(NamedTuple):
    rows: EncodedDataset
    penalty_weight: float
    rng: np.random.Generator


def fit_evidential(
    network: Architecture, objective: Objective, variants: Sequence[EvidentialVariant], config: OptimizerConfig
) -> list[EvidentialModel]:
    """Return one model for each variant. They share one compiled program."""

    def fit_batch(batch: Sequence[EvidentialVariant]) -> list[EvidentialModel]:
        runs = [
            TrainingRun(
                _EvidentialLoss(network, replace(objective, weight=weight)),
                network.initialize_parameters(rng),
                rows,
                rng,
            )
            for rows, weight, rng in batch
        ]
        return [
            EvidentialModel(network, stack_draws([parameters]), objective.head, step_count=step_count)
            for parameters, step_count in train(runs, config, min_epochs=objective.anneal_epochs)
        ]

    if len(variants) == 1:
        return fit_batch(variants)
    return map_in_batches(fit_batch, variants, max_batch_size=_MAX_BATCH_SIZE)
