"""Ticks whose labels do not overlap, however short the layout makes an axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import AutoLocator, Formatter, Locator, LogLocator, MaxNLocator, NullFormatter

from comparisons.report.plots.text import measure_width

POINTS_PER_INCH = 72

_HORIZONTAL_GAP, _LINE_HEIGHT = 0.7, 1.1  # in font sizes
_MAX_TICK_COUNT = 9


class NonOverlappingLocator(Locator):
    """Uses the first of ``candidates`` whose labels fit when the axis is drawn, or else thins the last."""

    axis: Axis

    def __init__(self, candidates: Sequence[Locator], *, max_count: int | None = _MAX_TICK_COUNT) -> None:
        self._candidates, self._max_count = candidates, max_count

    def set_axis(self, axis: Any) -> None:
        super().set_axis(axis)
        for candidate in self._candidates:
            candidate.set_axis(axis)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self._candidates[0].nonsingular(v0, v1)

    def __call__(self) -> Sequence[float]:
        low, high = np.sort(self.axis.get_view_interval())
        tolerance = 1e-9 * (high - low) if self.axis.get_scale() == "linear" else 0
        options = [
            [tick for tick in candidate() if low - tolerance <= tick <= high + tolerance]
            for candidate in self._candidates
        ]
        options = [ticks for ticks in options if len(ticks) > 1] or options
        options += [options[-1][::stride] for stride in range(2, len(options[-1]))]
        return next(filter(self._can_fit_labels, options), options[-1][:1])

    def _can_fit_labels(self, ticks: list[float]) -> bool:
        if self._max_count is not None and len(ticks) > self._max_count:
            return False
        font, axes = self.axis.majorTicks[0].label1.get_fontproperties(), self.axis.axes
        if isinstance(self.axis, XAxis):
            widths = [measure_width(label, font) for label in self.axis.get_major_formatter().format_ticks(ticks)]
            sizes, length = np.add(widths, _HORIZONTAL_GAP * font.get_size_in_points()), axes.bbox.width
        else:
            sizes, length = np.full(len(ticks), _LINE_HEIGHT * font.get_size_in_points()), axes.bbox.height
        start, end, *positions = self.axis.get_transform().transform([*self.axis.get_view_interval(), *ticks])
        distances = abs(np.diff(positions) / (end - start)) * length * POINTS_PER_INCH / axes.figure.dpi
        return bool((distances >= (sizes[:-1] + sizes[1:]) / 2).all())


class CompactFormatter(Formatter):
    """Short, complete numbers. Matplotlib's default puts a common factor where these plots have their legend.

    >>> CompactFormatter().format_ticks([0.25, 1500.0, 2.5e6, 3e-5])
    ['0.25', '1500', '2.5e6', '3e−5']
    """

    def __call__(self, x: float, pos: int | None = None) -> str:
        if isinstance(self.axis, Axis) and self.axis.get_scale() == "linear":
            x = 0 if abs(x) < 1e-9 * np.ptp(self.axis.get_view_interval()) else x  # rounding error of the locator
        mantissa, exponent = f"{x:.11e}".split("e")
        scientific = f"{float(mantissa):.12g}e{int(exponent)}"
        plain = np.format_float_positional(x, precision=12, fractional=False, trim="-")
        return self.fix_minus(plain if len(plain) <= len(scientific) + 1 else scientific)


def set_numeric_ticks(axis: Axis) -> None:
    """Set the locator and the formatter of a linear or logarithmic axis whose limits are final."""
    candidates: list[Locator] = [AutoLocator()]
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        candidates = [LogLocator(subs=subs, numticks=99) for subs in ((1, 2, 5), (1, 3), (1,))]
        if high < 5 * low:
            candidates = [MaxNLocator(bin_count, steps=[1, 2, 5]) for bin_count in (8, 5, 3)]
            if high > 2.5 * low:
                candidates.insert(0, LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_locator(NonOverlappingLocator(candidates))
    axis.set_major_formatter(CompactFormatter())
