"""Quantiles and CDFs of draws shaped `(*batch, draws, quantities)`. Results are `(points, *batch, quantities)`."""

import numpy as np

from hierarchy.numerics.arrays import Array


def quantile(draws: Array, levels: Array) -> Array:
    """Weibull's plotting positions leave the right probability outside an interval even when draws are few.

    ``levels`` varies along its first axis only.
    """
    levels = levels.reshape(len(levels), -1)[:, 0]
    return np.quantile(np.sort(draws, axis=-2), levels, axis=-2, method="weibull").astype(np.float64, copy=False)


def cdf(draws: Array, values: Array) -> Array:
    fractions = [(draws <= value[..., None, :]).mean(axis=-2) for value in values]
    return np.reshape(fractions, values.shape)
