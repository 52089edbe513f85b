"""Evidential objectives: the named fit terms and penalties.

A term is a function of a batch of distributions and their targets that returns one number for each row. The
formulas are those of ``hierarchy``, so the terms work in any JAX training loop.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import polygamma

from hierarchy import DirichletCategorical, Distribution, NormalInverseGamma
from hierarchy.numerics.arrays import Array, namespace

type Term = Callable[[Any, Array], Array]

_FISHER_WEIGHT = 0.05


def inner(distribution: Distribution, y: Array) -> Array:
    """Minus the log of the averaged prediction: Sensoy's type-II likelihood, or Amini's Student-t NLL."""
    return -distribution.predictive_log_density(y)


def negative_entropy(distribution: DirichletCategorical | NormalInverseGamma, _: Array) -> Array:
    return -distribution.differential_entropy


GENERAL_LOSSES: dict[str, Term] = {"inner": inner}
GENERAL_PENALTIES: dict[str, Term] = {"entropy": negative_entropy}
"""For a user's family. The penalty needs its ``differential_entropy``."""


def _compute_squared_errors(d: DirichletCategorical, label: Array) -> Array:
    return (jax.nn.one_hot(label, d.classes) - d.mean) ** 2


def squared_error_of_mean(d: DirichletCategorical, label: Array) -> Array:
    """R-EDL's fit term, Σ(y_k − p̂_k)²: the expected squared error without its variance."""
    return _compute_squared_errors(d, label).sum(axis=-1)


def fisher_squared_error(d: DirichletCategorical, label: Array) -> Array:
    """I-EDL's: each expected squared error times ψ₁(α_k), minus 0.05 log det of the Fisher information."""
    each, total = polygamma(1, d.concentration), polygamma(1, d.strength)
    # 1 − Σψ₁(S)/ψ₁(α_k) cancels for large α. With 1/ψ₁(x) = x − g(x) it is ψ₁(S)·(Σg(α_k) − g(S)).
    remainder = total * (
        _compute_trigamma_gap(d.concentration, each).sum(axis=-1) - _compute_trigamma_gap(d.strength, total)
    )
    log_determinant = jnp.log(each).sum(axis=-1) + jnp.log(remainder)
    return ((_compute_squared_errors(d, label) + d.epistemic_variance) * each).sum(
        axis=-1
    ) - _FISHER_WEIGHT * log_determinant


def _compute_trigamma_gap(x: Array, trigamma: Array) -> Array:
    large = x > 20
    inverse = 1 / jnp.where(large, x, 20)
    return jnp.where(large, 0.5 - inverse * (1 / 12 + inverse * (1 / 24 - inverse * 7 / 720)), x - 1 / trigamma)


def masked_kl(d: DirichletCategorical, label: Array, base: Array = 1.0) -> Array:
    """Sensoy's penalty: the KL from the Dirichlet without its true class's evidence to one with none at all."""
    return unmasked_kl(d.masked(label, base), label, base)


def unmasked_kl(d: DirichletCategorical, _: Array, base: Array = 1.0) -> Array:
    return d.kl_divergence(DirichletCategorical(base * namespace(base).ones(d.classes, jnp.float32)))


DIRICHLET_LOSSES: dict[str, Term] = {
    "squared_error": DirichletCategorical.expected_squared_error,
    "cross_entropy": DirichletCategorical.expected_cross_entropy,
    "inner": inner,
    "squared_error_of_mean": squared_error_of_mean,
    "fisher": fisher_squared_error,
}
DIRICHLET_PENALTIES: dict[str, Term] = {"masked_kl": masked_kl, "unmasked_kl": unmasked_kl, "entropy": negative_entropy}


def meinert_noise(n: NormalInverseGamma) -> Array:
    """Meinert's proxy for the noise sd, w = √(β(1 + ν)/(αν)): the scale of the Student-t."""
    return n.predictive_scale


def meinert_score(n: NormalInverseGamma) -> Array:
    """Meinert's proxy for ranking rows by epistemic uncertainty, 1/√ν. It is no sd."""
    return n.nu**-0.5


def amini(n: NormalInverseGamma, y: Array) -> Array:
    """|y − γ|(2ν + α)."""
    return abs(y - n.gamma) * (2 * n.nu + n.alpha)


def meinert(n: NormalInverseGamma, y: Array, power: int = 1) -> Array:
    """|(y − γ)/w|^p (2ν + α)."""
    return abs((y - n.gamma) / meinert_noise(n)) ** power * (2 * n.nu + n.alpha)


def meinert_squared(n: NormalInverseGamma, y: Array) -> Array:
    return meinert(n, y, power=2)


NIG_LOSSES: dict[str, Term] = {"inner": inner, "outer": NormalInverseGamma.expected_nll}
NIG_PENALTIES: dict[str, Term] = {
    "amini": amini,
    "meinert": meinert,
    "meinert_squared": meinert_squared,
    "entropy": negative_entropy,
}
