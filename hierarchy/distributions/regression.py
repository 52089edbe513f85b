"""The interface of distributions for a real target, with its defaults."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hierarchy import validation
from hierarchy.distributions.base import Distribution
from hierarchy.numerics import empirical
from hierarchy.numerics.arrays import Array, as_float_arrays, broadcast_batch, namespace, where
from hierarchy.numerics.piecewise import PiecewiseDensity
lazy from hierarchy import models
lazy from hierarchy.simulation import estimates


class RealDistribution(Distribution, builtin=True):
    """A distribution over the mean μ and variance σ² of a real target y.

    A subclass defines the properties `mean`, `epistemic_variance` and `aleatoric_variance`, and the methods
    `predictive_log_density` and `model`. Every other member has a default, which it may replace with a closed form.
    The default CDF, quantile and CRPS of y integrate the predictive density over a grid of simulated observations.
    """

    @property
    def center(self) -> Array:
        """The point forecast. By default it is `mean`."""
        return self.mean

    def predictive_cdf(self, y: Array) -> Array:
        """Return P(Y ≤ y). At the observed target this is the probability integral transform."""
        return estimates.integrate_predictive(self, PiecewiseDensity.cdf, self._validate_point("predictive_cdf", y))

    def predictive_quantile(self, q: Array) -> Array:
        """Return the y with P(Y ≤ y) = q. Levels shaped (levels, 1) give (levels, rows)."""
        return estimates.integrate_predictive(self, PiecewiseDensity.quantile, self._validate_levels(q))

    def crps(self, y: Array) -> Array:
        """Return the continuous ranked probability score ∫(F(x) − [x ≥ y])² dx, in the units of y."""
        return estimates.integrate_predictive(self, PiecewiseDensity.crps, self._validate_targets(y))

    def epistemic_quantile(self, levels: Array) -> Array:
        """Return quantiles of μ at the 1-D ``levels``, shaped `(levels, *batch)`."""
        (levels,) = self._validate_epistemic_arguments("epistemic_quantile", levels)
        return estimates.reduce_site_draws(self, "mean", empirical.quantile, levels[..., None])[..., 0]

    def epistemic_cdf(self, values: Array) -> Array:
        """Return P(μ ≤ value), shaped `(values, *batch)`.

        ``values`` is 1-D or has the shape of the result. An override always receives the latter.
        """
        (values,) = self._validate_epistemic_arguments("epistemic_cdf", values)
        return estimates.reduce_site_draws(self, "mean", empirical.cdf, values[..., None])[..., 0]

    def rescaled(self, shift: Array, scale: Array) -> RealDistribution:
        """Return the distribution of shift + scale·y. By default it is a wrapper, whose ``base`` is this one."""
        return AffineDistribution(self, shift, scale)

    def _validate_targets(self, y: Array, domain: validation.Domain = validation.FINITE) -> Array:
        return validation.validate_row_values("y", y, self.batch_shape, domain)

    def _validate_levels(self, q: Array) -> Array:
        q = validation.validate_array("q", q, validation.PROBABILITY)
        validation.broadcast_named_shapes(q=q.shape, batch=self.batch_shape)
        return q

    def _validate_point(self, method_name: str, point: Array) -> Array:
        if method_name == "predictive_quantile":
            return self._validate_levels(point)
        domain = validation.NUMBER if method_name == "predictive_cdf" else validation.FINITE
        return self._validate_targets(point, domain)

    def _validate_epistemic_arguments(self, method_name: str, points: Array) -> list[Array]:
        return [self._validate_epistemic_points(method_name, points, ())]

    def _validate_affine(self, shift: Array, scale: Array) -> list[Array]:
        shift = validation.validate_row_values("shift", shift, self.batch_shape, validation.FINITE)
        scale = validation.validate_row_values("scale", scale, self.batch_shape, validation.FINITE)
        validation.validate_array("abs(scale)", abs(scale), validation.POSITIVE)
        return as_float_arrays(shift, scale)


class AffineDistribution(RealDistribution, builtin=True):
    """The distribution of shift + scale·y, where y follows ``base``."""

    shift: Array
    scale: Array
    base: RealDistribution
    _parameter_names = ("shift", "scale", "base")

    def __init__(self, base: RealDistribution, shift: Array, scale: Array) -> None:
        shift, scale = base._validate_affine(shift, scale)
        shape = np.broadcast_shapes(base.batch_shape, shift.shape, scale.shape)
        shift, scale = (namespace(value).broadcast_to(value, shape) for value in (shift, scale))
        self._set_fields(shift, scale, broadcast_batch(base, base.batch_shape, shape))

    def __repr__(self) -> str:
        return f"{self.base!r}.rescaled(...)"

    @property
    def default_score(self) -> str:  # type: ignore[override]
        return self.base.default_score

    @property
    def mean(self) -> Array:
        return self._transform(self.base.mean)

    @property
    def center(self) -> Array:
        return self._transform(self.base.center)

    @property
    def epistemic_variance(self) -> Array:
        return self._scale**2 * self.base.epistemic_variance

    @property
    def aleatoric_variance(self) -> Array:
        return self._scale**2 * self.base.aleatoric_variance

    def predictive_log_density(self, y: Array) -> Array:
        log_density = self.base.predictive_log_density(self._inverse_transform(self._validate_targets(y)))
        return log_density - namespace(self.scale).log(abs(self._scale))

    def predictive_cdf(self, y: Array) -> Array:
        return self._reflect_probability(
            self.base.predictive_cdf(self._inverse_transform(self._validate_point("predictive_cdf", y)))
        )

    def predictive_quantile(self, q: Array) -> Array:
        return self._transform(self.base.predictive_quantile(self._reflect_probability(self._validate_levels(q))))

    def crps(self, y: Array) -> Array:
        return abs(self._scale) * self.base.crps(self._inverse_transform(self._validate_targets(y)))

    def epistemic_quantile(self, levels: Array) -> Array:
        quantiles = self.base.epistemic_quantile(levels)
        if np.any(self._scale < 0):
            quantiles = where(self._scale < 0, self.base.epistemic_quantile(1 - np.asarray(levels)), quantiles)
        return self._transform(quantiles)

    def epistemic_cdf(self, values: Array) -> Array:
        (values,) = self._validate_epistemic_arguments("epistemic_cdf", values)
        return self._reflect_probability(self.base.epistemic_cdf(self._inverse_transform(values)))

    def model(self) -> None:
        models.run_affine_model(self.base.model, self.shift, self.scale)

    def get_score(self, name: str) -> Array:
        """A score that only ``base`` defines has unknown units, so it is not rescaled."""
        return super().get_score(name) if hasattr(RealDistribution, name) else self.base.get_score(name)

    def get_parameter_columns(self, class_names: Sequence[Any] | np.ndarray | None) -> dict[str, Array]:
        return {f"unscaled_{name}": value for name, value in self.base.get_parameter_columns(class_names).items()}

    def _has_closed_form(self, name: str) -> bool:
        return self.base._has_closed_form(name)

    @property
    def _scale(self) -> Array:
        return as_float_arrays(self.scale)[0]

    def _transform(self, value: Array) -> Array:
        return as_float_arrays(self.shift)[0] + self._scale * value

    def _inverse_transform(self, value: Array) -> Array:
        return (value - as_float_arrays(self.shift)[0]) / self._scale

    def _reflect_probability(self, probability: Array) -> Array:
        return where(self._scale < 0, 1 - probability, probability)
