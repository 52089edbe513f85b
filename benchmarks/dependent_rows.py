"""The variance inflation of dependent training rows, and how often the posterior's 95% interval covers the true mean.

    python benchmarks/dependent_rows.py

Features drift slowly, and each target's noise is the sum of the next `horizon` days' shocks. The true factor is the
sum over lags of the product of the two autocorrelations.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import problems
from histories import simulate_autoregression
from sklearn.exceptions import ConvergenceWarning

from comparisons import BayesianRegressor
from comparisons.evaluation.agreement import EpistemicSummary
from comparisons.studies.methods import compute_block_length

ROW_COUNT, PERSISTENCE, TABLE_COUNT = 1000, 0.98, 12


def compute_true_mean(features):
    return 0.5 * np.tanh(features[:, 0]) + 0.2 * features[:, 1]


def measure_table(feature_count, horizon, seed):
    rng = np.random.default_rng([feature_count, horizon, seed])
    features = np.column_stack([simulate_autoregression(rng, ROW_COUNT, PERSISTENCE) for _ in range(feature_count)])
    noise = np.convolve(rng.normal(size=ROW_COUNT + horizon - 1), np.ones(horizon) / horizon**0.5, "valid")
    block_length = compute_block_length(pd.Series(range(ROW_COUNT)), horizon)
    model = BayesianRegressor(block_length=block_length, prior_scale="auto", random_state=seed, progress=False)
    model.fit(features, compute_true_mean(features) + noise)
    query, lags = rng.normal(size=(300, feature_count)), abs(np.arange(1 - horizon, horizon))
    summary = EpistemicSummary.from_distribution(model.predict_distribution(query))
    return {
        "features": feature_count,
        "horizon": horizon,
        "true_inflation": (1 - lags / horizon) @ PERSISTENCE**lags,
        "inflation": model.variance_inflation_,
        "coverage": summary.compute_coverage(compute_true_mean(query)[:, None, None]),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    table = pd.DataFrame([measure_table(*cell) for cell in product((3, 30), (1, 5, 21, 63), range(TABLE_COUNT))])
    summary = {"true_inflation": "mean", "inflation": ["min", "median", "max"], "coverage": "mean"}
    problems.print_table(f"{TABLE_COUNT} tables each", table.groupby(["features", "horizon"]).agg(summary))
