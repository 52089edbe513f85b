"""Rows that repeat each other more often than chance explains. Such copies must stay on one side of a split.

Repeats that do arise by chance, as in a table of a few categorical columns, are independent observations. Keeping
those together would hold out whole categories, or train on one class of a cell and test on the other.
"""

import numpy as np
import pandas as pd

_MAX_EXPECTED_COUNT = 0.5  # of a pattern's rows, if the columns were independent
_MAX_PATTERN_FRACTION, _MAX_PATTERN_COUNT = 0.1, 100  # a pattern with more rows is a category
_MAX_DISAGREEMENT = 0.02  # of the rate at which two random rows differ in their targets
_MIN_CONTINUOUS_VALUES = 50  # distinct values of a column, or distinct patterns


def hash_rows(table: pd.DataFrame | pd.Series) -> np.ndarray:
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def encode_rows(*tables: pd.DataFrame | pd.Series) -> np.ndarray:
    """Return consecutive codes that are equal where the rows of all ``tables`` are."""
    hashes = pd.DataFrame({index: hash_rows(table) for index, table in enumerate(tables)})
    return pd.factorize(hash_rows(hashes))[0]


def find_copies(
    features: pd.DataFrame,
    target: pd.Series,
    weights: np.ndarray | None = None,
    *,
    requires_equal_targets: bool = False,
) -> np.ndarray:
    """Return a code for each row that its copies share, or −1 if it has none. A weight of 2 is a row given twice.

    Correlated columns repeat far more often than independent ones, so an improbable pattern is not enough. Rows with
    the same features are copies if the targets of such rows hardly ever differ, or if they share a continuous target.
    Unless ``requires_equal_targets``, sharing the values of two continuous features also suffices.
    """
    row_weights = np.ones(len(target)) if weights is None else weights
    total = row_weights.sum()

    def count_matches(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, row_weights)[codes]

    pattern_counts = count_matches(patterns := encode_rows(features))
    is_repeated = (pattern_counts >= 2) & (pattern_counts <= min(_MAX_PATTERN_FRACTION * total, _MAX_PATTERN_COUNT))
    if not is_repeated.any():
        return np.full(len(target), -1)
    row_counts = count_matches(rows := encode_rows(pd.Series(patterns), target))
    target_fractions = count_matches(targets := encode_rows(target)) / total

    def have_equal_targets(mask: np.ndarray) -> bool:
        disagreements = (pattern_counts - row_counts)[mask] / (pattern_counts[mask] - 1)
        base_rate = 1 - np.average(target_fractions, weights=row_weights)
        limit = _MAX_DISAGREEMENT * base_rate
        return bool(mask.any() and np.average(disagreements, weights=row_weights[mask]) <= limit)

    expected_counts, continuous_count = np.full(len(target), total), 0
    for _, column in features.items():
        expected_counts *= count_matches(codes := encode_rows(column)) / total
        continuous_count += codes.max() >= max(_MIN_CONTINUOUS_VALUES, patterns.max() / 10)
    is_copy = is_repeated & (expected_counts < _MAX_EXPECTED_COUNT)
    if len(np.unique(patterns[is_repeated])) > _MIN_CONTINUOUS_VALUES and have_equal_targets(pattern_counts >= 2):
        is_copy = is_repeated
    elif not (have_equal_targets(is_copy) or (continuous_count >= 2 and not requires_equal_targets)):
        is_copy[:] = False
    shares_target = (row_counts >= 2) & (pattern_counts * target_fractions < _MAX_EXPECTED_COUNT)
    shares_target &= targets.max() >= max(_MIN_CONTINUOUS_VALUES, rows.max() / 10)
    return np.select([is_copy, shares_target], [patterns, len(patterns) + rows], -1)
