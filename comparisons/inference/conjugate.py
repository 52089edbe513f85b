"""Bayesian linear regression in closed form."""

import numpy as np

from comparisons.data.rows import EncodedDataset
from comparisons.models.fitted import ConjugateModel, append_intercept

_PRIOR_SHAPE, _PRIOR_SCALE = 1.0, 1e-3  # of the noise variance, on the standardised target


def fit_conjugate(rows: EncodedDataset, penalty: float) -> ConjugateModel:
    """The coefficients have the prior Normal(0, σ²/``penalty``)."""
    inputs = append_intercept(rows.features)
    weighted = inputs.T * rows.weights
    covariance = np.linalg.inv(weighted @ inputs + penalty * np.eye(inputs.shape[1]))
    coefficients = covariance @ weighted @ rows.targets
    squares = rows.weights @ (rows.targets - inputs @ coefficients) ** 2 + penalty * coefficients @ coefficients
    return ConjugateModel(coefficients, covariance, _PRIOR_SHAPE + rows.weights.sum() / 2, _PRIOR_SCALE + squares / 2)
