"""Signs that a model's outputs were matched to the wrong classes or the wrong rows."""

from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import entropy, rankdata

_MAX_UNINFORMATIVE_AUROC, _MIN_GOOD_AUROC = 0.55, 0.6
_MIN_STANDARD_ERRORS = 4
_MAX_GOOD_NLL_RATIO, _MIN_BAD_NLL_RATIO = 1.1, 2  # to the NLL of the class frequencies


def find_better_class_order(probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray | None:
    """Return the class that each output seems to stand for, if the outputs fit their own classes far worse."""
    order = _find_order_by_ranks(probabilities, observed)
    return _find_order_by_likelihood(probabilities, observed) if order is None else order


def _find_order_by_likelihood(probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray | None:
    """A weak model of a rare class hardly ranks the rows, but its probabilities are far off if reversed."""
    is_observed = observed[:, None] == np.arange(probabilities.shape[1])
    nll = -np.log(probabilities.clip(1e-12)).T @ is_observed / len(observed)  # by output and class
    outputs, order = linear_sum_assignment(nll - 1e-9 * np.eye(len(nll)))
    base_nll = entropy(is_observed.sum(axis=0))
    if not nll[outputs, order].sum() < _MAX_GOOD_NLL_RATIO * base_nll < _MIN_BAD_NLL_RATIO * base_nll < nll.trace():
        return None
    own_ranks = rankdata(probabilities, axis=0)[is_observed] / len(observed)
    rarest = observed == np.where(is_observed.any(axis=0), is_observed.sum(axis=0), np.inf).argmin()
    return order if own_ranks[rarest].mean() <= _MAX_UNINFORMATIVE_AUROC else None


def _find_order_by_ranks(probabilities: np.ndarray, observed: np.ndarray) -> np.ndarray | None:
    row_count, class_count = probabilities.shape
    counts = np.bincount(observed, minlength=class_count)
    rank_sums = np.array([np.bincount(observed, rankdata(column), class_count) for column in probabilities.T])
    pair_counts = counts * (row_count - counts)
    # Each output's AUROC for each class, less 0.5. A class with no rows prefers no output.
    excess = (rank_sums - counts * (row_count + 1) / 2) / np.maximum(pair_counts, 1)
    order = linear_sum_assignment(excess + 1e-9 * np.eye(class_count), maximize=True)[1]
    moved = order[(order != np.arange(class_count)) & (pair_counts[order] > 0)]
    if not len(moved):
        return None
    current, best = excess[moved, moved], excess[np.argsort(order)[moved], moved]
    standard_errors = np.sqrt((row_count + 1) / (12 * pair_counts[moved]))
    is_clear = (best >= _MIN_GOOD_AUROC - 0.5) & (best > _MIN_STANDARD_ERRORS * standard_errors)
    is_uninformative = current <= _MAX_UNINFORMATIVE_AUROC - 0.5
    return order if np.count_nonzero(is_clear & is_uninformative) >= min(2, len(moved)) else None


def find_misassigned_output(
    probabilities: np.ndarray, observed: np.ndarray, labels: np.ndarray
) -> tuple[int, int] | None:
    """Return an output and a held-out label, unless each output is clearly higher on its own rows than on those.

    ``labels`` are codes of all the classes, and ``observed`` is −1 for the held-out ones.
    """
    for label, output in product(np.unique(labels[observed < 0]), np.unique(observed[observed >= 0])):
        own, other = probabilities[observed == output, output], probabilities[labels == label, output]
        if own.mean() - other.mean() <= 2 * np.sqrt(own.var() / len(own) + other.var() / len(other)):
            return int(output), int(label)
    return None


def fits_clearly_better(nll: np.ndarray, other_nll: np.ndarray) -> bool:
    """Whether ``nll`` is lower than ``other_nll`` on the same targets, by a signed-rank test."""
    with np.errstate(invalid="ignore"):
        differences = np.nan_to_num(other_nll - nll)
    signed_ranks = np.sign(differences) * rankdata(abs(differences))
    return bool(signed_ranks.sum() > _MIN_STANDARD_ERRORS * np.linalg.norm(signed_ranks))
