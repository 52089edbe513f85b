"""Linear models: a baseline that shows whether a network was worth fitting, and a control with an exact posterior."""

import numpy as np
lazy from sklearn.linear_model import BayesianRidge, LogisticRegression

from comparisons.errors import validate_positive
from comparisons.inference.conjugate import fit_conjugate
from comparisons.learners.base import Classifier, Regressor, TrainingData
from comparisons.learners.parameters import define_parameters
from comparisons.models.fitted import ConjugateModel, LinearModel
from comparisons.models.network_config import NetworkConfig


class LinearClassifier(Classifier):
    """Logistic regression with a standard normal prior on the coefficients. Its epistemic sd is 0."""

    def _fit_model(self, data: TrainingData) -> LinearModel:
        features, targets, weights = data.rows.arrays
        fit = LogisticRegression(max_iter=5000).fit(features.astype(np.float64), targets, weights)
        coefficients = np.column_stack([fit.coef_, fit.intercept_])
        return LinearModel(np.vstack([0 * coefficients, coefficients]) if len(coefficients) == 1 else coefficients)


class LinearRegressor(Regressor):
    """Ridge regression with its penalty and noise set by marginal likelihood. Its epistemic sd is 0."""

    def _fit_model(self, data: TrainingData) -> LinearModel:
        features, targets, weights = data.rows.arrays
        fit = BayesianRidge().fit(features.astype(np.float64), targets.astype(np.float64), weights)
        return LinearModel(np.append(fit.coef_, fit.intercept_), 1 / float(fit.alpha_))


@define_parameters(penalty_weight="The coefficients have the prior Normal(0, σ²/`penalty_weight`).")
class ConjugateRegressor(Regressor):
    """Bayesian linear regression, whose posterior for each row is exactly a normal-inverse-gamma.

    In a NIG that does measure knowledge, as here, ν and α grow with the rows, and the penalty hardly matters.
    """

    penalty_weight: float = 0.1

    def get_reference_network(self) -> NetworkConfig:
        """A linear model that also learns its noise fits only the quiet rows, which this one does not do."""
        return NetworkConfig(hidden=(), noise="constant")

    def _fit_model(self, data: TrainingData) -> ConjugateModel:
        return fit_conjugate(data.rows, validate_positive("penalty_weight", self.penalty_weight))
