"""Plots of a result. Each draws on the axes given, or on a new figure, and returns the axes."""

from comparisons.report.plots.forecasts import (
    plot_error_by_score,
    plot_novelty,
    plot_reliability,
    plot_risk_coverage,
    plot_score_through_time,
)
from comparisons.report.plots.references import plot_fit_bands, plot_sd_against_sd
from comparisons.report.plots.row_distribution import plot_row_distribution
from comparisons.report.plots.sweeps import plot_spread_by_penalty, plot_spread_by_size
from comparisons.report.plots.weights import plot_weight_uncertainty

__all__ = [
    "plot_error_by_score",
    "plot_fit_bands",
    "plot_novelty",
    "plot_reliability",
    "plot_risk_coverage",
    "plot_row_distribution",
    "plot_score_through_time",
    "plot_sd_against_sd",
    "plot_spread_by_penalty",
    "plot_spread_by_size",
    "plot_weight_uncertainty",
]
