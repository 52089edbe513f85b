"""Walk-forward splits and market tasks have no look-ahead bias."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

from comparisons import (
    InputError,
    WalkForward,
    market_state_task,
    read_table,
    return_task,
    sp500_prices,
    volatility_task,
)


@pytest.mark.parametrize("seed", range(10))
def test_walk_forward_matches_brute_force_split(seed):
    rng = np.random.default_rng(seed)
    time, horizon, embargo = rng.integers(0, 150, 400) * 3, rng.integers(8), rng.integers(4)
    window = [None, 20][seed % 2]
    date_indices = {date: index for index, date in enumerate(sorted(set(time)))}
    test_rows = []
    for train, test in WalkForward(4, time=time, horizon=horizon, embargo=embargo, window=window).split(time[:, None]):
        last_index = date_indices[time[test].min()] - horizon - embargo - 1
        assert set(train) == {
            row for row, date in enumerate(time) if last_index - (window or 999) < date_indices[date] <= last_index
        }
        assert set(test) == {row for row, date in enumerate(time) if time[test].min() <= date <= time[test].max()}
        test_rows += list(test)
    assert len(set(test_rows)) == len(test_rows) == pytest.approx(200, abs=8)


def test_walk_forward_works_with_cross_val_score(loans):
    dated = loans.set_index("date").sample(frac=1, random_state=0)
    splitter = WalkForward(3, horizon=5)
    assert (cross_val_score(Ridge(), dated[["income", "debt"]], dated["loss"], cv=splitter) > 0.4).sum() == 3
    assert all(dated.index[train].max() < dated.index[test].min() for train, test in splitter.split(dated))


def test_walk_forward_reads_time_column_of_polars_frame(loans):
    table = loans[["date", "income"]].sample(frac=1, random_state=0)
    actual, expected = (
        [(train.tolist(), test.tolist()) for train, test in WalkForward(3, time=time, horizon=5).split(features)]
        for features, time in [(pl.from_pandas(table), "date"), (table.to_numpy(), table["date"].to_numpy())]
    )
    assert len(actual) == 3
    assert actual == expected


@pytest.mark.parametrize("task", [return_task, volatility_task, market_state_task])
def test_features_use_no_later_price_and_unknown_labels_are_dropped(task):
    prices = sp500_prices()[:400]
    full, truncated = task(prices, horizon=5), task(prices[:300][::-1], horizon=5)
    assert truncated["date"].iloc[-1] == prices.index[294]
    pd.testing.assert_frame_equal(truncated, full[: len(truncated)])
    perturbed = task(prices.where(np.arange(400) < 300, 2 * prices), horizon=5)
    is_earlier = full["date"] < prices.index[300]
    pd.testing.assert_frame_equal(perturbed[is_earlier].drop(columns="target"), full[is_earlier].drop(columns="target"))


def test_targets_span_exactly_the_horizon():
    prices = sp500_prices()[:100]
    future_returns = 100 * np.diff(np.log(prices.iloc[63:69]))
    assert return_task(prices, 5)["target"][0] == pytest.approx(future_returns.sum())
    assert volatility_task(prices, 5)["target"][0] == pytest.approx(np.log(np.sqrt(252 * np.mean(future_returns**2))))


def test_negative_price_error_names_value_and_date():
    prices = pd.Series([18.27, -36.98, 8.91], pd.to_datetime(["2020-04-17", "2020-04-20", "2020-04-21"]))
    with pytest.raises(InputError, match=r"-36\.98 on 2020-04-20"):
        return_task(prices)


@pytest.mark.parametrize("date_format", ["%Y%m%d", "%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y:%H:%M:%S", "%b %d, %Y"])
def test_label_end_in_year_9999_is_treated_as_missing(tmp_path, date_format):
    time = pd.Series(pd.bdate_range("2020-01-01", periods=100, unit="us"))
    ends, is_open = time + pd.Timedelta(days=10), np.arange(100) % 7 == 0
    open_ends = ends.mask(is_open, pd.Timestamp("9999-12-31"))
    text = open_ends.dt.strftime(date_format)
    pd.DataFrame({"time": time, "end": text}).to_csv(tmp_path / "labels.csv", index=False)

    def get_training_rows(label_end):
        splitter = WalkForward(3, time=time.dt.as_unit("ns"), label_end=label_end)
        return [train.tolist() for train, _ in splitter.split(np.zeros((100, 1)))]

    for label_end in (text, read_table(tmp_path / "labels.csv")["end"], open_ends, open_ends.dt.date):
        assert get_training_rows(label_end) == get_training_rows(ends.mask(is_open))
