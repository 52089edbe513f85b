"""Each method's distribution over the prediction for one test row."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from comparisons.report.plots.layout import GUIDE_STYLE, decorate_axes
from comparisons.report.plots.series import MethodSelection, MethodSeries, list_series
from comparisons.report.results import ResultLike
from hierarchy.plots import resolve_axes

_CURVE_TAIL, _HISTOGRAM_TAIL = 0.025, 0.01  # the probability on each side that the x limits need not include
_BINS_PER_ROOT_DRAW_COUNT = 1.5
_X_PADDING = 0.12
_EDGE_FRACTION = 0.05  # of a curve's bins, next to an edge at which it may be unbounded
_MAX_HEIGHT_RATIO = 10.0  # of the highest peak that is shown whole, to the lowest peak
_MAX_CURVE_RATIO = 3.0  # of a curve's peak that is shown whole, to the highest histogram


class _BinnedDensity(NamedTuple):
    edges: np.ndarray
    density: np.ndarray
    is_curve: bool
    style: dict[str, Any]

    @classmethod
    def from_series(cls, series: MethodSeries) -> _BinnedDensity:
        rows = series.rows.sort_values("low")
        edges = np.append(rows["low"], rows["high"].iloc[-1])
        binned = cls(edges, rows["density"].to_numpy(), rows["kind"].iloc[0] == "density", series.style)
        return binned if binned.is_curve else binned.merge_sparse_bins()

    @property
    def centres(self) -> np.ndarray:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def finite_density(self) -> np.ndarray:
        return np.where(np.isfinite(self.density), self.density, 0)

    @property
    def masses(self) -> np.ndarray:
        return self.finite_density * np.diff(self.edges)

    def merge_sparse_bins(self) -> _BinnedDensity:
        """Return wider bins if there are too few draws to fill these. The lightest bin is taken to hold one draw."""
        occupied = np.flatnonzero(masses := self.masses)
        if len(occupied) == 0:
            return self
        draw_count = masses.sum() / masses[occupied].min()
        stride = int((np.ptp(occupied) + 1) / (_BINS_PER_ROOT_DRAW_COUNT * np.sqrt(draw_count)))
        if stride < 2:
            return self
        starts = np.arange(0, len(masses), stride)
        edges = np.append(self.edges[starts], self.edges[-1])
        return self._replace(edges=edges, density=np.add.reduceat(masses, starts) / np.diff(edges))

    def compute_central_range(self) -> np.ndarray:
        tail = _CURVE_TAIL if self.is_curve else _HISTOGRAM_TAIL
        first, last = self.find_bins([tail, 1 - tail])
        return self.edges[[first, last + 1]]

    def find_bins(self, probabilities: list[float]) -> np.ndarray:
        """Return the index of the bin that holds each quantile."""
        cumulative = np.cumsum(self.masses)
        return np.searchsorted(cumulative, np.multiply(probabilities, cumulative[-1]))

    def compute_peak(self) -> float:
        """Return the height needed to show the shape. For a curve, that excludes a pole at either edge."""
        density = self.finite_density
        edge_count = int(_EDGE_FRACTION * len(density))
        if not self.is_curve or edge_count == 0 or 0 < density.argmax() < len(density) - 1:
            return density.max()
        [median_index] = self.find_bins([0.5])
        return max(density[edge_count:-edge_count].max(), density[median_index])


def plot_row_distribution(result: ResultLike, ax: Axes | None = None, *, methods: MethodSelection = None) -> Axes:
    """The distribution of one test row's class probability or mean, under each method.

    An evidential Beta or Student-t marginal is a curve, over histograms of the posterior's draws and of the refits.
    A peak that would flatten the other methods is cut off at the top, and marked with a triangle.
    """
    series, ax = list_series(result, "row_density", methods), resolve_axes(ax)
    densities = list(map(_BinnedDensity.from_series, series))
    top = _choose_top(densities)
    ax.set(xlim=_choose_x_limits(densities), ylim=(0, top))
    for binned in densities:
        _draw_density(ax, binned, top)
    if any(binned.density.max() > top for binned in densities):
        ax.plot([], [], "^", color=GUIDE_STYLE["color"], markersize=4, label="off scale")
    row, quantity = series[0].rows[["row", "quantity"]].iloc[0]
    return decorate_axes(ax, f"{quantity}, row {row}", "density")


def _draw_density(ax: Axes, binned: _BinnedDensity, top: float) -> None:
    colour, label, width = (binned.style[key] for key in ("color", "label", "linewidth"))
    heights = np.where(np.isposinf(binned.density), max(2 * top, binned.finite_density.max()), binned.density)
    if binned.is_curve:
        ax.plot(binned.centres, heights, color=colour, label=label, linewidth=1.5 * width, zorder=3)
    else:
        fill = to_rgba(colour, 0.3)
        ax.stairs(heights, binned.edges, fill=True, facecolor=fill, edgecolor=colour, linewidth=width / 2, label=label)
    clipped = np.flatnonzero(heights > top)
    for run in filter(len, np.split(clipped, np.flatnonzero(np.diff(clipped) > 1) + 1)):
        x = binned.centres[run[heights[run].argmax()]]
        marker = ax.plot(x, top, "^", color=colour, markersize=4, clip_on=False, zorder=4, in_layout=False)[0]
        marker.set_visible(ax.get_xlim()[0] <= x <= ax.get_xlim()[1])


def _choose_top(densities: list[_BinnedDensity]) -> float:
    """Return the upper y limit, at which the lowest peak is still legible."""
    peaks = np.array([binned.compute_peak() for binned in densities])
    is_curve = np.array([binned.is_curve for binned in densities])
    if not (is_positive := peaks > 0).any():
        return 1.0
    limit = _MAX_HEIGHT_RATIO * peaks[is_positive].min()
    if (is_positive & ~is_curve).any():
        limit = min(limit, _MAX_CURVE_RATIO * peaks[~is_curve].max())
    highest = peaks[peaks <= limit].max()
    if all(binned.density.max() <= highest for binned in densities):
        return 1.08 * highest
    if (peaks[~is_curve] > limit).any():  # show as much of a histogram as the limit allows
        return max(limit, 1.08 * highest)
    return 1.4 * highest  # so that a curve which is cut off is clearly the highest


def _choose_x_limits(densities: list[_BinnedDensity]) -> tuple[float, float]:
    """Return limits around every method's central mass, so that a heavy tail does not compress the others."""
    ranges = [binned.compute_central_range() for binned in densities]
    low, high = np.min(ranges), np.max(ranges)
    padding = _X_PADDING * (high - low)
    first_edge, last_edge = min(binned.edges[0] for binned in densities), max(binned.edges[-1] for binned in densities)
    return max(low - padding, first_edge), min(high + padding, last_edge)
