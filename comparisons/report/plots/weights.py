"""The posterior's draws of the parameters that one test row's prediction depends on most."""

from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FixedLocator, FuncFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from comparisons.report.plots.layout import BAND_STYLE, Panel, decorate_axes
from comparisons.report.plots.series import list_series
from comparisons.report.plots.text import escape_text, format_label, measure_width, truncate_start
from comparisons.report.plots.ticks import POINTS_PER_INCH, NonOverlappingLocator, set_numeric_ticks
from comparisons.report.results import ResultLike
from hierarchy.plots import resolve_axes

_PRIOR_HALF_WIDTH = NormalDist().inv_cdf(0.975)
_STRIP_HEIGHT = 0.62
_JITTER_STEP = (5**0.5 - 1) / 2  # its multiples modulo 1 are evenly spaced, and need no random state
_COLOUR_QUANTILES = (0.02, 0.98)


def plot_weight_uncertainty(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Posterior draws of the parameters most correlated with one test row's prediction, one strip for each.

    Each dot is one draw, coloured by what that draw predicts for the row. Values are in prior sds from the prior mean,
    and the grey band is the prior's 95% range. The colour scale spans the central 96% of the predictions.
    """
    draws, ax = list_series(result, "weight_draws")[0].rows, resolve_axes(ax)
    panel, strips = Panel.from_axes(ax), draws.groupby("parameter", sort=False)
    jitter = _STRIP_HEIGHT * ((strips.cumcount() * _JITTER_STEP) % 1 - 0.5)
    ax.axvspan(-_PRIOR_HALF_WIDTH, _PRIOR_HALF_WIDTH, **BAND_STYLE)
    dots = ax.scatter(
        draws["value"],
        strips.ngroup() + jitter,
        c=draws["prediction"],
        s=2 if panel.is_compact else 12,
        cmap="viridis",
        norm=Normalize(*draws["prediction"].quantile(_COLOUR_QUANTILES)),
        linewidths=0,
        zorder=2,
    )
    half_width = 1.08 * max(draws["value"].abs().max(), 1.2 * _PRIOR_HALF_WIDTH)
    ax.set(xlim=(-half_width, half_width), ylim=(strips.ngroups - 0.5, -0.5))
    decorate_axes(ax, "value in prior sds (grey: prior 95%)", "")
    _label_strips(ax, panel, draws["parameter"].unique().tolist())
    row, quantity = draws[["row", "quantity"]].iloc[0]
    _add_colour_bar(ax, panel, dots, f"{quantity}, row {row}")
    return ax


def _label_strips(ax: Axes, panel: Panel, names: list[str]) -> None:
    font, width = FontProperties(size="small"), panel.margin - 1.2 * panel.font_size
    if panel.is_compact or measure_width("\n".join(names), font) > width:
        font = FontProperties(size="x-small")
    labels = [escape_text(truncate_start(name, font, width)) for name in names]
    ax.yaxis.set_major_locator(NonOverlappingLocator([FixedLocator(np.arange(len(names)).tolist())], max_count=None))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: labels[int(np.clip(round(y), 0, len(labels) - 1))]))
    ax.tick_params(axis="y", labelsize=font.get_size_in_points(), length=2, pad=1.5)


def _add_colour_bar(ax: Axes, panel: Panel, dots: PathCollection, label: str) -> None:
    """Put the bar above the axes, where the other plots have their legend, without changing the figure's grid."""
    top_left = ScaledTranslation(0, 1, ax.transAxes)  # type: ignore[arg-type]
    inches_above_axes = ax.figure.dpi_scale_trans + top_left
    thickness = 0.5 * panel.font_size / POINTS_PER_INCH
    bar_axes = ax.inset_axes(
        (0, thickness / 2, 1, thickness), transform=blended_transform_factory(ax.transAxes, inches_above_axes)
    )
    bar = ax.figure.colorbar(dots, cax=bar_axes, location="top")
    bar.outline.set_visible(False)
    font = FontProperties(size="small")
    bar.set_label(format_label(label, font, panel.axes_width), fontproperties=font, labelpad=3)
    bar_axes.tick_params(labelsize="small", length=2, pad=1)
    set_numeric_ticks(bar_axes.xaxis)
