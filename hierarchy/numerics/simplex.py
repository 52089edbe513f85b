"""Probabilities from weights, accurate near 1 as well as near 0. Classes are on the last axis."""

from typing import NamedTuple

from hierarchy.numerics.arrays import Array, namespace, where


class Proportions(NamedTuple):
    """Each class's proportion p of a total, stored as the smaller of p and 1 − p so that neither is rounded off."""

    smaller: Array
    is_majority: Array

    @property
    def probs(self) -> Array:
        return where(self.is_majority, 1 - self.smaller, self.smaller)

    @property
    def complement(self) -> Array:
        return where(self.is_majority, self.smaller, 1 - self.smaller)

    @property
    def bernoulli_variance(self) -> Array:
        return self.smaller * (1 - self.smaller)

    @property
    def entropy(self) -> Array:
        xp = namespace(self.smaller)
        positive = where(self.smaller > 0, self.smaller, 1)
        log_probs = where(self.is_majority, xp.log1p(-self.smaller), xp.log(positive))
        return 0.0 - (self.probs * log_probs).sum(axis=-1)


def compute_proportions(weights: Array) -> Proportions:
    total = weights.sum(axis=-1, keepdims=True)
    is_majority = weights > total / 2
    minority = where(is_majority, 0, weights).sum(axis=-1, keepdims=True)
    return Proportions(where(is_majority, minority, weights) / total, is_majority)


def split(weights: Array, is_selected: Array) -> tuple[Array, Array]:
    """Return the weight of the selected class and that of all the others, with no subtraction."""
    return where(is_selected, weights, 0).sum(axis=-1), where(is_selected, 0, weights).sum(axis=-1)
