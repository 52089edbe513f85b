"""Test NLL, CRPS and RMSE on the standard UCI splits, with one configuration for every data set.

    python benchmarks/uci.py --shared ../shared

Each completed fit is cached, so an interrupted run resumes.
"""

import json
import time
import warnings

import numpy as np
import pandas as pd
import problems
from sklearn.exceptions import ConvergenceWarning

from comparisons import BayesianRegressor, EvidentialRegressor, GaussianProcessRegressor

# Test NLL in Hernández-Lobato and Adams (2015) and in Gal's tuned dropout, which use these splits; the best among
# those, deep ensembles, Amini et al. (2020), NGBoost and WGBoost; TabPFN, from an unreviewed thesis on these splits;
# TabResFlow; and a sparse or deep Gaussian process, on other splits.
PUBLISHED_NLL = pd.DataFrame(
    {
        "yacht": (1.63, 1.25, 0.16, -0.73, 0.67, 0.46),
        "energy": (2.04, 1.21, 0.53, 0.15, 0.77, 0.72),
        "concrete": (3.16, 2.93, 2.83, 2.21, 2.90, 3.17),
        "wine": (0.97, 0.93, 0.89, np.nan, np.nan, np.nan),
        "kin8nm": (-0.90, -1.14, -1.24, -1.27, -1.29, np.nan),
        "power": (2.84, 2.80, 2.60, 2.28, 2.60, 2.79),
        "naval": (-3.73, -4.45, -5.73, -7.33, -5.30, -9.35),
        "protein": (2.97, 2.87, 2.63, 1.73, 1.95, 2.85),
    },
    index=["PBP", "dropout", "networks and boosting", "TabPFN", "TabResFlow", "deep GP"],
).T

ESTIMATOR_FACTORIES = {
    "bayesian": lambda seed, _: BayesianRegressor(prior="hierarchical", random_state=seed, progress=False),
    "gp": lambda *_: GaussianProcessRegressor(),
    "learned": lambda seed, row_count: BayesianRegressor(
        hidden=(32, 32),
        prior="learned",
        max_steps=max(6000, 60_000_000 // row_count),
        random_state=seed,
        progress=False,
    ),
    "evidential": lambda seed, _: EvidentialRegressor(random_state=seed),
    "amini": lambda seed, _: EvidentialRegressor.preset("amini", activation="relu", random_state=seed),
}


def score_estimator(estimator, x, y, test):
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(np.delete(x, test, axis=0), np.delete(y, test))
    seconds = time.perf_counter() - start
    predicted, diagnostics = estimator.predict_distribution(x[test]), estimator.compute_diagnostics(x[test])
    return {
        "nll": -predicted.predictive_log_density(y[test]).mean(),
        "rmse": np.sqrt(np.mean((predicted.mean - y[test]) ** 2)),
        "crps": predicted.crps(y[test]).mean(),
        "r_hat": diagnostics.worst_r_hat if diagnostics else np.nan,
        "mixed": float(diagnostics.reliable) if diagnostics else np.nan,
        "seconds": seconds,
    }


def main():
    parser = problems.build_parser(__doc__)
    parser.add_argument("--splits", type=int, default=5, help="for each set; protein gets two fifths as many")
    parser.add_argument("--methods", nargs="+", default=list(ESTIMATOR_FACTORIES))
    options = parser.parse_args()
    records = []
    for name in PUBLISHED_NLL.index:
        x, y = problems.load_uci_table(name, options.shared)
        splits = json.loads((options.shared / "data" / "uci" / name / "test_rows.json").read_text())
        for split, test in enumerate(splits[: 2 * options.splits // 5 if name == "protein" else options.splits]):
            for method in options.methods:
                estimator = ESTIMATOR_FACTORIES[method](split, len(y) - len(test))
                key = "uci", name, split, method, estimator.get_params()
                metrics = problems.call_cached(key, score_estimator, estimator, x, y, test)
                records.append({"method": method, "set": name, **metrics})
                print(name, split, method, metrics, flush=True)
    for method, table in pd.DataFrame(records).groupby("method", sort=False):
        summary = table.groupby("set", sort=False).agg(
            splits=("nll", "size"),
            nll=("nll", "mean"),
            nll_se=("nll", "sem"),
            crps=("crps", "mean"),
            mixed=("mixed", "mean"),
            rmse=("rmse", "mean"),
            rmse_se=("rmse", "sem"),
            r_hat=("r_hat", "median"),
            seconds=("seconds", "mean"),
        )
        problems.print_table(method, summary.join(PUBLISHED_NLL))


if __name__ == "__main__":
    main()
