"""Numbers and sentences as the report and the terminal show them."""

import math
from typing import Any

import pandas as pd


def format_number(value: Any) -> str:
    """
    >>> [format_number(value) for value in (0.04567, 1234.5, 12000, 2.5e-7, float("nan"), True)]
    ['0.0457', '1,234', '12,000', '2.5e-07', '–', 'yes']
    """
    match value:
        case bool():
            return "yes" if value else "no"
        case float() if math.isnan(value):
            return "–"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if 999 < abs(value) < 1e7 else f"{value:.3g}"
    return "–" if value is None else str(value)


def format_interval(verdict: Any) -> str:
    """Format a row of the table ``verdicts``."""
    interval = "" if pd.isna(verdict.low) else f" ({format_number(verdict.low)} to {format_number(verdict.high)})"
    return format_number(verdict.estimate) + interval


def format_sentence(clause: str) -> str:
    """
    >>> format_sentence("its score beats GARCH")
    'Its score beats GARCH.'
    """
    return f"{clause[:1].upper()}{clause[1:]}."
