"""What every built-in estimator shares: scikit-learn's protocol, the encoding of features, and the user's units."""

import os
from abc import abstractmethod
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from comparisons.data.encoding import Encoder, Table, as_table
from comparisons.data.groups import encode_groups
from comparisons.data.input_domain import InputDomain
from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError, describe_first_row
from comparisons.io.frames import conform_by_position
from comparisons.io.schema import TableSchema
from comparisons.learners.interface import Estimator, InputSpec
from comparisons.models.fitted import FittedModel
from comparisons.models.likelihoods import Gaussian, Likelihood, Softmax, StudentT
from comparisons.serialization.model_contents import EstimatorSpec, Inputs, ModelContents, TargetScale
lazy from comparisons.serialization.models import save_model

_PREDICTION_BLOCK_ROWS = 8192


class TrainingData(NamedTuple):
    rows: EncodedDataset
    table: Table  # as the user gave them, like the next two
    target: Any
    sample_weight: Any


def expose_fitted(path: str, description: str) -> Any:
    """Return a property that reads a field of ``model_``."""
    return property(attrgetter(f"model_.{path}"), doc=description)


class Learner(BaseEstimator, Estimator):
    """A method supplies ``_fit_model``. ``Classifier`` and ``Regressor`` supply the target's encoding."""

    likelihood_: Likelihood
    _is_restorable = True  # whether `load_model` can build this class

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from the rows. A row with ``sample_weight`` 2 counts as that row given twice.

        ``groups`` identifies each row's entity, such as a customer. Early stopping and bootstraps then keep an entity's
        rows together, and a posterior discounts their dependence.
        """
        with jax.enable_x64(False):  # the caller's precision setting must not change the fit
            self.model_ = self._fit_model(self._fit_encoding(X, y, sample_weight, groups))
        return self

    def predict_distribution(self, X: Any, *, return_out_of_range: bool = False) -> Any:
        """Return, for each row, a distribution over predictive distributions, in the target's units.

        With ``return_out_of_range``, return a pair of that and what ``out_of_range`` gives.
        """
        table = self._conform_table(X)
        features = self.encoder_.transform(table)
        distribution = self._predict(table, features)
        return (
            (distribution, self._get_inputs().is_out_of_range(table, features)) if return_out_of_range else distribution
        )

    def out_of_range(self, X: Any) -> np.ndarray:
        """Whether each row lies outside the domain of the training inputs, or has a category that they lacked."""
        table = self._conform_table(X)
        return self._get_inputs().is_out_of_range(table, self.encoder_.transform(table))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the fitted model to one file for ``load_model``. Without ``overwrite``, only a model is replaced."""
        return save_model(self.get_contents(), path, overwrite=overwrite)

    def get_contents(self) -> ModelContents:
        """Return all that is saved."""
        check_is_fitted(self)
        if (spec := self._get_spec()) is None:
            raise InputError(f"Only edlcheck's own estimators can be saved; got {type(self).__name__}.")
        return ModelContents(spec, self._get_inputs(), self._get_target(), self.model_)

    def set_contents(self, contents: ModelContents) -> Self:
        names, self.schema_, self.encoder_, self.domain_ = contents.inputs
        self.n_features_in_, self.model_ = len(self.schema_.columns), contents.model
        if names is not None:
            self.feature_names_in_ = names
        self._set_target(contents.target)
        return self

    def predict_with_flags(self, X: Any) -> tuple[Any, dict[str, np.ndarray]]:
        distribution, is_out_of_range = self.predict_distribution(X, return_out_of_range=True)
        return distribution, {"out_of_range": is_out_of_range}

    def get_input_spec(self) -> InputSpec:
        check_is_fitted(self)
        names, classes = (getattr(self, name, None) for name in ("feature_names_in_", "classes_"))
        return InputSpec(names, self.n_features_in_, self.schema_, classes)

    def apply_schema(self, schema: TableSchema) -> None:
        self.schema_ = replace(schema, columns=self.schema_.columns)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_spec(self) -> EstimatorSpec | None:
        """A user's subclass has none, since loading runs no code."""
        if not type(self).__module__.startswith(f"{__package__}."):
            return None
        parameters = self.get_params(deep=False)
        nested = {
            name: value._get_spec() if value._is_restorable else None
            for name, value in parameters.items()
            if isinstance(value, Learner)
        }
        return EstimatorSpec(type(self).__name__, parameters | nested)

    def _fit_encoding(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingData:
        table = as_table(X)
        validate_data(self, table, y, skip_check_array=True)
        table = conform_by_position(table) if isinstance(table, pd.DataFrame) else table
        target = column_or_1d(y, warn=True)
        if len(target) != len(table):
            raise InputError(f"Each row needs one target; got {len(table)} rows and {len(target)} targets.")
        if (is_missing := pd.isna(target)).any():
            raise InputError(f"The target is missing (NaN) in {describe_first_row(range(len(target)), is_missing)}.")
        weights = _validate_weights(sample_weight, len(target))
        self._fit_target(target, weights)
        self.schema_ = TableSchema.from_frame(pd.DataFrame(table).set_axis(range(table.shape[1]), axis=1))
        self.encoder_ = Encoder.fit(table, weights)
        features = self.encoder_.transform(table)
        self.domain_ = InputDomain.from_inputs(features[weights > 0])
        rows = EncodedDataset(features, self._encode_target(target), weights, _validate_groups(groups, len(target)))
        return TrainingData(rows, table, y if isinstance(y, pd.Series) else target, sample_weight)

    def _conform_table(self, X: Any) -> Table:
        check_is_fitted(self)
        table = as_table(X)
        validate_data(self, table, reset=False, skip_check_array=True)
        return conform_by_position(table, self.schema_) if isinstance(table, pd.DataFrame) else table

    def _get_inputs(self) -> Inputs:
        return Inputs(getattr(self, "feature_names_in_", None), self.schema_, self.encoder_, self.domain_)

    def _predict(self, table: Table, features: np.ndarray) -> Any:
        return self._restore_units(self.model_.predict(features))

    def _predict_mean(self, X: Any) -> np.ndarray:
        table = self._conform_table(X)
        features, size = self.encoder_.transform(table), _PREDICTION_BLOCK_ROWS
        blocks = (slice(start, start + size) for start in range(0, len(table), size))
        return np.concatenate([self._predict(table[rows], features[rows]).mean for rows in blocks])

    @abstractmethod
    def _fit_model(self, data: TrainingData) -> FittedModel: ...

    @abstractmethod
    def _fit_target(self, target: np.ndarray, weights: np.ndarray) -> None: ...

    @abstractmethod
    def _encode_target(self, target: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _restore_units(self, distribution: Any) -> Any: ...

    @abstractmethod
    def _get_target(self) -> Any: ...

    @abstractmethod
    def _set_target(self, target: Any) -> None: ...


def _validate_groups(groups: Any, row_count: int) -> np.ndarray | None:
    if groups is None:
        return None
    if np.shape(groups) != (row_count,):
        raise InputError(
            f"`groups` must have one value for each of the {row_count} rows; got shape {np.shape(groups)}."
        )
    return encode_groups(pd.Series(np.asarray(groups)))


def _validate_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(row_count)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise InputError(f"Each row needs one weight; got {row_count} rows and weights of shape {weights.shape}.")
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return weights


class Classifier(ClassifierMixin, Learner):
    """Distributions list the classes in the order of ``classes_``."""

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict_mean(X)

    def predict(self, X: Any) -> np.ndarray:
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def _fit_target(self, target: np.ndarray, weights: np.ndarray) -> None:
        if target.dtype.kind == "f":
            check_array(target, ensure_2d=False, input_name="y")
        if target.dtype.kind != "f" or len(np.unique(target)) > 2:
            check_classification_targets(target)
        if len(present := np.unique(target[weights > 0])) < 2:
            raise InputError(f"The target has only one class, {present.tolist()[0]!r}: at least two are needed.")
        self._set_target(np.unique(target))

    def _encode_target(self, target: np.ndarray) -> np.ndarray:
        if (is_unknown := ~np.isin(target, self.classes_)).any():
            raise InputError(f"Class {target[is_unknown].tolist()[0]!r} was not among the training rows.")
        return np.searchsorted(self.classes_, target).astype(np.int32)

    def _restore_units(self, distribution: Any) -> Any:
        return distribution

    def _get_target(self) -> np.ndarray:
        return self.classes_

    def _set_target(self, target: np.ndarray) -> None:
        self.classes_, self.likelihood_ = target, Softmax(len(target))


class Regressor(RegressorMixin, Learner):
    likelihood_: Gaussian | StudentT

    def predict(self, X: Any) -> np.ndarray:
        return self._predict_mean(X)

    def _fit_target(self, target: np.ndarray, weights: np.ndarray) -> None:
        target = check_array(target, dtype=np.float64, ensure_2d=False, input_name="y")
        scaler = StandardScaler().fit(target[:, None], sample_weight=weights)
        self.target_mean_, self.target_sd_ = float(scaler.mean_[0]), float(scaler.scale_[0])
        self.likelihood_ = Gaussian.from_targets(self._encode_target(target[weights > 0]), weights.sum())

    def _encode_target(self, target: np.ndarray) -> np.ndarray:
        return ((target.astype(np.float64) - self.target_mean_) / self.target_sd_).astype(np.float32)

    def _restore_units(self, distribution: Any) -> Any:
        return distribution.rescaled(self.target_mean_, self.target_sd_)

    def _get_target(self) -> TargetScale:
        return TargetScale(self.target_mean_, self.target_sd_, self.likelihood_.floor)

    def _set_target(self, target: TargetScale) -> None:
        self.target_mean_, self.target_sd_, self.likelihood_ = target.mean, target.sd, Gaussian(target.noise_floor)
