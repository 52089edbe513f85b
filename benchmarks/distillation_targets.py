"""How closely one Dirichlet or NIG can match the epistemic sd of a row's posterior draws, without a student.

    python benchmarks/distillation_targets.py --shared ../shared

Each rule is fitted to the posterior's draws row by row, and its sd is compared with theirs for each class.
"""

import numpy as np
import pandas as pd
import problems
from scipy.optimize import elementwise
from scipy.special import digamma
from scipy.stats import spearmanr
from sklearn.datasets import load_digits

from comparisons import BayesianClassifier, BayesianRegressor


def compute_dirichlet_sds(draws):
    mean, variance, total = draws.mean, draws.epistemic_variance, draws.total_variance
    mean_log_probs = np.log(draws.probs.clip(1e-300)).mean(axis=1)

    def compute_slope(log_strength, row):
        """Return the derivative of the log likelihood in the strength, with the mean fixed at that of the draws."""
        strength = np.exp(log_strength)[..., None]
        return (mean[row] * (digamma(strength) - digamma(strength * mean[row]) + mean_log_probs[row])).sum(axis=-1)

    strengths_plus_one = {
        "summed variance": total.sum(axis=1) / variance.sum(axis=1),
        "summed sd": (np.sqrt(total).sum(axis=1) / np.sqrt(variance).sum(axis=1)) ** 2,
        "mean log variance": np.exp(np.log(total / variance).mean(axis=1)),
        "likelihood": 1 + np.exp(elementwise.find_root(compute_slope, (-20, 40), args=(np.arange(len(mean)),)).x),
    }
    return {rule: np.sqrt(total / value[:, None]) for rule, value in strengths_plus_one.items()}


def compute_max_likelihood_nig_sd(draws):
    precision = 1 / draws.variance
    gap = np.log(precision.mean(axis=1)) - np.log(precision).mean(axis=1)
    alpha = elementwise.find_root(lambda a, gap: np.log(a) - digamma(a) - gap, (1e-3, 1e9), args=(gap,)).x
    gamma = (draws.mu * precision).sum(axis=1) / precision.sum(axis=1)
    nu = 1 / np.mean((draws.mu - gamma[:, None]) ** 2 * precision, axis=1)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.sqrt(alpha / precision.mean(axis=1) / (alpha - 1) / nu), nan=np.inf)[:, None]


def load_digits_problem():
    x, y = load_digits(return_X_y=True)
    x = x - x[:600].mean(axis=0)
    return problems.Problem(x[:600], y[:600], np.vstack([x[600:700], 3 * x[600:650]]), y[600:700], 10)


if __name__ == "__main__":
    shared, records = problems.build_parser(__doc__).parse_args().shared, {}
    for name in ("cancer", "cultivars", "digits", "concrete"):
        problem = load_digits_problem() if name == "digits" else problems.load_problem(name, shared)
        teacher = (BayesianClassifier if problem.class_count else BayesianRegressor)(random_state=0, progress=False)
        draws = teacher.fit(problem.features, problem.targets).predict_distribution(problem.query)
        expected_sd = np.sqrt(draws.epistemic_variance).reshape(len(draws), -1)
        is_near = np.arange(len(draws)) < len(problem.query_targets)
        rules = (
            compute_dirichlet_sds(draws)
            if problem.class_count
            else {"likelihood": compute_max_likelihood_nig_sd(draws)}
        )
        for rule, sd in rules.items():
            factors = [np.exp(np.median(abs(np.log(sd / expected_sd))[rows], axis=0)) for rows in (is_near, ~is_near)]
            ranks = [
                spearmanr(actual[is_near], expected[is_near]).statistic
                for actual, expected in zip(sd.T, expected_sd.T, strict=True)
            ]
            records[name, rule] = {
                "typical_class": np.median(factors[0]),
                "worst_class": factors[0].max(),
                "typical_class_far": np.median(factors[1]),
                "typical_rank": np.median(ranks),
                "worst_rank": min(ranks),
            }
    problems.print_table("multiplicative error of the sd, and its rank correlation", pd.DataFrame(records).T)
