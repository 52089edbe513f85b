"""Forecasting tasks from a series of daily prices. Every feature is known at that day's close.

Each task is a table with the columns ``date``, some features and ``target``. Give ``compare`` the same
``horizon``, and ``time="date"``. Days whose future is not yet known are omitted.
"""

import numpy as np
import pandas as pd
lazy from arch.data import sp500, vix

from comparisons.data.times import as_complete_times, format_time
from comparisons.errors import InputError, validate_integer, validate_positive

TRADING_DAYS_PER_WEEK = 5
HIGH_VOLATILITY_THRESHOLD = 12.0
"""In percent a year. It is a constant, so that no label depends on later data."""

_TRADING_DAYS_PER_YEAR = 252
_MIN_VOLATILITY = 0.1  # percent a year; keeps the logarithm finite where the price is constant


def sp500_prices() -> pd.Series:
    """Return the S&P 500's daily close from 1999 to 2018, as the ``arch`` package ships it."""
    return sp500.load()["Adj Close"].rename("S&P 500")


def _compute_log_returns(prices: pd.Series) -> pd.Series:
    """Return log returns in percent, oldest first. Days with no price are skipped."""
    if isinstance(prices, pd.DataFrame) and prices.shape[1] == 1:
        prices = prices.iloc[:, 0]
    if not isinstance(prices, pd.Series) or pd.api.types.is_numeric_dtype(prices.index):
        raise InputError("`prices` must be a pandas Series with dates as its index.")
    prices = prices.set_axis(as_complete_times(prices.index.to_series())).dropna().sort_index()
    if prices.index.has_duplicates:
        raise InputError(f"There is more than one price on {format_time(prices.index[prices.index.duplicated()][0])}.")
    if not (is_valid := prices.between(0, np.inf, inclusive="neither")).all():
        day = is_valid.idxmin()
        raise InputError(f"The price is {prices[day]:g} on {format_time(day)}: a log return requires positive prices.")
    return 100 * np.log(prices).diff()


def _compute_log_volatility(returns: pd.Series, days: int) -> pd.Series:
    annual_variance = _TRADING_DAYS_PER_YEAR * (returns**2).rolling(days).mean().clip(0)
    return np.log(np.sqrt(annual_variance).clip(_MIN_VOLATILITY))


def _build_task(returns: pd.Series, trailing_target: pd.Series, horizon: int) -> pd.DataFrame:
    """The target of each day is the value of ``trailing_target`` ``horizon`` days later."""
    features = {f"log_volatility_{days}d": _compute_log_volatility(returns, days) for days in (5, 21, 63)}
    features |= {f"return_{days}d": returns.rolling(days).sum() for days in (1, 5, 21)}
    table = pd.DataFrame(features | {"target": trailing_target.shift(-horizon)})
    return table.dropna().rename_axis("date").reset_index()


def return_task(prices: pd.Series, horizon: int = 1) -> pd.DataFrame:
    """The target is the log return, in percent, over the next ``horizon`` days."""
    returns = _compute_log_returns(prices)
    return _build_task(returns, returns.rolling(validate_integer("horizon", horizon)).sum(), horizon)


def volatility_task(prices: pd.Series, horizon: int = TRADING_DAYS_PER_WEEK) -> pd.DataFrame:
    """The target is the log of the realised volatility, in percent a year, over the next ``horizon`` days.

    For "will it be high?", give ``compare`` an ``event_quantile``, which it computes on training rows alone.
    """
    returns = _compute_log_returns(prices)
    return _build_task(returns, _compute_log_volatility(returns, validate_integer("horizon", horizon)), horizon)


def market_state_task(prices: pd.Series, horizon: int = TRADING_DAYS_PER_WEEK, move: float = 2.0) -> pd.DataFrame:
    """The target is ``up`` or ``down`` if the next ``horizon`` days' return exceeds ``move`` percent, or ``flat``."""
    table, move = return_task(prices, horizon), validate_positive("move", move)
    return table.assign(target=np.select([table["target"] > move, table["target"] < -move], ["up", "down"], "flat"))


def is_high_volatility(log_volatility: pd.Series) -> pd.Series:
    return np.exp(log_volatility) > HIGH_VOLATILITY_THRESHOLD


def volatility_table() -> pd.DataFrame:
    """``volatility_task`` for the S&P 500 from 2014 to 2018, with the VIX among the features.

    ``log_volatility`` is next week's, and ``high_volatility`` says whether that exceeds 12% a year. Each is a
    target with a horizon of 5: drop the one that you do not use.
    """
    log_vix = np.log(vix.load()["vix"]).dropna()
    vix_features = pd.DataFrame({"log_vix": log_vix, "vix_change_5d": log_vix.diff(TRADING_DAYS_PER_WEEK)})
    table = volatility_task(sp500_prices()).join(vix_features, on="date").dropna().reset_index(drop=True)
    log_volatility = table.pop("target")
    return table.assign(log_volatility=log_volatility, high_volatility=is_high_volatility(log_volatility))
