"""Plots of each method's epistemic uncertainty against a reference or a known truth, over all test rows."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from comparisons.evaluation.verdicts import CLAIMS
from comparisons.report.plots.layout import BAND_STYLE, GUIDE_STYLE, Panel, decorate_axes
from comparisons.report.plots.series import MethodSelection, list_series
from comparisons.report.results import ResultLike, format_method, is_regression
from hierarchy.plots import resolve_axes

_MARKERS = "osD^v<>PX"


def plot_sd_against_sd(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """Each method's epistemic sd against the reference's, row by row. A match lies in the grey band."""
    series, ax = list_series(result, "sd_pairs", methods), resolve_axes(ax)
    size = 3 if Panel.from_axes(ax).is_compact else 9
    for (rows, style), marker in zip(series, cycle(_MARKERS)):
        keywords = {"color": style["color"], "label": style["label"], "marker": marker}
        ax.scatter(rows["reference_sd"], rows["sd"], s=size, alpha=0.55, linewidths=0, **keywords)
    ax.set(xscale="log", yscale="log")
    limits, factor = np.array(ax.get_xlim()), CLAIMS["matches_reference"].threshold
    ax.fill_between(limits, limits / factor, limits * factor, **BAND_STYLE)
    ax.plot(limits, limits, **GUIDE_STYLE)
    ax.set_xlim(*limits)
    reference = format_method(result, series[0].rows["reference"].iloc[0])
    return decorate_axes(ax, f"epistemic sd of {reference}", "epistemic sd", marker_scale=2.2)


def plot_fit_bands(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """95% intervals for the true p(x) or μ(x) of a simulator with one input. Dots mark the training inputs."""
    series, ax = list_series(result, "bands", methods), resolve_axes(ax)
    for rows, style in series:
        ax.plot(rows["x"], rows["median"], **style)
        ax.fill_between(rows["x"], rows["low"], rows["high"], color=style["color"], alpha=0.18, linewidth=0)
    rows = series[0].rows
    truth, training_inputs = rows["truth"], rows.loc[~rows["beyond"], "x"]
    width = series[0].style["linewidth"]
    ax.plot(rows["x"], truth, color="#000000", linestyle="--", linewidth=width, label="truth")
    heights = np.full(len(training_inputs), 0.02)
    ax.plot(training_inputs, heights, ".", color="#444444", markersize=2, transform=ax.get_xaxis_transform())
    if is_regression(result):
        margin = np.ptp(truth) / 2
        ax.set_ylim(truth.min() - margin, truth.max() + margin)
        return decorate_axes(ax, "x", "μ(x)")
    ax.set_ylim(0, 1)
    return decorate_axes(ax, "x", "p(x)")
