"""Building an estimator from a saved model."""

from typing import Any

from comparisons.io.options import FilePath
from comparisons.learners.approximations import (
    LaplaceClassifier,
    LaplaceRegressor,
    VariationalClassifier,
    VariationalRegressor,
)
from comparisons.learners.base import Classifier, Learner
from comparisons.learners.bayesian import BayesianClassifier, BayesianRegressor
from comparisons.learners.distilled import DistilledClassifier, DistilledRegressor
from comparisons.learners.dropout import DropoutClassifier, DropoutRegressor
from comparisons.learners.evidential import EvidentialClassifier, EvidentialRegressor
from comparisons.learners.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from comparisons.learners.linear import ConjugateRegressor, LinearClassifier, LinearRegressor
from comparisons.learners.refits import EnsembleClassifier, EnsembleRegressor, RefitClassifier, RefitRegressor
from comparisons.models.fitted import ConjugateModel, DistilledModel, EvidentialModel, LinearModel, NetworkDraws
from comparisons.models.gaussian_process import GaussianProcessModel
from comparisons.models.posteriors import NetworkPosterior
from comparisons.serialization.arrays import InvalidDocumentError
from comparisons.serialization.model_contents import EstimatorSpec, ModelContents, TargetScale
from comparisons.serialization.models import read_model

_MODEL_TYPES: dict[Any, type] = {
    estimator_class: model_type
    for model_type, estimator_classes in {
        EvidentialModel: (EvidentialClassifier, EvidentialRegressor),
        DistilledModel: (DistilledClassifier, DistilledRegressor),
        NetworkPosterior: (
            *(BayesianClassifier, BayesianRegressor, LaplaceClassifier, LaplaceRegressor),
            *(VariationalClassifier, VariationalRegressor),
        ),
        NetworkDraws: (
            *(RefitClassifier, RefitRegressor, EnsembleClassifier, EnsembleRegressor),
            *(DropoutClassifier, DropoutRegressor),
        ),
        LinearModel: (LinearClassifier, LinearRegressor),
        ConjugateModel: (ConjugateRegressor,),
        GaussianProcessModel: (GaussianProcessClassifier, GaussianProcessRegressor),
    }.items()
    for estimator_class in estimator_classes
}
_ESTIMATOR_CLASSES = {estimator_class.__name__: estimator_class for estimator_class in _MODEL_TYPES}


def load_model(path: FilePath) -> Any:
    """Return the estimator that ``save`` wrote, in this or any earlier release, with its schema and encoding."""
    return read_model(path, _restore_estimator)


def _restore_estimator(contents: ModelContents) -> Learner:
    estimator = _build_estimator(contents.estimator)
    if isinstance(estimator, Classifier) == isinstance(contents.target, TargetScale):
        raise InvalidDocumentError(f"its target is not that of a {contents.estimator.name}")
    if not isinstance(contents.model, _MODEL_TYPES[type(estimator)]):
        raise InvalidDocumentError(f"its predictor is not that of a {contents.estimator.name}")
    return estimator.set_contents(contents)


def _build_estimator(spec: EstimatorSpec) -> Learner:
    if (estimator_class := _ESTIMATOR_CLASSES.get(spec.name)) is None:
        raise InvalidDocumentError(f"there is no estimator {spec.name!r}")
    if unknown := set(spec.parameters) - set(estimator_class().get_params(deep=False)):
        raise InvalidDocumentError(f"{spec.name} has no parameter {unknown.pop()!r}")
    nested = {
        name: _build_estimator(value) for name, value in spec.parameters.items() if isinstance(value, EstimatorSpec)
    }
    return estimator_class(**spec.parameters | nested)
