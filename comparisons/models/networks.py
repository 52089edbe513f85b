"""The interface between a network and the code that fits it, and the built-in multilayer perceptron."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hierarchy.numerics.arrays import Array

type Parameters = dict[str, Array]
"""Only a network interprets the keys. Draws have one more, leading axis."""


class ParameterSpec(NamedTuple):
    """One array of parameters. A weight matrix has a ``layer_index``, and an ``input_axis`` that is summed over."""

    shape: tuple[int, ...]
    prior_sd: float = 1.0
    prior_mean: float = 0.0
    layer_index: int | None = None
    input_axis: int = -1

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one factor for each input unit, which broadcasts against the weights."""
        return tuple(size if axis == self.input_axis % len(self.shape) else 1 for axis, size in enumerate(self.shape))

    @property
    def reads_hidden_units(self) -> bool:
        return bool(self.layer_index)


class Architecture(ABC):
    """A network for fixed numbers of inputs and outputs. Rows are on the last axis, which is faster on a CPU.

    The last ``constant_output_count`` outputs, such as a constant noise, are their biases alone.
    """

    input_count: int
    output_count: int
    constant_output_count: int

    @property
    @abstractmethod
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        """The last entry is a bias that is added to the outputs."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def initialize_parameters(self, rng: np.random.Generator) -> Parameters: ...

    @abstractmethod
    def __call__(self, parameters: Parameters, features: Array) -> Array:
        """Map features shaped (inputs, rows) to (outputs, rows)."""

    @abstractmethod
    def apply_with_dropout(self, parameters: Parameters, features: Array, key: Array, keep_rate: Array) -> Array:
        """Drop hidden units independently for each row."""

    @property
    def output_bias(self) -> str:
        return list(self.parameter_specs)[-1]

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(spec.shape) for spec in self.parameter_specs.values())

    @property
    def hidden_widths(self) -> list[int]:
        return [spec.shape[spec.input_axis] for spec in self.parameter_specs.values() if spec.reads_hidden_units]

    @property
    def parameter_dimensions(self) -> dict[str, list[str]]:
        """Names for the parameters' axes, where there are any."""
        return {}

    def _add_output_bias(self, outputs: Array, parameters: Parameters) -> Array:
        padded = jnp.pad(outputs, [(0, self.constant_output_count), (0, 0)]) if self.constant_output_count else outputs
        return padded + parameters[self.output_bias][:, None]


@jax.custom_jvp
def _tanh(x: Array) -> Array:
    return jnp.tanh(x)


# One multiplication, where JAX's own rule spends more on accuracy far out in the tails.
_tanh.defjvps(lambda tangent, value, _: tangent * (1 - value * value))

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": _tanh,
    "relu": jax.nn.relu,
    "softplus": jax.nn.softplus,
    "silu": jax.nn.silu,
}

LINEAR_MODEL = "a linear model"


@jax.tree_util.register_static
@dataclass(frozen=True)
class MultilayerPerceptron(Architecture):
    input_count: int
    hidden: tuple[int, ...]
    output_count: int
    activation: str
    constant_output_count: int = 0

    @property
    def layer_names(self) -> list[tuple[str, str]]:
        """The keys of each layer's weights, shaped (units, fan-in), and of its bias."""
        return [(f"weights_{index}", f"bias_{index}") for index in range(len(self.hidden) + 1)]

    @property
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        specs, widths = {}, (self.input_count, *self.hidden, self.output_count)
        for index, ((weights, bias), (fan_in, units)) in enumerate(
            zip(self.layer_names, pairwise(widths), strict=True)
        ):
            varying_units = units - self.constant_output_count * (index == len(self.hidden))
            specs[weights] = ParameterSpec((varying_units, fan_in), fan_in**-0.5, layer_index=index)
            specs[bias] = ParameterSpec((units,))
        return specs

    @property
    def parameter_dimensions(self) -> dict[str, list[str]]:
        dimensions: dict[str, list[str]] = {}
        for index, (weights, bias) in enumerate(self.layer_names):
            units = f"layer_{index + 1}"
            has_constant_outputs = self.constant_output_count and bias == self.output_bias
            dimensions |= {
                weights: ["varying_output" if has_constant_outputs else units, f"layer_{index}"],
                bias: [units],
            }
        return dimensions

    @property
    def description(self) -> str:
        widths = " + ".join(map(str, self.hidden))
        return f"a network of {widths} hidden {self.activation} units" if widths else LINEAR_MODEL

    def initialize_parameters(self, rng: np.random.Generator) -> Parameters:
        sds = {bias: 0.5 for _, bias in self.layer_names} | {self.output_bias: 0}
        return {
            name: rng.standard_normal(spec.shape, np.float32) * sds.get(name, spec.prior_sd)
            for name, spec in self.parameter_specs.items()
        }

    def __call__(self, parameters: Parameters, features: Array) -> Array:
        return self._apply(parameters, features, lambda _, values: values)

    def apply_with_dropout(self, parameters: Parameters, features: Array, key: Array, keep_rate: Array) -> Array:
        def drop_units(index: int, values: Array) -> Array:
            return values * (jax.random.bernoulli(jax.random.fold_in(key, index), keep_rate, values.shape) / keep_rate)

        return self._apply(parameters, features, drop_units)

    def _apply(self, parameters: Parameters, values: Array, after_layer: Callable[[int, Array], Array]) -> Array:
        *hidden_layers, (output_weights, _) = self.layer_names
        for index, (weights, bias) in enumerate(hidden_layers):
            values = _multiply(parameters[weights], values) + parameters[bias][:, None]
            values = after_layer(index, ACTIVATIONS[self.activation](values))
        return self._add_output_bias(_multiply(parameters[output_weights], values), parameters)


def _multiply(weights: Array, values: Array) -> Array:
    """A GPU would otherwise keep three digits, which is too few for a target with little noise."""
    return jnp.matmul(weights, values, precision="highest")
