"""The kind of a column of text. A column of numbers or dates with a few stray words keeps its kind, and fails later."""

import numpy as np
import pandas as pd

from comparisons.io.cells import MISSING_TEXT, is_missing_number
from comparisons.io.dates import is_date_text, parse_with_format
from comparisons.io.numbers import is_number_text
from comparisons.io.options import ReaderOptions
from comparisons.io.schema import ColumnKind

_MIN_FITTING_FRACTION = 0.8  # of the distinct values
_MAX_STRAY_FRACTION = 0.01  # of the rows
_MAX_LEVEL_COUNT = 25
_MIN_CODE_LENGTH, _MAX_EXACT_DIGITS, _MIN_DATE_DIGITS = 4, 15, 6
_RANGE = r"(?:[<>≤≥]=?\s?\d+|\d+\s?(?:\+|plus|or (?:more|less))|\d+\s?(?:-|–|to)\s?\d+)"
_ANSWERS = {"YES", "NO", "TRUE", "FALSE", "GOOD", "BAD", "UP", "DOWN", "HIGH", "LOW", "BUY", "SELL", "PASS", "FAIL"}


def infer_kind(values: pd.Series, counts: np.ndarray, native_count: int, options: ReaderOptions) -> ColumnKind:
    """Infer from the distinct stripped ``values`` and their ``counts``, beside a spreadsheet's numeric cells."""
    is_present = ~is_missing_number(values).to_numpy()
    if not is_present.any():
        return "number" if native_count or values.isin(MISSING_TEXT).all() or values.nunique() == 1 else "text"
    values, counts = values[is_present], counts[is_present]
    may_fit_format = options.date_format and values.str.len().max() >= _MIN_DATE_DIGITS and not native_count
    if may_fit_format and parse_with_format(values, str(options.date_format)).notna().all():
        return "date"
    if values.str.lower().isin(["true", "false"]).all():
        return "boolean"
    is_numeric = is_number_text(values).to_numpy()
    if _are_codes(values, is_numeric) or _are_levels(values, counts, is_numeric, native_count):
        return "text"
    if _fits_mostly(is_numeric, counts, native_count):
        return "number"
    return "date" if _fits_mostly(is_date_text(values).to_numpy(), counts, 0) else "text"


def _fits_mostly(fits: np.ndarray, counts: np.ndarray, native_count: int) -> bool:
    return bool(
        (fits.sum() + native_count) / (len(fits) + native_count) >= _MIN_FITTING_FRACTION
        or counts[~fits].sum() <= _MAX_STRAY_FRACTION * (counts.sum() + native_count)
    )


def _are_codes(values: pd.Series, is_numeric: np.ndarray) -> bool:
    """Zero-padded or very long digits, and security codes such as 38259P508 or 12345E108, are not quantities."""
    if not values.str.fullmatch(r"[0-9A-Za-z]+").all() or not values.str.contains(r"\d").any():
        return False
    lengths, digits = values.str.len(), values[values.str.isdigit()]
    if digits.str.fullmatch(r"0\d+").any() or (digits.str.len() > _MAX_EXACT_DIGITS).any():
        return True
    mixed = values[values.str.fullmatch(r"[0-9A-Z]*(?:\d[A-Z]|[A-Z]\d)[0-9A-Z]*")]
    return bool(
        len(mixed) > 0
        and lengths.min() == lengths.max() >= _MIN_CODE_LENGTH
        and (len(mixed) > 1 or is_numeric.all() or lengths.min() >= 2 * _MIN_CODE_LENGTH - 2)
    )


def _are_levels(values: pd.Series, counts: np.ndarray, is_numeric: np.ndarray, native_count: int) -> bool:
    """A few integers with an open-ended level such as 4+, or with a frequent word, are categories."""
    if is_numeric.all() or len(values) > _MAX_LEVEL_COUNT or not values[is_numeric].str.fullmatch(r"-?\d+").all():
        return False
    if values[~is_numeric].str.fullmatch(_RANGE, case=False).all():
        return True
    return bool(counts[~is_numeric].min() > max(1, _MAX_STRAY_FRACTION * counts.sum())) and not native_count


def infer_literal_markers(values: pd.Series, options: ReaderOptions) -> set[str]:
    """Return the missing-value markers that are values in a text column with these distinct ``values``.

    NA is a value among codes such as EU and APAC, or where empty cells mark what is missing. So is - beside +.
    """
    present = set(values)
    if options.missing_values is not None:
        return (present & MISSING_TEXT) - {"", *options.missing_values}
    others = values[~values.isin(MISSING_TEXT)]
    are_codes = len(others) > 0 and others.str.fullmatch(r"[A-Z]{2,5}").all() and not others.isin(_ANSWERS).any()
    return present & ({"NA"} if are_codes or "" in present else set()) | present & (
        {"-", "--"} if "+" in present else set()
    )
