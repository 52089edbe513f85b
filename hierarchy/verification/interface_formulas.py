"""Formulas for a family with no catalogue: the members of the common interface that it gives in closed form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hierarchy.distributions.base import Distribution
from hierarchy.distributions.classification import ClassDistribution
from hierarchy.numerics import empirical
from hierarchy.numerics.arrays import Array
from hierarchy.numerics.piecewise import PiecewiseDensity
from hierarchy.simulation import estimates
from hierarchy.verification.dirichlet_formulas import DIRICHLET_FORMULAS
from hierarchy.verification.formula import Formula, compute_below_indicator
from hierarchy.verification.simulation import Draws

_MOMENTS = ("mean", "epistemic_variance", "aleatoric_variance", "total_variance")
_ENTROPIES = ("predictive_entropy", "expected_entropy", "mutual_information")

# At each level the larger tail is checked, since `tolerance` is relative to the claim.
_LEVELS = np.array([0.02, 0.15, 0.4, 0.6, 0.85, 0.98])
_IS_UPPER_TAIL = _LEVELS < 0.5
_SIGNS = np.where(_IS_UPPER_TAIL, -1, 1)  # negation turns an upper tail into a lower one


def build_interface_formulas(distribution: Distribution) -> list[Formula[Any]]:
    """Return formulas for the moments, the density, and each other member that does not have the default."""
    is_classification = isinstance(distribution, ClassDistribution)
    formulas = (_build_class_formulas if is_classification else _build_real_formulas)(distribution)
    required = (*_MOMENTS, "predictive_log_density")
    return [formula for formula in formulas if formula.name in required or distribution._has_closed_form(formula.name)]


def _build_class_formulas(distribution: Any) -> list[Formula[Any]]:
    indices = np.arange(distribution.classes)
    return [
        *(formula for formula in DIRICHLET_FORMULAS if formula.name in _MOMENTS + _ENTROPIES),  # valid for any family
        Formula(
            name="predictive_log_density",
            value=lambda d: np.exp(np.stack([d.predictive_log_density(index) for index in indices], axis=-1)),
            statistic=lambda d, x: x["probs"],  # `total_variance` checks the site "label"
        ),
        *_build_epistemic_formulas(distribution, "probs", indices),
    ]


def _build_real_formulas(distribution: Any) -> list[Formula[Any]]:
    blocks, batch_shape = list(estimates.fit_predictive_densities(distribution)), distribution.batch_shape

    def evaluate_densities(method: Callable[[PiecewiseDensity, Array], Array], points: Array) -> Array:
        """``points`` and the result are shaped (points, *batch)."""
        rows = np.reshape(points, (len(points), -1)).T
        return np.concatenate([method(density, rows[indices]) for indices, density in blocks]).T.reshape(points.shape)

    def compute_quantile_score(d: Any, draws: Draws) -> Array:
        """The CRPS is twice the mean pinball loss over all levels, and F(Y) is a uniform level."""
        residual = draws["observation"] - target
        return 2 * ((residual > 0) - evaluate_densities(PiecewiseDensity.cdf, draws["observation"])) * residual

    levels = _LEVELS.reshape(-1, *[1] * len(batch_shape))
    thresholds = estimates.reduce_site_draws(distribution, "observation", empirical.quantile, levels[..., None])[..., 0]
    target = thresholds[-2]
    # The integral is not normalised, so a wrong constant factor changes every claim.
    lower = evaluate_densities(PiecewiseDensity.integrate, thresholds)
    total = evaluate_densities(PiecewiseDensity.integrate, np.full_like(thresholds, np.inf))
    return [
        Formula(name="mean", value=lambda d: d.mean, statistic=lambda d, x: x["mean"]),
        Formula(
            name="epistemic_variance",
            value=lambda d: d.epistemic_variance,
            statistic=lambda d, x: (x["mean"] - d.mean) ** 2,
        ),
        Formula(name="aleatoric_variance", value=lambda d: d.aleatoric_variance, statistic=lambda d, x: x["variance"]),
        Formula(
            name="total_variance",
            value=lambda d: d.total_variance,
            statistic=lambda d, x: (x["observation"] - d.mean) ** 2,
        ),
        _build_cdf_formula("predictive_log_density", "observation", thresholds, lambda d: lower, total),
        _build_cdf_formula("predictive_cdf", "observation", thresholds, lambda d: d.predictive_cdf(thresholds)),
        _build_quantile_formula("predictive_quantile", "observation", lambda d: d.predictive_quantile(levels)),
        Formula(name="crps", value=lambda d: d.crps(target), statistic=compute_quantile_score),
        *_build_epistemic_formulas(distribution, "mean"),
    ]


def _build_epistemic_formulas(distribution: Any, site: str, *class_indices: Array) -> list[Formula[Any]]:
    formulas = [
        _build_quantile_formula("epistemic_quantile", site, lambda d: d.epistemic_quantile(_LEVELS, *class_indices))
    ]
    if distribution._has_closed_form("epistemic_cdf"):
        thresholds = distribution.epistemic_quantile(_LEVELS, *class_indices)
        cdf = distribution.epistemic_cdf(thresholds, *class_indices)
        formulas.append(_build_cdf_formula("epistemic_cdf", site, thresholds, lambda d: cdf))
    return formulas


def _build_cdf_formula(
    name: str, site: str, thresholds: Array, compute_cdf: Callable[[Any], Array], total: Array = 1
) -> Formula[Any]:
    """``thresholds`` and the CDF at them have the levels on their first axis."""

    def compute_tails(d: Any) -> Array:
        lower = compute_cdf(d)
        return np.where(_IS_UPPER_TAIL, np.moveaxis(total - lower, 0, -1), np.moveaxis(lower, 0, -1))

    def compute_indicators(d: Any, draws: Draws) -> Array:
        return compute_below_indicator(_SIGNS * draws[site][..., None], _SIGNS * np.moveaxis(thresholds, 0, -1))

    return Formula(name=name, value=compute_tails, statistic=compute_indicators)


def _build_quantile_formula(name: str, site: str, compute_quantiles: Callable[[Any], Array]) -> Formula[Any]:
    return Formula(
        name=name,
        value=lambda d: _SIGNS * np.moveaxis(compute_quantiles(d), 0, -1),
        statistic=lambda d, x: _SIGNS * x[site][..., None],
        quantile_level=np.maximum(_LEVELS, 1 - _LEVELS),
    )
