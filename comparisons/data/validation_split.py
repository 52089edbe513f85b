"""The rows on which early stopping is scored. No group, and no copy of a row, is on both sides."""

import numpy as np
import pandas as pd

from comparisons.data.copies import find_copies
from comparisons.data.resampling import assign_group_strata, draw_stratified_order, separate_groups
from comparisons.data.rows import EncodedDataset

VALIDATION_FRACTION = 0.2
MAX_VALIDATION_ROWS = 2048


def split_validation_rows(
    rows: EncodedDataset, kind: str, rng: np.random.Generator
) -> tuple[EncodedDataset, EncodedDataset]:
    """Return the training and the validation rows. ``kind`` is ``"random"``, or ``"last"`` for rows in time order.

    Either part is empty if the rows cannot be split.
    """
    rows = rows.deduplicate() if kind == "random" else rows.take(rows.weights > 0)
    if kind == "random":
        validation_weights = _draw_validation_weights(rows, rng)
        parts = (rows._replace(weights=weights) for weights in (rows.weights - validation_weights, validation_weights))
        train, validation = (part.take(part.weights > 0) for part in parts)
        return train, validation
    train_indices, validation_indices = np.split(np.arange(rows.size), [rows.size - _count_validation_rows(rows.size)])
    if rows.groups is not None:
        is_held_out = rng.permutation(rows.groups.max() + 1) % 2 == 0
        train_indices, validation_indices = separate_groups(
            (train_indices, validation_indices), rows.groups, is_held_out
        )
    return rows.take(train_indices), rows.take(validation_indices)


def _count_validation_rows(row_count: int) -> int:
    return min(int(VALIDATION_FRACTION * row_count), MAX_VALIDATION_ROWS)


def _draw_validation_weights(rows: EncodedDataset, rng: np.random.Generator) -> np.ndarray:
    """Hold out whole groups, stratified, since validation rows that lack a rare class reward overconfidence.

    A row that repeats by chance stands for independent observations, so its weight is divided between the sides.
    """
    is_divisible = np.zeros(rows.size, bool)
    if (groups := rows.groups) is None:
        copies = find_copies(pd.DataFrame(rows.features), pd.Series(rows.targets), rows.weights)
        groups = np.where(copies < 0, -1 - np.arange(rows.size), copies)
        is_divisible = (copies < 0) & (rows.weights >= 2)
    groups = pd.factorize(groups)[0]
    order = draw_stratified_order(assign_group_strata(rows.strata, groups), rng)[::-1]
    sizes = np.bincount(groups)[order]
    is_held_out = np.cumsum(sizes) - sizes / 2 <= _count_validation_rows(rows.size)
    weights = rows.weights * np.isin(groups, order[is_held_out])
    weights[is_divisible] = rng.binomial(rows.weights[is_divisible].astype(int), VALIDATION_FRACTION)
    return weights
