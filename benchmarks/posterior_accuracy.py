"""The default posterior, and the model distilled from it, against long runs of stock NUTS.

    python benchmarks/posterior_accuracy.py --shared ../shared

References that are not in the shared directory are sampled first, which takes about ten minutes, and then cached.
"""

import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from scipy.stats import spearmanr
from sklearn.frozen import FrozenEstimator

from comparisons import BayesianClassifier, BayesianRegressor, DistilledClassifier, DistilledRegressor

NUTS_OPTIONS = {"yacht": ["--depth", "13", "--draws", "600"]}


def load_reference(name, shared):
    if name in problems.SHARED_PROBLEMS:
        return pd.read_csv(shared / "reference" / "posterior" / f"{name}.posterior.csv")
    if not (path := problems.RESULTS_DIRECTORY / f"{name}.posterior.csv").exists():
        options = NUTS_OPTIONS.get(name, ["--accept", "0.9"])
        script = Path(__file__).with_name("stock_nuts.py")
        subprocess.run(
            [sys.executable, script, name, "--shared", shared, "--out", path, "--tuned", *options], check=True
        )
    return pd.read_csv(path)


def compute_mean_and_sd(distribution):
    """Return the mean and the epistemic sd of μ, or of the first class's probability."""
    return (
        values.reshape(len(values), -1)[:, 0] for values in (distribution.mean, distribution.epistemic_variance**0.5)
    )


def time_fit(estimator, problem):
    start = time.perf_counter()
    estimator.fit(problem.features, problem.targets)
    return time.perf_counter() - start


def compute_sd_factor(sd, expected_sd):
    return np.exp(np.median(abs(np.log(sd / expected_sd)), axis=0))


def measure_accuracy(name, shared, seed):
    problem, expected = problems.load_problem(name, shared), load_reference(name, shared)
    teacher_class, student_class = (
        (BayesianClassifier, DistilledClassifier) if problem.class_count else (BayesianRegressor, DistilledRegressor)
    )
    teacher = teacher_class(random_state=seed, progress=False)
    seconds = time_fit(teacher, problem)
    mean, sd = compute_mean_and_sd(posterior := teacher.predict_distribution(problem.query))
    ratio, diagnostics = sd / expected["sd"], teacher.diagnose(problem.query)
    posterior_metrics = {
        "mean_error_in_sds": np.sqrt(np.mean(((mean - expected["mean"]) / expected["sd"]) ** 2)),
        "median_sd_ratio": ratio.median(),
        "ratios_in_band": ratio.between(0.8, 1.25).mean(),
        "r_hat": diagnostics.worst_r_hat,
        "lowest_ess": diagnostics.lowest_ess,
        "reference_r_hat": expected.filter(like="hat").max().item(),
        "seconds": seconds,
    }
    student = student_class(teacher=FrozenEstimator(teacher), random_state=seed)
    seconds = time_fit(student, problem)
    with warnings.catch_warnings(action="ignore"):
        _, sd = compute_mean_and_sd(distilled := student.predict_distribution(problem.query))
    is_near = np.arange(len(sd)) < len(problem.query_targets)
    nll = [-d[is_near].predictive_log_density(problem.query_targets).mean() for d in (distilled, posterior)]
    by_class = [d[is_near].epistemic_variance.reshape(is_near.sum(), -1).T ** 0.5 for d in (distilled, posterior)]
    student_metrics = {
        "factor_near": compute_sd_factor(sd[is_near], expected["sd"][is_near]),
        "factor_far": compute_sd_factor(sd[~is_near], expected["sd"][~is_near]),
        "rank_near": spearmanr(sd[is_near], expected["sd"][is_near]).statistic,
        "rank_all": spearmanr(sd, expected["sd"]).statistic,
        "nll_above_teacher": nll[0] - nll[1],
        "worst_class_factor": max(map(compute_sd_factor, *by_class, strict=True)),
        "typical_class_rank": np.median([spearmanr(*pair).statistic for pair in zip(*by_class, strict=True)]),
        "far_rows_flagged": student.out_of_range(problem.query)[~is_near].mean(),
        "seconds": seconds,
    }
    return posterior_metrics, student_metrics


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("names", nargs="*", default=problems.SHARED_PROBLEMS + problems.LOCAL_PROBLEMS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    results = {name: measure_accuracy(name, options.shared, options.seed) for name in options.names}
    for index, title in enumerate(["posterior", "distilled"]):
        problems.print_table(title, pd.DataFrame({name: metrics[index] for name, metrics in results.items()}).T)
