"""Dates. One strict format must fit a whole column, and a column that two formats fit differently is an error."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from comparisons.errors import InputError
from comparisons.io.options import ReaderOptions

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MONTH_ENDING = r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DAY, _NAME, _GAP = r"\d{1,2}(?:st|nd|rd|th|\.)?", _MONTH + _MONTH_ENDING, r",?[-/\s]?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
        r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)",
        r"\d{4}[-/m]\d\d|(?:1[89]|20)\d\dm[1-9]|\d{1,2}[-/]\d{4}",
        r"\d{4}[-\s]?q[1-4]|q[1-4][-\s]?\d{4}",
        rf"(?:{_DAY}{_GAP}{_NAME}|{_NAME}{_GAP}{_DAY}|{_NAME}){_GAP}'?(?:\d{{4}}|\d\d)",
        rf"\d{{4}}{_GAP}{_NAME}(?:{_GAP}\d{{1,2}})?",
    ]
)
_CLOCK = r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s?(?P<meridiem>[ap]m)?"
_ZONE = r"\s?(?P<zone>[a-z]{1,5})?\s?(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
_TIMESTAMP = rf"{_WEEKDAY}(?P<date>{_DATE})(?:(?:[t:]|,?\s+(?:at\s)?){_CLOCK}{_ZONE})?"

_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y")
_TEXT_FORMATS = (
    *(order.replace(" ", separator) for order in _ORDERS for separator in "-/."),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y", "%Y %b", "%b %y"),
)
_DIGIT_FORMATS = {  # by width, in tiers of preference
    14: [["%Y%m%d%H%M%S"]],
    12: [["%Y%m%d%H%M"]],
    10: [["%Y%m%d%H"]],
    8: [["%Y%m%d"], ["%d%m%Y", "%m%d%Y"]],
    6: [["%Y%m"], ["%m%Y"], ["%y%m%d", "%d%m%y", "%m%d%y"]],
}
_DECIMAL_FORMATS = {"%m.%Y": r"\d\d?\.\d{1,4}", "%Y.%m": r"\d{4}\.(?:0\d|1[0-2]?)"}  # patterns of their values
_DIRECTIVE_WIDTHS = {"%Y": 4, "%j": 3}
_PLAUSIBLE_YEARS = (1800, 2100)
_EPOCH_SECONDS = (6e8, 4e9)  # 1989 to 2096
_MIN_VALID_FRACTION = 0.9
_SHORTLIST_SIZE = 20
_MAX_PAST_YEARS, _MAX_FUTURE_YEARS = 101, 35  # from this year, when two-digit years are assigned a century
_MAX_SPARSE_YEAR_SPAN, _MAX_DENSE_YEAR_SPAN = 60, 90  # of two-digit endings that are years


class ParsedDates(NamedTuple):
    values: pd.Series
    date_format: str


def is_date_text(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_TIMESTAMP, case=False)


def parse_dates(text: pd.Series, options: ReaderOptions, preferred_format: str | None = None) -> ParsedDates:
    """Parse stripped text with no missing values. ``preferred_format``, an earlier file's, only settles ambiguity."""
    if options.date_format is not None and (dates := parse_with_format(text, options.date_format)).notna().all():
        return ParsedDates(dates, options.date_format)
    if text.str.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?").all():
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce")
        if dates.notna().all():
            return ParsedDates(dates, "%Y-%m-%d")
    parts = text.str.lower().str.extract(f"^{_TIMESTAMP}$")
    if (is_invalid := parts["date"].isna()).any():
        raise _build_error(text, is_invalid)
    codes, distinct = pd.factorize(parts["date"])
    examples = text.iloc[np.unique(codes, return_index=True)[1]]
    days, date_format = _parse_days(_normalize_days(pd.Series(distinct)), examples, options, preferred_format)
    local = pd.Series(days.to_numpy()[codes], text.index, name=text.name) + _parse_clock(parts, text)
    return ParsedDates(select_timestamps(local, local - _parse_offsets(parts, text)), date_format)


def parse_with_format(text: pd.Series, date_format: str) -> pd.Series:
    """Values that do not fit are missing. Digits that lost leading or trailing zeros as a number get them back."""
    if is_decimal := bool(re.fullmatch(r"%[Yym]\.%[Yym]", date_format)):
        text = _restore_trailing_zeros(text, date_format[-2:])
    if re.fullmatch(r"(?:%[YymdHMSj])+", date_format):
        width = sum(_DIRECTIVE_WIDTHS.get(directive, 2) for directive in re.findall("%.", date_format))
        text = text.str.zfill(width).where(text.str.len().between(width - 3 * date_format.startswith("%y") - 1, width))
    try:
        dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).dt.tz_localize(None)
        if "%z" in date_format:
            local_format = date_format.partition("%z")[0]
            local = pd.to_datetime(text, format=local_format, exact=False, errors="coerce").where(dates.notna())
            dates = select_timestamps(local, dates)
    except (ValueError, re.error) as error:
        raise InputError(f"`date_format` {date_format!r} is not valid: {error}") from None
    if is_decimal:
        dates = dates.where(dates.dt.year.between(*_PLAUSIBLE_YEARS))
    return _assign_centuries(dates) if "%y" in date_format and dates.notna().all() else dates


def select_timestamps(local: pd.Series, utc: pd.Series) -> pd.Series:
    """Daily bars keep their local time, since UTC could move them to another day. Intraday times become UTC."""
    return local if local.nunique() == local.dt.normalize().nunique() else utc


def parse_integer_dates(digits: pd.Series, options: ReaderOptions) -> pd.Series | None:
    """Return the dates that strings of digits in the time role stand for, or ``None`` if they only count periods."""
    if options.date_format is not None:
        if (dates := parse_with_format(digits, options.date_format)).isna().any():
            raise _build_error(digits, dates.isna(), options.date_format)
        return dates
    lengths, numbers = digits.str.len(), digits.astype(float)
    width = lengths.max() + lengths.max() % 2
    tiers = _DIGIT_FORMATS.get(width, [])
    if width == 6 and _is_counter(numbers) and parse_with_format(digits, "%y%m%d").isna().any():
        tiers = tiers[:1]
    for formats in tiers:
        candidates = {name: parse_with_format(digits, name) for name in formats}
        validity = {name: dates.dt.year.between(*_PLAUSIBLE_YEARS) for name, dates in candidates.items()}
        if fitting := {name: candidates[name] for name, is_valid in validity.items() if is_valid.all()}:
            return _select_format(fitting, digits, options, None).values
        for name, is_valid in validity.items():
            if is_valid.mean() >= _MIN_VALID_FRACTION:
                raise _build_error(digits, ~is_valid, name)
    for power, unit in enumerate(("s", "ms", "us", "ns")):
        if (numbers / 1000**power).between(*_EPOCH_SECONDS).all():
            return pd.to_datetime(digits.astype("int64"), unit=unit)
    return None


def parse_decimal_months(text: pd.Series, options: ReaderOptions) -> pd.Series | None:
    """Return the months that decimals in the time role stand for, as 10.2 does for 10.2000, or else ``None``."""
    is_unpadded = text.str.fullmatch(r"\d{4}\.(?:[1-9]|1[12])").all() and text.str.contains(r"\.[2-9]$").any()
    if is_unpadded and (is_late_month := text.str.contains(r"\.1[12]$")).any():
        year = text[is_late_month].iloc[0][:4]
        raise InputError(
            f"Column {text.name!r} has months without a leading zero, so the number {year}.1 may be January or "
            f"October: write them as {year}-01."
        )
    formats = [name for name, pattern in _DECIMAL_FORMATS.items() if text.str.fullmatch(pattern).all()]
    for name in filter(None, [options.date_format, *formats]):
        if (dates := parse_with_format(text, name)).notna().all():
            return dates
    return None


def _restore_trailing_zeros(text: pd.Series, directive: str) -> pd.Series:
    """Pad the digits after the point to the width of ``directive``. Beside 1995.2 or 1995.10, 1995.1 is January."""
    if text.empty or (directive == "%m" and text.str.contains(r"\.(?:[2-9]|10)$").any()):
        return text
    parts = text.str.partition(".")
    return (parts[0] + "." + parts[2].str.ljust(_DIRECTIVE_WIDTHS.get(directive, 2), "0")).rename(text.name)


def _is_counter(numbers: pd.Series) -> bool:
    """Whether distinct integers of up to six digits are day or step counts, and not dates that end in their year.

    Counts can fit such a format only within a range of 10,000, where the leading day or month is constant.
    """
    if (number_span := np.ptp(numbers)) >= 10_000:
        return False
    endings = np.unique(numbers % 100)
    year_span = 100 - np.diff(endings, append=endings[0] + 100).max()
    has_consecutive_years = len(endings) == year_span + 1 <= _MAX_DENSE_YEAR_SPAN
    if has_consecutive_years and len(numbers) >= 2 * len(endings):  # several dates in each year
        return False
    if _is_sorted(numbers) or number_span == year_span:
        return True
    return bool(number_span >= 100 and year_span > _MAX_SPARSE_YEAR_SPAN)  # under 100: one date a year, across 2000


def _build_error(text: pd.Series, is_invalid: pd.Series, date_format: str | None = None) -> InputError:
    problem = f"has dates that do not fit {date_format}, such as" if date_format else "should hold dates, but has"
    return InputError(
        f"Column {text.name!r} {problem} {text[is_invalid.to_numpy()].iloc[0]!r}: "
        "write all its dates in one format, or give `date_format`."
    )


def _normalize_days(days: pd.Series) -> pd.Series:
    """Write named months as ``31 jan 2024``, and quarters and ``2024m1`` as ``2024-01``."""
    days = days.str.replace(r"^q([1-4])[-\s]?(\d{4})$", r"\2q\1", regex=True)
    days = days.str.replace(r"[-\s]?q([1-4])$", lambda match: f"-{3 * int(match[1]) - 2:02}", regex=True)
    days = days.str.replace(r"^(\d{4})m(\d\d?)$", r"\1-\2", regex=True)
    tokens = days.str.replace(rf"({_MONTH}){_MONTH_ENDING}", r" \1 ", regex=True).str.findall(rf"\d+|{_MONTH}")
    return days.where(~days.str.contains(_MONTH), tokens.str.join(" "))


def _parse_days(days: pd.Series, examples: pd.Series, options: ReaderOptions, preferred: str | None) -> ParsedDates:
    shortlist: Sequence[str] = [
        name
        for name in _TEXT_FORMATS
        if pd.to_datetime(days[:_SHORTLIST_SIZE], format=name, errors="coerce").notna().any()
    ]
    candidates = {name: parse_with_format(days.rename(examples.name), name) for name in shortlist or _TEXT_FORMATS[:1]}
    if not (fitting := {name: dates for name, dates in candidates.items() if dates.notna().all()}):
        name = max(candidates, key=lambda name: candidates[name].count())
        raise _build_error(examples, candidates[name].isna(), name)
    selected = _select_format(fitting, examples, options, preferred)
    is_open = options.day_first is None and selected.date_format != preferred
    if is_open and re.fullmatch("%[dm].%[dm].%y", selected.date_format) and _fits_year_first(days, selected):
        raise InputError(
            f"In column {examples.name!r}, {examples.iloc[0]!r} may have the year first: give `date_format`."
        )
    return selected


def _fits_year_first(days: pd.Series, year_last: ParsedDates) -> bool:
    """24-01-15, 24-01-16, ... are consecutive days with the year first, and years apart with the year last."""
    dates = parse_with_format(days, "%y{0}%m{0}%d".format(year_last.date_format[2]))
    if dates.isna().any() or np.ptp(dates) > 2 * np.ptp(year_last.values):
        return False
    return _is_sorted(dates) or not _is_sorted(year_last.values)


def _is_sorted(dates: pd.Series) -> bool:
    return dates.is_monotonic_increasing or dates.is_monotonic_decreasing


def _select_format(
    fitting: dict[str, pd.Series], examples: pd.Series, options: ReaderOptions, preferred: str | None
) -> ParsedDates:
    if options.day_first is not None:
        excluded = r"%m.?%d.?%[yY]" if options.day_first else r"%d.?%m.?%[yY]"
        if not (fitting := {name: dates for name, dates in fitting.items() if not re.fullmatch(excluded, name)}):
            order = "day" if options.day_first else "month"
            raise InputError(f"Column {examples.name!r} has dates that do not fit {order} first.")
    name = preferred if preferred in fitting else next(iter(fitting))
    if name != preferred and not all(dates.equals(fitting[name]) for dates in fitting.values()):
        raise InputError(
            f"In column {examples.name!r}, {examples.iloc[0]!r} may have the day or the month first: "
            "say which with `day_first`, or give `date_format`."
        )
    return ParsedDates(fitting[name], name)


def _assign_centuries(dates: pd.Series) -> pd.Series:
    """Give two-digit years the centuries that keep the series contiguous, and end it no later than this year.

    A series that would then start over ``_MAX_PAST_YEARS`` ago, as maturities do, may end ``_MAX_FUTURE_YEARS`` ahead.
    """
    years = dates.dt.year % 100
    present = np.unique(years)
    if len(present) == 100:
        raise InputError(f"Column {dates.name!r} spans a century or more, so its years need four digits.")
    last = present[np.diff(present, append=present[0] + 100).argmax()]
    this_year = pd.Timestamp.today().year
    full_years = this_year - (this_year - last) % 100 - (last - years) % 100
    if full_years.min() < this_year - _MAX_PAST_YEARS and full_years.max() + 100 <= this_year + _MAX_FUTURE_YEARS:
        full_years += 100
    shifts = full_years - dates.dt.year
    return dates.mask(shifts < 0, dates - pd.DateOffset(years=100)).mask(shifts > 0, dates + pd.DateOffset(years=100))


def _parse_clock(parts: pd.DataFrame, text: pd.Series) -> pd.Series:
    hour, minute, second = (
        parts[name].str.replace(",", ".").astype(float).fillna(0) for name in ("hour", "minute", "second")
    )
    has_meridiem = parts["meridiem"].notna()
    if (is_invalid := (hour > np.where(has_meridiem, 12, 24)) | (minute > 59) | (second >= 61)).any():
        raise _build_error(text, is_invalid)
    hour = hour.where(~has_meridiem, hour % 12 + 12 * (parts["meridiem"] == "pm"))
    return (1e6 * (3600 * hour + 60 * minute + second)).round().astype("int64").astype("timedelta64[us]")


def _parse_offsets(parts: pd.DataFrame, text: pd.Series) -> pd.Series:
    """GMT+3 is three hours ahead of UTC. A single unknown abbreviation leaves the times as they are."""
    named_hours = parts["zone"].map(_ZONE_HOURS).astype(float)
    if (is_unknown := parts["zone"].notna() & named_hours.isna() & parts["sign"].isna()).any() and parts[
        "zone"
    ].nunique() > 1:
        raise InputError(
            f"Column {text.name!r} has an unknown time zone in {text[is_unknown].iloc[0]!r}: "
            "write offsets such as +01:00."
        )
    minutes = 60 * parts["zone_hours"].astype(float) + parts["zone_minutes"].astype(float).fillna(0)
    minutes = minutes.where(parts["sign"] != "-", -minutes).fillna(60 * named_hours).fillna(0)
    return (60 * minutes).astype("int64").astype("timedelta64[s]")
