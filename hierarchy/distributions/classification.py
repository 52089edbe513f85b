"""The interface of distributions over class probabilities, with its defaults."""

import numpy as np

from hierarchy import validation
from hierarchy.distributions.base import Distribution
from hierarchy.numerics import empirical
from hierarchy.numerics.arrays import Array, broadcast_floats, namespace
from hierarchy.numerics.simplex import compute_proportions, split
lazy from hierarchy.simulation import estimates


class ClassDistribution(Distribution, builtin=True):
    """A distribution over class probabilities p. Classes are on the last axis, and entropies are in nats.

    A subclass defines the properties `mean` and `epistemic_variance`, and the method `model`. Every other member
    has a default, which it may replace with a closed form.
    """

    _class_ndim = 1

    @property
    def classes(self) -> int:
        """The number of classes, K."""
        if self._parameter_names:
            return np.shape(getattr(self, self._parameter_names[0]))[-1]
        batch_ndim = len(self.batch_shape)
        return np.shape(self.mean)[batch_ndim]

    @property
    def aleatoric_variance(self) -> Array:
        """E[p_k(1 − p_k)] = p̂_k(1 − p̂_k) − Var(p_k)."""
        total = compute_proportions(self.mean).bernoulli_variance
        variance = total - self.epistemic_variance
        is_rounding_error = (variance < 0) & (variance > -1e-12)
        return namespace(variance).where(is_rounding_error, 0, variance)

    def predictive_log_density(self, y: Array) -> Array:
        """Return log p̂_y, the log probability of the label ``y``."""
        mean, label, index = broadcast_floats(self.mean, self._validate_labels(y)[..., None], np.arange(self.classes))
        with np.errstate(divide="ignore"):
            return namespace(mean).log(split(mean, label == index)[0])

    @property
    def predictive_entropy(self) -> Array:
        """H(E[p]), the entropy of the averaged prediction."""
        return compute_proportions(self.mean).entropy

    @property
    def expected_entropy(self) -> Array:
        """E[H(p)], the part of the predictive entropy that knowing p would leave. By default it is simulated."""
        if self._has_closed_form("mutual_information") and not self._has_closed_form("expected_entropy"):
            return self.predictive_entropy - self.mutual_information
        return self.predictive_entropy * estimates.estimate_entropy_fractions(self)[0]

    @property
    def mutual_information(self) -> Array:
        """H(E[p]) − E[H(p)], the part that knowing p would remove. By default it is simulated."""
        if self._has_closed_form("expected_entropy") and not self._has_closed_form("mutual_information"):
            return self.predictive_entropy - self.expected_entropy
        return self.predictive_entropy * estimates.estimate_entropy_fractions(self)[1]

    def epistemic_quantile(self, levels: Array, class_indices: Array) -> Array:
        """Return quantiles of p_k at the 1-D ``levels``, shaped `(levels, *batch, len(class_indices))`."""
        levels, class_indices = self._validate_epistemic_arguments("epistemic_quantile", levels, class_indices)
        return estimates.reduce_site_draws(self, "probs", empirical.quantile, levels, class_indices)

    def epistemic_cdf(self, values: Array, class_indices: Array) -> Array:
        """Return P(p_k ≤ value), shaped `(values, *batch, len(class_indices))`.

        ``values`` is 1-D or has the shape of the result. An override always receives the latter.
        """
        values, class_indices = self._validate_epistemic_arguments("epistemic_cdf", values, class_indices)
        return estimates.reduce_site_draws(self, "probs", empirical.cdf, values, class_indices)

    def _validate_labels(self, label: Array) -> Array:
        return validation.validate_labels(label, self.batch_shape, self.classes)

    def _validate_point(self, method_name: str, point: Array) -> Array:
        return self._validate_labels(point).astype(int)

    def _validate_epistemic_arguments(self, method_name: str, points: Array, class_indices: Array) -> list[Array]:
        indices, classes = np.asarray(class_indices), self.classes
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or np.any((indices < 0) | (indices >= classes)):
            raise ValueError(f"`class_indices` must be a 1-D array of integers from 0 to {classes - 1}; got {indices}.")
        return [self._validate_epistemic_points(method_name, points, indices.shape), indices]
