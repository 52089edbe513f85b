"""Fitting plain scikit-learn estimators: once, as a baseline, or many times, as refits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GroupKFold, KFold
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from comparisons.data.encoding import Encoder, Table, as_table
from comparisons.data.resampling import get_thinning_slice
from comparisons.errors import InputError
from comparisons.inference.resampling import MONITORED_ROW_COUNT, ResamplingConfig, count_resampled_rows
from comparisons.learners.base import Classifier, Learner, Regressor, TrainingData
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.fitted import FittedModel
from comparisons.progress import ProgressCallback, ignore_progress
from hierarchy import CategoricalDraws, Distribution, NormalDraws

_ENCODER_TYPES = ColumnTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
_FOLD_COUNT = 5
_MAX_RESAMPLE_ATTEMPTS = 100


@dataclass(frozen=True, eq=False)
class EstimatorDraws(FittedModel):
    """Copies of a user's estimator. They read a table, and predict in the user's units."""

    template: Any
    encoder: Encoder
    classes: np.ndarray | None
    estimators: Sequence[Any] = ()
    noise_variance: float = 1.0

    @property
    def draw_count(self) -> int:
        return len(self.estimators)

    @property
    def architecture(self) -> str:
        return f"the estimator {type(self.template).__name__}"

    def encode(self, table: Table) -> Table:
        """An estimator that encodes columns itself gets the table as it is. Any other gets numbers, unscaled."""
        parameters = self.template.get_params()
        if any(isinstance(step, _ENCODER_TYPES) for step in parameters.values()):
            return table
        if isinstance(table, pd.DataFrame) and np.ndim(parameters.get("categorical_features")):
            return table.astype({table.columns[index]: "category" for index in self.encoder.categories})
        encoded = self.encoder.transform_unscaled(table, keeps_missing=get_tags(self.template).input_tags.allow_nan)
        return encoded if isinstance(table, pd.DataFrame) else encoded.to_numpy()

    def predict(self, features: Table) -> Distribution:
        inputs = self.encode(features)
        if self.classes is None:
            return NormalDraws(np.column_stack([each.predict(inputs) for each in self.estimators]), self.noise_variance)
        probs = np.zeros((len(inputs), self.draw_count, len(self.classes)))
        for index, estimator in enumerate(self.estimators):  # a resample may lack a class
            probs[:, index, np.searchsorted(self.classes, estimator.classes_)] = estimator.predict_proba(inputs)
        return CategoricalDraws(probs)


def _validate_estimator(estimator: Any, *, has_classes: bool) -> None:
    if not hasattr(estimator, "__sklearn_tags__") or not (is_classifier if has_classes else is_regressor)(estimator):
        kind = "classifier" if has_classes else "regressor"
        raise InputError(f"A scikit-learn {kind} is needed for this target; got {type(estimator).__name__}.")
    if has_classes and not hasattr(estimator, "predict_proba"):
        raise InputError(f"{type(estimator).__name__} has no `predict_proba`: wrap it in CalibratedClassifierCV.")


def _clone_with_seed(estimator: Any, rng: np.random.Generator, *, replaces_seed: bool) -> Any:
    seeds = {
        name: int(rng.integers(2**31))
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and (replaces_seed or value is None)
    }
    return clone(estimator).set_params(**seeds)


def _disable_shuffled_folds(estimator: Any) -> Any:
    """Copies of a row are adjacent, so contiguous folds keep them together. Shuffled ones would reward overfitting."""
    fold_counts = {
        name: min(max(value.get_n_splits(), 2), 2 * _FOLD_COUNT)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "cv" and hasattr(value, "random_state") and getattr(value, "shuffle", True)
    }
    return estimator.set_params(**fold_counts)


def _fit_in_parallel(jobs: list[tuple[Any, Table, np.ndarray, dict[str, Any]]]) -> Any:
    """Yield fitted estimators, in order. Workers limit their own threads, and ``joblib.parallel_config`` applies."""
    return Parallel(n_jobs=-1, return_as="generator")(
        delayed(estimator.fit)(X, y, **options) for estimator, X, y, options in jobs
    )


def _estimate_error_variance(
    model: EstimatorDraws, data: TrainingData, rng: np.random.Generator, *, is_ordered: bool
) -> float:
    """Return the cross-validated squared error, since a flexible learner's training residuals are too small."""
    inputs, target, groups = model.encode(data.table), np.ravel(data.target).astype(float), data.rows.groups
    if groups is not None and groups.max() + 1 >= _FOLD_COUNT:
        splits = GroupKFold(_FOLD_COUNT).split(inputs, groups=groups)
    else:
        seed = None if is_ordered else int(rng.integers(2**31))
        splits = KFold(min(_FOLD_COUNT, len(target)), shuffle=not is_ordered, random_state=seed).split(inputs)
    residuals = np.empty(len(target))
    for train, test in splits:
        estimator = _clone_with_seed(model.template, rng, replaces_seed=False).fit(
            inputs.take(train, axis=0), target[train]
        )
        residuals[test] = target[test] - np.ravel(estimator.predict(inputs.take(test, axis=0)))
    return max(float(np.average(residuals**2, weights=data.rows.weights)), 1e-12 * (target.var() or 1))


def _build_unfitted(learner: Learner, estimator: Any) -> EstimatorDraws:
    classes = learner.classes_ if isinstance(learner, Classifier) else None
    _validate_estimator(estimator, has_classes=classes is not None)
    return EstimatorDraws(estimator, learner.encoder_, classes)


def fit_estimator_refits(
    learner: Learner,
    estimator: Any,
    data: TrainingData,
    rng: np.random.Generator,
    resampling: ResamplingConfig,
    report_progress: ProgressCallback = ignore_progress,
) -> EstimatorDraws:
    """Each refit has new seeds, and each row's count as its weight, or else that many copies of it."""
    model = replace(_build_unfitted(learner, estimator), resampling=resampling.describe(data.rows))
    inputs, target = model.encode(data.table), np.ravel(data.target)
    monitored = data.table[get_thinning_slice(len(target), MONITORED_ROW_COUNT)]

    def draw_rows(rng: np.random.Generator) -> tuple[Table, np.ndarray, dict[str, Any]]:
        if callable(resampling.scheme):
            simulate: Callable[..., Any] = resampling.scheme
            features, fresh_target = simulate(count_resampled_rows(data.rows), rng)
            return model.encode(as_table(features)), np.ravel(fresh_target), {}
        for _ in range(_MAX_RESAMPLE_ATTEMPTS):
            counts = np.floor(resampling.draw_weights(data.rows, rng) + rng.random(len(target))).astype(int)
            if len(np.unique(target[counts > 0])) > 1:
                break
        indices = np.flatnonzero(counts) if resampling.scheme == "block" else rng.permutation(np.flatnonzero(counts))
        if has_fit_parameter(estimator, "sample_weight"):
            return inputs.take(indices, axis=0), target[indices], {"sample_weight": counts[indices]}
        indices = np.repeat(indices, counts[indices])
        return inputs.take(indices, axis=0), target[indices], {}

    template = _disable_shuffled_folds(clone(estimator))
    estimators: list[Any] = []
    while count := resampling.count_pending_draws(len(estimators), partial(model.predict, monitored), rng):
        total = len(estimators) + count
        jobs = [(_clone_with_seed(template, each, replaces_seed=True), *draw_rows(each)) for each in rng.spawn(count)]
        for fitted in _fit_in_parallel(jobs):
            estimators.append(fitted)
            report_progress(len(estimators), total, "")
        model = replace(model, estimators=tuple(estimators))
    if model.classes is not None:
        return model
    # The squared error includes the learner's own variance, which the draws already express.
    error_variance = _estimate_error_variance(model, data, rng, is_ordered=resampling.scheme == "block")
    epistemic_variance = float(model.predict(monitored).epistemic_variance.mean())
    return replace(model, noise_variance=max(error_variance - epistemic_variance, error_variance / 2))


class _BaselineMixin(Learner):
    estimator: Any
    random_state: RandomState
    block_length: int | None

    def _fit_model(self, data: TrainingData) -> EstimatorDraws:
        model, rng = _build_unfitted(self, self.estimator), make_rng(self.random_state)
        weights = {} if data.sample_weight is None else {"sample_weight": data.rows.weights}
        self.estimator_ = _clone_with_seed(self.estimator, rng, replaces_seed=False)
        self.estimator_.fit(model.encode(data.table), np.ravel(data.target), **weights)
        if model.classes is None:
            variance = _estimate_error_variance(model, data, rng, is_ordered=self.block_length is not None)
            model = replace(model, noise_variance=variance)
        return replace(model, estimators=[self.estimator_])

    def _predict(self, table: Table, features: np.ndarray) -> Distribution:
        return self.model_.predict(table)


@define_parameters(estimator="A scikit-learn classifier with `predict_proba`.")
class BaselineClassifier(_BaselineMixin, Classifier):
    """A plain classifier, as a study holds it. Its epistemic sd is 0, and ``estimator_`` is the fitted copy."""

    estimator: Any = None
    random_state: RandomState = None
    block_length: int | None = None


@define_parameters(estimator="A scikit-learn regressor.")
class BaselineRegressor(_BaselineMixin, Regressor):
    """A plain regressor, with Gaussian noise of its cross-validated squared error. See ``BaselineClassifier``."""

    estimator: Any = None
    random_state: RandomState = None
    block_length: int | None = None
