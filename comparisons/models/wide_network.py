"""The hierarchical prior's model: a network, plus a wide layer of fixed units whose output weights are sampled too."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from comparisons.models.networks import Architecture, Parameters, ParameterSpec
from hierarchy.numerics.arrays import Array

COEFFICIENTS = "wide_coefficients"

_BLOCK_ROWS = 512
MAX_VECTOR_PRODUCT_COUNT = 4  # up to which those are faster than one matrix product
UNIT_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sine": np.sin,
    "tanh": np.tanh,
    "ramp": lambda value: (value + np.sqrt(value * value + 1) - 1) / 2,
}


@dataclass(frozen=True)
class FixedUnits:
    activation: Literal["sine", "tanh", "ramp"]
    weights: np.ndarray  # (inputs, units)
    biases: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return UNIT_ACTIVATIONS[self.activation](features @ self.weights + self.biases)


class WideLayer(NamedTuple):
    """Maps encoded features to the inputs of a ``WideNetwork``: the features rescaled, and then the basis functions."""

    input_scales: np.ndarray
    units: list[FixedUnits]
    projection: np.ndarray  # (units, basis functions)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        input_count = len(self.input_scales)
        inputs = np.empty((len(features), input_count + self.projection.shape[1]), np.float32)
        inputs[:, :input_count] = features * self.input_scales
        for start in range(0, len(features), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            inputs[rows, input_count:] = np.hstack([group(features[rows]) for group in self.units]) @ self.projection
        return inputs


def expand_features(layer: WideLayer | None, features: np.ndarray) -> np.ndarray:
    return features if layer is None else layer(features)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WideNetwork(Architecture):
    """outputs = ``offsets`` + bias + ``network_scales`` · network + ``basis_scales`` · (coefficients @ basis).

    Each of those arrays has one value for each output.
    """

    network: Architecture
    offsets: Array
    network_scales: Array
    basis_scales: Array
    basis_count: int = field(metadata={"static": True})

    @property
    def input_count(self) -> int:  # type: ignore[override]
        return self.network.input_count + self.basis_count

    @property
    def output_count(self) -> int:  # type: ignore[override]
        return self.network.output_count

    @property
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        return {COEFFICIENTS: ParameterSpec((self.output_count, self.basis_count))} | self.network.parameter_specs

    @property
    def parameter_dimensions(self) -> dict[str, list[str]]:
        return self.network.parameter_dimensions | {COEFFICIENTS: ["output", "basis_function"]}

    @property
    def description(self) -> str:
        """The wide layer belongs to the prior, so a method with this network has the reference's architecture."""
        return self.network.description

    def initialize_parameters(self, rng: np.random.Generator) -> Parameters:
        coefficients = np.zeros(self.parameter_specs[COEFFICIENTS].shape, np.float32)
        return {COEFFICIENTS: coefficients} | self.network.initialize_parameters(rng)

    def __call__(self, parameters: Parameters, features: Array) -> Array:
        # Zeros for the network's inputs cost less than a copy of the basis functions' values.
        coefficients = jnp.pad(
            self.basis_scales[:, None] * parameters[COEFFICIENTS], [(0, 0), (self.network.input_count, 0)]
        )
        if self.output_count <= MAX_VECTOR_PRODUCT_COUNT:
            linear = jnp.stack([vector @ features for vector in coefficients])
        else:
            linear = jnp.matmul(coefficients, features, precision="highest")
        constants = self.offsets + parameters[self.output_bias]
        return self.apply_network(parameters, features[: self.network.input_count]) + linear + constants[:, None]

    def apply_draws(self, draws: Parameters, features: Array) -> Array:
        """Map features shaped (rows, inputs) to (draws, outputs, rows), with one matrix product for the wide layer."""
        inputs, basis = jnp.split(features.T, [self.network.input_count])
        linear = jnp.matmul(self.basis_scales[:, None] * draws[COEFFICIENTS], basis, precision="highest")
        constants = self.offsets + draws[self.output_bias]
        return (
            jax.lax.map(lambda parameters: self.apply_network(parameters, inputs), draws)
            + linear
            + constants[..., None]
        )

    def apply_network(self, parameters: Parameters, features: Array) -> Array:
        """Return the network's term alone, from the rescaled features."""
        unbiased = parameters | {self.output_bias: jnp.zeros_like(parameters[self.output_bias])}
        return self.network_scales[:, None] * self.network(unbiased, features)

    def apply_with_dropout(self, parameters: Parameters, features: Array, key: Array, keep_rate: Array) -> Array:
        raise NotImplementedError("Dropout has no prior, and so no wide layer.")
