"""The catalogue of normal–inverse-gamma formulas. Scores are checked one predictive scale above γ."""

import numpy as np
from scipy import special

from hierarchy.distributions.normal_inverse_gamma import NormalInverseGamma
from hierarchy.numerics.arrays import Array
from hierarchy.verification.formula import QUANTILE_LEVEL, Formula, Requirement, compute_below_indicator
from hierarchy.verification.simulation import Draws

type NIG = NormalInverseGamma

_AMINI = "Amini et al. 2020"
_JURGENS = "Jürgens et al. 2024"
_RESIDUALS = np.array([1.5, -0.5, 0.25, 2.0, -1.0, 0.75, 0.5, -0.25])

_NO_ROUNDING_ERROR = Requirement[NIG](
    lambda n: n.alpha < 1e7, "beyond α = 1e7, rounding error dominates the log densities of the draws"
)


def _require_alpha_above(alpha: float) -> Requirement[NIG]:
    reason = f"the statistic has no finite variance for α ≤ {alpha:g}; check quantiles and CDFs instead"
    return Requirement(lambda n: n.alpha > alpha, reason)


def _get_target(n: NIG) -> Array:
    return n.gamma + n.predictive_scale


def _log_normal(x: Array, mean: Array, variance: Array) -> Array:
    return -((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2


def _log_likelihood(n: NIG, draws: Draws) -> Array:
    return _log_normal(_get_target(n), draws["mean"], draws["variance"])


def _log_density(n: NIG, draws: Draws) -> Array:
    variance = draws["variance"]
    inverse_gamma = n.alpha * np.log(n.beta / variance) - n.beta / variance - special.gammaln(n.alpha)
    return inverse_gamma - np.log(variance) + _log_normal(draws["mean"], n.gamma, variance / n.nu)


def _compute_quantile_score(n: NIG, draws: Draws) -> Array:
    """The CRPS is twice the mean pinball loss over all levels, and F(Y) is a uniform level."""
    residual = draws["observation"] - _get_target(n)
    # By symmetry the upper tail is a lower one, whose probability does not round off.
    tail = n.predictive_cdf(np.nan_to_num(n.gamma - abs(draws["observation"] - n.gamma)))
    same_side = (residual > 0) == (draws["observation"] > n.gamma)
    return 2 * np.where(same_side, tail, 1 - tail) * abs(residual)


def _build_other_distribution(n: NIG) -> NIG:
    return NormalInverseGamma(_get_target(n), 2 * n.nu, n.alpha + 1, 1.5 * n.beta)


def _remove_epistemic_variance(n: NIG) -> NIG:
    return NormalInverseGamma(n.gamma, 1e12, n.alpha, n.beta)


def _build_observations(n: NIG) -> Array:
    return np.expand_dims(n.gamma, -1) + np.expand_dims(np.sqrt(n.beta / n.alpha), -1) * _RESIDUALS


def _summarize_posterior(prior: NIG, posterior: NIG) -> Array:
    """Return four statistics that determine the four parameters."""
    moments = posterior.mean - prior.gamma, posterior.epistemic_variance, posterior.aleatoric_variance
    return np.stack([*moments, posterior.variance_cdf(posterior.beta / posterior.alpha)], axis=-1)


def _compute_summary_statistic(n: NIG, draws: Draws) -> Array:
    posterior, mean, variance = n.updated(_build_observations(n)), draws["mean"], draws["variance"]
    is_small = compute_below_indicator(variance, posterior.beta / posterior.alpha)
    return np.stack([mean - n.gamma, (mean - posterior.gamma) ** 2, variance, is_small], axis=-1)


def _update_with_unhalved_count(n: NIG) -> NIG:
    posterior = n.updated(_build_observations(n))
    return NormalInverseGamma(posterior.gamma, posterior.nu, n.alpha + len(_RESIDUALS), posterior.beta)


NIG_FORMULAS: tuple[Formula[NIG], ...] = (
    Formula(
        name="mean",
        expression="E[μ] = γ",
        conditions="α > ½",
        source=_AMINI,
        value=lambda n: n.mean,
        statistic=lambda n, x: x["mean"],
        mutant=lambda n: n.gamma * n.nu / (n.nu + 1),
        requires=_require_alpha_above(1),
    ),
    Formula(
        name="epistemic_variance",
        expression="Var(μ) = β/(ν(α − 1))",
        conditions="α > 1",
        source=_AMINI,
        value=lambda n: n.epistemic_variance,
        statistic=lambda n, x: (x["mean"] - n.gamma) ** 2,
        mutant=lambda n: n.beta / (n.nu * n.alpha),
        requires=_require_alpha_above(2),
    ),
    Formula(
        name="aleatoric_variance",
        expression="E[σ²] = β/(α − 1)",
        conditions="α > 1",
        source=_AMINI,
        value=lambda n: n.aleatoric_variance,
        statistic=lambda n, x: x["variance"],
        mutant=lambda n: n.aleatoric_variance**0.5,
        requires=_require_alpha_above(2),
    ),
    Formula(
        name="total_variance",
        expression="Var(y) = Var(μ) + E[σ²] = β(1 + ν)/(ν(α − 1))",
        conditions="α > 1",
        source="law of total variance",
        value=lambda n: n.total_variance,
        statistic=lambda n, x: (x["observation"] - n.gamma) ** 2,
        mutant=lambda n: n.predictive_scale**2,
        requires=_require_alpha_above(2),
    ),
    Formula(
        name="differential_entropy",
        expression="½ + ½ log 2π + 1.5 log β + log Γ(α) − ½ log ν + α − (α + 1.5)ψ(α)",
        source="chain rule for entropy",
        value=lambda n: n.differential_entropy,
        statistic=lambda n, x: -_log_density(n, x),
        mutant=lambda n: n.differential_entropy + special.digamma(n.alpha) / 2,
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="kl_divergence",
        expression="(α − α′)ψ(α) + log Γ(α′) − log Γ(α) + α′ log(β/β′) + α(β′/β − 1)"
        " + ½[ν′(γ − γ′)² α/β + ν′/ν − 1 − log(ν′/ν)]",
        source="chain rule for KL",
        value=lambda n: n.kl_divergence(_build_other_distribution(n)),
        statistic=lambda n, x: _log_density(n, x) - _log_density(_build_other_distribution(n), x),
        mutant=lambda n: _build_other_distribution(n).kl_divergence(n),
        requires=_NO_ROUNDING_ERROR,
    ),
    Formula(
        name="predictive_log_density",
        expression="log t_2α((y − γ)/w) − log w, with w² = β(1 + ν)/(να)",
        source=_AMINI,
        value=lambda n: np.exp(n.predictive_log_density(_get_target(n))),
        statistic=lambda n, x: np.exp(_log_likelihood(n, x)),
        mutant=lambda n: np.exp(_log_normal(_get_target(n), n.gamma, n.predictive_scale**2)),
    ),
    Formula(
        name="predictive_cdf",
        expression="T_2α((y − γ)/w)",
        source=_AMINI,
        value=lambda n: n.predictive_cdf(_get_target(n)),
        statistic=lambda n, x: compute_below_indicator(x["observation"], _get_target(n)),
        mutant=lambda n: special.ndtr((_get_target(n) - n.gamma) / n.predictive_scale),
    ),
    Formula(
        name="predictive_quantile",
        expression="γ + w T_2α⁻¹(q)",
        source=_AMINI,
        value=lambda n: n.predictive_quantile(QUANTILE_LEVEL),
        statistic=lambda n, x: x["observation"],
        mutant=lambda n: n.gamma + special.ndtri(QUANTILE_LEVEL) * n.total_variance**0.5,
        quantile_level=QUANTILE_LEVEL,
    ),
    Formula(
        name="crps",
        expression="w[z(2T(z) − 1) + 2(t(z)(d + z²) − √d B(½, d − ½)/B(½, d/2)²)/(d − 1)],"
        " with z = (y − γ)/w and d = 2α",
        conditions="α > ¼",
        source="∫(F(x) − [x ≥ y])² dx",
        value=lambda n: n.crps(_get_target(n)),
        statistic=_compute_quantile_score,
        mutant=lambda n: NormalInverseGamma(n.gamma, n.nu, 1e9, 1e9 * n.beta / n.alpha).crps(_get_target(n)),
        requires=_require_alpha_above(0.5),
    ),
    Formula(
        name="mu_cdf",
        expression="T_2α((μ − γ)/√(β/(να)))",
        source="σ² integrated out",
        value=lambda n: n.mu_cdf(n.gamma + np.sqrt(n.beta / (n.nu * n.alpha))),
        statistic=lambda n, x: compute_below_indicator(x["mean"], n.gamma + np.sqrt(n.beta / (n.nu * n.alpha))),
        mutant=lambda n: special.stdtr(n.alpha, 1),
    ),
    Formula(
        name="mu_quantile",
        expression="γ + √(β/(να)) T_2α⁻¹(q)",
        source="σ² integrated out",
        value=lambda n: n.mu_quantile(QUANTILE_LEVEL),
        statistic=lambda n, x: x["mean"],
        mutant=lambda n: n.predictive_quantile(QUANTILE_LEVEL),
        quantile_level=QUANTILE_LEVEL,
    ),
    Formula(
        name="variance_cdf",
        expression="P(σ² ≤ x) = Γ(α, β/x)/Γ(α)",
        source="β/σ² ~ Gamma(α)",
        value=lambda n: n.variance_cdf(n.beta / n.alpha),
        statistic=lambda n, x: compute_below_indicator(x["variance"], n.beta / n.alpha),
        mutant=lambda n: special.gammainc(n.alpha, n.alpha),
    ),
    Formula(
        name="variance_quantile",
        expression="the x with Γ(α, β/x)/Γ(α) = q",
        source="β/σ² ~ Gamma(α)",
        value=lambda n: n.variance_quantile(QUANTILE_LEVEL),
        statistic=lambda n, x: x["variance"],
        mutant=lambda n: n.variance_quantile(QUANTILE_LEVEL) / n.beta**2,
        quantile_level=QUANTILE_LEVEL,
    ),
    Formula(
        name="updated",
        expression="ν′ = ν + n, γ′ = (νγ + nȳ)/ν′, α′ = α + n/2, β′ = β + ½Σ(y − ȳ)² + ½nν(ȳ − γ)²/ν′",
        source="Bayes' rule",
        value=lambda n: _summarize_posterior(n, n.updated(_build_observations(n))),
        statistic=_compute_summary_statistic,
        mutant=lambda n: _summarize_posterior(n, _update_with_unhalved_count(n)),
        data=_build_observations,
    ),
    Formula(
        name="expected_nll",
        expression="E[−log Normal(y; μ, σ²)] = ½[(α/β)(y − γ)² + 1/ν − ψ(α) + log 2πβ]",
        source=_JURGENS,
        value=lambda n: n.expected_nll(_get_target(n)),
        statistic=lambda n, x: -_log_likelihood(n, x),
        mutant=lambda n: _remove_epistemic_variance(n).expected_nll(_get_target(n)),
    ),
)
