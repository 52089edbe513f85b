"""Heads: the maps from a network's unconstrained outputs, shaped (rows, outputs), to a distribution."""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.special import ndtri, softmax

from hierarchy import DirichletCategorical, Distribution, NormalInverseGamma
from hierarchy.numerics.arrays import Array, namespace, where
lazy from hierarchy import DirichletMixture

type Link = Callable[[Array], Array]

NIG_OUTPUT_COUNT = 4
MIXTURE_COMPONENT_COUNT = 16
MIN_MOMENT = 1e-24  # added before a student's probabilities and variances are logged

_MIN_POSITIVE = 1e-8  # keeps ν, α − 1 and β inside their domain when a link underflows
_MAX_LOG_EVIDENCE, _MAX_LOG_MOMENT, _MAX_LOG_LOGIT_SD = 20, 60.0, 3.0


def softplus(raw: Array) -> Array:
    return namespace(raw).logaddexp(raw, 0)


def exp(raw: Array) -> Array:
    """Exponential up to 5e8, and then linear in ``raw``, so that neither it nor its gradient overflows."""
    xp = namespace(raw)
    capped = xp.minimum(raw, _MAX_LOG_EVIDENCE)
    return xp.exp(capped) * (1 + (raw - capped))


def relu(raw: Array) -> Array:
    """The original link. A row whose outputs are all negative has no evidence and no gradient."""
    return where(raw > 0, raw, 0)


LINKS: dict[str, Link] = {"softplus": softplus, "exp": exp, "relu": relu}


def build_dirichlet(link: Link, base: Array, raw: Array) -> DirichletCategorical:
    """α = link(raw) + base. A base of 0 keeps u = K/S."""
    return DirichletCategorical(link(raw) + base + _MIN_POSITIVE, base_concentration=where(base > 0, base, 1.0))


def build_nig(link: Link, raw: Array) -> NormalInverseGamma:
    """γ as it is, and ν, α − 1 and β through the link."""
    positive = link(raw[..., 1:]) + _MIN_POSITIVE
    return NormalInverseGamma.from_excess(raw[..., 0], positive[..., 0], positive[..., 1], positive[..., 2])


def build_dirichlet_from_moments(raw: np.ndarray) -> DirichletCategorical:
    """The outputs are each class's log probability, and then the log strength."""
    strength = np.exp(raw[:, -1:].clip(-_MAX_LOG_MOMENT, _MAX_LOG_MOMENT))
    return DirichletCategorical((softmax(raw[:, :-1], axis=1) + MIN_MOMENT) * strength)


@cache
def _build_component_scores(class_count: int) -> np.ndarray:
    """Return normal scores shaped (components, classes), in another order for each class. Saved models use them."""
    count, golden_ratio = MIXTURE_COMPONENT_COUNT, (5**0.5 - 1) / 2
    phases = np.outer(np.arange(1, count + 1) ** 2, np.sqrt(np.arange(class_count) + golden_ratio)) % 1
    scores = ndtri((phases.argsort(axis=0) + 0.5) / count)
    return (scores / scores.std(axis=0)).astype(np.float32)


def compute_component_logits(raw: Array) -> tuple[Array, Array]:
    """Return logits shaped (rows, components, classes), and the log strength, which the components share.

    The outputs are each class's logit, the log strength, and the log sd of each class's logit over the components.
    """
    class_count = raw.shape[-1] // 2
    sds = namespace(raw).exp(raw[:, None, -class_count:].clip(-_MAX_LOG_MOMENT, _MAX_LOG_LOGIT_SD))
    logits = raw[:, None, :class_count] + sds * _build_component_scores(class_count)
    return logits, raw[:, class_count].clip(-_MAX_LOG_MOMENT, _MAX_LOG_MOMENT)


def build_mixture_from_moments(raw: np.ndarray) -> DirichletMixture:
    logits, log_strength = compute_component_logits(raw)
    concentration = (softmax(logits, axis=-1) + MIN_MOMENT) * np.exp(log_strength)[:, None, None]
    return DirichletMixture(np.full(logits.shape[:-1], 1 / MIXTURE_COMPONENT_COUNT), concentration)


def build_nig_from_moments(raw: np.ndarray) -> NormalInverseGamma:
    """The outputs are E[μ], and the logs of Var(μ), E[σ²] and α − 1."""
    epistemic, aleatoric, excess = np.exp(raw[:, 1:].clip(-_MAX_LOG_MOMENT, _MAX_LOG_MOMENT)).T
    return NormalInverseGamma.from_excess(raw[:, 0], aleatoric / epistemic, excess, aleatoric * excess)


type StudentFamily = Literal["dirichlet", "mixture", "nig"]


class StudentHead(NamedTuple):
    build: Callable[[np.ndarray], Distribution]
    count_outputs: Callable[[int], int]  # from the number of classes


STUDENT_HEADS: dict[StudentFamily, StudentHead] = {
    "dirichlet": StudentHead(build_dirichlet_from_moments, lambda class_count: class_count + 1),
    "mixture": StudentHead(build_mixture_from_moments, lambda class_count: 2 * class_count + 1),
    "nig": StudentHead(build_nig_from_moments, lambda _: NIG_OUTPUT_COUNT),
}
