"""The choice of a network, before its inputs and outputs are known."""

from typing import Any, NamedTuple

import numpy as np

from comparisons.errors import validate_choice, validate_integer
from comparisons.models.networks import ACTIVATIONS, Architecture, MultilayerPerceptron
from comparisons.models.user_network import UserNetwork


class NetworkConfig(NamedTuple):
    """A ``network`` replaces the perceptron that ``hidden`` and ``activation`` describe."""

    hidden: Any = (50,)
    activation: str = "tanh"
    network: Any = None
    noise: str = "input"  # of a regression reference

    def build(self, input_count: int, output_count: int, *, constant_output_count: int = 0) -> Architecture:
        if self.network is not None:
            return UserNetwork(self.network, input_count, output_count, constant_output_count)
        validate_choice("activation", self.activation, ACTIVATIONS)
        hidden = tuple(validate_integer("hidden", width) for width in np.ravel(self.hidden).tolist())
        return MultilayerPerceptron(input_count, hidden, output_count, self.activation, constant_output_count)
