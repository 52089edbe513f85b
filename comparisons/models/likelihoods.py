"""What an ordinary network's outputs say about the target."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
lazy from numpyro import distributions as dist
lazy from scipy.special import log_softmax, softmax

from hierarchy import CategoricalDraws, NormalDraws, StudentDraws
from hierarchy.numerics.arrays import Array, namespace

_MAX_LOG_SD = 40  # float32 holds the variance up to here
_MAX_DISCRETE_VALUES = 50
_MEDIAN_EXCESS_DEGREES, _MAX_LOG_EXCESS = 4.0, 6.0


@jax.tree_util.register_static
@dataclass(frozen=True)
class Softmax:
    """One logit for each class."""

    output_count: int
    constant_output_count: ClassVar[int] = 0

    def build_observation(self, outputs: Array) -> dist.Distribution:
        """Return the distribution of each row's target, from outputs shaped (outputs, rows)."""
        return dist.Categorical(logits=jnp.moveaxis(outputs, 0, -1), validate_args=False)

    def build_draws(self, outputs: np.ndarray) -> CategoricalDraws:
        """Return the prediction made by outputs shaped (rows, draws, outputs)."""
        return CategoricalDraws.from_logits(outputs)

    def compute_fisher_diagonal(self, outputs: np.ndarray) -> np.ndarray:
        """Return the diagonal of the Fisher information about outputs shaped (..., outputs)."""
        probs = softmax(outputs, axis=-1)
        return probs * (1 - probs)

    def compute_fisher_matrix(self, outputs: np.ndarray) -> np.ndarray:
        probs = softmax(outputs, axis=-1)
        return probs[..., None] * (np.eye(self.output_count) - probs[..., None, :])

    def select_monitored(self, outputs: np.ndarray) -> np.ndarray:
        """Return the log probabilities of two classes for each row, in rotation, so that every class is monitored."""
        rows = np.arange(len(outputs))
        classes = np.stack([rows, rows + 1], axis=1)[:, : self.output_count - 1] % self.output_count
        return np.take_along_axis(log_softmax(outputs, axis=-1), classes[:, None, :], axis=-1)


@dataclass(frozen=True)
class NoiseModel:
    """The first two outputs are the mean and the log of the noise sd. Any ``floor`` is added to that in quadrature."""

    floor: float | None = None

    def select_monitored(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def _compute_sd(self, outputs: Array) -> Array:
        sd = jnp.exp(outputs[1])
        return sd if self.floor is None else jnp.sqrt(sd**2 + self.floor**2)

    def _compute_variance(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(2 * outputs[..., 1].clip(-_MAX_LOG_SD, _MAX_LOG_SD)) + float(self.floor or 0) ** 2


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian(NoiseModel):
    name: ClassVar[Literal["gaussian"]] = "gaussian"
    output_count: ClassVar[int] = 2
    constant_output_count: ClassVar[int] = 0  # the last outputs, which never vary with the input

    @classmethod
    def from_targets(cls, targets: np.ndarray, row_count: float) -> Self:
        """Set a floor if the targets are grades or counts that take few values.

        A Gaussian can otherwise gain without limit by shrinking onto a repeated value. At the floor, its
        density times the gap between values is 1, so no value gets more than certainty.
        """
        values = np.unique(targets)
        if not 1 < len(values) <= min(_MAX_DISCRETE_VALUES, row_count / 4):
            return cls()
        return cls(float(np.diff(values).min() / np.sqrt(2 * np.pi)))

    def build_observation(self, outputs: Array) -> dist.Distribution:
        return dist.Normal(outputs[0], self._compute_sd(outputs), validate_args=False)

    def build_draws(self, outputs: np.ndarray) -> NormalDraws:
        return NormalDraws(outputs[..., 0], self._compute_variance(outputs))

    def compute_fisher_diagonal(self, outputs: np.ndarray) -> np.ndarray:
        return np.stack([1 / self._compute_variance(outputs), np.full(outputs.shape[:-1], 2)], axis=-1)

    def compute_fisher_matrix(self, outputs: np.ndarray) -> np.ndarray:
        fraction = np.exp(2 * outputs[..., 1]) / self._compute_variance(outputs)  # of the variance, above the floor
        return (
            self.compute_fisher_diagonal(outputs)[..., None]
            * np.stack([fraction**0, fraction**2], axis=-1)[..., None]
            * np.eye(2)
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StudentT(NoiseModel):
    """A third output t, the same for all rows, gives 2 + 4 exp(t) degrees of freedom: 2.6 to 30 under the prior."""

    name: ClassVar[Literal["student_t"]] = "student_t"
    output_count: ClassVar[int] = 3
    constant_output_count: ClassVar[int] = 1

    def build_observation(self, outputs: Array) -> dist.Distribution:
        excess = _compute_excess_degrees(outputs[2, ..., :1])  # of one row, since its gamma functions are slow
        scale = self._compute_sd(outputs) * jnp.sqrt(excess / (2 + excess))
        return dist.StudentT(2 + excess, outputs[0], scale, validate_args=False)

    def build_draws(self, outputs: np.ndarray) -> StudentDraws:
        return StudentDraws(
            outputs[..., 0], self._compute_variance(outputs), 2 + _compute_excess_degrees(outputs[..., 2])
        )

    def compute_fisher_diagonal(self, outputs: np.ndarray) -> np.ndarray:
        """The last entry counts only the third output's effect on the scale."""
        degrees = 2 + (excess := _compute_excess_degrees(outputs[..., 2]))
        for_mean = (degrees + 1) / (degrees + 3) * degrees / excess / self._compute_variance(outputs)
        for_log_sd = 2 * degrees / (degrees + 3)
        return np.stack([for_mean, for_log_sd, for_log_sd / degrees**2], axis=-1)


def _compute_excess_degrees(output: Array) -> Array:
    return _MEDIAN_EXCESS_DEGREES * namespace(output).exp(output.clip(-_MAX_LOG_EXCESS, _MAX_LOG_EXCESS))


type Likelihood = Softmax | Gaussian | StudentT

NOISE_MODELS: dict[str, type[Gaussian | StudentT]] = {"gaussian": Gaussian, "student_t": StudentT}
