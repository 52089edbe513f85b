"""Refits and one evidential fit, against PyTorch on the same networks, steps and cores.

    python benchmarks/training_speed.py --shared ../shared --torch PYTHON

PYTHON is an interpreter that has torch, edl-pytorch, pandas and scikit-learn.
"""

import time
from pathlib import Path

import pandas as pd
import problems
from problems import REFIT_SETTINGS

from comparisons import EvidentialRegressor, RefitRegressor


def iterate_fit_measurements(estimator, problem):
    seconds = []
    for seed in range(4):
        start = time.perf_counter()
        estimator.set_params(random_state=seed).fit(problem.features, problem.targets)
        seconds.append(time.perf_counter() - start)
        held_out = estimator.predict_distribution(problem.query[: len(problem.query_targets)])
        yield seconds[-1], -held_out.predictive_log_density(problem.query_targets).mean()


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("--torch", required=True)
    options = parser.parse_args()
    problem, records = problems.load_problem("concrete", options.shared), {}
    shared_parameters = REFIT_SETTINGS | {"early_stopping": "off", "mean_warmup": 0}
    estimators = {
        "refits": RefitRegressor(draws=100, progress=False, **shared_parameters),
        "evidential": EvidentialRegressor(**shared_parameters),
    }
    estimators["evidential, default settings"] = EvidentialRegressor(hidden=shared_parameters["hidden"])
    for name, estimator in estimators.items():
        seconds, nll = zip(*iterate_fit_measurements(estimator, problem), strict=True)
        records[f"{name}, edlcheck"] = {
            "seconds": sum(seconds[1:]) / 3,
            "nll": sum(nll[1:]) / 3,
            "cold_seconds": seconds[0],
        }
    records |= problems.run_json_command(
        [options.torch, Path(__file__).with_name("peer_torch.py"), "--shared", options.shared]
    )
    problems.print_table(str(REFIT_SETTINGS), pd.DataFrame(records).T.sort_index())
