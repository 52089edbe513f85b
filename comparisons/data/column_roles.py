"""Whether a column is a date or an identifier, and so no feature. A name alone never decides it."""

import re

import numpy as np
import pandas as pd

from comparisons.io.dates import is_date_text, parse_with_format
from comparisons.io.schema import as_text, is_date, is_number

MIN_IDENTIFIER_COUNT = 50
"""With fewer distinct values, a column such as ``region_id`` is a category."""

ROW_NUMBER_NAME = re.compile(r"index|row|unnamed: \d+", re.IGNORECASE)

_SUFFIX = r"(?:id|no|nr|nbr|num|number|key)"
_IDENTIFIER_NAME = re.compile(
    rf"(?i:id|id[_\s.-].*|.*[_\s.-]{_SUFFIX}|(?:loan|order|policy|item|store|product){_SUFFIX}"
    r"|permno|permco|gvkey|cusip|isin|sedol|ticker)|.*[a-z](?:Id|ID)"
)
_ENTITY_NAME = re.compile(
    r"(?:account|borrower|client|company|cust|customer|firm|individual|member|obligor|participant|patient|person|subject|user)"
    rf"[_\s.-]?(?:{_SUFFIX}|code|name|ref)?|household[_\s.-]?{_SUFFIX}",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?i:(?:.*[_\s.-])?(?<!\bto[_\s.-])(?<!_to_)(?:date|timestamp))|.*[a-z](?<!To)Date")
_MONTH_NAME = re.compile(r"(?:.*[_\s.-])?(?<!per[_\s.-])month", re.IGNORECASE)
_INTEGER_DATE_RANGES = ((20_000, 60_000), (190_001, 210_012), (19_000_101, 21_001_231), (6e8, 4e9), (6e11, 4e12))
_MIN_ENTITY_COUNT = 5
_MIN_DATE_FRACTION, _SAMPLE_SIZE = 0.8, 200


def is_integer(column: pd.Series) -> bool:
    return is_number(column) and bool(np.all(np.nan_to_num(column.to_numpy(float, na_value=np.nan)) % 1 == 0))


def has_identifier_name(column: pd.Series) -> bool:
    name = str(column.name).strip()
    return any(pattern.fullmatch(name) for pattern in (_IDENTIFIER_NAME, _ENTITY_NAME, ROW_NUMBER_NAME))


def is_identifier(column: pd.Series) -> bool:
    """Text that is mostly unique, or integers or text with an identifier's name and many values."""
    name = str(column.name).strip()
    if is_number(column) and not (has_identifier_name(column) and is_integer(column)):
        return False
    distinct_count = column.nunique()
    is_mostly_unique = distinct_count > max(20, column.count() / 2)
    if ROW_NUMBER_NAME.fullmatch(name) and is_number(column):
        return (
            name.lower().startswith("unnamed") or column.is_unique or distinct_count > np.ptp(column.dropna()) / 2 > 10
        )
    min_count = _MIN_ENTITY_COUNT if _ENTITY_NAME.fullmatch(name) else MIN_IDENTIFIER_COUNT
    return is_mostly_unique or (has_identifier_name(column) and (distinct_count >= min_count or column.is_unique))


def holds_dates(column: pd.Series) -> bool:
    """Dates, text that reads as dates, 20240131, or a date's name on integers in a date's range."""
    if is_date(column):
        return True
    if not is_number(column):
        return is_date_text(as_text(column.dropna()[:_SAMPLE_SIZE].drop_duplicates())).mean() >= _MIN_DATE_FRACTION
    values = column.to_numpy(float, na_value=np.nan)
    ranges = [(low, high) for low, high in _INTEGER_DATE_RANGES if not ((values < low) | (values > high)).any()]
    if not ranges or not is_integer(column):
        return False
    name = str(column.name).strip()
    if _DATE_NAME.fullmatch(name):
        return True
    if ranges == [_INTEGER_DATE_RANGES[1]] and _MONTH_NAME.fullmatch(name):
        date_format = "%Y%m"
    elif ranges == [_INTEGER_DATE_RANGES[2]]:
        date_format = "%Y%m%d"
    else:
        return False
    return bool(parse_with_format(as_text(column.dropna().drop_duplicates()), date_format).notna().all())
