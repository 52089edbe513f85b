"""The GARCH(1, 1)-t baseline for a series of returns. Each forecast uses earlier returns only."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter
lazy from arch import arch_model

from comparisons.errors import InputError
from comparisons.evaluation.forecasts import Forecasts
from hierarchy import NormalInverseGamma

GARCH_HISTORY = 250

_MAX_FIT_COUNT = 12
_INITIAL_DECAY, _INITIAL_DEGREES_OF_FREEDOM = 0.94, 8.0
_MIN_REACTION, _MAX_DRIFT = 0.02, 3
_MIN_VARIANCE_FRACTION = 0.01
_POINT_MASS_PRECISION = 1e12


def validate_returns(task: str, times: pd.Series | None, horizon: int) -> None:
    if task != "regression" or times is None or times.duplicated().any() or horizon > 1:
        raise InputError("`returns` needs a numeric target, `time`, one row for each date and a horizon of 1.")


def _is_degenerate(parameters: pd.Series, step_count: int) -> bool:
    """Whether a fit on returns of unit variance ignores new returns, while its variance drifts away from 1."""
    persistence = parameters["alpha[1]"] + parameters["beta[1]"]
    final_variance = parameters["omega"] * np.sum(persistence ** np.arange(step_count)) + persistence**step_count
    is_stable = parameters["alpha[1]"] >= _MIN_REACTION or 1 / _MAX_DRIFT < final_variance < _MAX_DRIFT
    return not (is_stable and abs(parameters["mu"]) < 1)


def forecast_garch(returns: np.ndarray, first_index: int, initial_variance: float) -> Forecasts:
    """Forecast each return from ``first_index`` on, refitting on an expanding window.

    Until ``GARCH_HISTORY`` returns are known, or after a degenerate fit, the variance is an exponentially weighted
    mean of the squared returns that starts from ``initial_variance``. GARCH therefore covers every method's rows.
    """
    inputs = np.append(initial_variance, (1 - _INITIAL_DECAY) * returns[:-1] ** 2)
    long_run_variance = np.cumsum(np.append(initial_variance, returns[:-1] ** 2)) / np.arange(1, len(returns) + 1)
    smoothed = np.maximum(lfilter([1], [1, -_INITIAL_DECAY], inputs), _MIN_VARIANCE_FRACTION * long_run_variance)
    mean, variance = np.zeros(len(returns)), smoothed.copy()
    degrees_of_freedom = np.full(len(returns), _INITIAL_DEGREES_OF_FREEDOM)
    first_fit = max(first_index, GARCH_HISTORY)
    step = max(GARCH_HISTORY, math.ceil((len(returns) - first_fit) / _MAX_FIT_COUNT))
    for start in range(first_fit, len(returns), step):
        rows, scale = slice(start, start + step), returns[:start].std() or 1
        model = arch_model(returns[: rows.stop] / scale, dist="t", rescale=False)
        with np.errstate(all="ignore"):
            fit = model.fit(last_obs=start, disp="off", show_warning=False)
        if fit.convergence_flag or _is_degenerate(fit.params, step):
            continue
        forecast = fit.forecast(start=start - 1)
        mean[rows] = scale * forecast.mean.to_numpy()[:-1, 0]
        variance[rows] = scale**2 * forecast.variance.to_numpy()[:-1, 0]
        degrees_of_freedom[rows] = fit.params["nu"]
    # A normal-inverse-gamma with a known mean has exactly this Student-t predictive.
    alpha = degrees_of_freedom / 2
    predictive = NormalInverseGamma(mean, _POINT_MASS_PRECISION, alpha, np.maximum(variance, 1e-300) * (alpha - 1))
    forecasts = Forecasts.from_distribution(predictive[first_index:], returns[first_index:], None)
    zeros = np.zeros_like(forecasts.score)
    columns = {name: forecasts.columns[name] for name in ("predicted", "low_95", "high_95", "aleatoric_sd", "total_sd")}
    return replace(forecasts, score=zeros, columns=columns | {"epistemic_sd": zeros})
