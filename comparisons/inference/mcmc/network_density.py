"""The Bayesian network's log density, in the coordinates in which chains move."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from comparisons.data.rows import EncodedDataset
from comparisons.inference.mcmc.chain import Draws, Point, unflatten_latents
from comparisons.inference.mcmc.coordinates import Coordinates, fit_wide_layer, select_coordinates
from comparisons.inference.mcmc.langevin import ChainStart
from comparisons.inference.mode import find_posterior_mode
from comparisons.models.bayesian_network import BayesianNetwork, Latents
from comparisons.models.forward import pad_rows, stack_draws
from comparisons.models.likelihoods import Softmax
from comparisons.models.networks import Parameters
from comparisons.models.wide_network import WideNetwork
from comparisons.runtime.compilation import is_accelerated
from hierarchy.numerics.arrays import Array

CHUNK_ROWS = 272
"""Rows in one pass on a CPU. A pass stays in the cache, and their number is not compiled in. A GPU takes one pass.
A power of two would make the rows of a matrix collide in the cache."""

_STIFF_SCALE = 0.1


class NetworkDensity(NamedTuple):
    model: BayesianNetwork
    features: Array  # (capacity, inputs, CHUNK_ROWS)
    targets: Array  # (capacity, CHUNK_ROWS)
    weights: Array  # (capacity, CHUNK_ROWS), 0 for padding
    chunk_count: Array  # that hold rows

    @classmethod
    def from_rows(cls, model: BayesianNetwork, rows: EncodedDataset) -> Self:
        """The capacity grows eightfold at a time, so tables of very different lengths share one compilation."""
        if is_accelerated():
            length, chunk_count, capacity = CHUNK_ROWS * math.ceil(rows.size / CHUNK_ROWS), 1, 1
        else:
            length, chunk_count, capacity = CHUNK_ROWS, math.ceil(rows.size / CHUNK_ROWS), 8
        while capacity < chunk_count:
            capacity *= 8
        features, targets, weights = (
            pad_rows(part, capacity * length).reshape(capacity, length, *part.shape[1:]) for part in rows.arrays
        )
        return jax.device_put(cls(model, features.swapaxes(1, 2), targets, weights.astype(np.float32), chunk_count))

    def find_start(self, rows: EncodedDataset, rng: np.random.Generator) -> ChainStart:
        """Start at a mode. Until gradients show how stiff the output bias and learned scales are, assume the worst."""
        model = self.model
        coordinates, tuning_rows = select_coordinates(model, rows, rng)
        if isinstance(model.network, WideNetwork) and not isinstance(model.likelihood, Softmax):
            mode = fit_wide_layer(model, tuning_rows, rng)
        else:
            mode = find_posterior_mode(model, rows, rng)
        draw = Draws(model.compute_parameter_draws(stack_draws([mode])), self.flatten(mode)[None], None, None)
        return ChainStart(draw, np.where(self.is_scaled, 1, _STIFF_SCALE), Partial(coordinates.fit, model, tuning_rows))

    @property
    def is_scaled(self) -> np.ndarray:
        """Whether the prior's scale multiplies each flattened latent."""
        shapes = self.model.latent_shapes
        return self.flatten({name: np.full(shape, self.model.is_scaled(name)) for name, shape in shapes.items()})

    def flatten(self, latents: Latents) -> Array:
        return np.concatenate([np.ravel(latents[name]) for name in self.model.latent_shapes])

    def compute_position(self, coordinates: Coordinates, latents: Array) -> Array:
        return self._transform(coordinates.encode, latents) / coordinates.scale

    def evaluate(self, coordinates: Coordinates, position: Array) -> Point:
        def evaluate_prior(position: Array) -> tuple[tuple[Array, Parameters], Array]:
            flat = self._transform(coordinates.decode, position * coordinates.scale)
            latents = unflatten_latents(flat, self.model.latent_shapes)
            return (self.model.log_prior(latents), self.model.compute_parameters(latents)), flat

        traced: Any = jax.vjp(evaluate_prior, position, has_aux=True)
        (log_prior, parameters), pull_back, latents = traced

        def add_chunk(chunk: Array, total: tuple[Array, Parameters]) -> tuple[Array, Parameters]:
            rows = self.features[chunk], self.targets[chunk], self.weights[chunk]
            return jax.tree.map(jnp.add, total, jax.value_and_grad(self.model.log_likelihood)(parameters, *rows))

        zeros = jax.tree.map(jnp.zeros_like, (log_prior, parameters))
        chunk_count = 1 if len(self.features) == 1 else self.chunk_count
        log_likelihood, gradient = jax.lax.fori_loop(0, chunk_count, add_chunk, zeros)
        (gradient,) = pull_back((jnp.ones_like(log_prior), gradient))
        return Point(-log_prior - log_likelihood, -gradient, latents, parameters)

    def build_zero_point(self, position: Array) -> Point:
        parameters = jax.tree.map(
            jnp.zeros_like, self.model.compute_parameters(unflatten_latents(position, self.model.latent_shapes))
        )
        return Point(jnp.zeros_like(position[0]), jnp.zeros_like(position), jnp.zeros_like(position), parameters)

    def _transform(self, transform: Callable[[BayesianNetwork, Latents], Latents], flat: Array) -> Array:
        latents = transform(self.model, unflatten_latents(flat, self.model.latent_shapes))
        return jnp.concatenate([latents[name].ravel() for name in self.model.latent_shapes])
