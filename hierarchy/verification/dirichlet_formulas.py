"""The catalogue of Dirichlet formulas. Losses are checked with class 0 as the label."""

import numpy as np
from scipy import special

from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.numerics.arrays import Array
from hierarchy.verification.formula import QUANTILE_LEVEL, Formula, Requirement, compute_below_indicator
from hierarchy.verification.simulation import Draws

type Dirichlet = DirichletCategorical

_MOMENTS = "Dirichlet moments"
_LOG_MOMENTS = "E[log p_k] = ψ(α_k) − ψ(S)"
_SENSOY = "Sensoy et al. 2018"
_LABELS = np.array([0, 1, 0, 0])

_NO_ROUNDING_ERROR = Requirement[Dirichlet](
    lambda d: d.aleatoric_variance.sum(-1) < 1e8 * d.epistemic_variance.sum(-1),  # S < 1e8, for any family
    "beyond a strength of 1e8, rounding error dominates the logarithms of the draws",
)


def _add_class_axis(x: Array) -> Array:
    return np.asarray(x)[..., None]


def _compute_deviation(d: Dirichlet, draws: Draws) -> Array:
    return draws["probs"] - d.mean


def _encode_one_hot(d: Dirichlet, label: Array) -> Array:
    return _add_class_axis(label) == np.arange(d.classes)


def _log_density(alpha: Array, draws: Draws) -> Array:
    log_normalizer = special.gammaln(alpha).sum(axis=-1) - special.gammaln(alpha.sum(axis=-1))
    return ((alpha - 1) * np.log(draws["probs"])).sum(axis=-1) - log_normalizer


def _compute_log_ratio(d: Dirichlet, other: Array, draws: Draws) -> Array:
    return _log_density(d.concentration, draws) - _log_density(other, draws)


def _build_other_distribution(d: Dirichlet) -> Dirichlet:
    return DirichletCategorical(d.concentration / 2 + np.arange(d.classes))


def _add_unit_evidence(d: Dirichlet) -> Dirichlet:
    """Return the result of passing a concentration where evidence is expected."""
    return DirichletCategorical.from_evidence(d.concentration)


def _stack_moments(d: Dirichlet) -> Array:
    return np.stack([d.mean, d.epistemic_variance], axis=-1)


def _compute_posterior(d: Dirichlet) -> Dirichlet:
    return d.updated(np.bincount(_LABELS, minlength=d.classes))


DIRICHLET_FORMULAS: tuple[Formula[Dirichlet], ...] = (
    Formula(
        name="mean",
        expression="E[p_k] = p̂_k = α_k/S",
        source=_MOMENTS,
        value=lambda d: d.mean,
        statistic=lambda d, x: x["probs"],
        mutant=lambda d: special.softmax(d.evidence, axis=-1),
    ),
    Formula(
        name="epistemic_variance",
        expression="Var(p_k) = p̂_k(1 − p̂_k)/(S + 1)",
        source=_MOMENTS,
        value=lambda d: d.epistemic_variance,
        statistic=lambda d, x: _compute_deviation(d, x) ** 2,
        mutant=lambda d: d.total_variance / _add_class_axis(d.strength),
    ),
    Formula(
        name="aleatoric_variance",
        expression="E[p_k(1 − p_k)] = p̂_k(1 − p̂_k) S/(S + 1)",
        source=_MOMENTS,
        value=lambda d: d.aleatoric_variance,
        statistic=lambda d, x: x["probs"] * (1 - x["probs"]),
        mutant=lambda d: d.total_variance,
        requires=Requirement(lambda d: d.mean.min(axis=-1) > 1e-13, "1 − p rounds off in the draws"),
    ),
    Formula(
        name="total_variance",
        expression="Var(Y_k) = Var(p_k) + E[p_k(1 − p_k)] = p̂_k(1 − p̂_k)",
        source="law of total variance",
        value=lambda d: d.total_variance,
        statistic=lambda d, x: (_encode_one_hot(d, x["label"]) - d.mean) ** 2,
        mutant=lambda d: d.total_variance + d.epistemic_variance,
    ),
    Formula(
        name="covariance",
        expression="Cov(p_j, p_k) = p̂_j([j = k] − p̂_k)/(S + 1)",
        source=_MOMENTS,
        value=lambda d: d.covariance[..., 0, :],
        statistic=lambda d, x: _compute_deviation(d, x)[..., :1] * _compute_deviation(d, x),
        mutant=lambda d: abs(d.covariance[..., 0, :]),
    ),
    Formula(
        name="uncertainty_mass",
        expression="u = Kw/S = Kw Var(p_k)/E[p_k(1 − p_k)]",
        conditions="a mass if every α_k ≥ w",
        source=_SENSOY,
        value=lambda d: d.uncertainty_mass,
        statistic=lambda d, x: (
            d.base_concentration.sum(-1) * (_compute_deviation(d, x) ** 2).sum(-1) / d.aleatoric_variance.sum(-1)
        ),
        mutant=lambda d: d.classes / (d.strength + 1),
    ),
    Formula(
        name="belief",
        expression="b_k = (α_k − w)/S = p̂_k − u/K",
        conditions="a mass if every α_k ≥ w",
        source=_SENSOY,
        value=lambda d: d.belief,
        statistic=lambda d, x: (
            x["probs"] - _add_class_axis(d.uncertainty_mass / d.base_concentration.sum(-1)) * d.base_concentration
        ),
        mutant=lambda d: d.mean,
    ),
    Formula(
        name="predictive_entropy",
        expression="H(p̂) = −Σ p̂_k log p̂_k",
        source="definition",
        value=lambda d: d.predictive_entropy,
        statistic=lambda d, x: -(x["probs"] * np.log(d.mean)).sum(axis=-1),
        mutant=lambda d: d.predictive_entropy / np.log(2),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="expected_entropy",
        expression="E[H(p)] = Σ p̂_k(ψ(S + 1) − ψ(α_k + 1))",
        source=_LOG_MOMENTS,
        value=lambda d: d.expected_entropy,
        statistic=lambda d, x: special.entr(x["probs"]).sum(axis=-1),
        mutant=lambda d: special.digamma(d.strength) - (d.mean * special.digamma(d.concentration)).sum(-1),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="mutual_information",
        expression="H(p̂) − E[H(p)] = E[KL(p ‖ p̂)]",
        source="definition",
        value=lambda d: d.mutual_information,
        statistic=lambda d, x: special.kl_div(x["probs"], d.mean).sum(axis=-1),
        mutant=lambda d: (d.classes - 1) / (2 * d.strength),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="differential_entropy",
        expression="log B(α) − Σ(α_k − 1)(ψ(α_k) − ψ(S))",
        source=_LOG_MOMENTS,
        value=lambda d: d.differential_entropy,
        statistic=lambda d, x: -_log_density(d.concentration, x),
        mutant=lambda d: -d.differential_entropy,
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="kl_to_uniform",
        expression="−log Γ(K) − log B(α) + Σ(α_k − 1)(ψ(α_k) − ψ(S))",
        source=_SENSOY,
        value=lambda d: d.kl_to_uniform,
        statistic=lambda d, x: _compute_log_ratio(d, np.ones(d.classes), x),
        mutant=lambda d: DirichletCategorical(np.ones(d.classes)).kl_divergence(d),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="kl_divergence",
        expression="KL(Dir(α) ‖ Dir(β)) = log B(β) − log B(α) + Σ(α_k − β_k)(ψ(α_k) − ψ(S))",
        source=_LOG_MOMENTS,
        value=lambda d: d.kl_divergence(_build_other_distribution(d)),
        statistic=lambda d, x: _compute_log_ratio(d, _build_other_distribution(d).concentration, x),
        mutant=lambda d: _build_other_distribution(d).kl_divergence(d),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="marginal_cdf",
        expression="P(p_k ≤ x) = I_x(α_k, S − α_k)",
        source="p_k ~ Beta(α_k, S − α_k)",
        value=lambda d: d.marginal_cdf(d.mean),
        statistic=lambda d, x: compute_below_indicator(x["probs"], d.mean),
        mutant=lambda d: special.betainc(d.concentration, _add_class_axis(d.strength), d.mean),
    ),
    Formula(
        name="marginal_quantile",
        expression="the x with I_x(α_k, S − α_k) = q",
        source="p_k ~ Beta(α_k, S − α_k)",
        value=lambda d: d.marginal_quantile(QUANTILE_LEVEL),
        statistic=lambda d, x: x["probs"],
        mutant=lambda d: d.mean + special.ndtri(QUANTILE_LEVEL) * d.epistemic_variance**0.5,
        quantile_level=QUANTILE_LEVEL,
    ),
    Formula(
        name="updated",
        expression="Dir(α + counts)",
        source="Bayes' rule",
        value=lambda d: _stack_moments(_compute_posterior(d)),
        statistic=lambda d, x: np.stack([x["probs"], _compute_deviation(_compute_posterior(d), x) ** 2], axis=-1),
        mutant=lambda d: _stack_moments(_add_unit_evidence(_compute_posterior(d))),
        data=lambda d: np.broadcast_to(_LABELS, (*d.batch_shape, len(_LABELS))),
    ),
    Formula(
        name="predictive_log_density",
        expression="log α_y − log S, the negative of the type-II likelihood loss",
        source=_SENSOY,
        value=lambda d: np.exp(d.predictive_log_density(0)),
        statistic=lambda d, x: x["label"] == 0,
        mutant=lambda d: np.exp(-d.expected_cross_entropy(0)),
    ),
    Formula(
        name="expected_cross_entropy",
        expression="E[−log p_y] = ψ(S) − ψ(α_y)",
        source=_SENSOY,
        value=lambda d: d.expected_cross_entropy(0),
        statistic=lambda d, x: -np.log(x["probs"][..., 0]),
        mutant=lambda d: -d.predictive_log_density(0),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="expected_squared_error",
        expression="E‖y − p‖² = Σ(y_k − p̂_k)² + p̂_k(1 − p̂_k)/(S + 1)",
        source=_SENSOY,
        value=lambda d: d.expected_squared_error(0),
        statistic=lambda d, x: ((_encode_one_hot(d, 0) - x["probs"]) ** 2).sum(axis=-1),
        mutant=lambda d: ((_encode_one_hot(d, 0) - d.mean) ** 2).sum(axis=-1),
    ),
)
