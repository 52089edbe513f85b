"""The Dirichlet–categorical hierarchy in closed form."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from hierarchy import validation
from hierarchy.distributions.classification import ClassDistribution
from hierarchy.numerics import univariate
from hierarchy.numerics.arrays import Array, as_float_arrays, broadcast_floats, namespace, where, with_jvp
from hierarchy.numerics.gamma import (
    digamma_increase,
    digamma_remainder,
    gamma_divergence,
    log_gap,
    trigamma_remainder,
)
from hierarchy.numerics.simplex import compute_proportions, split
lazy from hierarchy import models


class DirichletCategorical(ClassDistribution, builtin=True):
    """p ~ Dirichlet(α) and y ~ Categorical(p), with strength S = Σα and mean p̂ = α/S.

    The argument is the concentration α, shaped `(*batch, classes)`. For evidence, use `from_evidence`.
    ``base_concentration`` is w in α = evidence + w. It is 1 by default, and affects only the evidence and the masses.

    >>> d = DirichletCategorical([3, 2])
    >>> print(d.mean, d.epistemic_variance, d.aleatoric_variance, d.total_variance)
    [0.6 0.4] [0.04 0.04] [0.2 0.2] [0.24 0.24]
    """

    concentration: Array
    _base: Array | None
    default_score = "uncertainty_mass"
    _parameter_names = ("concentration", "_base")
    _event_axes = ("class",)

    def __init__(self, concentration: Array, *, base_concentration: Array | None = None) -> None:
        concentration = validation.validate_array("concentration", concentration, validation.POSITIVE, self._event_axes)
        validation.validate_class_axis("concentration", concentration)
        base = None
        if base_concentration is not None:
            base = validation.validate_array("base_concentration", base_concentration, validation.POSITIVE)
            concentration, base = validation.broadcast_parameters(concentration=concentration, base_concentration=base)
        self._set_fields(concentration, base)

    @classmethod
    def from_evidence(cls, evidence: Array) -> Self:
        """α = evidence + 1 (Sensoy, Kaplan and Kandemir 2018).

        >>> print(DirichletCategorical.from_evidence([2, 1]).mean)
        [0.6 0.4]
        """
        evidence = validation.validate_array("evidence", evidence, validation.NON_NEGATIVE, cls._event_axes)
        validation.validate_class_axis("evidence", evidence)
        return cls(evidence + 1)

    def __repr__(self) -> str:
        base = "" if self._base is None else f", base_concentration={self._base!r}"
        return f"DirichletCategorical(concentration={self.concentration!r}{base})"

    @property
    def base_concentration(self) -> Array:
        """The concentration w of each class where there is no evidence."""
        return (
            namespace(self._float_concentration).ones_like(self._float_concentration)
            if self._base is None
            else as_float_arrays(self._base)[0]
        )

    @property
    def strength(self) -> Array:
        """S = Σα."""
        return self._float_concentration.sum(axis=-1)

    @property
    def evidence(self) -> Array:
        """e = α − w."""
        return self._float_concentration - self.base_concentration

    @property
    def belief(self) -> Array:
        """Belief mass b = (α − w)/S. It is a mass only if every α is at least w."""
        return self.evidence / self.strength[..., None]

    @property
    def uncertainty_mass(self) -> Array:
        """u = Kw/S, by default K/S, so that Σb + u = 1 and p̂ = b + u/K. It is not the probability of being wrong.

        >>> print(DirichletCategorical([[3, 2], [30, 20]]).uncertainty_mass)
        [0.4  0.04]
        """
        return self.base_concentration.sum(axis=-1) / self.strength

    @property
    def mean(self) -> Array:
        """E[p_k] = α_k/S."""
        return compute_proportions(self._float_concentration).probs

    @property
    def epistemic_variance(self) -> Array:
        """Var(p_k) = p̂_k(1 − p̂_k)/(S + 1)."""
        return self.total_variance / (self.strength[..., None] + 1)

    @property
    def aleatoric_variance(self) -> Array:
        """E[p_k(1 − p_k)] = p̂_k(1 − p̂_k) S/(S + 1)."""
        return self.total_variance / (1 + 1 / self.strength[..., None])

    @property
    def total_variance(self) -> Array:
        """Var(Y_k) = p̂_k(1 − p̂_k), whatever the strength."""
        return compute_proportions(self._float_concentration).bernoulli_variance

    @property
    def covariance(self) -> Array:
        """Cov(p_j, p_k) = p̂_j([j = k] − p̂_k)/(S + 1), shaped `(*batch, classes, classes)`."""
        mean = self.mean
        products = -mean[..., None] * mean[..., None, :] / (self.strength[..., None, None] + 1)
        return where(np.eye(self.classes, dtype=bool), self.epistemic_variance[..., None], products)

    @property
    def predictive_entropy(self) -> Array:
        """H(p̂) = −Σ p̂_k log p̂_k."""
        return compute_proportions(self._float_concentration).entropy

    @property
    def expected_entropy(self) -> Array:
        """E[H(p)] = Σ p̂_k (ψ(S + 1) − ψ(α_k + 1))."""
        return (self.mean * digamma_increase(self._float_concentration + 1, self._complement_concentration)).sum(
            axis=-1
        )

    @property
    def mutual_information(self) -> Array:
        """H(p̂) − E[H(p)] = Σ p̂_k (g(α_k) − g(S)), with g(x) = ψ(x + 1) − log x."""

        def compute_digamma_gap(x: Array) -> Array:
            return namespace(x).log1p(1 / x) - digamma_remainder(x + 1)

        return (
            self.mean * (compute_digamma_gap(self._float_concentration) - compute_digamma_gap(self.strength[..., None]))
        ).sum(axis=-1)

    @property
    def differential_entropy(self) -> Array:
        """−E[log Dir(p; α)] = log B(α) − Σ(α_k − 1)(ψ(α_k) − ψ(S))."""
        return -self.kl_to_uniform - math.lgamma(self.classes)

    @property
    def kl_to_uniform(self) -> Array:
        """KL(Dir(α) ‖ Dir(1, ..., 1)).

        >>> print(DirichletCategorical([1e8, 1]).kl_to_uniform.round(2))
        17.42
        """
        return _compute_divergence(*broadcast_floats(self.concentration, 1))

    def kl_divergence(self, other: DirichletCategorical) -> Array:
        """KL(Dir(α) ‖ Dir(β)) = log B(β) − log B(α) + Σ(α_k − β_k)(ψ(α_k) − ψ(S))."""
        validation.broadcast_named_shapes(this=np.shape(self.concentration), other=np.shape(other.concentration))
        return _compute_divergence(*broadcast_floats(self.concentration, other.concentration))

    def marginal_cdf(self, p: Array) -> Array:
        """P(p_k ≤ p) under p_k ~ Beta(α_k, S − α_k). ``p`` broadcasts against `(*batch, classes)`."""
        return univariate.beta_cdf(
            self._validate_class_values("p", p, validation.PROBABILITY),
            self._float_concentration,
            self._complement_concentration,
        )

    def marginal_quantile(self, q: Array) -> Array:
        """The inverse of `marginal_cdf`.

        >>> print(DirichletCategorical([3, 2]).marginal_quantile([[0.025], [0.975]])[:, 0].round(3))
        [0.194 0.932]
        """
        return univariate.beta_quantile(
            self._validate_class_values("q", q, validation.PROBABILITY),
            self._float_concentration,
            self._complement_concentration,
        )

    def epistemic_quantile(self, levels: Array, class_indices: Array) -> Array:
        levels, indices = self._validate_epistemic_arguments("epistemic_quantile", levels, class_indices)
        return univariate.beta_quantile(
            levels, self._float_concentration[..., indices], self._complement_concentration[..., indices]
        )

    def epistemic_cdf(self, values: Array, class_indices: Array) -> Array:
        values, indices = self._validate_epistemic_arguments("epistemic_cdf", values, class_indices)
        return univariate.beta_cdf(
            values.clip(0, 1), self._float_concentration[..., indices], self._complement_concentration[..., indices]
        )

    def model(self, label: Array | None = None) -> None:
        """`dirichlet_categorical` with this concentration."""
        models.dirichlet_categorical(self.concentration, label)

    def get_parameter_columns(self, class_names: Sequence[Any] | np.ndarray | None) -> dict[str, Array]:
        names = range(self.classes) if class_names is None else class_names
        columns = zip(names, np.moveaxis(self._float_concentration, -1, 0), strict=True)
        return {"uncertainty_mass": self.uncertainty_mass} | {f"concentration_{name}": value for name, value in columns}

    def updated(self, counts: Array) -> Self:
        """Return the posterior after observing each class ``counts`` times: Dir(α + counts)."""
        counts = validation.validate_array("counts", counts, validation.NON_NEGATIVE, self._event_axes)
        validation.validate_class_axis("counts", counts)
        alpha, counts = broadcast_floats(
            self.concentration, self._validate_class_values("counts", counts, validation.NON_NEGATIVE)
        )
        return self._with_concentration(alpha + counts)

    def masked(self, label: Array, base: Array = 1) -> Self:
        """Return the Dirichlet with the true class's concentration set to ``base``. Sensoy's penalty is its KL.

        >>> print(DirichletCategorical([3, 2]).masked([0, 1]).kl_to_uniform.round(6))
        [0.193147 0.431946]
        """
        alpha, is_true = self._broadcast_label_mask(label)
        return self._with_concentration(where(is_true, base, alpha))

    def predictive_log_density(self, y: Array) -> Array:
        """log p̂_y. Its negative, log S − log α_y, is the type-II likelihood loss."""
        true, others = split(*self._broadcast_label_mask(y))
        return -namespace(true).log1p(others / true)

    def expected_cross_entropy(self, label: Array) -> Array:
        """E[−log p_y] = ψ(S) − ψ(α_y), an outer loss (Sensoy, Kaplan and Kandemir 2018)."""
        return digamma_increase(*split(*self._broadcast_label_mask(label)))

    def expected_squared_error(self, label: Array) -> Array:
        """E‖y − p‖² = Σ(y_k − p̂_k)² + Var(p_k) for one-hot y, the outer loss that Sensoy et al. chose.

        >>> print(DirichletCategorical([3, 2]).expected_squared_error(0).round(6))
        0.4
        """
        alpha, is_true = self._broadcast_label_mask(label)
        proportions = compute_proportions(alpha)
        error = where(is_true, proportions.complement, proportions.probs)
        return (error * error + proportions.bernoulli_variance / (alpha.sum(axis=-1, keepdims=True) + 1)).sum(axis=-1)

    @property
    def _float_concentration(self) -> Array:
        return as_float_arrays(self.concentration)[0]

    @property
    def _complement_concentration(self) -> Array:
        """S − α_k, without the subtraction."""
        return compute_proportions(self._float_concentration).complement * self.strength[..., None]

    def _with_concentration(self, concentration: Array) -> Self:
        base = (
            None
            if self._base is None
            else namespace(concentration, self._base).broadcast_to(self._base, concentration.shape)
        )
        return self._from_fields(concentration, base)

    def _broadcast_label_mask(self, label: Array) -> tuple[Array, Array]:
        """Return the concentration and a mask of the labelled class."""
        alpha, label, index = broadcast_floats(
            self.concentration, self._validate_labels(label)[..., None], np.arange(self.classes)
        )
        return alpha, label == index

    def _validate_class_values(self, name: str, value: Array, domain: validation.Domain) -> Array:
        array = validation.validate_array(name, value, domain)
        validation.broadcast_named_shapes(**{name: array.shape, "concentration": np.shape(self.concentration)})
        return array


def _sum_classes(x: Array) -> Array:
    return x.sum(axis=-1, keepdims=True)


def _compute_mean_ratio(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the ratio of the means of Dir(a) and Dir(b), and that ratio minus 1."""
    ratio = (a / _sum_classes(a)) / (b / _sum_classes(b))
    relative_strength_change = _sum_classes(a - b) / _sum_classes(b)
    from_differences = ((a - b) / b - relative_strength_change) * (_sum_classes(b) / _sum_classes(a))
    return ratio, where(abs(relative_strength_change) < 0.5, from_differences, ratio - 1)


def _compute_divergence_tangent(arguments: tuple[Array, Array], tangents: list[Array]) -> Array:
    (a, b), (a_tangent, b_tangent) = arguments, tangents
    ratio, change = _compute_mean_ratio(a, b)
    tangent: Array = 0
    if a_tangent is not None:
        remainders = (a - b) * trigamma_remainder(a) - _sum_classes(a - b) * trigamma_remainder(_sum_classes(a))
        tangent += (change * b / a + remainders) * a_tangent
    if b_tangent is not None:
        first_term, second_term = (digamma_remainder(x) - digamma_remainder(_sum_classes(x)) for x in (a, b))
        tangent += (first_term - second_term - namespace(ratio).log(ratio)) * b_tangent
    return tangent.sum(axis=-1)


@with_jvp(_compute_divergence_tangent)
def _compute_divergence(a: Array, b: Array) -> Array:
    """KL(Dir(a) ‖ Dir(b)), as one term for the means and one for the dispersions, both free of cancellation."""
    parts = b * log_gap(*_compute_mean_ratio(a, b)) + gamma_divergence(a, b, b - a)
    return parts.sum(axis=-1) - gamma_divergence(*(x.sum(axis=-1) for x in (a, b, b - a)))
