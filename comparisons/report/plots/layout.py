"""Fitting axis labels and a legend into the area of the figure that one axes has.

Matplotlib's layout engines neither wrap labels nor choose a legend's columns, and a legend that is wider than its axes
makes them collapse. Lengths are in points, and constants are in font sizes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import ScalarFormatter

from comparisons.report.plots.text import escape_text, format_label, measure_width, unescape_text, wrap_text
from comparisons.report.plots.ticks import POINTS_PER_INCH, set_numeric_ticks

GUIDE_STYLE: dict[str, Any] = {"color": "#444444", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
BAND_STYLE: dict[str, Any] = {"color": "#000000", "alpha": 0.08, "linewidth": 0, "zorder": 0}

_MIN_MARGIN = 8.0  # a y label of two lines, tick labels, and padding on both sides
_MARGIN_FRACTION = 0.33  # of a wide panel
_LEGEND_MARGIN = 6.7  # the legend may extend over the y tick labels, but not over the y label
_COMPACT_WIDTH = 22.0
_Y_LABEL_FRACTION = 0.7  # of the panel's height
_LEGEND_LINE_HEIGHT = 1.3
_HANDLE_PADDING = 0.4
_COLUMN_SPACING = 0.8
_MAX_LEGEND_FRACTION = 0.3  # of the panel's height; a taller legend gets a smaller font


class Panel(NamedTuple):
    """The area that an axes has together with its labels and legend, estimated before the figure is laid out."""

    width: float
    height: float
    font_size: float

    @classmethod
    def from_axes(cls, ax: Axes) -> Panel:
        font_size, scale = ax.xaxis.label.get_fontproperties().get_size_in_points(), POINTS_PER_INCH / ax.figure.dpi
        size = np.array(ax.bbox.size) * scale + _MIN_MARGIN * font_size
        if (spec := ax.get_subplotspec()) is not None:
            grid = spec.get_gridspec()
            widths, heights = np.array(grid.get_width_ratios()), np.array(grid.get_height_ratios())
            fractions = widths[spec.colspan].sum() / widths.sum(), heights[spec.rowspan].sum() / heights.sum()
            size = np.minimum(size, np.array(ax.figure.bbox.size) * scale * fractions)
        return cls(size[0], size[1], font_size)

    @property
    def margin(self) -> float:
        """The width reserved for everything beside the axes."""
        return max(_MIN_MARGIN * self.font_size, _MARGIN_FRACTION * self.width)

    @property
    def axes_width(self) -> float:
        return max(self.width - self.margin, self.width / 2)

    @property
    def is_compact(self) -> bool:
        return self.width < _COMPACT_WIDTH * self.font_size


class _LegendLayout(NamedTuple):
    labels: list[str]
    column_count: int
    font: FontProperties
    handle_length: float

    @property
    def columns(self) -> list[np.ndarray]:
        return np.array_split(np.array(self.labels, dtype=object), self.column_count)

    @property
    def width(self) -> float:
        text_width = sum(measure_width("\n".join(column), self.font) for column in self.columns)
        padding = self.column_count * (self.handle_length + _HANDLE_PADDING + _COLUMN_SPACING)
        return text_width + (padding - _COLUMN_SPACING) * self.font.get_size_in_points()

    @property
    def height(self) -> float:
        line_count = max(sum(label.count("\n") + 1 for label in column) for column in self.columns)
        return line_count * _LEGEND_LINE_HEIGHT * self.font.get_size_in_points()


def decorate_axes(ax: Axes, xlabel: str, ylabel: str, *, marker_scale: float = 1.0) -> Axes:
    """Add labels, ticks, a grid and a legend that fit the axes' panel. The labels are plain text."""
    panel = Panel.from_axes(ax)
    ax.set_xlabel(format_label(xlabel, ax.xaxis.label.get_fontproperties(), panel.axes_width))
    ax.set_ylabel(format_label(ylabel, ax.yaxis.label.get_fontproperties(), _Y_LABEL_FRACTION * panel.height))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
    if panel.is_compact:
        ax.tick_params(labelsize="small", length=2, pad=0.3 * panel.font_size)
        ax.tick_params(which="minor", length=1)
        ax.xaxis.labelpad = ax.yaxis.labelpad = 2
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log" or isinstance(axis.get_major_formatter(), ScalarFormatter):
            set_numeric_ticks(axis)
    _add_legend(ax, panel, marker_scale)
    return ax


def _add_legend(ax: Axes, panel: Panel, marker_scale: float) -> None:
    """Put the legend above the axes, in the arrangement that takes the least height."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    for size in ("small", "x-small"):
        layouts = _iterate_legend_layouts(list(map(unescape_text, labels)), FontProperties(size=size), panel)
        layout = min(layouts, key=lambda candidate: candidate.height)
        if layout.height <= _MAX_LEGEND_FRACTION * panel.height:
            break
    ax.legend(
        handles,
        list(map(escape_text, layout.labels)),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=layout.column_count,
        prop=layout.font,
        frameon=False,
        markerscale=marker_scale,
        handlelength=layout.handle_length,
        handletextpad=_HANDLE_PADDING,
        columnspacing=_COLUMN_SPACING,
        labelspacing=0.2,
        borderpad=0,
        borderaxespad=0.7,
    )


def _iterate_legend_layouts(labels: list[str], font: FontProperties, panel: Panel) -> Iterator[_LegendLayout]:
    """Yield layouts that fit the panel's width. The last has one column, and breaks words if it must."""
    width = max(panel.width - _LEGEND_MARGIN * panel.font_size, panel.axes_width)
    unwrapped = _LegendLayout(labels, 1, font, handle_length=1.0 if panel.is_compact else 1.8)
    handle_width = (unwrapped.handle_length + _HANDLE_PADDING) * font.get_size_in_points()
    for column_count in range(1, len(labels) + 1):
        wrapped = [wrap_text(label, font, width / column_count - handle_width, break_words=False) for label in labels]
        for candidate in (labels, wrapped):
            if (layout := unwrapped._replace(labels=candidate, column_count=column_count)).width <= width:
                yield layout
    yield unwrapped._replace(labels=[wrap_text(label, font, width - handle_width) for label in labels])
