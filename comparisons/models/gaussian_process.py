"""A Gaussian process with a Matérn-5/2 kernel that has one length scale for each input (ARD)."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_expit, ndtri
lazy from scipy.linalg import solve_triangular
lazy from scipy.stats import qmc

from comparisons.models.fitted import FittedModel
from hierarchy import CategoricalDraws, Distribution, NormalInverseGamma

_DRAW_COUNT = 512
_BLOCK_ROWS = 2048
_MIN_VARIANCE = 1e-14  # relative to the prior's


class MaternKernel(NamedTuple):
    """k = ``variance`` · (1 + r + r²/3) exp(−r) + ``offset_variance``, where r = √5 ‖(x − x′)/``length_scales``‖."""

    length_scales: np.ndarray
    variance: float
    offset_variance: float

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self.compute_covariance(self.compute_distances(first, second))

    @property
    def prior_variance(self) -> float:
        return self.variance + self.offset_variance

    def scale_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return inputs * (5**0.5 / self.length_scales)

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first, second = self.scale_inputs(first), self.scale_inputs(second)
        squares = first @ (-2 * second.T)
        squares += np.vecdot(first, first)[:, None]
        squares += np.vecdot(second, second)
        return np.sqrt(squares.clip(0, out=squares), out=squares)

    def compute_covariance(self, distances: np.ndarray) -> np.ndarray:
        covariance = distances + 3  # in place from here on: the matrix is large
        covariance *= distances
        covariance += 3
        covariance *= np.exp(math.log(self.variance / 3) - distances)
        covariance += self.offset_variance
        return covariance


class InducingBasis(NamedTuple):
    """Functions whose coefficients are standard normal under the prior, and that span it at the inducing ``inputs``."""

    kernel: MaternKernel
    inputs: np.ndarray
    cholesky: np.ndarray  # lower triangular, of the kernel at `inputs`

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return the functions' values, shaped (functions, rows)."""
        return solve_triangular(self.cholesky, self.kernel(self.inputs, features), lower=True, check_finite=False)


@dataclass(frozen=True, eq=False)
class GaussianProcessModel(FittedModel):
    """It has one latent function for regression or for two classes, and otherwise one for each class."""

    basis: InducingBasis
    coefficients: np.ndarray  # (latent functions, basis functions)
    precision_factors: np.ndarray  # the lower Cholesky factor of each latent function's posterior precision
    noise_variance: float | None  # None for classes
    row_count: float  # the total weight of the training rows
    variance_inflation: float = 1.0
    holds_training_inputs: ClassVar[bool] = True

    @property
    def draw_count(self) -> int:
        return _DRAW_COUNT if self.noise_variance is None else 1

    @property
    def architecture(self) -> str:
        return "a Gaussian process"

    def compute_latent_moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance, each shaped (rows, latent functions)."""
        means, variances, prior_variance = [], [], self.basis.kernel.prior_variance
        for start in range(0, len(features), _BLOCK_ROWS):
            values = self.basis(features[start : start + _BLOCK_ROWS])
            outside_basis = (prior_variance - (values**2).sum(axis=0)).clip(_MIN_VARIANCE * prior_variance)
            whitened = (
                solve_triangular(each, values, lower=True, check_finite=False) for each in self.precision_factors
            )
            means.append(self.coefficients @ values)
            variances.append([outside_basis + (each**2).sum(axis=0) for each in whitened])
        return np.hstack(means).T, np.hstack(variances).T

    def predict(self, features: np.ndarray) -> Distribution:
        mean, variance = self.compute_latent_moments(features)
        if self.noise_variance is not None:
            # Integrating out the common scale of signal and noise gives a NIG with one degree of freedom for each row.
            excess = self.row_count / 2
            nu = self.noise_variance / variance[:, 0]
            return NormalInverseGamma.from_excess(mean[:, 0], nu, excess, excess * self.noise_variance)
        scores = ndtri(qmc.Sobol(mean.shape[1], rng=0).random(_DRAW_COUNT).clip(1e-9, 1 - 1e-9))
        latent = mean[:, None] + np.sqrt(variance)[:, None] * scores
        is_binary = mean.shape[1] == 1
        return CategoricalDraws.from_logits(
            np.concatenate([0 * latent, latent], -1) if is_binary else log_expit(latent)
        )
