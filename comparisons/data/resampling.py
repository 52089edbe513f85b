"""Sampling and ordering rows."""

import numpy as np
import pandas as pd

type Split = tuple[np.ndarray, np.ndarray]
"""The indices of the training rows and of the held-out rows."""


def assign_group_strata(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each group's stratum: the rarest that it contains, so that rare classes are spread over a split."""
    _, codes, counts = np.unique(strata, return_inverse=True, return_counts=True)
    return pd.Series(np.argsort(np.argsort(counts))[codes]).groupby(groups).min().to_numpy()


def separate_groups(split: Split, groups: np.ndarray, is_held_out: np.ndarray) -> Split:
    """Keep a group that has rows on both sides on one only: the held-out side if ``is_held_out[group]``."""
    train, test = split
    keeps_train = ~(np.isin(groups[train], groups[test]) & is_held_out[groups[train]])
    keeps_test = ~np.isin(groups[test], groups[train]) | is_held_out[groups[test]]
    return train[keeps_train], test[keeps_test]


def draw_block_counts(size: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return each item's count in a circular block bootstrap. Blocks of 1 give the ordinary bootstrap."""
    starts = rng.integers(size, size=(-(-size // length), 1))
    return np.bincount((starts + np.arange(length)).ravel()[:size] % size, minlength=size)


def draw_stratified_order(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random order in which any contiguous range has each stratum in proportion.

    It opens with a row of every stratum, and closes with one of every stratum that has two.
    """
    order = rng.permutation(len(strata))
    groups = pd.Series(order).groupby(strata[order])
    return order[np.argsort(groups.cumcount() / (groups.transform("size") - 1).clip(1), kind="stable")]


def get_thinning_slice(size: int, max_count: int) -> slice:
    """Select every nth item, so that at most ``max_count`` remain.

    >>> list(range(10)[get_thinning_slice(10, 4)])
    [0, 3, 6, 9]
    """
    return slice(None, None, -(-size // max_count))
