"""Check the whole catalogue, on worked examples or on a network's own outputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import pandas as pd

from hierarchy.distributions.base import Distribution
from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.distributions.normal_inverse_gamma import NormalInverseGamma
from hierarchy.simulation.tracing import split_model
from hierarchy.verification.check import FALSE_ALARM_RATE, TOLERANCE, VerificationOptions, check
from hierarchy.verification.dirichlet_formulas import DIRICHLET_FORMULAS
from hierarchy.verification.formula import Formula
from hierarchy.verification.interface_formulas import build_interface_formulas
from hierarchy.verification.nig_formulas import NIG_FORMULAS
from hierarchy.verification.simulation import Method, Simulation
from hierarchy.verification.verdicts import Verification

_CATALOGUES: dict[Any, Sequence[Formula[Any]]] = {
    DirichletCategorical.model: DIRICHLET_FORMULAS,
    NormalInverseGamma.model: NIG_FORMULAS,
}

EXAMPLES: dict[str, Distribution] = {
    "Dirichlet(3, 2)": DirichletCategorical([3, 2]),
    "Dirichlet(0.5, 2, 7)": DirichletCategorical([0.5, 2, 7]),
    "NIG(1, 2, 3, 4)": NormalInverseGamma(1, 2, 3, 4),
    "NIG(1, 0.5, 1.2, 2)": NormalInverseGamma(1, 0.5, 1.2, 2),
}
"""The last has tails too heavy to check variances, so its quantiles and CDFs are checked instead."""


def verify(
    distribution: Distribution | None = None,
    *,
    seed: int = 0,
    draws: int | None = None,
    tolerance: float = TOLERANCE,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    method: Method = "sobol",
) -> pd.DataFrame:
    """Check every formula of the catalogue against simulation of the NumPyro models.

    With no ``distribution``, each formula is checked on those worked examples where simulation can test it.
    With one, such as a fitted network's outputs, all its rows are checked, and the column ``reason`` explains
    each verdict other than "agrees". The options are those of `verify_formula`; ``false_alarm_rate`` covers
    the whole table.

    A family with no catalogue is checked against its own ``model``: the mean, the variances, the predictive density,
    and each entropy, CDF, quantile or CRPS of the common interface that it overrides.

    Each record shows the value, among all rows and classes, that decides its verdict. For a quantile, the claim
    is the fraction of draws on one side of it. For a log density it is the density, or its integral over a half-line.
    """
    options = VerificationOptions(seed, draws, tolerance, false_alarm_rate)
    if distribution is not None:
        results = check_formulas(distribution, get_formulas(distribution), options, method)
        axes = len(distribution.batch_shape)
        return pd.DataFrame(
            _build_record(_format_row_name(result.worst[:axes]), name, result) | {"reason": result.reason}
            for name, result in results.items()
        )
    options = replace(options, false_alarm_rate=false_alarm_rate / len(EXAMPLES))
    return pd.DataFrame(
        _build_record(case, name, result)
        for case, example in EXAMPLES.items()
        for name, result in check_formulas(example, get_checkable_formulas(example), options, method).items()
    )


def get_formulas(distribution: Distribution) -> Sequence[Formula[Any]]:
    """Return the catalogue of the family whose model ``distribution`` has, or else those of the common interface."""
    if not isinstance(distribution, Distribution) or type(distribution).model is Distribution.model:
        raise TypeError(
            f"`distribution` must be a Distribution that defines `model`: got {type(distribution).__name__}. "
            "For a NumPyro model alone, use `verify_formula`."
        )
    return _CATALOGUES.get(type(distribution).model) or build_interface_formulas(distribution)


def get_checkable_formulas(example: Distribution) -> list[Formula[Any]]:
    return [f for f in get_formulas(example) if f.requires is None or f.requires.holds(example)]


def check_formulas(
    distribution: Distribution, formulas: Sequence[Formula[Any]], options: VerificationOptions, method: Method = "sobol"
) -> dict[str, Verification]:
    """Formulas that condition on the same data, or on none, share one simulation."""
    model, leaves = split_model(distribution)
    distribution = jax.tree.unflatten(model.structure, leaves)  # now in float64
    results: dict[str, Verification] = {}
    for data in dict.fromkeys(formula.data for formula in formulas):
        group = [formula for formula in formulas if formula.data is data]
        simulation = Simulation(distribution, method, data(distribution) if data else None)
        claims = [formula.build_claim(distribution, formula.value(distribution)) for formula in group]
        group_options = replace(options, false_alarm_rate=options.false_alarm_rate * len(group) / len(formulas))
        results |= dict(zip((f.name for f in group), check(simulation, claims, group_options), strict=True))
    return {formula.name: results[formula.name] for formula in formulas}


def _format_row_name(row: tuple[int, ...]) -> str:
    return f"row {', '.join(map(str, row)) or 0}"


def _build_record(case: str, formula: str, result: Verification) -> dict[str, Any]:
    index = result.worst
    return {
        "case": case,
        "formula": formula,
        "claimed": result.claimed[index],
        "estimate": result.estimate[index],
        "standard_error": result.standard_error[index],
        "detectable": result.detectable_error[index],
        "verdict": result.verdict,
    }
