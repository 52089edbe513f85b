"""Numbers as people write them: with either decimal mark, thousands separators, currency signs or percentages."""

from contextlib import suppress

import pandas as pd

MAX_EXACT_INTEGER = 10**15
"""Floats and spreadsheets keep every digit of the integers below it."""

NUMBER_PATTERNS = {
    mark: rf"(?:[-+]?(?:(?:[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}}|\d+)(?:\{mark}\d*)?|\{mark}\d+)"
    r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?)"
    for mark, group in [(".", ","), (",", ".")]
}
"""By decimal mark."""

_SPACE = "\\s\u00a0\u202f"
_CURRENCY = "[$€£¥]|USD|EUR|GBP|CHF|JPY"
_DECORATIONS = [
    ("−", "-"),
    (rf"^'?([-+(]?)(?:{_CURRENCY})?[{_SPACE}]*", r"\1"),
    (rf"[{_SPACE}]*(?:{_CURRENCY}|%)(\)?)$", r"\1"),
    (rf"[{_SPACE}'’](\d{{3}})", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(\d.*)-$", r"-\1"),
]


def strip_decorations(text: pd.Series) -> pd.Series:
    """Remove currency and percent signs and spaces between thousands, and write (5) as -5."""
    if not text.str.contains(r"[^-+.,\deE]|-$").any():
        return text
    for pattern, replacement in _DECORATIONS:
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def match_decimal_marks(bare: pd.Series) -> pd.DataFrame:
    """Return, for each decimal mark, whether each undecorated value is a number under it."""
    return pd.DataFrame({mark: bare.str.fullmatch(pattern, case=False) for mark, pattern in NUMBER_PATTERNS.items()})


def is_number_text(text: pd.Series) -> pd.Series:
    return match_decimal_marks(strip_decorations(text)).any(axis=1)


def parse_numbers(text: pd.Series, mark: str) -> pd.Series:
    """Return integers if all the values are, and otherwise floats. 12% is 0.12."""
    plain = strip_decorations(text).str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    plain, is_percentage = plain.str.removeprefix("+"), text.str.contains("%", regex=False)
    if len(plain) and not is_percentage.any() and plain.str.fullmatch(r"-?\d+").all():
        with suppress(ValueError):  # too large for int64
            return plain.astype("int64[pyarrow]").astype("int64")
    numbers = plain.astype("float64[pyarrow]").astype("float64")
    return numbers.where(~is_percentage, numbers / 100)
