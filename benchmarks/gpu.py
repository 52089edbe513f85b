"""Refits and chains on a GPU, against the same machine's CPU: do they agree, and how long do they take?

    python benchmarks/gpu.py [--rows 1000 30000]

It needs a JAX with CUDA. Each device has a process of its own. The vectorised chains are the sampler's compiled core
under `vmap`: they all start from one warmed-up chain, and the first half of each is discarded.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
import warnings
from copy import copy
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import problems

import comparisons as c
from comparisons.inference.mcmc.dynamics import MAX_DRAWS_PER_CALL, IntegratorConfig, integrate_trajectory
from comparisons.inference.mcmc.network_density import NetworkDensity
from comparisons.inference.posterior import build_sampler
from comparisons.runtime.compilation import jit_compile

CHAIN_COUNT = 128
MAX_STEPS = 20_000

integrate_trajectories = jit_compile(jax.vmap(integrate_trajectory.__wrapped__, in_axes=(None, None, None, 0, 0, None)))


def simulate_table(row_count):
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count + 200, 8))
    y = np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + rng.normal(size=len(x))
    return x[:row_count], y[:row_count], x[row_count:]


def sample_vectorized_chains(posterior):
    """Return a copy of the fitted estimator that holds the draws of ``CHAIN_COUNT`` vectorised chains."""
    rng, density = np.random.default_rng(1), NetworkDensity.from_rows(posterior.model_.model, posterior.rows_)
    sampler = build_sampler("langevin", density, posterior.rows_)
    state = sampler.initialize(rng)
    state, draws = sampler.advance(state, rng, MAX_DRAWS_PER_CALL, state.spacing)
    state = sampler.adapt(state, rng, draws)
    momenta = rng.standard_normal((CHAIN_COUNT, len(state.position)), np.float32)
    spacing = posterior.health_.gradients // (4 * MAX_DRAWS_PER_CALL)
    config = IntegratorConfig(
        *np.float32([state.step_size, sampler.friction]), *np.int32([spacing, MAX_DRAWS_PER_CALL])
    )
    seeds = np.arange(CHAIN_COUNT, dtype=np.int32)
    states, _, draw_counts = jax.device_get(
        integrate_trajectories(density, state.coordinates, state.position, momenta, seeds, config)
    )
    is_complete, retained = draw_counts == MAX_DRAWS_PER_CALL, slice(1 + MAX_DRAWS_PER_CALL // 2, None)
    parameters = {
        name: np.concatenate(values[is_complete, retained]) for name, values in states.point.parameters.items()
    }
    model, estimator = replace(posterior.model_, parameters=parameters), copy(posterior)
    diagnostics = c.ConvergenceDiagnostics(np.nan, np.nan, np.nan, int(is_complete.sum()), model.draw_count)
    estimator.model_ = replace(model, diagnostics=diagnostics)
    return estimator


def measure_fit(fit, query):
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        model = fit()
        seconds.append(time.perf_counter() - start)
    distribution = model.predict_distribution(query)
    metrics = {"cold": seconds[0], "warm": seconds[1]}
    if hasattr(model, "diagnose"):
        diagnostics = model.diagnose(query)
        metrics |= {"chains": diagnostics.chains, "median_ess": diagnostics.median_ess}
    print(jax.default_backend(), metrics, file=sys.stderr)
    return metrics, distribution.mean, distribution.epistemic_variance**0.5


def run_jobs(row_count):
    x, y, query = simulate_table(row_count)
    options = {"random_state": 0, "progress": False}
    posterior = c.BayesianRegressor(max_steps=MAX_STEPS, **options)
    fits = {
        "48 refits": partial(c.RefitRegressor(**options).fit, x, y),
        "posterior": partial(posterior.fit, x, y),
    }
    if jax.default_backend() != "cpu":
        fits["vectorised chains"] = partial(sample_vectorized_chains, posterior)
    return {name: measure_fit(fit, query) for name, fit in fits.items()}


def run_on_platform(platform, row_count):
    command = [sys.executable, __file__, "--inside", "--rows", str(row_count)]
    return pickle.loads(subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": platform}))


def report_comparison(row_count):
    cpu, records = run_on_platform("cpu", row_count), {}
    for name, (metrics, mean, sd) in run_on_platform("cuda,cpu", row_count).items():
        cpu_metrics, cpu_mean, cpu_sd = cpu.get(name, cpu["posterior"])
        records[name, "CPU"] = cpu_metrics if name in cpu else {}
        records[name, "GPU"] = metrics | {
            "mean_error_in_sds": np.sqrt(np.mean(((mean - cpu_mean) / cpu_sd) ** 2)),
            "median_sd_ratio": np.median(sd / cpu_sd),
        }
    problems.print_table(f"{row_count:,} rows", pd.DataFrame(records).T.dropna(how="all"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 30_000])
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for row_count in options.rows:
        if options.inside:
            pickle.dump(run_jobs(row_count), sys.stdout.buffer)
        else:
            report_comparison(row_count)
