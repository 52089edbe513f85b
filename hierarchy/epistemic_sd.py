"""One epistemic sd for each row, and the distances between two sets of them."""

import numpy as np
lazy from scipy.stats import rankdata

from hierarchy.distributions.base import Distribution

_MAX_LOG_RATIO = 50


def average_classes(values: np.ndarray) -> np.ndarray:
    """Return the mean over the class axis, if there is one."""
    return values if values.ndim == 1 else values.mean(axis=1)


def compute_epistemic_sd(distribution: Distribution) -> np.ndarray:
    """Return the sd of μ, or the root mean square over classes of the sd of p."""
    return np.sqrt(average_classes(distribution.epistemic_variance))


def compute_log_ratio(sd: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The result is finite even where an sd is 0 or infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.log(sd / reference)).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)


def compute_rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Spearman's correlation, or 0 if either array is constant and so has no order."""
    ranks = rankdata([first, second], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def compute_sd_distances(sd: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    log_ratio = compute_log_ratio(sd, reference)
    return {
        "sd_ratio": float(np.exp(np.median(log_ratio))),
        "factor": float(np.exp(np.median(abs(log_ratio)))),
        "rank_correlation": compute_rank_correlation(sd, reference),
    }
