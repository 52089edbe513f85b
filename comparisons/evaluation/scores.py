"""Proper scores of the averaged prediction. Lower is better."""

import numpy as np

from comparisons.evaluation.forecasts import Forecasts


def compute_scores(forecasts: Forecasts) -> dict[str, float]:
    """The Brier score is (p − y)² for two classes, and summed over the classes for more."""
    nll = forecasts.nll.mean()
    if forecasts.is_regression:
        return {"nll": nll, "rmse": np.sqrt(np.mean(forecasts.error**2)), "crps": forecasts.crps.mean()}
    classes = forecasts.mean.shape[1]
    squares = (forecasts.mean - (forecasts.observed[:, None] == np.arange(classes))) ** 2
    brier = squares.sum(axis=1).mean() / (2 if classes == 2 else 1)
    return {"nll": nll, "brier": brier, "error_rate": forecasts.error.mean()}
