"""Distributions given by equally weighted draws: posterior samples, ensemble members or refits.

Draws can be large, so they are not copied, float32 stays float32, and results are computed in float64 a
few rows at a time. Variances divide by the number of draws, which keeps the law of total variance exact.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import numpy as np

from hierarchy import validation
from hierarchy.distributions.base import Distribution
from hierarchy.distributions.classification import ClassDistribution
from hierarchy.distributions.regression import RealDistribution
from hierarchy.numerics import empirical, mixture, student_mixture
from hierarchy.numerics.arrays import Array, as_float_arrays, broadcast_floats, is_traced, namespace, where
from hierarchy.numerics.simplex import Proportions, compute_proportions, split

_BLOCK_SIZE = 2**15  # elements per block, so that temporaries stay in the cache
_SUM_TOLERANCE = 1e-3
_ABOVE_TWO = validation.Domain("finite and above 2", math.nextafter(2, 3), validation.FINITE.high)


def _map_row_blocks(draws: Distribution, formula: Callable[..., Array], *points: Array) -> Array:
    """Return ``formula(*leaves, *points)``, with the points broadcast against the batch."""
    leaves, batch = jax.tree.leaves(draws), draws.batch_shape
    shape, event = np.broadcast_shapes(batch, *map(np.shape, points)), leaves[0].shape[len(batch) :]
    xp = namespace(*leaves, *points)
    shapes = [shape + event] * len(leaves) + [shape] * len(points)
    if xp is not np:
        return formula(*map(xp.broadcast_to, as_float_arrays(*leaves, *points), shapes, strict=True))
    arrays = [np.broadcast_to(a, (1, *s)) for a, s in zip((*leaves, *points), shapes, strict=True)]
    rows, step = math.prod(shape), max(1, _BLOCK_SIZE // math.prod(event))
    blocks = []
    for start in range(0, max(rows, 1), step):
        index = np.unravel_index(np.arange(start, min(start + step, rows)), (1, *shape))
        blocks.append(formula(*(_as_block(array[index]) for array in arrays)))
    return np.concatenate(blocks).reshape(shape + blocks[0].shape[1:])[()]


def _as_block(rows: Array) -> Array:
    """Return rows in float64 with the draws adjacent in memory: NumPy is slow along a short class axis."""
    if rows.ndim < 3:
        return rows.astype(np.float64, copy=False)
    return rows.swapaxes(1, 2).astype(np.float64, order="C").swapaxes(1, 2)


def _validate_draw_count(name: str, array: Array, axis: int) -> None:
    if array.shape[axis] == 0:
        raise ValueError(f"`{name}` must have at least one draw: got shape {array.shape}.")


def _select_draws(array: Array, index: Any, axis: int) -> Array:
    selected = array[..., index if isinstance(index, slice) else np.atleast_1d(index), *[slice(None)] * (-1 - axis)]
    if selected.ndim != array.ndim:
        raise ValueError(f"`index` must be a slice or one-dimensional; got shape {np.shape(index)}.")
    _validate_draw_count("index", selected, axis)
    return selected


class CategoricalDraws(ClassDistribution, builtin=True):
    """Draws of class probabilities, shaped `(*batch, draws, classes)`.

    >>> d = CategoricalDraws([[0.8, 0.2], [0.4, 0.6]])
    >>> print(d.mean, d.epistemic_variance, d.aleatoric_variance)
    [0.6 0.4] [0.04 0.04] [0.2 0.2]
    """

    _values: Array
    _are_logits: bool
    _parameter_names = ("_values",)
    _constant_names = ("_are_logits",)
    _event_axes = ("draw", "class")

    def __init__(self, probs: Array) -> None:
        self._set_fields(self._validate_draws("probs", probs, validation.PROBABILITY), False)
        if not is_traced(self._values):
            residual = _map_row_blocks(self, lambda block: abs(block.sum(axis=-1) - 1).max(axis=-1))
            if np.any(residual > _SUM_TOLERANCE):
                sums = self._values.sum(axis=-1, dtype=np.float64)
                validation.raise_invalid_value("probs.sum(-1)", "1", sums, abs(sums - 1) > _SUM_TOLERANCE, ("draw",))

    @classmethod
    def from_logits(cls, logits: Array) -> Self:
        """Draws of softmax(logits). Probabilities that would round to 0 or 1 keep their precision.

        >>> print(CategoricalDraws.from_logits([[0, -1000]]).predictive_log_density(1))
        -1000.0
        """
        return cls._from_fields(cls._validate_draws("logits", logits, validation.FINITE), True)

    @property
    def draws(self) -> int:
        """The number of draws."""
        return self._values.shape[-2]

    @property
    def probs(self) -> Array:
        """Every draw of the probabilities. Recomputed on each access if logits were given."""
        return self._reduce_draws(lambda proportions: proportions.probs) if self._are_logits else self._values

    @property
    def mean(self) -> Array:
        return self._reduce_draws(lambda proportions: proportions.probs.mean(axis=-2))

    @property
    def epistemic_variance(self) -> Array:
        def variance(proportions: Proportions) -> Array:
            return where(proportions.is_majority[..., :1, :], proportions.complement, proportions.probs).var(axis=-2)

        return self._reduce_draws(variance)

    @property
    def aleatoric_variance(self) -> Array:
        return self._reduce_draws(lambda proportions: proportions.bernoulli_variance.mean(axis=-2))

    @property
    def expected_entropy(self) -> Array:
        return self._reduce_draws(lambda proportions: proportions.entropy.mean(axis=-1))

    @property
    def mutual_information(self) -> Array:
        def compute_mean_divergence(proportions: Proportions) -> Array:
            probs = proportions.probs
            mean = probs.mean(axis=-2, keepdims=True)
            ratio = probs / where(mean > 0, mean, 1)
            terms = ratio * namespace(ratio).log(where(ratio > 0, ratio, 1)) - (ratio - 1)  # each is non-negative
            return (mean * terms).mean(axis=-2).sum(axis=-1)

        return self._reduce_draws(compute_mean_divergence)

    def predictive_log_density(self, y: Array) -> Array:
        def compute_log_mean(values: Array, label: Array) -> Array:
            xp = namespace(values, label)
            label, index = broadcast_floats(label[..., None, None], np.arange(self.classes))
            weights = self._compute_weights(values)
            true, others = split(weights, label == index)
            total = true + others
            error_probability = (others / total).mean(axis=-1)
            if self._are_logits:
                log_true = split(values, label == index)[0] - values.max(axis=-1)
                log_probability = mixture.log_mean_exp(log_true - xp.log(total))
            else:
                with np.errstate(divide="ignore"):
                    log_probability = xp.log((true / total).mean(axis=-1))
            return where(error_probability < 0.5, xp.log1p(-xp.minimum(error_probability, 0.5)), log_probability)

        return _map_row_blocks(self, compute_log_mean, self._validate_labels(y))

    @property
    def epistemic_draws(self) -> Array:
        return self.probs

    def select_draws(self, index: Any) -> Self:
        return self._from_fields(_select_draws(self._values, index, -2), self._are_logits)

    def epistemic_quantile(self, levels: Array, class_indices: Array) -> Array:
        levels, indices = self._validate_epistemic_arguments("epistemic_quantile", levels, class_indices)
        return empirical.quantile(np.asarray(self.probs)[..., indices], levels)

    def epistemic_cdf(self, values: Array, class_indices: Array) -> Array:
        values, indices = self._validate_epistemic_arguments("epistemic_cdf", values, class_indices)
        return empirical.cdf(np.asarray(self.probs)[..., indices], values)

    @classmethod
    def _validate_draws(cls, name: str, value: Array, domain: validation.Domain) -> Array:
        array = validation.validate_array(name, value, domain, cls._event_axes, copy=False)
        validation.validate_class_axis(name, array)
        _validate_draw_count(name, array, -2)
        return array

    def _compute_weights(self, values: Array) -> Array:
        return namespace(values).exp(values - values.max(axis=-1, keepdims=True)) if self._are_logits else values

    def _reduce_draws(self, formula: Callable[[Proportions], Array]) -> Array:
        return _map_row_blocks(self, lambda values: formula(compute_proportions(self._compute_weights(values))))


class _LocationScaleDraws(RealDistribution, builtin=True):
    """Draws of a noise distribution's mean, variance and any shape, in that order."""

    mu: Array
    variance: Array

    _event_axes = ("draw",)
    _mixture: ClassVar[Any]  # the module with the mixture's formulas

    def __init__(self, mu: Array, **others: tuple[Array, validation.Domain]) -> None:
        mu, arrays = validation.validate_array("mu", mu, validation.FINITE, self._event_axes, copy=False), {}
        for name, (value, domain) in others.items():
            axes = self._event_axes if is_traced(value) or np.ndim(value) else ()
            arrays[name] = validation.validate_array(name, value, domain, axes, copy=False)
        _validate_draw_count("mu", mu, -1)
        self._set_fields(*validation.broadcast_parameters(mu=mu, **arrays))

    @property
    def draws(self) -> int:
        """The number of draws."""
        return self.mu.shape[-1]

    @property
    def mean(self) -> Array:
        return _map_row_blocks(self, lambda mu, *_: mu.mean(axis=-1))

    @property
    def epistemic_variance(self) -> Array:
        return _map_row_blocks(self, lambda mu, *_: mu.var(axis=-1))

    @property
    def aleatoric_variance(self) -> Array:
        return _map_row_blocks(self, lambda _, variance, *shapes: variance.mean(axis=-1))

    def predictive_log_density(self, y: Array) -> Array:
        return _map_row_blocks(self, self._mixture.log_density, self._validate_targets(y))

    def predictive_cdf(self, y: Array) -> Array:
        return _map_row_blocks(self, self._mixture.cdf, self._validate_targets(y, validation.NUMBER))

    def predictive_quantile(self, q: Array) -> Array:
        return _map_row_blocks(self, self._mixture.quantile, self._validate_levels(q))

    def crps(self, y: Array) -> Array:
        return _map_row_blocks(self, self._mixture.crps, self._validate_targets(y))

    @property
    def epistemic_draws(self) -> Array:
        return self.mu[..., None]

    def select_draws(self, index: Any) -> Self:
        return self._from_fields(*(_select_draws(values, index, -1) for values in jax.tree.leaves(self)))

    def epistemic_quantile(self, levels: Array) -> Array:
        (levels,) = self._validate_epistemic_arguments("epistemic_quantile", levels)
        return empirical.quantile(np.asarray(self.epistemic_draws), levels)[..., 0]

    def epistemic_cdf(self, values: Array) -> Array:
        (values,) = self._validate_epistemic_arguments("epistemic_cdf", values)
        return empirical.cdf(np.asarray(self.epistemic_draws), values[..., None])[..., 0]

    def rescaled(self, shift: Array, scale: Array) -> Self:
        """The distribution of shift + scale·y, in float64 so that a large shift loses no precision."""
        shift, scale = (value[..., None] for value in self._validate_affine(shift, scale))
        shift, scale, mu, variance, *shapes = broadcast_floats(shift, scale, *jax.tree.leaves(self))
        return self._from_fields(shift + scale * mu, scale * scale * variance, *shapes)


class NormalDraws(_LocationScaleDraws, builtin=True):
    """Draws of a Gaussian's mean and variance, shaped `(*batch, draws)`. The predictive is their mixture.

    Its CRPS is exact up to 32 draws, and by adaptive quadrature beyond.

    >>> n = NormalDraws(mu=[-1, 1], variance=[1, 3])
    >>> print(n.epistemic_variance, n.aleatoric_variance, n.predictive_quantile(0.975).round(3))
    1.0 2.0 3.849
    """

    _parameter_names = ("mu", "variance")
    _mixture: ClassVar[Any] = mixture

    def __init__(self, mu: Array, variance: Array) -> None:
        super().__init__(mu, variance=(variance, validation.POSITIVE))


class StudentDraws(_LocationScaleDraws, builtin=True):
    """Draws of a Student-t's mean, variance and degrees of freedom, shaped `(*batch, draws)`.

    The predictive is their mixture. It is evaluated in NumPy only, and its CRPS is accurate to about 0.1%.

    >>> t = StudentDraws(mu=[0], variance=[3], degrees_of_freedom=[3])
    >>> print(t.aleatoric_variance, t.predictive_quantile(0.975).round(3))
    3.0 3.182
    """

    degrees_of_freedom: Array

    _parameter_names = ("mu", "variance", "degrees_of_freedom")
    _mixture: ClassVar[Any] = student_mixture

    def __init__(self, mu: Array, variance: Array, degrees_of_freedom: Array) -> None:
        super().__init__(
            mu, variance=(variance, validation.POSITIVE), degrees_of_freedom=(degrees_of_freedom, _ABOVE_TWO)
        )
