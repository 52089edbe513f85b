"""Evidential networks beside posteriors and refits, and tests of any model's uncertainty on later data."""

from comparisons.errors import InputError, LeakWarning, OutOfRangeWarning
lazy from comparisons.data.walk_forward import WalkForward
lazy from comparisons.datasets.markets import (
    market_state_task,
    return_task,
    sp500_prices,
    volatility_table,
    volatility_task,
)
lazy from comparisons.datasets.simulators import SIMULATORS, Simulator
lazy from comparisons.evaluation.agreement import distances
lazy from comparisons.io.tables import read_table
lazy from comparisons.learners.approximations import (
    LaplaceClassifier,
    LaplaceRegressor,
    VariationalClassifier,
    VariationalRegressor,
)
lazy from comparisons.learners.bayesian import BayesianClassifier, BayesianRegressor
lazy from comparisons.learners.distilled import DistilledClassifier, DistilledRegressor
lazy from comparisons.learners.dropout import DropoutClassifier, DropoutRegressor
lazy from comparisons.learners.evidential import EvidentialClassifier, EvidentialRegressor
lazy from comparisons.learners.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
lazy from comparisons.learners.interface import DistributionEstimator
lazy from comparisons.learners.linear import ConjugateRegressor, LinearClassifier, LinearRegressor
lazy from comparisons.learners.loading import load_model
lazy from comparisons.learners.numpyro_model import NumPyroClassifier, NumPyroRegressor
lazy from comparisons.learners.refits import EnsembleClassifier, EnsembleRegressor, RefitClassifier, RefitRegressor
lazy from comparisons.models.diagnostics import ConvergenceDiagnostics
lazy from comparisons.models.user_network import Network
lazy from comparisons.report.plots import (
    plot_error_by_score,
    plot_fit_bands,
    plot_novelty,
    plot_reliability,
    plot_risk_coverage,
    plot_row_distribution,
    plot_score_through_time,
    plot_sd_against_sd,
    plot_spread_by_penalty,
    plot_spread_by_size,
    plot_weight_uncertainty,
)
lazy from comparisons.studies.audit import audit
lazy from comparisons.studies.compare import compare
lazy from comparisons.studies.predict import predict
lazy from comparisons.studies.result import Result, load_result
lazy from comparisons.studies.sweep import sweep

__all__ = [
    "SIMULATORS",
    "BayesianClassifier",
    "BayesianRegressor",
    "ConjugateRegressor",
    "ConvergenceDiagnostics",
    "DistilledClassifier",
    "DistilledRegressor",
    "DistributionEstimator",
    "DropoutClassifier",
    "DropoutRegressor",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "EvidentialClassifier",
    "EvidentialRegressor",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "InputError",
    "LaplaceClassifier",
    "LaplaceRegressor",
    "LeakWarning",
    "LinearClassifier",
    "LinearRegressor",
    "Network",
    "NumPyroClassifier",
    "NumPyroRegressor",
    "OutOfRangeWarning",
    "RefitClassifier",
    "RefitRegressor",
    "Result",
    "Simulator",
    "VariationalClassifier",
    "VariationalRegressor",
    "WalkForward",
    "audit",
    "compare",
    "distances",
    "load_model",
    "load_result",
    "market_state_task",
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
    "predict",
    "read_table",
    "return_task",
    "sp500_prices",
    "sweep",
    "volatility_table",
    "volatility_task",
]
