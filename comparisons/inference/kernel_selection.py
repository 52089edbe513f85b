"""Choosing a Gaussian process's kernel and noise by marginal likelihood: exact for regression, Laplace's for classes.

The formulas are those of Rasmussen and Williams (2006), chapters 3 and 5. A long table is scored in blocks of rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from comparisons.data.resampling import draw_stratified_order
from comparisons.data.rows import EncodedDataset
from comparisons.models.gaussian_process import MaternKernel
from comparisons.models.likelihoods import Likelihood, Softmax
from comparisons.runtime.threads import map_in_threads, raise_if_cancelled, single_threaded_blas

MAX_BLOCK_ROWS = 520
_MAX_BLOCK_COUNT = 6
_MAX_EVALUATION_COUNT, _MAX_NEWTON_STEP_COUNT = 60, 50
_TOLERANCE = 0.05  # nats
_MIN_NOISE_VARIANCE = 1e-7
_JITTER = 1e-11  # of the kernel's variance; above the rounding error of its matrix
# Log-normal priors keep few rows from removing an input outright, and separable classes from diverging.
_LOG_LENGTH_SCALE_SD, _LOG_VARIANCE_SD, _LOG_AMPLITUDE_SD = 1.5, 2.0, 1.5

type _BlockObjective = Callable[[np.ndarray, int], np.ndarray]
"""From a point and a block's index, to the block's log marginal likelihood followed by its gradient."""


class _Evidence(NamedTuple):
    value: float
    kernel_gradient: np.ndarray  # with respect to each entry of the kernel matrix
    log_noise_gradient: float = 0.0


def encode_latent_targets(targets: np.ndarray, likelihood: Likelihood) -> np.ndarray:
    """Return each latent function's targets: the values, the second of two classes, or each class against the rest."""
    if not isinstance(likelihood, Softmax):
        return targets[None].astype(float)
    classes = np.arange(likelihood.output_count == 2, likelihood.output_count)
    return (targets == classes[:, None]).astype(float)


def compute_bernoulli_log_likelihood(latent: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    return weights @ log_expit((2 * labels - 1) * latent)


def _factorize(covariance: np.ndarray, root_precision: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of I + W^½ K W^½."""
    matrix = covariance * np.outer(root_precision, root_precision)
    matrix.flat[:: len(matrix) + 1] += 1
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _invert_noisy_covariance(factor: np.ndarray, root_precision: np.ndarray) -> np.ndarray:
    """Return (K + W⁻¹)⁻¹."""
    lower = lapack.dpotri(factor, lower=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse * np.outer(root_precision, root_precision)


def _compute_gaussian_evidence(
    covariance: np.ndarray, targets: np.ndarray, weights: np.ndarray, noise_variance: float
) -> _Evidence:
    """Weights are scaled to a mean of at most 1: a kernel that interpolated repeated rows would remove the noise."""
    weights = weights / max(1, weights.mean())
    root_precision = np.sqrt(weights / noise_variance)
    factor = _factorize(covariance, root_precision)
    inverse = _invert_noisy_covariance(factor, root_precision)
    alpha = inverse @ targets
    value = -(targets @ alpha + weights.sum() * math.log(noise_variance)) / 2 - np.log(factor.diagonal()).sum()
    noise_gradient = (alpha**2 - inverse.diagonal()) @ root_precision**-2 + (1 - weights).sum()
    return _Evidence(value, (np.outer(alpha, alpha) - inverse) / 2, noise_gradient / 2)


def _compute_laplace_evidence(
    covariance: np.ndarray, labels: np.ndarray, weights: np.ndarray, alpha: np.ndarray
) -> _Evidence:
    """``alpha`` is K⁻¹ times the mode. It is the starting point of Newton's method, and is updated in place."""

    def compute_objective(alpha: np.ndarray) -> float:
        latent = covariance @ alpha
        return compute_bernoulli_log_likelihood(latent, labels, weights) - alpha @ latent / 2

    if compute_objective(alpha) < compute_objective(0 * alpha):
        alpha[:] = 0
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        probability, objective = expit(latent := covariance @ alpha), compute_objective(alpha)
        root_precision = np.sqrt(weights * probability * (1 - probability))
        factor = _factorize(covariance, root_precision)
        pull = root_precision**2 * latent + weights * (labels - probability)
        step = (
            pull
            - root_precision * cho_solve((factor, True), root_precision * (covariance @ pull), check_finite=False)
            - alpha
        )
        if abs(covariance @ step).max() < 1e-3:
            break
        while compute_objective(alpha + step) < objective - 1e-9:
            step /= 2
        alpha += step
    inverse = _invert_noisy_covariance(factor, root_precision)
    # The mode moves with the kernel, and the log determinant with it. W·diag(Σ) = diag((K + W⁻¹)⁻¹ K).
    mode_gradient = np.vecdot(inverse, covariance) * (probability - 0.5)
    adjoint = mode_gradient - inverse @ (covariance @ mode_gradient)
    return _Evidence(objective - np.log(factor.diagonal()).sum(), np.outer(alpha / 2 + adjoint, alpha) - inverse / 2)


class _Block(NamedTuple):
    """Some rows, with the targets of one latent function."""

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    alpha: np.ndarray  # where Newton's method last ended


def _split_blocks(rows: EncodedDataset, likelihood: Likelihood) -> list[_Block]:
    """With several latent functions, the commonest classes each take a block in turn."""
    targets, parts = encode_latent_targets(rows.targets, likelihood), [np.arange(rows.size)]
    targets = targets[np.argsort(-targets.sum(axis=1), kind="stable")]
    if rows.size > MAX_BLOCK_ROWS:
        order = draw_stratified_order(rows.strata, np.random.default_rng(0))
        parts = np.array_split(order, math.ceil(rows.size / MAX_BLOCK_ROWS))
    pairs = islice(zip(cycle(parts), cycle(targets)), min(_MAX_BLOCK_COUNT, max(len(parts), len(targets))))
    return [
        _Block(rows.features[part], values[part], rows.weights[part], np.zeros(len(part))) for part, values in pairs
    ]


class _BlockedRows:
    """The blocks of rows whose marginal likelihoods are summed."""

    def __init__(self, rows: EncodedDataset, likelihood: Likelihood) -> None:
        self.has_classes, self.blocks = isinstance(likelihood, Softmax), _split_blocks(rows, likelihood)
        self.offset_variance, self._min_noise = 9.0 if self.has_classes else 1.0, get_min_noise_variance(likelihood)

    def compute_evidence(self, index: int, covariance: np.ndarray, log_noise_variance: float) -> _Evidence:
        raise_if_cancelled()
        _, targets, weights, alpha = self.blocks[index]
        covariance.flat[:: len(weights) + 1] *= 1 + _JITTER
        if self.has_classes:
            return _compute_laplace_evidence(covariance, targets, weights, alpha)
        return _compute_gaussian_evidence(covariance, targets, weights, math.exp(log_noise_variance))

    def maximize(self, evaluate_block: _BlockObjective, center: np.ndarray, prior_sds: Sequence[float]) -> np.ndarray:
        """Return the posterior mode under normal priors at ``center``. The last entry is the log noise variance."""
        precisions = np.append(np.power(prior_sds, -2.0), 0)

        def compute_loss(point: np.ndarray) -> np.ndarray:
            pull = precisions * (point - center)
            evidence = np.sum(map_in_threads(partial(evaluate_block, point), range(len(self.blocks))), axis=0)
            return np.append(pull @ (point - center) / 2, pull) - evidence

        initial = compute_loss(center)
        unit = max(1.0, abs(initial[1:]).max())  # L-BFGS-B's first step is the gradient itself

        def compute_scaled_loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss = initial if np.array_equal(point, center) else compute_loss(point)
            return (loss[0] - initial[0]) / unit, loss[1:] / unit

        bounds = [(each - 7, each + 7) for each in center[:-1]] + [np.log([self._min_noise, self._min_noise + 4])]
        tolerance = _TOLERANCE / max(unit, sum(len(block.targets) for block in self.blocks))
        options = {"maxfun": _MAX_EVALUATION_COUNT, "ftol": tolerance, "gtol": _TOLERANCE / unit, "maxcor": 20}
        return minimize(compute_scaled_loss, center, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def _build_kernel(rows: _BlockedRows, point: np.ndarray) -> MaternKernel:
    return MaternKernel(np.exp(point[:-2]), math.exp(point[-2]), rows.offset_variance)


def _evaluate_kernel(rows: _BlockedRows, point: np.ndarray, index: int) -> np.ndarray:
    """``point`` is the log length scales, the log variance and the log noise variance."""
    kernel, features = _build_kernel(rows, point), rows.blocks[index].features
    distances = kernel.compute_distances(features, features)
    covariance = kernel.compute_covariance(distances)
    value, gradient, noise_gradient = rows.compute_evidence(index, covariance, point[-1])
    # ∂k/∂log ℓ = variance (1 + r) exp(−r) (scaled difference)²/3, summed without forming the differences.
    slopes, inputs = np.exp(-distances), kernel.scale_inputs(features)
    slopes *= 1 + distances
    slopes *= gradient
    squares = (slopes.sum(axis=0) + slopes.sum(axis=1)) @ inputs**2 - 2 * (inputs * (slopes @ inputs)).sum(axis=0)
    variance_gradient = np.vdot(gradient, covariance) - rows.offset_variance * gradient.sum()
    return np.array([value, *squares * kernel.variance / 3, variance_gradient, noise_gradient])


@single_threaded_blas
def select_kernel(rows: EncodedDataset, likelihood: Likelihood) -> tuple[MaternKernel, float | None]:
    """Return the kernel, and the noise variance of a numeric target. ``rows`` are distinct."""
    blocked, input_count = _BlockedRows(rows, likelihood), rows.features.shape[1]
    center = np.log([2 * input_count**0.5] * input_count + [4 if blocked.has_classes else 1, 0.1])
    prior_sds = [_LOG_LENGTH_SCALE_SD] * input_count + [_LOG_VARIANCE_SD]
    point = blocked.maximize(partial(_evaluate_kernel, blocked), center, prior_sds)
    return _build_kernel(blocked, point), None if blocked.has_classes else math.exp(point[-1])


def select_amplitudes(
    rows: EncodedDataset,
    likelihood: Likelihood,
    groups: Sequence[Callable[[np.ndarray], np.ndarray]],
    medians: np.ndarray,
    noise_variance: float | None,
) -> tuple[np.ndarray, float | None]:
    """Return the sd of each group of basis functions' coefficients, and the noise variance, starting from the given."""
    blocked = _BlockedRows(rows, likelihood)
    grams = [np.array([(values := group(block.features)) @ values.T for group in groups]) for block in blocked.blocks]

    def evaluate_block(point: np.ndarray, index: int) -> np.ndarray:
        variances = np.exp(2 * point[:-1])
        covariance = np.tensordot(variances, grams[index], 1) + blocked.offset_variance
        value, gradient, noise_gradient = blocked.compute_evidence(index, covariance, point[-1])
        return np.array([value, *2 * variances * np.tensordot(grams[index], gradient), noise_gradient])

    point = blocked.maximize(evaluate_block, np.log([*medians, noise_variance or 1]), [_LOG_AMPLITUDE_SD] * len(groups))
    return np.exp(point[:-1]), noise_variance and math.exp(point[-1])


def get_min_noise_variance(likelihood: Likelihood) -> float:
    return _MIN_NOISE_VARIANCE + (0 if isinstance(likelihood, Softmax) else (likelihood.floor or 0) ** 2)
