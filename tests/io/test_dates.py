"""Date columns round-trip or raise ``InputError``; they are never parsed as different dates."""

import numpy as np
import pandas as pd
import pytest

from comparisons import InputError, read_table
from comparisons.data.times import as_times
from comparisons.io.options import ReaderOptions

DAY_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%y-%m-%d", "%y/%m/%d", "%d %b %Y", "%d-%b-%y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y%m%d", "%d%m%Y"),
    *("%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%SZ", "%d%b%Y:%H:%M:%S"),
]
MONTH_FORMATS = ["%b-%y", "%b %y", "%B %Y", "%Y-%m", "%m/%Y", "%Y%m", "%m%Y", "%YM%m", "%Y %b", "%m.%Y", "%Y.%m"]
THIS_YEAR = pd.Timestamp.today().year


def read_times(tmp_path, values, **options):
    pd.DataFrame({"date": values, "x": 1.5}).to_csv(path := tmp_path / "dates.csv", index=False)
    return as_times(read_table(path, **options)["date"], ReaderOptions(**options))


@pytest.mark.parametrize("date_format", DAY_FORMATS + MONTH_FORMATS)
def test_date_format_round_trips_or_raises(tmp_path, date_format):
    rng, read_count = np.random.default_rng(list(date_format.encode())), 0
    for _ in range(12):
        frequency = "MS" if date_format in MONTH_FORMATS else rng.choice(["D", "B", "W", "MS", "ME"])
        end = pd.Timestamp("1975-01-01") + pd.Timedelta(days=rng.integers(18_000))
        expected = pd.date_range(end=end, periods=rng.choice([30, 300]), freq=frequency)
        expected = expected[rng.permutation(len(expected))] if rng.random() < 0.2 else expected[:: rng.choice([1, -1])]
        assert list(read_times(tmp_path, expected.strftime(date_format), date_format=date_format)) == list(expected)
        try:
            actual = read_times(tmp_path, expected.strftime(date_format))
        except InputError:
            continue
        assert list(actual) == list(expected)
        read_count += 1
    assert read_count >= (0 if date_format in ("%y-%m-%d", "%y/%m/%d", "%y%m%d", "%d%m%y", "%m%d%y") else 6)


@pytest.mark.parametrize(
    ("date_format", "start"),
    [("%b-%y", "1998-01-01"), ("%m/%d/%y", "1962-01-13"), ("%b %y", f"{THIS_YEAR - 101}-01-01")],
)
def test_two_digit_years_are_contiguous_and_in_the_past(tmp_path, date_format, start):
    expected = pd.date_range(start, periods=300, freq=pd.DateOffset(months=1))
    assert list(read_times(tmp_path, expected.strftime(date_format))) == list(expected)


def test_two_digit_years_spanning_a_century_raise(tmp_path):
    with pytest.raises(InputError, match="four digits"):
        read_times(tmp_path, pd.date_range("1900", periods=1300, freq="MS").strftime("%b-%y"))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo", "America/New_York"])
def test_daily_bars_keep_local_day(tmp_path, zone):
    days = pd.bdate_range("2023-01-02", "2023-12-29", tz=zone)
    for actual in (read_times(tmp_path, days), as_times(days.to_series()), as_times(days.to_series().astype(object))):
        assert list(actual) == list(days.tz_localize(None))


@pytest.mark.parametrize(("zone", "hours"), [("GMT+3", 3), ("UTC-05:30", -5.5), ("+0200", 2), ("EST", -5), ("Z", 0)])
def test_intraday_times_become_utc(tmp_path, zone, hours):
    local = pd.date_range("2024-03-01", periods=50, freq="h")
    actual = read_times(tmp_path, local.strftime(f"%Y-%m-%d %H:%M {zone}"))
    assert list(actual) == list(local - pd.Timedelta(hours=hours))


def test_quarters_are_parsed_as_first_day(tmp_path):
    for values in (["2023Q4", "2024Q1"], ["Q4 2023", "Q1 2024"]):
        assert list(read_times(tmp_path, values)) == list(pd.to_datetime(["2023-10-01", "2024-01-01"]))


@pytest.mark.parametrize(
    "values", [["2024-01-31", "01/02/2024"], ["13/01/2024", "14.01.2024"], [*range(20240101, 20240133)]]
)
def test_mixed_formats_or_invalid_date_raise(tmp_path, values):
    with pytest.raises(InputError, match="`date_format`"):
        read_times(tmp_path, values)


@pytest.mark.parametrize("values", [range(300), range(1990, 2020), range(40_000, 40_300), range(200_001, 200_053)])
def test_counters_years_and_weeks_stay_numbers(values):
    assert as_times(pd.Series(values)).tolist() == list(values)


def test_epoch_seconds_are_dates():
    assert as_times(pd.Series([1222732800, 1222819200]))[0] == pd.Timestamp("2008-09-30")


@pytest.mark.parametrize(("first", "last"), [(-5, 11), (-2, 35), (-40, 30)])
def test_two_digit_years_of_maturities_reach_into_the_future(tmp_path, first, last):
    expected = pd.date_range(f"{THIS_YEAR + first}-01-15", f"{THIS_YEAR + last}-12-15", freq="20D")
    assert list(read_times(tmp_path, expected.strftime("%d-%b-%y"))) == list(expected)


@pytest.mark.parametrize("date_format", ["%m.%Y", "%Y.%m"])
@pytest.mark.parametrize("dtype", ["str", "float64", "float32"])
@pytest.mark.parametrize("is_given", [False, True])
def test_months_written_as_decimals_are_months(tmp_path, date_format, dtype, is_given):
    expected = pd.date_range("1995-01-01", periods=300, freq="MS")
    values = pd.Series(expected.strftime(date_format)).astype(dtype)
    options = {"date_format": date_format} if is_given else {}
    assert list(as_times(values, ReaderOptions(**options))) == list(expected)
    assert list(read_times(tmp_path, values, **options)) == list(expected)


@pytest.mark.parametrize(
    "values",
    [
        1995 + np.arange(60) / 4,
        (1995 + np.arange(60) / 12).round(2),
        np.arange(10, 120) / 10,
        [1995.1, 1995.2, 1995.3, 1995.4],
    ],
)
def test_decimal_years_and_other_decimals_stay_numbers(values):
    assert as_times(pd.Series(values)).tolist() == list(values)


def test_decimal_months_without_leading_zero_need_date_format(tmp_path):
    expected = pd.date_range("1995-01-01", periods=30, freq="MS")
    values = [f"{month.year}.{month.month}" for month in expected]
    with pytest.raises(InputError, match=r"1995\.1 may be January or October"):
        read_times(tmp_path, values)
    assert list(read_times(tmp_path, values, date_format="%Y.%m")) == list(expected)


@pytest.mark.parametrize("origin", ["1899-12-30", "1960-01-01"], ids=["Excel", "SAS"])
@pytest.mark.parametrize(
    ("frequency", "count"), [("B", 45), ("B", 260), ("B", 1300), ("W", 100), ("MS", 36), ("10D", 80)]
)
def test_day_counts_stay_numbers(rng, origin, frequency, count):
    for year in range(1990, 2025):
        days = (pd.date_range(f"{year}-01-01", periods=count, freq=frequency) - pd.Timestamp(origin)).days
        for values in (days, days[::-1], *[rng.permutation(days)] * (count > 60)):
            assert as_times(pd.Series(values)).tolist() == list(values)


@pytest.mark.parametrize("values", [range(10_000, 13_000), range(11_900, 12_050), range(100_100, 103_000)])
def test_step_counters_stay_numbers(values):
    assert as_times(pd.Series(values)).tolist() == list(values)


@pytest.mark.parametrize("date_format", ["%d%m%y", "%m%d%y", "%y%m%d"])
@pytest.mark.parametrize(
    ("start", "end", "frequency"),
    [
        ("2019-01-01", "2019-09-30", "B"),
        ("2001", "2009", "W"),
        ("1995", "2005", "MS"),
        ("1950", "2020", "MS"),
        ("1950", "2020", "ME"),
    ],
)
def test_integer_dates_in_any_row_order_are_not_parsed_as_counters(rng, date_format, start, end, frequency):
    dates = pd.date_range(start, end, freq=frequency)
    values = pd.Series(dates.strftime(date_format).astype(int), dates)
    for ordered in (values, values.sort_values(), values.sample(frac=1, random_state=rng)):
        try:
            actual = as_times(ordered)
        except InputError:
            actual = as_times(ordered, ReaderOptions(date_format=date_format))
        assert list(actual) == list(ordered.index)


def test_stata_months_and_sas_datetimes_are_parsed(tmp_path):
    months, hours = pd.date_range("1995-01-01", periods=30, freq="MS"), pd.date_range("2020", periods=60, freq="7h")
    assert list(read_times(tmp_path, [f"{month.year}m{month.month}" for month in months])) == list(months)
    for date_format in ("%d%b%Y:%H:%M:%S", "%d%b%y:%H:%M:%S.000"):
        assert list(read_times(tmp_path, hours.strftime(date_format).str.upper())) == list(hours)
