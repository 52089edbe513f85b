"""Plots of a sweep."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from comparisons.report.plots.layout import decorate_axes
from comparisons.report.plots.series import MethodSelection, list_series
from comparisons.report.results import ResultLike
from hierarchy.plots import resolve_axes


def plot_spread_by_size(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """A sweep's median epistemic sd against the number of training rows. Bands span the seeds."""
    [reference] = list_series(result, "reference")
    series, ax = list_series(result, "scores", methods), resolve_axes(ax)
    for rows, style in series:
        _plot_range_over_seeds(ax, rows[rows["own_weight"]], "size", style)
    sizes, sds = reference.rows["size"], reference.rows["spread"]
    ax.plot(sizes, sds, marker="s", linestyle="--", **reference.style)
    return _decorate_sweep(result, ax, "training rows")


def plot_spread_by_penalty(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """A sweep's median epistemic sd against the penalty's weight, on all the rows. Bands span the seeds."""
    [reference] = list_series(result, "reference")
    series, ax = list_series(result, "scores", methods), resolve_axes(ax)
    for rows, style in series:
        _plot_range_over_seeds(ax, rows[rows["size"] == rows["size"].max()], "penalty_weight", style)
    ax.axhline(reference.rows["spread"].iloc[-1], linestyle="--", **reference.style)
    return _decorate_sweep(result, ax, "penalty weight")


def _plot_range_over_seeds(ax: Axes, rows: pd.DataFrame, x_column: str, style: dict[str, Any]) -> None:
    sds = rows.groupby(x_column)["spread"].agg(["median", "min", "max"])
    ax.plot(sds.index, sds["median"], marker="o", **style)
    ax.fill_between(sds.index, sds["min"], sds["max"], color=style["color"], alpha=0.2, linewidth=0)


def _decorate_sweep(result: ResultLike, ax: Axes, xlabel: str) -> Axes:
    ax.set_xscale("log", nonpositive="mask")
    if result.tables["scores"]["spread"].any():
        ax.set_yscale("log")
    return decorate_axes(ax, xlabel, "median epistemic sd")
