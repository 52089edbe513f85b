"""A mixture of Dirichlets. It uses only the public interface, so it is also a template for a new family."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.typing import ArrayLike

from hierarchy.distributions.classification import ClassDistribution
from hierarchy.distributions.dirichlet import DirichletCategorical

type Array = np.ndarray | jax.Array

_WEIGHT_SUM_TOLERANCE = 1e-3


class DirichletMixture(ClassDistribution):
    """c ~ Categorical(weights), p ~ Dirichlet(concentration[c]) and y ~ Categorical(p).

    ``weights`` is shaped `(*batch, components)` and sums to 1. ``concentration`` is shaped
    `(*batch, components, classes)`. Quantiles of p are simulated; every other member is in closed form.

    >>> d = DirichletMixture([0.5, 0.5], [[8, 2], [2, 8]])
    >>> print(d.mean, d.epistemic_variance.round(4))
    [0.5 0.5] [0.1045 0.1045]
    """

    component_count: ClassVar[int] = 3
    """The number of components when the family is trained as a head."""

    weights: Array
    concentration: Array

    def __post_init__(self) -> None:
        if self.weights.ndim == 0 or self.weights.shape != self.concentration.shape[:-1]:
            raise ValueError(
                "`weights` and `concentration` must have shapes (*batch, components) and (*batch, components, "
                f"classes); got {self.weights.shape} and {self.concentration.shape}."
            )
        if isinstance(self.weights, np.ndarray):  # a traced value cannot be inspected
            is_valid = (self.weights >= 0).all(axis=-1) & (abs(self.weights.sum(axis=-1) - 1) <= _WEIGHT_SUM_TOLERANCE)
            if not is_valid.all():
                raise ValueError(f"`weights` must be non-negative and sum to 1; got {self.weights[~is_valid][0]}.")
        self.weights = self.weights / self.weights.sum(axis=-1, keepdims=True)

    @classmethod
    def count_outputs(cls, class_count: int | None) -> int:
        """Return the number of outputs: for each component, a logit and the evidence of each class."""
        if class_count is None:
            raise ValueError(f"{cls.__name__} is a family for classification; got `class_count` None.")
        return cls.component_count * (1 + class_count)

    @classmethod
    def from_outputs(cls, outputs: ArrayLike) -> Self:
        """Build with weights = softmax(logits) and concentration = softplus(evidence outputs) + 1."""
        *batch_shape, output_count = np.shape(outputs)
        if output_count % cls.component_count:
            raise ValueError(f"`outputs` must have a multiple of {cls.component_count} columns; got {output_count}.")
        values = jnp.reshape(
            jnp.asarray(outputs), (*batch_shape, cls.component_count, output_count // cls.component_count)
        )
        return cls(jax.nn.softmax(values[..., 0]), jax.nn.softplus(values[..., 1:]) + 1)

    @property
    def components(self) -> DirichletCategorical:
        """The components, with batch shape `(*batch, components)`."""
        return DirichletCategorical(self.concentration)

    @property
    def mean(self) -> Array:
        """E[p] = Σ w_c p̂_c, where p̂_c is the mean of component c."""
        return (self.weights[..., None] * self.components.mean).sum(axis=-2)

    @property
    def epistemic_variance(self) -> Array:
        """Var(p_k) = Σ w_c (Var_c(p_k) + (p̂_ck − p̂_k)²)."""
        deviation = self.components.mean - self.mean[..., None, :]
        return (self.weights[..., None] * (self.components.epistemic_variance + deviation**2)).sum(axis=-2)

    @property
    def aleatoric_variance(self) -> Array:
        """E[p_k(1 − p_k)] = Σ w_c E_c[p_k(1 − p_k)]."""
        return (self.weights[..., None] * self.components.aleatoric_variance).sum(axis=-2)

    @property
    def expected_entropy(self) -> Array:
        """E[H(p)] = Σ w_c E_c[H(p)]."""
        return (self.weights * self.components.expected_entropy).sum(axis=-1)

    def epistemic_cdf(self, values: Array, class_indices: Array) -> Array:
        """Return P(p_k ≤ value), a weighted sum of Beta CDFs."""
        probabilities = self.components.epistemic_cdf(values[..., None, :], class_indices)
        return (self.weights[None, ..., None] * probabilities).sum(axis=-2)

    def model(self) -> None:
        """Sites ``component``, ``probs`` and ``label``."""
        component = numpyro.sample("component", dist.Categorical(self.weights))
        concentration = jnp.take_along_axis(self.concentration, jnp.asarray(component)[..., None, None], axis=-2)
        probs = numpyro.sample("probs", dist.Dirichlet(concentration[..., 0, :]))
        numpyro.sample("label", dist.Categorical(probs))
