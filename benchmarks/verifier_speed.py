"""Time to a given standard error: the verifier against plain NumPy and against NumPyro's Predictive.

    python benchmarks/verifier_speed.py

The verifier's time is a whole warm call of `verify_formula`. Each plain sampler is timed on 2¹⁸ draws of just
the sites that the statistic reads, and scaled to the number it would need for the verifier's standard error.
For a formula with a value for each class, the class with the smallest gain counts.
"""

import subprocess
import sys
import time
from functools import partial

import jax
import numpy as np
import pandas as pd
from numpyro.infer import Predictive

from hierarchy import (
    DirichletCategorical,
    NormalInverseGamma,
    dirichlet_categorical,
    normal_inverse_gamma_gaussian,
    verify_formula,
)
from hierarchy.verification.catalogue import get_checkable_formulas

PLAIN_DRAWS = 2**18
CASES = {
    "Dirichlet(3, 2)": DirichletCategorical([3, 2]),
    "Dirichlet(3, 2, 7)": DirichletCategorical([3, 2, 7]),
    "Dirichlet(0.5, 2, 7)": DirichletCategorical([0.5, 2, 7]),
    "NIG(1, 2, 3, 4)": NormalInverseGamma(1, 2, 3, 4),
}


class NumPyDraws(dict):
    """Draws a site when it is first read."""

    def __init__(self, subject):
        self.subject, self.rng = subject, np.random.default_rng(0)

    def __missing__(self, site):
        d, rng = self.subject, self.rng
        self[site] = {
            "probs": lambda: rng.dirichlet(d.concentration, PLAIN_DRAWS),
            "label": lambda: (self["probs"].cumsum(axis=1) < rng.random((PLAIN_DRAWS, 1))).sum(axis=1),
            "variance": lambda: d.beta / rng.standard_gamma(d.alpha, PLAIN_DRAWS),
            "mean": lambda: d.gamma + np.sqrt(self["variance"] / d.nu) * rng.standard_normal(PLAIN_DRAWS),
            "observation": lambda: self["mean"] + np.sqrt(self["variance"]) * rng.standard_normal(PLAIN_DRAWS),
        }[site]()
        return self[site]


def measure_min_seconds(function, repeats=3):
    function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def measure_predictive_seconds(subject, sites):
    """Compiled, vectorised and in float32, which is Predictive at its fastest. The statistic is not charged."""
    if isinstance(subject, DirichletCategorical):
        model = partial(dirichlet_categorical, subject.concentration)
    else:
        model = partial(normal_inverse_gamma_gaussian, subject.gamma, subject.nu, subject.alpha, subject.beta)
    sample = jax.jit(Predictive(model, num_samples=PLAIN_DRAWS, parallel=True, return_sites=sites))
    return measure_min_seconds(lambda: jax.block_until_ready(sample(jax.random.key(0))), repeats=2)


def measure_speedups(subject):
    predictive = {}
    for formula in get_checkable_formulas(subject):
        if formula.quantile_level or formula.data or formula.name.endswith("_cdf"):
            continue  # these are steps or posteriors, not smooth moments
        statistic, claimed, _ = formula.build_claim(subject, formula.value(subject))
        run = partial(verify_formula, subject, statistic, claimed)
        squared_error = np.mean([run(seed=seed).standard_error ** 2 for seed in range(3)], axis=0)
        draws = NumPyDraws(subject)
        sample_size_ratio = np.min(statistic(draws).var(axis=0) / squared_error) / PLAIN_DRAWS
        sites = tuple(draws)
        if sites not in predictive:
            predictive[sites] = measure_predictive_seconds(subject, sites)
        verifier_seconds = measure_min_seconds(run, repeats=2)
        numpy = measure_min_seconds(lambda statistic=statistic: statistic(NumPyDraws(subject)).mean(axis=0))
        yield (
            formula.name,
            verifier_seconds,
            sample_size_ratio * numpy / verifier_seconds,
            sample_size_ratio * predictive[sites] / verifier_seconds,
        )


def measure_cold_run(code):
    """Seconds and peak megabytes of a fresh interpreter."""
    report = "; import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    start = time.perf_counter()
    kilobytes = subprocess.check_output([sys.executable, "-c", f"from hierarchy import *; {code}{report}"])
    return f"{time.perf_counter() - start:.1f} s, {int(kilobytes) / 1024:.0f} MB"


if __name__ == "__main__":
    # A child inherits its parent's peak memory, so these come before the parent has done any work.
    print("cold verify():", measure_cold_run("verify()"))
    for power in (18, 26):
        check = f"verify_formula(DirichletCategorical([3, 2]), lambda x: x['probs'][:, 0], 0.6, draws=2**{power})"
        print(f"cold verify_formula, 2^{power} draws:", measure_cold_run(check))
    records = [(case, *record) for case, subject in CASES.items() for record in measure_speedups(subject)]
    table = pd.DataFrame(records, columns=["case", "formula", "seconds", "over_numpy", "over_predictive"])
    print(table.to_string(index=False, float_format="{:.3g}".format))
    print(table.iloc[:, 2:].agg(["min", "median"]).to_string(float_format="{:.3g}".format))
