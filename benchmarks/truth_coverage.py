"""How the 95% intervals of the hierarchical posterior, its student and the other references cover a known truth.

    python benchmarks/truth_coverage.py [--development] [--seeds 5] [--methods bayesian gp ...]

The interval score is the width plus 40 times any miss. It is shown relative to scikit-learn's Matérn-5/2 ARD Gaussian
process, as a geometric mean. That has no latent variance for three or more classes, so there `gp` takes its place.
Each completed fit is cached, so an interrupted run resumes.
"""

import argparse
import time
import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
import problems
from scipy.special import expit, ndtri
from sklearn import gaussian_process as sklearn_gp
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.preprocessing import StandardScaler
from truth_tasks import DEVELOPMENT_TASKS, HELD_OUT_TASKS

import comparisons as c
from comparisons.runtime.threads import single_threaded_blas

LEVELS = np.array([0.025, 0.975])
TASKS = DEVELOPMENT_TASKS | HELD_OUT_TASKS


def draw_sample(task, seed):
    return TASKS[task](np.random.default_rng(seed))


@lru_cache(maxsize=2)
def fit_method(method, task, seed):
    sample = draw_sample(task, seed)
    suffix = "Classifier" if sample.truth.ndim == 2 else "Regressor"
    options = {"random_state": seed, "progress": False}
    name, options = {
        "bayesian": lambda: ("Bayesian", options | {"prior": "hierarchical"}),
        "fan_in": lambda: ("Bayesian", options | {"prior_scale": "auto"}),
        "refits": lambda: ("Refit", options),
        "gp": lambda: ("GaussianProcess", {}),
        "distilled": lambda: (
            "Distilled",
            {"teacher": FrozenEstimator(fit_method("bayesian", task, seed)), "random_state": seed},
        ),
    }[method]()
    return getattr(c, name + suffix)(**options).fit(sample.features, sample.targets)


def score_intervals(low, high, sample):
    """The bounds are shaped (rows, classes), or (rows, 1) for μ."""
    truth = sample.truth.reshape(len(sample.truth), -1)
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    regions = {"in": sample.is_in_range, "out": ~sample.is_in_range}
    coverage = {f"coverage_{name}": np.mean(miss[rows] == 0) for name, rows in regions.items()}
    return coverage | {f"score_{name}": np.mean((high - low + 40 * miss)[rows]) for name, rows in regions.items()}


@single_threaded_blas
def score_scikit_learn(task, seed):
    sample = draw_sample(task, seed)
    scaler = StandardScaler().fit(sample.features)
    x, query = scaler.transform(sample.features), scaler.transform(sample.query)
    kernel = ConstantKernel() * Matern(np.full(x.shape[1], x.shape[1] ** 0.5), nu=2.5)
    if sample.truth.ndim == 1:
        model = sklearn_gp.GaussianProcessRegressor(kernel + WhiteKernel(0.1), normalize_y=True).fit(x, sample.targets)
        mean, total_sd = model.predict(query, return_std=True)
        sd = np.sqrt((total_sd**2 - model.kernel_.k2.noise_level * sample.targets.var()).clip(0))
        return score_intervals(*(mean + ndtri(LEVELS)[:, None] * sd)[..., None], sample)
    if sample.truth.shape[1] > 2:
        return score_method("gp", task, seed)
    mean, variance = sklearn_gp.GaussianProcessClassifier(kernel).fit(x, sample.targets).latent_mean_and_variance(query)
    low, high = expit(mean + ndtri(LEVELS)[:, None] * np.sqrt(variance))
    return score_intervals(np.column_stack([1 - high, low]), np.column_stack([1 - low, high]), sample)


def score_method(method, task, seed):
    sample, start = draw_sample(task, seed), time.perf_counter()
    model = fit_method(method, task, seed)
    seconds, predicted = time.perf_counter() - start, model.predict_distribution(sample.query)
    if sample.truth.ndim == 2:
        bounds = predicted.epistemic_quantile(LEVELS, np.arange(predicted.classes))
    else:
        bounds = predicted.epistemic_quantile(LEVELS)[..., None]
    metrics = score_intervals(*bounds, sample) | {"seconds": seconds}
    if hasattr(model, "diagnose"):
        metrics["mixed"] = model.diagnose(sample.query[sample.is_in_range]).reliable
    if method == "distilled":  # for the typical class; far rows are three times as far from the centre
        center, near = sample.features.mean(axis=0), sample.query[sample.is_in_range]
        for region, rows in {"near": near, "far": center + 3 * (near - center)}.items():
            variances = [each.predict_distribution(rows).epistemic_variance for each in (model, model.teacher_)]
            metrics[f"factor_{region}"] = np.exp(np.median(abs(np.log(np.divide(*variances)))) / 2)
    return metrics


def summarize_records(records):
    means = records.mean(numeric_only=True)
    return means.mask(means.index.str.startswith("score"), np.exp(means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="the tasks on which the prior was chosen")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", default=["bayesian", "distilled", "gp", "fan_in", "refits"])
    arguments, records = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for task in DEVELOPMENT_TASKS if arguments.development else HELD_OUT_TASKS:
        for seed in range(arguments.seeds):
            baseline = problems.call_cached(("truth", "scikit-learn", task, seed), score_scikit_learn, task, seed)
            results = {"scikit-learn": baseline} | {
                method: problems.call_cached(("truth", method, task, seed), score_method, method, task, seed)
                for method in arguments.methods
            }
            for method, metrics in results.items():
                log_ratios = {name: np.log(metrics[name] / baseline[name]) for name in ("score_in", "score_out")}
                records.append({"task": task, "method": method} | metrics | log_ratios)
    table = pd.DataFrame(records).pipe(lambda frame: frame.astype({"mixed": float}) if "mixed" in frame else frame)
    problems.print_table("By task", table.groupby(["method", "task"]).apply(summarize_records))
    problems.print_table("Overall", table.groupby("method").apply(summarize_records))
