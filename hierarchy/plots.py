"""Plots of Dirichlets and of verifications. Each draws on the axes given, or on a new figure, and returns them."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, NullLocator
from scipy import stats
lazy import matplotlib.pyplot as plt

from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.tables import flatten_dirichlets
lazy from hierarchy.verification.verdicts import Verification, compute_critical_value

_MAX_CURVE_COUNT, _MAX_LISTED_CLASS_COUNT = 10, 5
_MAX_LEGEND_HEIGHT = 0.5  # as a fraction of the axes
_VERDICT_TITLES = {
    "agrees": "Simulation agrees with the claim",
    "disagrees": "Simulation disagrees with the claim",
    "not checkable": "Simulation cannot check the claim",
}


def plot_beta_densities(distribution: DirichletCategorical, ax: Axes | None = None, *, label: int = 0) -> Axes:
    """Plot the Beta density of the probability of the class ``label``, one curve for each Dirichlet.

    On small axes the legend is abbreviated, in the extreme to the row indices.
    """
    rows, label = flatten_dirichlets(distribution, label)
    if not 0 < len(rows) <= _MAX_CURVE_COUNT:
        raise ValueError(
            f"`distribution` must have 1 to {_MAX_CURVE_COUNT} rows, as distribution[:5] does: got {len(rows)}."
        )
    ax, peaks, lines, label_variants = resolve_axes(ax), [], [], []
    for index, row in enumerate(rows):
        beta = stats.beta(row.concentration[label], np.delete(row.concentration, label).sum())
        low, high = row.marginal_quantile([[1e-5], [1 - 1e-5]])[:, label]  # a narrow peak needs a finer grid
        p = np.union1d(np.linspace(0, 1, 501), np.linspace(low, high, 201)).clip(1e-12, 1 - 1e-12)
        density = beta.pdf(p)
        name, mass = _format_concentration(row), f"u = {row.uncertainty_mass:.2g}"
        full_label = f"Dirichlet{name}: {mass}, sd = {row.epistemic_variance[label] ** 0.5:.2g}"
        label_variants.append((full_label, f"{name}: {mass}", name, f"row {index}", str(index)))
        (line,) = ax.plot(p, density, label=full_label)
        lines.append(line)
        ax.fill_between(p, density, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.vlines(beta.mean(), 0, beta.pdf(beta.mean()), color=line.get_color(), linestyle=":", linewidth=1)
        is_bounded = min(beta.args) >= 1
        peaks.append(density.max() if is_bounded else beta.pdf(np.linspace(0.02, 0.98, 49)).max())
    ax.set(xlim=(0, 1), ylim=(0, max(peaks)), ylabel="density")
    _fit_text(ax, ax.xaxis.label, f"probability of class {label} (dotted: its mean)", f"probability of class {label}")
    _add_legend_above_data(ax, lines, list(zip(*label_variants, strict=True)))
    return ax


def plot_simplex_density(distribution: DirichletCategorical, ax: Axes | None = None) -> Axes:
    """Plot the density of one three-class Dirichlet on its triangle. A cross marks the mean."""
    if np.shape(distribution.concentration) != (3,):
        raise ValueError(
            f"`distribution` must be one Dirichlet with three classes: got shape {distribution.concentration.shape}."
        )
    ax, corners = resolve_axes(ax), np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
    counts = np.array([(i, j, 120 - i - j) for i in range(121) for j in range(121 - i)]) + 0.3
    points = counts / counts.sum(axis=1, keepdims=True)
    density = stats.dirichlet.pdf(points.T, distribution.concentration)
    x, y = (points @ corners).T
    ax.tricontourf(x, y, density, levels=np.linspace(0, 1.001 * density.max(), 13), cmap="Blues")
    ax.plot(*corners[[0, 1, 2, 0]].T, color="black", linewidth=0.8)
    ax.plot(*distribution.mean @ corners, "+", color="#D55E00", markersize=7, markeredgewidth=1.5)
    for label, (corner, offset, alignment) in enumerate(
        zip(corners, (-2, -2, 2), ("left", "right", "center"), strict=True)
    ):
        ax.annotate(
            f"class {label}",
            (corner[0], corner[1]),
            (0, offset),
            textcoords="offset points",
            ha=alignment,
            fontsize="small",
            va="top" if offset < 0 else "bottom",
        )
    ax.set(aspect="equal", ylim=(-0.12, 1))
    name = _format_concentration(distribution)
    ax.set_title(name)
    _fit_text(ax, ax.title, f"Dirichlet{name}", name, _format_concentration(distribution, 3))
    ax.set_axis_off()
    return ax


def plot_convergence(
    verification: Verification, ax: Axes | None = None, *, index: int | tuple[int, ...] | None = None
) -> Axes:
    """Plot the estimate and its 95% band against the number of draws, beside the claim.

    ``index`` selects one value of the statistic; by default, the one that decides the verdict. The error axis
    is logarithmic on both sides of the claim, so that the band can be seen as it narrows.
    """
    index = verification.worst if index is None else index
    claimed = verification.claimed[index]
    if np.ndim(claimed):
        raise ValueError(f"`index` must select one value from shape {verification.verdicts.shape}: got {index}.")
    draws, estimate, error = np.transpose([(n, mean[index], sd[index]) for n, mean, sd in verification.history])
    origin = claimed if np.isfinite(claimed) else 0.0
    residual, half_width = estimate - origin, compute_critical_value(0.05) * error
    ax = resolve_axes(ax)
    if half_width[-1] > 0:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(half_width[-1])))
    band = ax.fill_between(
        draws, residual - half_width, residual + half_width, alpha=0.25, linewidth=0, label="95% band"
    )
    (curve,) = ax.plot(draws, residual, marker="o", markersize=3, label=f"estimate, ending at {estimate[-1]:.7g}")
    claim = ax.axhline(0, color="black", linewidth=1, label=f"claim, {claimed:.7g}" if origin == claimed else None)
    ax.set(xscale="log", xlabel="draws", ylabel="estimate − claim" if origin == claimed else "estimate")
    ax.xaxis.set_minor_locator(NullLocator())
    verdict = str(verification.verdicts[index])
    ax.set_title(verdict)
    _fit_text(ax, ax.title, _VERDICT_TITLES[verdict], verdict.capitalize())
    handles: list[Artist] = [band, curve, claim] if origin == claimed else [band, curve]
    full_labels = [str(handle.get_label()) for handle in handles]
    short_labels = ["95% band", f"estimate {estimate[-1]:.6g}", f"claim {claimed:.6g}"]
    low, high = ax.get_ylim()
    _add_legend_above_data(ax, handles, [full_labels, short_labels, ["95% band", "estimate", "claim"]])
    _thin_y_ticks(ax, low, high)
    return ax


def resolve_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure if it is None."""
    return plt.subplots(figsize=(6.4, 4), layout="constrained")[1] if ax is None else ax


def _format_concentration(row: DirichletCategorical, digit_count: int = 4) -> str:
    values = ", ".join(f"{value:.{digit_count}g}" for value in row.concentration[:_MAX_LISTED_CLASS_COUNT])
    return f"({values}{', …' * (row.classes > _MAX_LISTED_CLASS_COUNT)})"


def _fit_text(ax: Axes, text: Text, *variants: str) -> None:
    """Set ``text`` to the first variant that is no wider than the axes, or else to the last."""
    for variant in variants:
        text.set_text(variant)
        if text.get_window_extent().width <= ax.get_position(original=True).width * ax.figure.bbox.width:
            return


def _add_legend_above_data(ax: Axes, handles: Sequence[Artist], variants: Sequence[Sequence[str]]) -> None:
    """Add a legend with the first list of labels that fits, and extend the y axis so that it covers no data."""
    for labels, column_count in itertools.product(variants, range(1, 5)):
        spacing = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 0.8, "labelspacing": 0.2, "borderpad": 0}
        legend = ax.legend(
            handles, labels[: len(handles)], frameon=False, loc="upper left", ncols=column_count, **spacing
        )
        legend.set_in_layout(False)
        width, height = np.divide(legend.get_window_extent().size, ax.bbox.size)
        if width <= 0.9 and height <= _MAX_LEGEND_HEIGHT:
            break
    transform = ax.yaxis.get_transform()
    low, high = transform.transform(ax.get_ylim())
    data_fraction = max(0.9 - 1.1 * height, 0.3)
    ax.set_ylim(*transform.inverted().transform([low, low + (high - low) / data_fraction]))


def _thin_y_ticks(ax: Axes, low: float, high: float) -> None:
    """Keep the ticks from ``low`` to ``high`` that are at least 1.5 text heights apart, starting from zero."""
    ticks = sorted((tick for tick in ax.get_yticks() if low <= tick <= high), key=abs)
    min_distance = 1.5 * ax.yaxis.label.get_window_extent().width  # the label is rotated
    positions: dict[float, float] = {}
    for tick in ticks:
        position = ax.transData.transform((1, tick))[1]
        if all(abs(position - other) >= min_distance for other in positions.values()):
            positions[tick] = position
    ax.yaxis.set_major_locator(FixedLocator(sorted(positions)))
    ax.yaxis.set_minor_locator(NullLocator())
