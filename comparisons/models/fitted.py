"""What a fit returns: an immutable model that maps encoded features to distributions of the standardised target."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from jax.tree_util import Partial

from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.forward import compute_outputs, count_draws
from comparisons.models.heads import MIXTURE_COMPONENT_COUNT, STUDENT_HEADS, StudentFamily
from comparisons.models.likelihoods import Likelihood
from comparisons.models.networks import LINEAR_MODEL, Architecture, Parameters
from hierarchy import CategoricalDraws, Distribution, NormalDraws, NormalInverseGamma


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ABC):
    """A field is ``None`` where it does not apply to the method."""

    step_count: int | None = None
    resampling: str | None = None  # how refits' rows were drawn, in words
    diagnostics: ConvergenceDiagnostics | None = None
    indexes_columns: bool = False  # whether the user's code selects features by position
    approximation: str | None = None  # a sentence, if `predict` only approximates the model's own predictive

    holds_training_inputs: ClassVar[bool] = False

    @abstractmethod
    def predict(self, features: Any) -> Distribution: ...

    @property
    def draw_count(self) -> int:
        """The draws in each row's prediction."""
        return 1

    @property
    def architecture(self) -> str | None:
        """The model whose uncertainty this one expresses, in words, or ``None`` if that is not known."""
        return None

    def describe(self) -> dict[str, Any]:
        """Return what a result's summary shows of the fit."""
        fields = {"kind": self.resampling, "steps": self.step_count, "architecture": self.architecture}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True, eq=False)
class NetworkModel(FittedModel):
    network: Architecture
    parameters: Parameters  # with a leading axis of draws

    @property
    def draw_count(self) -> int:
        return count_draws(self.parameters)

    @property
    def architecture(self) -> str | None:
        return self.network.description

    def compute_outputs(self, features: np.ndarray) -> np.ndarray:
        return compute_outputs(self.network, self.parameters, features)


@dataclass(frozen=True, eq=False)
class NetworkDraws(NetworkModel):
    """Copies of an ordinary network: refits, an ensemble, or dropout masks."""

    likelihood: Likelihood

    def predict(self, features: np.ndarray) -> Distribution:
        return self.likelihood.build_draws(self.compute_outputs(features))


@dataclass(frozen=True, eq=False)
class EvidentialModel(NetworkModel):
    head: Partial

    def predict(self, features: np.ndarray) -> Distribution:
        return self.head(self.compute_outputs(features)[:, 0].astype(np.float64))


@dataclass(frozen=True, eq=False)
class DistilledModel(NetworkModel):
    """``diagnostics`` are the teacher's."""

    family: StudentFamily
    agreement: dict[str, float]
    teacher_architecture: str | None = None

    @property
    def architecture(self) -> str | None:
        return self.teacher_architecture

    @property
    def draw_count(self) -> int:
        return MIXTURE_COMPONENT_COUNT if self.family == "mixture" else 1

    def predict(self, features: np.ndarray) -> Distribution:
        return STUDENT_HEADS[self.family].build(self.compute_outputs(features)[:, 0].astype(np.float64))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"agreement": self.agreement, "family": self.family}


def append_intercept(features: np.ndarray) -> np.ndarray:
    return np.column_stack([features, np.ones(len(features))])


@dataclass(frozen=True, eq=False)
class LinearModel(FittedModel):
    coefficients: np.ndarray  # (inputs + 1,), or (classes, inputs + 1); the intercept is last
    noise_variance: float | None = None  # None for classes

    def predict(self, features: np.ndarray) -> Distribution:
        outputs = (append_intercept(features) @ self.coefficients.T)[:, None]
        if self.noise_variance is None:
            return CategoricalDraws.from_logits(outputs)
        return NormalDraws(outputs, self.noise_variance)


@dataclass(frozen=True, eq=False)
class ConjugateModel(FittedModel):
    coefficients: np.ndarray
    covariance: np.ndarray  # of the coefficients, over the noise variance
    alpha: float
    beta: float

    @property
    def architecture(self) -> str:
        return LINEAR_MODEL

    def predict(self, features: np.ndarray) -> Distribution:
        inputs = append_intercept(features)
        nu = 1 / np.vecdot(inputs @ self.covariance, inputs)
        return NormalInverseGamma(inputs @ self.coefficients, nu, self.alpha, self.beta)
