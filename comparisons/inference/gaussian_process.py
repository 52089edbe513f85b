"""A Gaussian process's posterior, on a basis of inducing inputs. With every row among them, it is exact."""

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack
from scipy.special import expit

from comparisons.data.rows import EncodedDataset
from comparisons.inference.kernel_selection import (
    MAX_BLOCK_ROWS,
    compute_bernoulli_log_likelihood,
    encode_latent_targets,
    get_min_noise_variance,
    select_kernel,
)
from comparisons.models.gaussian_process import GaussianProcessModel, InducingBasis, MaternKernel
from comparisons.models.likelihoods import Likelihood
from comparisons.runtime.threads import raise_if_cancelled

_MIN_INDUCING_COUNT, _MAX_INDUCING_COUNT = 128, 2048
_OPERATION_BUDGET = 5e10  # rows × inducing inputs², summed over every pass
_NEWTON_PASS_COUNT, _MAX_NEWTON_STEP_COUNT = 6, 50  # typical, and most
_RANK_TOLERANCE = 1e-11  # of the prior's variance
_BLOCK_ROWS = 4096


def _select_basis(kernel: MaternKernel, features: np.ndarray, max_count: int) -> InducingBasis:
    """A pivoted Cholesky factorisation takes, each time, the row whose variance the earlier ones explain least."""
    candidates = features[
        np.random.default_rng(0).permutation(len(features))[: max(2 * max_count, _MAX_INDUCING_COUNT)]
    ]
    covariance = kernel(candidates, candidates)
    factor, pivots, rank, _ = lapack.dpstrf(
        covariance.T, _RANK_TOLERANCE * kernel.prior_variance, lower=True, overwrite_a=True
    )
    count = min(rank, max_count)
    return InducingBasis(kernel, candidates[pivots[:count] - 1], np.tril(factor[:count, :count]))


def _factorize_precision(values: np.ndarray, row_precisions: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of I + Φ W Φᵀ."""
    precision = np.eye(len(values), order="F")
    for start in range(0, len(row_precisions), _BLOCK_ROWS):
        raise_if_cancelled()
        rows = slice(start, start + _BLOCK_ROWS)
        scaled = values[:, rows] * np.sqrt(row_precisions[rows])
        precision = blas.dsyrk(1, scaled, 1, precision, lower=True, overwrite_c=True)
    return cholesky(precision, lower=True, overwrite_a=True, check_finite=False)


def _fit_gaussian(values: np.ndarray, targets: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = _factorize_precision(values, precisions)
    return cho_solve((factor, True), values @ (precisions * targets)), factor


def _fit_bernoulli(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mode, by Newton's method, and the factor of the curvature there."""

    def compute_objective(point: np.ndarray) -> float:
        return compute_bernoulli_log_likelihood(point @ values, labels, weights) - point @ point / 2

    mode = np.zeros(len(values))
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        probability, objective = expit(mode @ values), compute_objective(mode)
        factor = _factorize_precision(values, weights * probability * (1 - probability))
        step = cho_solve((factor, True), gradient := values @ (weights * (labels - probability)) - mode)
        while compute_objective(mode + step) < objective - 1e-9:
            step /= 2
        mode += step
        if gradient @ step < 1e-4:
            break
    return mode, factor


def _estimate_noise_variance(residuals: np.ndarray, weights: np.ndarray, factor: np.ndarray) -> float:
    """Divide the squared residuals by the rows less the effective number of parameters."""
    parameter_count = len(factor) - np.sum(lapack.dtrtri(factor, lower=True)[0] ** 2)
    return float(np.average(residuals**2, weights=weights) / (1 - parameter_count / len(residuals)))


def fit_gaussian_process(rows: EncodedDataset, likelihood: Likelihood) -> GaussianProcessModel:
    rows = rows._replace(groups=None).deduplicate()
    kernel, noise_variance = select_kernel(rows, likelihood)
    targets = encode_latent_targets(rows.targets, likelihood)
    pass_count = 1 if noise_variance is not None else _NEWTON_PASS_COUNT * len(targets)
    max_count = np.clip((_OPERATION_BUDGET / pass_count / rows.size) ** 0.5, _MIN_INDUCING_COUNT, _MAX_INDUCING_COUNT)
    basis = _select_basis(kernel, rows.features, int(max_count))
    values = np.empty((len(basis.inputs), rows.size), order="F")
    for start in range(0, rows.size, _BLOCK_ROWS):
        values[:, start : start + _BLOCK_ROWS] = basis(rows.features[start : start + _BLOCK_ROWS])
    if noise_variance is None:
        fits = [_fit_bernoulli(values, labels, rows.weights) for labels in targets]
    else:
        fits = [_fit_gaussian(values, targets[0], rows.weights / noise_variance)]
        if rows.size > MAX_BLOCK_ROWS:  # blocks of rows resolve less of the signal than all of them do
            [(coefficients, factor)] = fits
            estimate = _estimate_noise_variance(targets[0] - coefficients @ values, rows.weights, factor)
            noise_variance = max(estimate, get_min_noise_variance(likelihood))
            fits = [_fit_gaussian(values, targets[0], rows.weights / noise_variance)]
    coefficients, factors = map(np.array, zip(*fits, strict=True))
    return GaussianProcessModel(basis, coefficients, factors, noise_variance, float(rows.weights.sum()))
