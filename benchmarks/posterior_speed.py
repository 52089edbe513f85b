"""The default sampler against stock NUTS, and against sklearn-contrib-bde, on all cores with warm-up counted.

    python benchmarks/posterior_speed.py --shared ../shared [concrete --bde PYTHON]

Every run has a process of its own. PYTHON is an interpreter that has sklearn-contrib-bde and pandas.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
import problems
from stock_nuts import summarize_draws

from comparisons import BayesianClassifier, BayesianRegressor

BENCHMARK_DIRECTORY = Path(__file__).parent


def measure_edlcheck(name, shared, steps):
    problem, seconds = problems.load_problem(name, shared), []
    for seed in range(2):
        model = (BayesianClassifier if problem.class_count else BayesianRegressor)(random_state=seed, progress=False)
        model.set_params(**{"prior": "learned", "max_steps": steps} if steps else {})
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore" if steps else "default"):
            model.fit(problem.features, problem.targets)
        seconds.append(time.perf_counter() - start)
    draws = model.predict_distribution(problem.query)
    values = draws.probs[..., 0] if problem.class_count else draws.mu
    ess = summarize_draws(values.T.reshape(model.chains, -1, len(values)))["ess"]
    nll = -draws[: len(problem.query_targets)].predictive_log_density(problem.query_targets).mean()
    return {
        "cold_seconds": seconds[0],
        "seconds": seconds[1],
        "median_ess": ess.median(),
        "lowest_ess": ess.min(),
        "nll": nll,
    }


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("names", nargs="*", default=problems.SHARED_PROBLEMS)
    parser.add_argument("--bde")
    parser.add_argument("--ours", action="store_true", help="one run of this library alone")
    parser.add_argument("--steps", type=int, help="with --ours: a run of this length with the learned prior")
    options = parser.parse_args()
    for name in options.names:
        if options.ours:
            print(json.dumps(measure_edlcheck(name, options.shared, options.steps), default=float))
            continue
        common = [name, "--shared", options.shared]
        runs = {"edlcheck": [sys.executable, __file__, "--ours"]}
        if options.bde:
            runs |= {f"learned prior, {n} steps": [*runs["edlcheck"], "--steps", n] for n in ("2000", "10000")}
            runs |= {
                f"bde, effort {e}": [options.bde, BENCHMARK_DIRECTORY / "peer_bde.py", "--effort", e]
                for e in ("0.1", "1")
            }
        else:
            stock = [sys.executable, BENCHMARK_DIRECTORY / "stock_nuts.py", "--draws", "500"]
            runs |= {"NUTS": stock, "NUTS, compiler options": [*stock, "--tuned"]}
        table = pd.DataFrame({run: problems.run_json_command([*command, *common]) for run, command in runs.items()}).T
        problems.print_table(name, table.assign(ess_per_second=table["median_ess"] / table["seconds"]))
