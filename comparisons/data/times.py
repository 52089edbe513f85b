"""A column in the time role: dates, or numbers such as years that put the rows in order."""

import pandas as pd

from comparisons.errors import InputError, describe_first_row
from comparisons.io.dates import parse_dates, parse_decimal_months, parse_integer_dates, select_timestamps
from comparisons.io.options import ReaderOptions
from comparisons.io.schema import as_text, is_date, is_number

_MIN_DATE_DIGITS = 5
_DEFAULT_OPTIONS = ReaderOptions()
_OPEN_END = r"(?:9999\D?12\D?31|(?:12|dec\D*)\D?31\D{0,2}9999|31\D?(?:12|dec\D*)\D?9999)(?:\D.*|\d{6})?|9999\D?12"


def as_times(column: pd.Series, options: ReaderOptions = _DEFAULT_OPTIONS) -> pd.Series:
    """Return naive timestamps, or numbers. Missing values stay missing."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if is_date(column):
        utc = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return select_timestamps(column.dt.tz_localize(None), utc)
        if pd.api.types.infer_dtype(column) == "datetime":  # objects, each with its own offset
            return select_timestamps(pd.to_datetime(column.map(lambda time: time.replace(tzinfo=None), "ignore")), utc)
        return utc
    codes, distinct = pd.factorize(column)
    text = as_text(pd.Series(distinct, name=column.name))
    if text.empty:
        return pd.Series(pd.NaT, column.index, name=column.name)
    if text.str.isdigit().all():
        may_be_dates = options.date_format is not None or text.str.len().max() >= _MIN_DATE_DIGITS
        dates = parse_integer_dates(text, options) if may_be_dates else None
        times = pd.to_numeric(text) if dates is None else dates
    elif is_number(column):
        if column.dtype == "float32":  # only NumPy writes 1.1995 with no digits of rounding error
            text = pd.Series(distinct.to_numpy().astype(str), name=column.name)
        if (times := parse_decimal_months(text, options)) is None:
            return pd.to_numeric(column)
    else:
        text = text[text != ""]
        months = parse_decimal_months(text, options) if text.str.fullmatch(r"\d+\.\d+").all() else None
        times = parse_dates(text, options).values if months is None else months
    return times.reindex(codes).set_axis(column.index).rename(column.name)


def as_complete_times(column: pd.Series, options: ReaderOptions = _DEFAULT_OPTIONS) -> pd.Series:
    if (is_missing := (times := as_times(column, options)).isna()).any():
        raise InputError(f"The time {times.name!r} is missing in {describe_first_row(times.index, is_missing)}.")
    return times


def as_label_ends(column: pd.Series, options: ReaderOptions = _DEFAULT_OPTIONS) -> pd.Series:
    """Return ``as_times``, with 9999-12-31 in any format missing: databases write it for a label not yet known."""
    return as_times(column.mask(as_text(column).str.fullmatch(_OPEN_END, case=False).to_numpy()), options)


def format_time(time: object) -> str:
    return str(time).strip().removesuffix(" 00:00:00")
