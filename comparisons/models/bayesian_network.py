"""The Bayesian network, written once as a NumPyro model. Every sampler and approximation reads it from here."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
lazy import numpyro
lazy from numpyro import distributions as dist
lazy from numpyro import handlers
lazy from numpyro.infer.util import log_density

from comparisons.models.likelihoods import Likelihood
from comparisons.models.networks import Architecture, Parameters, ParameterSpec
from comparisons.runtime.compilation import jit_compile
from hierarchy.numerics.arrays import Array
lazy from hierarchy.models import HANDLER_LOCK

PRIORS = ("fan_in", "learned", "hierarchical")
NOISES = ("input", "constant")

type Latents = dict[str, Array]
"""A value for each of the model's sample sites. All are standard normal under the prior."""


def _sample_standard_normal(name: str, *shape: int) -> Array:
    return numpyro.sample(name, dist.Normal().expand(shape).to_event())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BayesianNetwork:
    """Weights are Normal(0, scale²/fan-in), hidden biases Normal(0, scale²) and output biases Normal(0, 1).

    The ``learned`` prior multiplies these sds by LogNormal(0, 1) factors: one for each input, one for each
    later layer's weights and one for each hidden layer's biases. Under the ``hierarchical`` prior, ``network`` is a
    ``WideNetwork``, which holds the scales that were chosen.

    ``noise`` concerns regression: the log sd is an output like the mean (``input``), or that output's bias
    alone (``constant``), or it is known.
    """

    network: Architecture
    likelihood: Likelihood
    scale: float = 1.0
    prior: str = field(default="fan_in", metadata={"static": True})
    noise: str | float = field(default="input", metadata={"static": True})

    def __call__(self, features: Array, targets: Array | None = None, weights: Array = 1.0) -> None:
        """Simulate or condition on targets, for features shaped (inputs, rows)."""
        self.observe(self.sample_parameters(), features, targets, weights)

    def sample_parameters(self) -> Parameters:
        *specs, (bias_name, _) = self.network.parameter_specs.items()
        parameters = {name: self._sample_parameter(name, spec) for name, spec in specs}
        bias = _sample_standard_normal(bias_name, len(self.sampled_outputs))
        return parameters | {
            bias_name: bias if isinstance(self.noise, str) else jnp.insert(bias, 1, math.log(self.noise))
        }

    @property
    def sampled_outputs(self) -> list[int]:
        """The outputs whose bias is a latent: all but a known noise."""
        return [index for index in range(self.network.output_count) if index != 1 or isinstance(self.noise, str)]

    def observe(self, parameters: Parameters, features: Array, targets: Array | None, weights: Array) -> None:
        outputs = self.network(parameters, features)
        with numpyro.plate("rows", features.shape[1]), handlers.scale(scale=weights):
            numpyro.sample("target", self.likelihood.build_observation(outputs), obs=targets)

    def _sample_parameter(self, name: str, spec: ParameterSpec) -> Array:
        sd: Array = self.scale * spec.prior_sd
        if self.prior == "learned":
            shape = spec.input_shape if spec.layer_index == 0 else ()
            sd = sd * jnp.exp(_sample_standard_normal(f"log_scale_{name}", math.prod(shape))).reshape(shape)
        deviation = sd * _sample_standard_normal(name, *spec.shape)
        return deviation + spec.prior_mean if spec.prior_mean else deviation

    def is_scaled(self, site: str) -> bool:
        """Whether ``scale`` multiplies this latent. The others are the output bias and any learned scales."""
        return site in self.network.parameter_specs and site != self.network.output_bias

    @cached_property
    def latent_shapes(self) -> dict[str, tuple[int, ...]]:
        def sample_sites() -> Latents:
            trace = handlers.trace(handlers.seed(self.sample_parameters, 0)).get_trace()
            return {name: site["value"] for name, site in trace.items()}

        with HANDLER_LOCK, handlers.block():
            return {name: value.shape for name, value in jax.eval_shape(sample_sites).items()}

    def sample_prior_latents(self, rng: np.random.Generator, *draws: int) -> Latents:
        return {name: rng.standard_normal((*draws, *shape), np.float32) for name, shape in self.latent_shapes.items()}

    def initialize_latents(self, rng: np.random.Generator) -> Latents:
        """Return a shrunken draw of the prior, with any learned scales at 1."""
        specs = self.network.parameter_specs
        return {name: value * (0.7 if name in specs else 0) for name, value in self.sample_prior_latents(rng).items()}

    def compute_parameters(self, latents: Latents) -> Parameters:
        with HANDLER_LOCK:
            return handlers.substitute(self.sample_parameters, latents)()

    def compute_parameter_draws(self, latents: Latents) -> Parameters:
        """``compute_parameters`` for latents that have a leading axis of draws."""
        return jax.device_get(_compute_parameter_draws(self, latents))

    def log_prior(self, latents: Latents) -> Array:
        with HANDLER_LOCK:
            return log_density(self.sample_parameters, (), {}, latents)[0]

    def log_likelihood(self, parameters: Parameters, features: Array, targets: Array, weights: Array) -> Array:
        with HANDLER_LOCK:
            return log_density(self.observe, (parameters, features, targets, weights), {}, {})[0]


@jit_compile
def _compute_parameter_draws(model: BayesianNetwork, latents: Latents) -> Parameters:
    return jax.vmap(model.compute_parameters)(latents)
