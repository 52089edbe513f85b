"""The normal–inverse-gamma–Gaussian hierarchy in closed form."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hierarchy import validation
from hierarchy.distributions.regression import RealDistribution
from hierarchy.numerics import student, univariate
from hierarchy.numerics.arrays import Array, as_float_arrays, broadcast_floats, namespace, where
from hierarchy.numerics.gamma import (
    LOG_TWO_PI,
    digamma_remainder,
    gamma_divergence,
    log_gamma_remainder,
    log_gap,
)
lazy from hierarchy import models


class _StudentAtPoint(NamedTuple):
    """A Student-t with 2α degrees of freedom and scale width/√(2α), and a point at which to evaluate it."""

    center: Array
    width: Array
    alpha: Array
    point: Array

    @property
    def z(self) -> Array:
        return (self.point - self.center) / self.width

    @property
    def log_density(self) -> Array:
        return student.log_density(self.z, self.alpha) - namespace(self.width).log(self.width)

    @property
    def cdf(self) -> Array:
        return student.cdf(self.z, self.alpha)

    @property
    def quantile(self) -> Array:
        degrees_of_freedom = 2 * self.alpha
        return self.center + self.width / degrees_of_freedom**0.5 * univariate.student_quantile(
            self.point, degrees_of_freedom
        )


class NormalInverseGamma(RealDistribution, builtin=True):
    """σ² ~ InverseGamma(α, β), μ ~ Normal(γ, σ²/ν) and y ~ Normal(μ, σ²) (Amini et al. 2020).

    The parameters broadcast to the batch shape. ν, α and β are positive; the variances need α > 1.

    >>> n = NormalInverseGamma(gamma=0, nu=2, alpha=3, beta=4)
    >>> print(n.aleatoric_variance, n.epistemic_variance, n.total_variance)
    2.0 1.0 3.0
    """

    gamma: Array
    nu: Array
    beta: Array
    # α is stored as given, either itself or as α − 1, because neither can be recovered from the other.
    _shape: Array
    _shape_offset: int
    _parameter_names = ("gamma", "nu", "_shape", "beta")
    _constant_names = ("_shape_offset",)

    def __init__(self, gamma: Array, nu: Array, alpha: Array, beta: Array) -> None:
        self._set_fields(*_validate_parameters(gamma, nu=nu, alpha=alpha, beta=beta), 0)

    @classmethod
    def from_excess(cls, gamma: Array, nu: Array, excess: Array, beta: Array) -> Self:
        """Build from ``excess`` = α − 1 > 0, which is stored separately so that it never rounds to zero.

        >>> print(NormalInverseGamma.from_excess(0, 1, 2.0**-70, 1).aleatoric_variance == 2.0**70)
        True
        """
        return cls._from_fields(*_validate_parameters(gamma, nu=nu, excess=excess, beta=beta), 1)

    def __repr__(self) -> str:
        constructor, shape = (".from_excess", "excess") if self._shape_offset else ("", "alpha")
        fields = f"gamma={self.gamma!r}, nu={self.nu!r}, {shape}={self._shape!r}, beta={self.beta!r}"
        return f"NormalInverseGamma{constructor}({fields})"

    @property
    def alpha(self) -> Array:
        return as_float_arrays(self._shape)[0] + self._shape_offset

    @property
    def excess(self) -> Array:
        """α − 1."""
        return as_float_arrays(self._shape)[0] + (self._shape_offset - 1)

    @property
    def mean(self) -> Array:
        """E[μ] = E[y] = γ for α > ½. Below that γ is only the median, and the mean is ``nan``."""
        gamma, _, alpha, _ = self._broadcast_parameters()
        return where(alpha > 0.5, gamma, math.nan)

    @property
    def center(self) -> Array:
        """γ, the median, which exists for every α."""
        return as_float_arrays(self.gamma)[0][()]

    @property
    def aleatoric_variance(self) -> Array:
        """E[σ²] = β/(α − 1) for α > 1."""
        return self._divide_by_excess(self.beta)

    @property
    def epistemic_variance(self) -> Array:
        """Var(μ) = β/(ν(α − 1)) for α > 1."""
        _, nu, _, beta = self._broadcast_parameters()
        return self._divide_by_excess(beta / nu)

    @property
    def predictive_scale(self) -> Array:
        """√(β(1 + ν)/(να)), the scale of y's Student-t, and the noise proxy of Meinert et al. 2023."""
        predictive = self._build_predictive_student(0)
        return predictive.width / (2 * predictive.alpha) ** 0.5

    @property
    def degrees_of_freedom(self) -> Array:
        """2α, for both y and μ."""
        return 2 * self.alpha

    @property
    def differential_entropy(self) -> Array:
        """Entropy of (μ, σ²): ½ + ½ log 2π + 1.5 log β + log Γ(α) − ½ log ν + α − (α + 1.5)ψ(α)."""
        _, nu, alpha, beta = self._broadcast_parameters()
        log = namespace(alpha, nu, beta).log
        remainders = log_gamma_remainder(alpha) + (alpha + 1.5) * digamma_remainder(alpha)
        return 0.5 + LOG_TWO_PI + 1.5 * log(beta / alpha) - (log(nu) + log(alpha)) / 2 + remainders

    def kl_divergence(self, other: NormalInverseGamma) -> Array:
        """KL(self ‖ other): that of the two inverse gammas plus the expected KL of the two normals."""
        validation.broadcast_named_shapes(this=self.batch_shape, other=other.batch_shape)
        gamma, nu, alpha, beta, gamma_2, nu_2, alpha_2, beta_2 = self._broadcast_parameters(
            *other._broadcast_parameters()
        )
        shape_term = gamma_divergence(alpha, alpha_2, alpha_2 - alpha)
        precision_ratio = (alpha / alpha_2) * (beta_2 / beta)
        variance_term = shape_term + alpha_2 * log_gap(precision_ratio, precision_ratio - 1)
        mean_term = nu_2 * alpha / beta * (gamma - gamma_2) ** 2 + log_gap(nu_2 / nu, (nu_2 - nu) / nu)
        return variance_term + mean_term / 2

    def predictive_log_density(self, y: Array) -> Array:
        """Log density of the Student-t with 2α degrees of freedom, location γ and `predictive_scale`.

        >>> print(-NormalInverseGamma(0, 1, 1e6, 5e5).predictive_log_density(1).round(6))
        1.418939
        """
        return self._build_predictive_student(self._validate_targets(y)).log_density

    def predictive_cdf(self, y: Array) -> Array:
        return self._build_predictive_student(self._validate_targets(y, validation.NUMBER)).cdf

    def predictive_log_cdf(self, y: Array) -> Array:
        """log P(Y ≤ y), finite where the CDF underflows."""
        predictive = self._build_predictive_student(self._validate_targets(y, validation.NUMBER))
        return student.log_cdf(predictive.z, predictive.alpha)

    def predictive_log_sf(self, y: Array) -> Array:
        """log P(Y > y), finite where the CDF rounds to 1."""
        predictive = self._build_predictive_student(self._validate_targets(y, validation.NUMBER))
        return student.log_cdf(-predictive.z, predictive.alpha)

    def predictive_quantile(self, q: Array) -> Array:
        """The Student-t quantile. Take intervals from this, since the sd does not determine them.

        >>> n = NormalInverseGamma(0, 1, 1.0001, 1)
        >>> print((n.total_variance**0.5).round(1), n.predictive_quantile(0.975).round(3))
        141.4 6.084
        """
        return self._build_predictive_student(self._validate_levels(q)).quantile

    def crps(self, y: Array) -> Array:
        """The Student-t's CRPS in closed form, for α > ¼."""
        predictive = self._build_predictive_student(self._validate_targets(y))
        return predictive.width * student.crps(predictive.z, predictive.alpha)

    def expected_nll(self, y: Array) -> Array:
        """E[−log Normal(y; μ, σ²)] = ½[(α/β)(y − γ)² + 1/ν − ψ(α) + log 2πβ] (Jürgens et al. 2024).

        This is the outer loss.
        """
        gamma, nu, alpha, beta, y = self._broadcast_parameters(self._validate_targets(y))
        precision = alpha / beta
        log_variance = digamma_remainder(alpha) - namespace(precision).log(precision)
        return (precision * (y - gamma) ** 2 + 1 / nu + log_variance + LOG_TWO_PI) / 2

    def mu_cdf(self, mu: Array) -> Array:
        """CDF of μ, a Student-t with 2α degrees of freedom, location γ and squared scale β/(να)."""
        return self._build_mu_student(validation.validate_row_values("mu", mu, self.batch_shape, validation.NUMBER)).cdf

    def mu_quantile(self, q: Array) -> Array:
        """The inverse of `mu_cdf`."""
        return self._build_mu_student(self._validate_levels(q)).quantile

    def epistemic_quantile(self, levels: Array) -> Array:
        return self._build_mu_student(*self._validate_epistemic_arguments("epistemic_quantile", levels)).quantile

    def epistemic_cdf(self, values: Array) -> Array:
        return self._build_mu_student(*self._validate_epistemic_arguments("epistemic_cdf", values)).cdf

    def model(self, observation: Array | None = None) -> None:
        """`normal_inverse_gamma_gaussian` with these parameters."""
        models.normal_inverse_gamma_gaussian(self.gamma, self.nu, self.alpha, self.beta, observation)

    def get_parameter_columns(self, class_names: Sequence[Any] | np.ndarray | None) -> dict[str, Array]:
        return dict(zip(("gamma", "nu", "alpha", "beta"), self._broadcast_parameters(), strict=True))

    def variance_cdf(self, variance: Array) -> Array:
        """CDF of σ² ~ InverseGamma(α, β)."""
        *_, alpha, beta, point = self._broadcast_parameters(
            validation.validate_row_values("variance", variance, self.batch_shape, validation.NUMBER)
        )
        return univariate.inverse_gamma_cdf(point / beta, alpha)

    def variance_quantile(self, q: Array) -> Array:
        """The inverse of `variance_cdf`."""
        *_, alpha, beta, q = self._broadcast_parameters(self._validate_levels(q))
        return beta * univariate.inverse_gamma_quantile(q, alpha)

    def updated(self, observations: Array) -> Self:
        """The posterior after n ``observations``, shaped `(*batch, n)`, with mean ȳ.

        ν′ = ν + n, γ′ = γ + n(ȳ − γ)/ν′, α′ = α + n/2 and β′ = β + ½Σ(y − ȳ)² + ½nν(ȳ − γ)²/ν′.
        """
        y = validation.validate_array("observations", observations, validation.FINITE, ("observation",))
        validation.broadcast_named_shapes(observations=y.shape[:-1], batch=self.batch_shape)
        n = y.shape[-1]
        if n == 0:
            return self
        gamma, nu, _, beta, shape, center, sample_variance = self._broadcast_parameters(
            self._shape, y.mean(axis=-1), y.var(axis=-1)
        )
        weight, residual = n / (nu + n), center - gamma
        beta = beta + (n * sample_variance + nu * weight * residual**2) / 2
        gamma = (nu * gamma + n * center) / (nu + n)
        return self._from_fields(gamma, nu + n, shape + n / 2, beta, self._shape_offset)

    def rescaled(self, shift: Array, scale: Array) -> Self:
        """The distribution of shift + scale·y: γ maps as y does, β gains scale², and ν and α stay."""
        gamma, nu, _, beta, shape, shift, scale = self._broadcast_parameters(
            self._shape, *self._validate_affine(shift, scale)
        )
        return self._from_fields(shift + scale * gamma, nu, shape, beta * scale**2, self._shape_offset)

    def _broadcast_parameters(self, *others: Array) -> list[Array]:
        """Return γ, ν, α, β and any other arrays, in one library, precision and shape."""
        return broadcast_floats(self.gamma, self.nu, self.alpha, self.beta, *others)

    def _divide_by_excess(self, numerator: Array) -> Array:
        numerator, excess = broadcast_floats(numerator, self.excess)
        return where(excess > 0, numerator / where(excess > 0, excess, 1), math.inf)

    def _build_predictive_student(self, point: Array) -> _StudentAtPoint:
        gamma, nu, alpha, beta, point = self._broadcast_parameters(point)
        return _StudentAtPoint(gamma, namespace(nu, beta).sqrt(2 * beta * (1 + 1 / nu)), alpha, point)

    def _build_mu_student(self, point: Array) -> _StudentAtPoint:
        gamma, nu, alpha, beta, point = self._broadcast_parameters(point)
        return _StudentAtPoint(gamma, namespace(nu, beta).sqrt(2 * beta / nu), alpha, point)


def _validate_parameters(gamma: Array, **positive: Array) -> list[Array]:
    arrays = {name: validation.validate_array(name, value, validation.POSITIVE) for name, value in positive.items()}
    return validation.broadcast_parameters(gamma=validation.validate_array("gamma", gamma, validation.FINITE), **arrays)
