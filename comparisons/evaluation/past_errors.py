"""Trailing errors: the score that a dated forecaster has without any model of uncertainty."""

import numpy as np
import pandas as pd

_HALF_LIVES = (5, 20, 60)  # in observed errors of one series


def compute_trailing_errors(
    error: np.ndarray, forecast_index: np.ndarray, available_index: np.ndarray, series: np.ndarray | None = None
) -> list[np.ndarray]:
    """Return exponentially weighted means of the errors that were known before each forecast, for each half-life.

    Args:
        error: Each row's absolute error.
        forecast_index: The date index of each row's forecast.
        available_index: The first date index at which a forecast can use each row's error.
        series: A panel's series of each row. By default all the rows of a date are averaged.

    A row with no known error yet gets the median of the other rows, which ranks it neither high nor low.
    """
    series = np.zeros(len(error), int) if series is None else series
    date_count = max(forecast_index.max(), available_index.max()) + 1
    history = pd.Series(error).groupby(series * date_count + available_index).mean()
    history_series = history.index.to_numpy() // date_count
    latest = np.searchsorted(history.index, series * date_count + forecast_index, side="right") - 1
    has_history = (latest >= 0) & (history_series[latest] == series)
    if not has_history.any():
        return []
    means = (history.groupby(history_series).ewm(halflife=length).mean().to_numpy()[latest] for length in _HALF_LIVES)
    return [np.where(has_history, mean, np.median(mean[has_history])) for mean in means]
