"""Gaussian processes: a posterior that needs no sampler, and so cannot fail to mix."""

from dataclasses import replace

from comparisons.inference.gaussian_process import fit_gaussian_process
from comparisons.learners.base import Classifier, Learner, Regressor, TrainingData, expose_fitted
from comparisons.learners.interface import ReferenceRole
from comparisons.learners.network_mixin import discount_dependent_rows
from comparisons.learners.parameters import define_parameters
from comparisons.models.gaussian_process import GaussianProcessModel


class _GaussianProcessMixin(Learner):
    reference_role = ReferenceRole.GAUSSIAN_PROCESS
    block_length: int | None
    length_scales_ = expose_fitted("basis.kernel.length_scales", "Of each encoded input, in its sds.")
    variance_inflation_ = expose_fitted("variance_inflation", "How many dependent rows were counted as one.")

    def _fit_model(self, data: TrainingData) -> GaussianProcessModel:
        rows, inflation = discount_dependent_rows(data.rows, self.block_length)
        return replace(fit_gaussian_process(rows, self.likelihood_), variance_inflation=inflation)


@define_parameters()
class GaussianProcessClassifier(_GaussianProcessMixin, Classifier):
    """Laplace's approximation to a logistic Gaussian process. ``predict_distribution`` gives ``CategoricalDraws``.

    With three or more classes, each is fitted against the rest under one kernel, and the probabilities are normalised.
    See ``GaussianProcessRegressor`` for the kernel.
    """

    block_length: int | None = None


@define_parameters()
class GaussianProcessRegressor(_GaussianProcessMixin, Regressor):
    """A Gaussian process with one noise sd. ``predict_distribution`` gives a normal-inverse-gamma.

    The kernel is Matérn-5/2, with ``length_scales_`` chosen by marginal likelihood. The posterior is exact up to
    2,048 rows, and uses inducing inputs beyond. A saved model holds those inputs, which are training rows' features.
    """

    block_length: int | None = None
