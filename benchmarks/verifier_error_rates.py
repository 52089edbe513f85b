"""How often the verifier rejects a correct formula, and how often it detects an error of 1%.

python benchmarks/verifier_error_rates.py [STUDY ...] [--seeds 500]
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from hierarchy import DirichletCategorical, NormalInverseGamma, verify, verify_formula

DIRICHLET, NIG = DirichletCategorical([3, 2, 7]), NormalInverseGamma(0, 2, 6, 4)


def check_true_and_biased_claims(subject, statistics, seed):
    """Each statistic against its true mean and against 1.01 times that, under default settings."""

    def stack_statistics(draws):
        return np.stack([statistic(draws) for statistic, _ in statistics.values()] * 2, axis=-1)

    truth = np.array([mean for _, mean in statistics.values()])
    verdicts = verify_formula(subject, stack_statistics, np.concatenate([truth, 1.01 * truth]), seed=seed).verdicts
    names = [f"{name}, {claim}" for claim in ("right", "1% off") for name in statistics]
    return dict(zip(names, verdicts, strict=True))


def check_catalogue(seed):
    verdicts = set(verify(seed=seed, draws=2**14)["verdict"])
    return {"any line of the table": next(v for v in ("disagrees", "not checkable", "agrees") if v in verdicts)}


def check_heavy_tails(seed, method):
    n = NormalInverseGamma(0, 2, [1.05, 1.5, 2, 2.2], 4)

    def stack_second_moments(draws):
        return np.stack([draws["variance"], draws["observation"] ** 2], axis=-1)

    claimed = np.stack([n.aleatoric_variance, n.total_variance], axis=-1)
    verdicts = verify_formula(n, stack_second_moments, claimed, seed=seed, draws=2**15, method=method).verdicts
    return {
        f"{name}, α = {a}": v
        for a, row in zip(n.alpha, verdicts, strict=True)
        for name, v in zip(("σ²", "y²"), row, strict=True)
    }


def check_batch(seed):
    """Each seed draws new rows, whose evidence spans four orders of magnitude, as a network's does."""
    rng = np.random.default_rng(seed)
    d = DirichletCategorical.from_evidence(rng.lognormal(1, 2, (50, 2)))
    claimed, wrong_row = d.epistemic_variance[:, 0].copy(), rng.integers(50)
    claimed[wrong_row] *= 1.01
    result = verify_formula(d, lambda x: (x["probs"][..., 0] - d.mean[:, 0]) ** 2, claimed, seed=seed)
    correct_verdicts = set(np.delete(result.verdicts, wrong_row))
    return {
        "49 right rows": next(v for v in ("disagrees", "not checkable", "agrees") if v in correct_verdicts),
        "one row 1% off": result.verdicts[wrong_row],
    }


STUDIES = {
    "dirichlet": partial(
        check_true_and_biased_claims,
        DIRICHLET,
        {
            "E[p]": (lambda x: x["probs"][..., 0], DIRICHLET.mean[0]),
            "Var(p)": (lambda x: (x["probs"][..., 0] - DIRICHLET.mean[0]) ** 2, DIRICHLET.epistemic_variance[0]),
            "P(y = 1)": (lambda x: x["label"] == 1, DIRICHLET.mean[1]),
        },
    ),
    "nig": partial(
        check_true_and_biased_claims,
        NIG,
        {
            "E[σ²]": (lambda x: x["variance"], NIG.aleatoric_variance),
            "Var(y)": (lambda x: x["observation"] ** 2, NIG.total_variance),
            "P(y ≤ 1)": (lambda x: x["observation"] <= 1, NIG.predictive_cdf(1)),
        },
    ),
    "table": check_batch,
    "catalogue": check_catalogue,
    "heavy-sobol": partial(check_heavy_tails, method="sobol"),
    "heavy-plain": partial(check_heavy_tails, method="plain"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for study in options.studies:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        counts = Counter(outcome for seed in seeds for outcome in STUDIES[study](seed).items())
        print(f"\n{study}", pd.Series(counts).unstack(fill_value=0).to_string(), sep="\n")
