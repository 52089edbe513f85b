"""What evaluation needs to know of each row's distribution. Everything after this works on these arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from comparisons.errors import InputError, validate_choice
from hierarchy import ClassDistribution, Distribution, RealDistribution
from hierarchy.epistemic_sd import average_classes, compute_epistemic_sd

SCORES = (
    "uncertainty_mass",
    "epistemic_variance",
    "aleatoric_variance",
    "total_variance",
    "mutual_information",
    "predictive_entropy",
    "differential_entropy",
)
LARGE_ERROR_FRACTION = 0.2
"""In regression, this fraction of the rows, those with the largest errors, count as wrong."""


def get_score_name(distribution: Distribution, name: str | None = None) -> str:
    """By default K/S for a Dirichlet, and otherwise the epistemic variance."""
    if name is not None:
        validate_choice("score", name, SCORES)
    return name or distribution.default_score


def compute_score(distribution: Distribution, name: str | None = None) -> np.ndarray:
    name = get_score_name(distribution, name)
    try:
        return average_classes(distribution.get_score(name))
    except ValueError as error:
        raise InputError(str(error)) from None


def compute_prediction_columns(distribution: Distribution, names: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return each row's forecast, its epistemic and aleatoric sds, and any parameters."""
    columns = {}
    if isinstance(distribution, RealDistribution):
        low, high = distribution.predictive_quantile([[0.025], [0.975]])
        columns = {"predicted": distribution.center, "low_95": low, "high_95": high}
    elif names is not None:
        mean = distribution.mean
        columns = {"predicted": names[mean.argmax(axis=1)]}
        columns |= {f"p_{name}": values for name, values in zip(names, mean.T, strict=True)}
    columns["epistemic_sd"] = compute_epistemic_sd(distribution)
    columns["aleatoric_sd"] = np.sqrt(average_classes(distribution.aleatoric_variance))
    columns["total_sd"] = np.hypot(columns["epistemic_sd"], columns["aleatoric_sd"])
    return columns | {name: np.asarray(values) for name, values in distribution.get_parameter_columns(names).items()}


@dataclass(frozen=True)
class Forecasts:
    """One method's forecasts beside what happened. Rows are on the first axis."""

    observed: np.ndarray  # numbers, or class indices
    mean: np.ndarray  # (rows,), or (rows, classes)
    score: np.ndarray  # of uncertainty: higher is more uncertain
    nll: np.ndarray
    columns: dict[str, np.ndarray]
    pit: np.ndarray = field(default_factory=lambda: np.empty(0))  # regression only, as is the CRPS
    crps: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_distribution(
        cls, d: Distribution, observed: np.ndarray, classes: np.ndarray | None, score: str | None = None
    ) -> Forecasts:
        if not isinstance(d, RealDistribution if classes is None else ClassDistribution):
            task = "regression" if classes is None else "classification"
            raise InputError(f"A {type(d).__name__} is not a distribution for {task}.")
        columns = compute_prediction_columns(d, classes)
        common = compute_score(d, score), -d.predictive_log_density(observed), columns
        if isinstance(d, RealDistribution):
            return cls(observed, columns["predicted"], *common, d.predictive_cdf(observed), d.crps(observed))
        return cls(observed, d.mean, *common)

    @classmethod
    def concatenate(cls, parts: Sequence[Forecasts]) -> Forecasts:
        arrays = [each.name for each in fields(cls) if each.name != "columns"]
        return cls(
            columns={name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays},
        )

    @property
    def is_regression(self) -> bool:
        return self.mean.ndim == 1

    @cached_property
    def error(self) -> np.ndarray:
        """The absolute error, or 1 where the likeliest class was not the one observed."""
        if self.is_regression:
            return abs(self.observed - self.mean)
        return (self.mean.argmax(axis=1) != self.observed).astype(float)

    @cached_property
    def is_wrong(self) -> np.ndarray:
        return self.error > (np.quantile(self.error, 1 - LARGE_ERROR_FRACTION) if self.is_regression else 0)

    @property
    def confidence_score(self) -> np.ndarray:
        """What an ordinary network would offer as a score: the predicted noise, or 1 − the largest probability."""
        if self.is_regression:
            return self.columns["aleatoric_sd"]
        return np.sort(self.mean, axis=1)[:, :-1].sum(axis=1)  # which keeps its digits near 0

    @property
    def has_score(self) -> bool:
        """A single draw has an epistemic sd of 0."""
        return bool(self.score.any())
