"""The domain of the inputs that a model was trained on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class InputDomain:
    """The encoded inputs that lie in both a box and a ball."""

    low: np.ndarray
    high: np.ndarray
    radius: float

    @classmethod
    def from_inputs(cls, inputs: np.ndarray) -> InputDomain:
        return cls(inputs.min(axis=0), inputs.max(axis=0), float(np.linalg.norm(inputs, axis=1).max()))

    def extend(self, inputs: np.ndarray) -> InputDomain:
        """Include these as well, except the outermost, which are too sparse to learn from."""
        low, high = np.quantile(inputs, [0.001, 0.999], axis=0)
        radius = float(np.quantile(np.linalg.norm(inputs, axis=1), 0.995))
        return InputDomain(np.minimum(low, self.low), np.maximum(high, self.high), max(radius, self.radius))

    def excludes(self, inputs: np.ndarray) -> np.ndarray:
        is_outside_box = ((inputs < self.low) | (inputs > self.high)).any(axis=1)
        return is_outside_box | (np.vecdot(inputs, inputs) > self.radius**2 * 1.0001)
