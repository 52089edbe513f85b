"""A user's estimator behind ``Estimator``. Only here is an estimator inspected for what it offers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from comparisons.errors import InputError
from comparisons.io.schema import TableSchema
from comparisons.learners.interface import DistributionEstimator, Estimator, InputSpec
from comparisons.models.fitted import FittedModel
from comparisons.models.network_config import NetworkConfig
from comparisons.models.networks import ACTIVATIONS
from hierarchy import Distribution

_ASSUMED_DRAW_COUNT = 1000


def _unwrap_search(estimator: Any) -> Any:
    """Return the estimator that a parameter search chose, or tunes if it is not yet fitted."""
    while hasattr(estimator, "estimator") and (
        hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions")
    ):
        estimator = getattr(estimator, "best_estimator_", estimator.estimator)
    return estimator


def _get_final_step(estimator: Any) -> Any:
    estimator = _unwrap_search(estimator)
    return _get_final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def predicts_distributions(estimator: Any) -> bool:
    return isinstance(_get_final_step(estimator), DistributionEstimator) and not isinstance(estimator, type)


def as_estimator(estimator: Any) -> Estimator:
    """Return a built-in estimator as it is, and any other wrapped."""
    estimator = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if isinstance(estimator, Estimator):
        return estimator
    if not predicts_distributions(estimator):
        raise InputError(f"An estimator needs `fit` and `predict_distribution`; got {estimator!r}.")
    return ExternalEstimator(estimator)


@dataclass(frozen=True, eq=False)
class _ExternalModel(FittedModel):
    estimator: Any

    @property
    def draw_count(self) -> int:
        return _ASSUMED_DRAW_COUNT

    @property
    def architecture(self) -> str | None:
        final = _get_final_step(self.estimator)
        return final.model_.architecture if isinstance(final, Estimator) else None

    def predict(self, features: Any) -> Distribution:
        estimator, row_count = self.estimator, len(features)
        while isinstance(estimator := _unwrap_search(estimator), Pipeline):
            features, estimator = estimator[:-1].transform(features) if len(estimator) > 1 else features, estimator[-1]
        distribution = estimator.predict_distribution(features)
        if not isinstance(distribution, Distribution) or distribution.batch_shape != (row_count,):
            raise InputError(
                f"`predict_distribution` of {type(estimator).__name__} must return a Distribution with batch shape "
                f"({row_count},); got {distribution!r:.100}."
            )
        return distribution


class ExternalEstimator(Estimator):
    def __init__(self, estimator: Any) -> None:
        self._estimator, self.model_ = estimator, _ExternalModel(estimator)

    def __sklearn_clone__(self) -> ExternalEstimator:
        return ExternalEstimator(clone(self._estimator, safe=False))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        if groups is not None and has_fit_parameter(self._estimator, "groups"):
            options["groups"] = groups
        self._estimator.fit(X, y, **options)
        final = _get_final_step(self._estimator)
        self.model_ = _ExternalModel(
            self._estimator, diagnostics=final.model_.diagnostics if isinstance(final, Estimator) else None
        )
        return self

    def predict_with_flags(self, X: Any) -> tuple[Distribution, dict[str, np.ndarray]]:
        return self.model_.predict(X), {}

    def get_input_spec(self) -> InputSpec:
        names, count, classes = (
            getattr(self._estimator, name, None) for name in ("feature_names_in_", "n_features_in_", "classes_")
        )
        return InputSpec(names, count, TableSchema(), None if classes is None else np.asarray(classes))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self._estimator.get_params(deep=deep) if hasattr(self._estimator, "get_params") else {}

    def set_params(self, **parameters: Any) -> Self:
        if parameters:
            self._estimator.set_params(**parameters)
        return self

    def get_reference_network(self) -> NetworkConfig | None:
        """An estimator's own ``hidden`` and ``activation`` are taken to mean what they mean here."""
        if isinstance(final := _get_final_step(self._estimator), Estimator):
            return final.get_reference_network()
        hidden, activation = (getattr(final, name, None) for name in ("hidden", "activation"))
        if not isinstance(hidden, int | tuple | list):
            return None
        return NetworkConfig(
            hidden, activation if isinstance(activation, str) and activation in ACTIVATIONS else "tanh"
        )

    def unwrap(self) -> Any:
        return self._estimator
