"""How many dependent rows hold one independent row's information.

A likelihood takes rows to be independent. Overlapping labels, or many rows of one date or entity, then give a
posterior that is too narrow. Dividing the log likelihood by the factor estimated here restores the average predictive
variance. That is the magnitude adjustment for composite likelihoods (Pauli, Racugno and Ventura 2011).

The factor is the variance of the noise along the features' principal directions, over what independent noise would
have. A network's residuals cannot give it, since the fit absorbs exactly that noise. It comes from a mixed model
instead, in which a nonlinear signal and dependent noise compete to explain the target.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct, rfft
from scipy.sparse import csr_array

from comparisons.data.resampling import get_thinning_slice
from comparisons.data.rows import EncodedDataset
from comparisons.inference.mixed_model import fit_mixed_model

_MIN_SINGULAR_VALUE = 1e-4  # relative to the largest
_MAX_DIRECTIONS = 100
_MAX_ADDITIVE_FEATURES, _RANDOM_FEATURE_COUNT = 40, 100
_MAX_FITTED_COEFFICIENTS = 4096
_MAX_NONLINEAR_VALUES = 50_000_000
_MAX_OUTPUTS = 4
_OVERLAP_GRID_SIZE = 120
_MIN_STANDARD_ERRORS = 2.0


class _Basis(NamedTuple):
    """The leading principal directions of the features and the intercept, and the weight of each in the factor.

    Weights are proportional to the singular values. Equal weights would be right with no prior, and their squares
    where the prior dominates.
    """

    directions: np.ndarray  # (rows, directions), orthonormal
    weights: np.ndarray

    @classmethod
    def from_design(cls, design: np.ndarray) -> _Basis:
        directions, values, _ = np.linalg.svd(design, full_matrices=False)
        count = min(np.count_nonzero(values > _MIN_SINGULAR_VALUE * values[0]), _MAX_DIRECTIONS, len(design) // 2)
        return cls(directions[:, :count], values[:count] / values[:count].sum())


class _TimeModel:
    """Noise as a sum of moving averages, which gives any convex, decreasing autocovariance.

    That includes overlapping labels and autoregressions. The cosine transform makes the covariance nearly diagonal.
    """

    def __init__(self, row_count: int, block_length: int) -> None:
        self.clusters = np.arange(row_count) // block_length
        self.fitted = np.arange(min(row_count, _MAX_FITTED_COEFFICIENTS))
        max_overlap = max(1, min(2 * block_length, row_count // 3))
        overlaps, lags = np.unique(np.geomspace(1, max_overlap, _OVERLAP_GRID_SIZE).round()), np.arange(max_overlap)
        autocovariances = (1 - lags / overlaps[:, None]).clip(0) * (1 - lags / row_count)
        self.components = np.array([2 * rfft(row, 2 * row_count)[self.fitted].real - 1 for row in autocovariances])

    def transform(self, values: np.ndarray) -> np.ndarray:
        return dct(values, axis=0, norm="ortho")

    def compute_variances(self, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Frequencies above the fitted ones share their residuals' variance."""
        higher = self.transform(residuals)[len(self.fitted) :]
        return np.append(weights @ self.components, np.full(len(higher), higher @ higher / max(len(higher), 1)))


class _GroupModel:
    """Noise as an effect of the group plus one of the row. Each group's mean and contrasts are uncorrelated."""

    def __init__(self, groups: np.ndarray) -> None:
        _, self._first, self.clusters, self._sizes = np.unique(groups, True, True, True)
        self._all_components = np.stack([np.ones(len(groups)), np.zeros(len(groups))])
        self._all_components[1, self._first] = self._sizes
        parts = self._first, np.setdiff1d(np.arange(len(groups)), self._first)
        limit = _MAX_FITTED_COEFFICIENTS // 2
        self.fitted = np.concatenate([part[get_thinning_slice(len(part), limit)] for part in parts if len(part)])
        self.components = self._all_components[:, self.fitted]

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Apply to each group the Householder reflection that moves its scaled mean to its first row."""
        roots = np.sqrt(self._sizes).reshape(-1, *[1] * (values.ndim - 1))
        scaled_means = _sum_clusters(values, self.clusters) / roots
        transformed = values - ((values[self._first] + scaled_means) / (roots + 1))[self.clusters]
        transformed[self._first] = scaled_means
        return transformed

    def compute_variances(self, weights: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return weights @ self._all_components


def estimate_variance_inflation(rows: EncodedDataset, block_length: int | None) -> float:
    """Return the factor, which is at least 1. With ``block_length``, the rows are in time order.

    >>> noise = np.convolve(np.random.default_rng(0).normal(size=2004), np.ones(5), "valid")
    >>> round(estimate_variance_inflation(EncodedDataset(np.zeros((2000, 1)), noise, np.ones(2000)), 15))
    5
    """
    rows = rows.take(rows.weights > 0)
    models: list[_TimeModel | _GroupModel] = [] if block_length is None else [_TimeModel(rows.size, block_length)]
    models += [] if rows.groups is None else [_GroupModel(rows.groups)]
    if not models or rows.size < 4:
        return 1.0
    outputs = rows.targets[:, None].astype(float)
    if rows.targets.dtype.kind == "i":
        counts = np.bincount(rows.targets)
        outputs = (outputs == np.argsort(-counts)[: min(_MAX_OUTPUTS, np.count_nonzero(counts) - 1)]) * 1.0
    scale = np.sqrt(rows.weights / rows.weights.mean())[:, None]
    basis = _Basis.from_design(scale * np.column_stack([rows.features, np.ones(rows.size)]))
    linear_fit = basis.directions @ (basis.directions.T @ (scale * outputs))
    if np.allclose(linear_fit, scale * outputs, atol=1e-5):
        return 1.0
    nonlinear = [
        scale.astype(np.float32) * block for block in _build_nonlinear_features(rows.features, linear_fit / scale)
    ]
    excess = sum(_estimate_inflation(model, basis, nonlinear, scale * outputs - linear_fit) - 1 for model in models)
    return max(1.0, round(1 + float(excess), 1))


def _build_nonlinear_features(features: np.ndarray, linear_fit: np.ndarray) -> list[np.ndarray]:
    """Return an additive block, of the continuous features and of the linear fit, and a block for interactions."""
    budget = max(_MAX_NONLINEAR_VALUES // (5 * len(features)), 8)
    is_continuous = ((features > features.min(axis=0)) & (features < features.max(axis=0))).any(axis=0)
    standardized_fit = (linear_fit - linear_fit.mean(axis=0)) / (linear_fit.std(axis=0) + 1e-12)
    inputs = np.column_stack([standardized_fit, features[:, is_continuous]]).astype(np.float32)
    inputs = inputs[:, : min(_MAX_ADDITIVE_FEATURES, budget)]
    additive = np.hstack([np.hypot(inputs - knot, np.float32(0.5)) for knot in (-1.5, -0.5, 0.5, 1.5)])
    rng, count = np.random.default_rng(0), min(_RANDOM_FEATURE_COUNT, budget)
    weights = rng.standard_normal((features.shape[1], count), np.float32) / (np.linalg.norm(features.std(axis=0)) or 1)
    return [additive, np.tanh(features @ weights + rng.standard_normal(count, np.float32))]


def _estimate_inflation(
    model: _TimeModel | _GroupModel, basis: _Basis, nonlinear: list[np.ndarray], outputs: np.ndarray
) -> float:
    directions = model.transform(basis.directions)
    blocks = [model.transform(block)[model.fitted].astype(float) for block in nonlinear]
    residuals, variances = outputs.copy(), np.zeros(len(outputs))
    for column in residuals.T:
        fit = fit_mixed_model(model.transform(column)[model.fitted], directions[model.fitted], blocks, model.components)
        column -= sum(block @ effects for block, effects in zip(nonlinear, fit.random_effects, strict=True))
        column -= basis.directions @ (basis.directions.T @ column)
        variances += model.compute_variances(fit.noise_weights, column)
    inflation = float(directions**2 @ basis.weights @ variances / variances.mean())
    empirical, standard_error = _estimate_cluster_inflation(basis, residuals, model.clusters)
    # The model misses some dependence, such as that of each series in a panel, but is otherwise far more precise.
    return empirical if empirical > inflation + _MIN_STANDARD_ERRORS * standard_error else inflation


def _sum_clusters(values: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    return csr_array((np.ones(len(clusters), values.dtype), (clusters, np.arange(len(clusters))))) @ values


def _estimate_cluster_inflation(basis: _Basis, residuals: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """Return the cluster-robust variance over the independent one, and its standard error."""
    scores = (_sum_clusters(basis.directions * column[:, None], clusters) for column in residuals.T)
    robust = np.sum([score**2 @ basis.weights for score in scores], axis=0)
    independent = _sum_clusters(basis.directions**2 @ basis.weights * np.vecdot(residuals, residuals), clusters)
    ratio = robust.sum() / independent.sum()
    return ratio, np.linalg.norm(robust - ratio * independent) / independent.sum()
