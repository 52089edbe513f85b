"""Mean-field stochastic variational inference on the Bayesian network's own model."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import Trace_ELBO

from comparisons.data.rows import EncodedDataset
from comparisons.inference.training import Batch, OptimizerConfig, TrainingRun, train
from comparisons.models.bayesian_network import BayesianNetwork, Latents
from comparisons.models.posteriors import NetworkPosterior
from hierarchy.models import HANDLER_LOCK
from hierarchy.numerics.arrays import Array

_INITIAL_LOG_SD = -3.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _NegativeElbo:
    model: BayesianNetwork
    total_weight: float

    def __call__(self, parameters: tuple[Latents, Latents], batch: Batch) -> Array:
        means, log_sds = parameters

        def guide(*_: Array) -> None:
            for name in self.model.latent_shapes:
                numpyro.sample(name, dist.Normal(means[name], jnp.exp(log_sds[name])).to_event())

        rows = batch.features, batch.targets, self.total_weight / len(batch.targets)
        with HANDLER_LOCK:
            return Trace_ELBO().loss(batch.key, {}, self.model, guide, *rows) / self.total_weight


def fit_variational(
    model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator, config: OptimizerConfig, draw_count: int
) -> NetworkPosterior:
    means = model.initialize_latents(rng)
    log_sds = {name: np.full_like(value, _INITIAL_LOG_SD) for name, value in means.items()}
    loss = _NegativeElbo(model, float(rows.weights.sum()))
    [((means, log_sds), _)] = train([TrainingRun(loss, (means, log_sds), rows, rng)], config)
    noise = model.sample_prior_latents(rng, draw_count)
    latents = {name: means[name] + np.exp(log_sds[name]) * noise[name] for name in noise}
    return NetworkPosterior(model=model, likelihood=model.likelihood, parameters=model.compute_parameter_draws(latents))
