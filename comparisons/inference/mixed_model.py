"""A linear mixed model with independent errors of unequal variance, fitted by restricted maximum likelihood."""

from typing import NamedTuple

import numpy as np

_ITERATION_COUNT, _NOISE_UPDATES_PER_ITERATION = 25, 4
_MIN_LOG_LIKELIHOOD_GAIN = 4.0
_MIN_VARIANCE = 1e-6  # relative to the targets'


class MixedModelFit(NamedTuple):
    noise_weights: np.ndarray
    random_effects: list[np.ndarray]
    log_likelihood: float


def fit_mixed_model(
    targets: np.ndarray, fixed: np.ndarray, random_blocks: list[np.ndarray], noise_components: np.ndarray
) -> MixedModelFit:
    """Fit targets = fixed·β + Σ block·u + noise, where each block's effects u share one variance.

    The noise variances are a non-negative mixture of the rows of ``noise_components``. The first row is constant, and
    is used alone unless the mixture fits clearly better.
    """
    constant, mixture = (_fit(targets, fixed, random_blocks, rows) for rows in (noise_components[:1], noise_components))
    if mixture.log_likelihood > constant.log_likelihood + _MIN_LOG_LIKELIHOOD_GAIN:
        return mixture
    return constant._replace(noise_weights=np.pad(constant.noise_weights, (0, len(noise_components) - 1)))


def _fit(targets: np.ndarray, fixed: np.ndarray, blocks: list[np.ndarray], components: np.ndarray) -> MixedModelFit:
    """Alternate generalised least squares with multiplicative updates of the variances (MacKay's, for the blocks)."""
    design, variance = np.hstack([fixed, *blocks]), np.mean(targets**2) + 1e-30
    block_index = np.repeat(np.arange(1 + len(blocks)), [part.shape[1] for part in (fixed, *blocks)])
    precisions = np.array([1e-9, *(100.0 for _ in blocks)]) / variance
    weights = np.append(variance / 2, np.full(len(components) - 1, variance / 2 / len(components)))
    for _ in range(_ITERATION_COUNT):
        noise, prior = weights @ components, precisions[block_index]
        covariance = np.linalg.inv((design.T / noise) @ design + np.diag(prior))
        effects = covariance @ (design.T @ (targets / noise))
        squared_errors = (targets - design @ effects) ** 2
        deviance = np.sum(np.log(noise) + squared_errors / noise) + prior @ effects**2 - np.log(prior).sum()
        leverage = (np.vecdot(design @ covariance, design) / noise).clip(0, 1 - 1e-6)
        for _ in range(_NOISE_UPDATES_PER_ITERATION):
            noise = weights @ components
            weights = weights * (components @ (squared_errors / noise**2)) / (components @ ((1 - leverage) / noise))
            weights[0] = max(weights[0], _MIN_VARIANCE * variance)
        determined, squares = (
            np.bincount(block_index, each) for each in (1 - prior * covariance.diagonal(), effects**2)
        )
        precisions[1:] = (determined / (squares + 1e-30))[1:].clip(1e-3 / variance, 1e12 / variance)
    log_likelihood = (np.linalg.slogdet(covariance)[1] - deviance) / 2
    return MixedModelFit(weights, [effects[block_index == index + 1] for index in range(len(blocks))], log_likelihood)
