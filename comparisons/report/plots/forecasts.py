"""Plots of calibration, and of how the uncertainty score relates to errors and to unfamiliar rows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, YearLocator
from matplotlib.ticker import MultipleLocator, PercentFormatter

from comparisons.report.plots.layout import GUIDE_STYLE, decorate_axes
from comparisons.report.plots.series import MethodSelection, list_series
from comparisons.report.plots.ticks import NonOverlappingLocator
from comparisons.report.results import ResultLike, is_regression
from hierarchy.plots import resolve_axes

_MIN_PLOTTED_COVERAGE = 0.05


def plot_reliability(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """Observed against stated probability. For regression, the gap between them at each predictive quantile."""
    series, ax = list_series(result, "reliability", methods), resolve_axes(ax)
    shows_gap = is_regression(result)
    for rows, style in series:
        values = rows["observed"] - rows["stated"] if shows_gap else rows["observed"]
        ax.plot(rows["stated"], values, marker="o", **style)
    limits = np.array(ax.get_xlim())
    ax.plot(limits, [0, 0] if shows_gap else limits, **GUIDE_STYLE)
    if shows_gap:
        return decorate_axes(ax, "level of the predictive quantile", "observed − stated level")
    classes = result.summary["data"]["classes"]
    event = f"class {classes[1]}" if len(classes) == 2 else "the likeliest class"
    return decorate_axes(ax, f"stated probability of {event}", "observed frequency")


def plot_risk_coverage(
    result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None, confidence: bool = False
) -> Axes:
    """The error among the rows with the lowest scores. ``confidence`` adds the same for the plain score, dotted."""
    series, ax = list_series(result, "risk_coverage", methods), resolve_axes(ax)
    for rows, style in series:
        rows = rows[rows["coverage"] >= _MIN_PLOTTED_COVERAGE]
        ax.plot(rows["coverage"], rows["risk"], **style)
        if confidence:
            ax.plot(
                rows["coverage"], rows["risk_by_confidence"], ":", color=style["color"], linewidth=style["linewidth"]
            )
    if confidence:
        label = "by predicted noise" if is_regression(result) else "by largest probability"
        colour = series[0].style["color"] if len(series) == 1 else GUIDE_STYLE["color"]
        ax.plot([], [], ":", color=colour, linewidth=series[0].style["linewidth"], label=label)
    ax.set(xlim=(0, 1), ylim=(0, None))
    _set_percent_ticks(ax.xaxis)
    return decorate_axes(ax, "rows kept, lowest score first", _get_error_name(result))


def plot_error_by_score(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """The error in each fifth of the scores. A useful score gives a rising curve."""
    series, ax = list_series(result, "error_by_score", methods), resolve_axes(ax)
    for rows, style in series:
        ax.plot(rows["score_rank"], rows["error"], marker="o", **style)
    ax.set(xlim=(0, 1), ylim=(0, None))
    _set_percent_ticks(ax.xaxis)
    return decorate_axes(ax, "uncertainty score percentile", _get_error_name(result))


def plot_novelty(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """The fraction of unfamiliar rows above a threshold, against that of familiar rows. Random is the diagonal."""
    series, ax = list_series(result, "novelty", methods), resolve_axes(ax)
    for rows, style in series:
        ax.plot([0, *rows["familiar"], 1], [0, *rows["unfamiliar"], 1], **style)
    ax.plot([0, 1], [0, 1], **GUIDE_STYLE)
    _set_percent_ticks(ax.xaxis)
    _set_percent_ticks(ax.yaxis)
    return decorate_axes(ax, "familiar rows flagged", "unfamiliar rows flagged")


def plot_score_through_time(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """The score's percentile, over grey bars for the first method's error. Unfamiliar periods are tinted."""
    series, ax = list_series(result, "through_time", methods), resolve_axes(ax)
    for rows, style in series:
        ax.plot(rows["time"], rows["score_rank"], **style)
    rows = series[0].rows
    _shade_periods(ax, rows["time"], rows["error"] / (rows["error"].max() or 1), "#BBBBBB99", "error, rescaled")
    if "unfamiliar" in rows:
        _shade_periods(ax, rows["time"], rows["unfamiliar"] > 0.5, "#F0E44259", "unfamiliar")
    if rows["time"].dtype.kind == "M":
        dates = AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))
        ax.xaxis.set_major_locator(NonOverlappingLocator([dates, YearLocator()]))
    ax.set_ylim(0, 1)
    _set_percent_ticks(ax.yaxis)
    return decorate_axes(ax, "", "score percentile")


def _shade_periods(ax: Axes, starts: pd.Series, heights: pd.Series, colour: str, label: str) -> None:
    ax.fill_between(starts, heights, step="post", color=colour, linewidth=0, label=label)


def _set_percent_ticks(axis: Axis) -> None:
    axis.set_major_locator(NonOverlappingLocator([MultipleLocator(step) for step in (0.25, 0.5, 1)]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _get_error_name(result: ResultLike) -> str:
    return "mean absolute error" if is_regression(result) else "error rate"
