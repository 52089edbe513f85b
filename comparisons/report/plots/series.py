"""The rows of a result's table that a plot draws, method by method."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd

from comparisons.errors import InputError, as_list
from comparisons.report.plots.text import escape_text
from comparisons.report.results import ResultLike, format_method, get_colour

type MethodSelection = Sequence[str] | str | None


class MethodSeries(NamedTuple):
    rows: pd.DataFrame
    style: dict[str, Any]  # keywords of `Axes.plot`


def list_series(result: ResultLike, table_name: str, methods: MethodSelection = None) -> list[MethodSeries]:
    """Return the series of those of ``methods`` that the table has. There is at least one."""
    if table_name not in result.tables:
        raise InputError(f"This result has no table {table_name!r} to plot: it has {', '.join(result.tables)}.")
    table = result.tables[table_name]
    series = [
        MethodSeries(rows, _build_style(result, method))
        for method, rows in table.groupby("method", sort=False)
        if methods is None or method in as_list(methods)
    ]
    if not series:
        available = table["method"].unique().tolist()
        raise InputError(f"`methods` must include a method of the table {table_name!r}, {available}; got {methods!r}.")
    return series


def _build_style(result: ResultLike, method: str) -> dict[str, Any]:
    """Lines and markers shrink with the font, so that they stay in proportion in a small figure."""
    scale = min(1, mpl.rcParams["font.size"] / mpl.rcParamsDefault["font.size"])
    return {
        "color": get_colour(result, method),
        "label": escape_text(format_method(result, method)),
        "linewidth": 1.3 * scale,
        "markersize": 3.3 * scale,
    }
