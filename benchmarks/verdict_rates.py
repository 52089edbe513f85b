"""How often each claim gets the wrong verdict, over simulated histories with every kind of dependence and outcome.

    python benchmarks/verdict_rates.py [--histories 200] [errors] [power] [tails] [sweep]

errors  Each claim is just false, and just true. A cell's rate is of false claims supported, or true ones contradicted.
power   Claims that are clearly true.
tails   How often Kupiec's and Christoffersen's tests reject a right model at 5%.
sweep   The whole of `sweep`, on an exact posterior and on one whose sd is 1.7 times too large.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import problems
from histories import LAYOUTS, OUTCOMES, Layout, simulate_history
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from comparisons import ConjugateRegressor, audit, sweep
from comparisons.data.problem import DataPartition, Fold
from comparisons.evaluation.agreement import EpistemicScale, compute_half_sample_scales
from comparisons.evaluation.matching import Reference, evaluate_match
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.sensitivity import evaluate_penalty_stability, evaluate_shrinkage
from comparisons.studies.sweep import draw_nested_subsets
from hierarchy import CategoricalDraws, NormalDraws, NormalInverseGamma
from hierarchy.epistemic_sd import compute_epistemic_sd

POPULATION_ROWS = 1_000_000
ROW_COUNTS = dict.fromkeys(OUTCOMES, 3000) | {"2% event": 10_000}
INDEPENDENT = LAYOUTS["independent"]


def run_audit(claim, layout, history, score, is_marked=None):
    table = pd.DataFrame({"y": history.observed, "u": score, "marked": is_marked})
    table, options = layout.add_structure_columns(table)
    if history.predicted.ndim == 1:
        options |= {"draws": np.zeros((len(table), 1)), "noise_sd": history.predicted}
    else:
        options |= {"concentration": history.predicted + 1e-12, "classes": range(history.predicted.shape[1])}
    result = audit(table, "y", score="u", unfamiliar=None if is_marked is None else "marked", **options)
    return next(result.verdicts.query("claim == @claim").itertuples())


def compute_true_calibration_gap(history):
    """The gap by its definition, with isotonic regression in place of bins."""

    def standardize(stated, observed):
        return (observed - stated) / np.sqrt(((stated + observed) / 2 * (1 - (stated + observed) / 2)).clip(1e-12))

    if history.predicted.ndim == 1:
        levels = np.linspace(0.01, 0.99, 99)
        observed = np.searchsorted(np.sort(ndtr(history.observed / history.predicted)), levels) / len(history.observed)
        return abs(standardize(levels, observed)).max()
    events = [(history.predicted[:, 1], history.observed == 1)]  # the ten classes are exchangeable
    events += [(history.predicted.max(axis=1), ~history.is_wrong)] * (history.predicted.shape[1] > 2)
    return max(
        np.sqrt(np.mean(standardize(p, IsotonicRegression().fit_transform(p.round(9), y)) ** 2)) for p, y in events
    )


def build_ranking_score(rng, layout, history, weight):
    return weight * history.confidence_score + layout.draw_state(rng, len(history.observed))


def build_informed_score(rng, layout, history, weight):
    return history.confidence_score + weight * history.hidden + 0.3 * layout.draw_state(rng, len(history.observed))


@cache
def solve_parameter(claim, outcome, value):
    """Return the simulator's parameter at which the claim's population value is `value`."""
    simulate = partial(simulate_history, layout=INDEPENDENT, outcome=outcome, row_count=POPULATION_ROWS)
    if claim == "calibrated":

        def compute_excess(sharpness):
            return compute_true_calibration_gap(simulate(np.random.default_rng(0), sharpness=sharpness)) - value

        return brentq(compute_excess, 1, 3, xtol=1e-3)
    is_gain = claim == "beats_confidence"
    history = simulate(np.random.default_rng(0), hidden_effect=0.8 * is_gain)
    baseline = roc_auc_score(history.is_wrong, history.confidence_score) * is_gain
    build_score = build_informed_score if is_gain else build_ranking_score

    def compute_excess(weight):
        score = build_score(np.random.default_rng(1), INDEPENDENT, history, weight)
        return roc_auc_score(history.is_wrong, score) - baseline - value

    return brentq(compute_excess, 0, 1 if is_gain else 5, xtol=1e-3)


def simulate_calibrated(rng, layout, outcome, row_count, sharpness):
    history = simulate_history(rng, layout, outcome, row_count, sharpness=sharpness)
    return run_audit("calibrated", layout, history, 0.0)


def simulate_ranks_errors(rng, layout, outcome, row_count, weight):
    history = simulate_history(rng, layout, outcome, row_count)
    return run_audit("ranks_errors", layout, history, build_ranking_score(rng, layout, history, weight))


def simulate_beats_confidence(rng, layout, outcome, row_count, weight):
    history = simulate_history(rng, layout, outcome, row_count, hidden_effect=0.8)
    return run_audit("beats_confidence", layout, history, build_informed_score(rng, layout, history, weight))


def simulate_flags_unfamiliar(rng, layout, period, row_count, auroc):
    """The score alone matters, so the cells differ in the number of marked rows and not in the outcome."""
    offsets = np.arange(row_count) - rng.integers(row_count - period)
    is_marked = (offsets >= 0) & (offsets < period)
    score = layout.draw_state(rng, row_count) + 2**0.5 * ndtri(auroc) * is_marked
    history = simulate_history(rng, layout, "two classes", row_count)
    return run_audit("flags_unfamiliar", layout, history, score, is_marked)


def simulate_match(rng, layout, outcome, row_count, log_bias, correlation, seed_count):
    """The reference has 48 draws, whose errors are shared between rows as those of a five-parameter model are."""
    state = layout.draw_state(rng, row_count)
    features = np.column_stack([layout.draw_state(rng, row_count) for _ in range(5)])
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    relative_sd, outcome_sd = 1e-4 * np.exp(0.25 * state), np.ones(row_count)
    if outcome == "regression":
        draws = NormalDraws(relative_sd[:, None] * features @ rng.normal(size=(5, 48)), 1)
    else:  # Gaussian draws with a Dirichlet's covariance
        mean = simulate_history(rng, layout, outcome, row_count).predicted.clip(1e-4)
        mean = (mean / mean.sum(axis=1, keepdims=True))[:, None]
        noise = np.sqrt(mean) * np.tensordot(features, rng.normal(size=(5, 48, mean.shape[2])), 1)
        draws = CategoricalDraws(mean + relative_sd[:, None, None] * (noise - mean * noise.sum(axis=2, keepdims=True)))
        outcome_sd = np.sqrt((mean * (1 - mean)).mean(axis=(1, 2)))
    reference = Reference(
        "", EpistemicScale(compute_epistemic_sd(draws), outcome_sd), compute_half_sample_scales(draws)
    )
    method_state = correlation * state + (1 - correlation**2) ** 0.5 * layout.draw_state(rng, row_count)
    seed_effects = 0.1 * rng.normal(size=seed_count) * (seed_count > 1)
    sds = 1e-4 * outcome_sd * np.exp(0.25 * method_state + log_bias + seed_effects[:, None])
    design = SamplingDesign.from_structure(row_count, layout.build_structure(row_count))
    return evaluate_match([EpistemicScale(sd, outcome_sd) for sd in sds], reference, design)


def simulate_match_size(rng, layout, outcome, row_count, factor, seed_count=1):
    return simulate_match(rng, layout, outcome, row_count // 3 // 10 * 10, np.log(factor), 0.9, seed_count)


def simulate_match_order(rng, layout, outcome, row_count, rank_correlation):
    correlation = 2 * np.sin(np.pi * rank_correlation / 6)  # of a Gaussian pair with that Spearman correlation
    return simulate_match(rng, layout, outcome, row_count // 3 // 10 * 10, 0, correlation, 1)


def simulate_shrinkage(rng, layout, outcome, row_count, slope):
    """Each fit's sd is a power of its row count, times its own rows' sd and the noise of a seed."""
    target = pd.Series(simulate_history(rng, layout, outcome, row_count).observed)
    structure = layout.build_structure(row_count)
    train = DataPartition(
        None, target, structure.times, None if structure.groups is None else pd.Series(structure.groups)
    )
    fold = Fold(train, train, None if outcome == "regression" else np.unique(target))
    sizes = [row_count // 9, row_count // 3, row_count]
    subsets = [draw_nested_subsets(fold, structure.horizon, sizes, child) for child in rng.spawn(8)]
    log_sds = pd.DataFrame(
        [{size: np.log(target[rows].std() * size**slope) for size, rows in s.items()} for s in subsets]
    )
    return evaluate_shrinkage(log_sds.T + 0.1 * rng.normal(size=(3, 8)))


@cache
def measure_slope_bias(layout, outcome, row_count):
    """The sd of few dependent rows is too small, which adds to the true slope."""
    rngs = np.random.default_rng(0).spawn(200)
    return np.mean([simulate_shrinkage(rng, LAYOUTS[layout], outcome, row_count, 0).estimate for rng in rngs])


def simulate_stability(rng, layout, outcome, row_count, factor):
    """Each seed's sds share its rows' sd, and have noise of their own."""
    log_sd = np.log(simulate_history(rng, layout, outcome, row_count).observed.std())
    log_sds = log_sd + np.log(factor) * np.array([[0], [0], [1], [1]]) + 0.1 * rng.normal(size=(4, 8))
    return evaluate_penalty_stability(pd.DataFrame(log_sds, [0.001, 0.01, 0.1, 1]))


# Each claim's simulator, and its population value where it is just false and just true.
CLAIMS = {
    "calibrated": (simulate_calibrated, 0.11, 0.09),
    "ranks_errors": (simulate_ranks_errors, 0.54, 0.56),
    "beats_confidence": (simulate_beats_confidence, 0.005, 0.015),
    "flags_unfamiliar": (simulate_flags_unfamiliar, 0.54, 0.56),
    "matches_reference, size": (simulate_match_size, 1.55, 1.45),
    "matches_reference, order": (simulate_match_order, 0.47, 0.53),
    "matches_reference, in a sweep": (partial(simulate_match_size, seed_count=8), 1.55, 1.45),
    "shrinks_with_data": (simulate_shrinkage, -0.14, -0.16),
    "stable_to_penalty": (simulate_stability, 1.55, 1.45),
}
POWER_CELLS = [
    ("calibrated", "independent", "two classes", 3000, 0),
    ("calibrated", "independent", "2% event", 20_000, 0),
    ("calibrated", "independent", "ten classes", 10_000, 0),
    ("calibrated", "independent", "regression", 5000, 0),
    ("calibrated", "10-day labels", "two classes", 30_000, 0),
    ("calibrated", "10-day labels", "regression", 30_000, 0),
    ("ranks_errors", "10-day labels", "two classes", 3000, 0.68),
    ("ranks_errors", "10-day labels", "regression", 3000, 0.68),
    ("ranks_errors", "panel", "regression", 3000, 0.68),
    ("ranks_errors", "groups", "two classes", 3000, 0.68),
    ("beats_confidence", "10-day labels", "regression", 3000, 0.12),
    ("flags_unfamiliar", "10-day labels", 250, 3000, float(ndtr(3 / 2**0.5))),
    ("matches_reference, size", "independent", "regression", 3000, 1.0),
    ("matches_reference, size", "10-day labels", "two classes", 9000, 1.0),
    ("shrinks_with_data", "10-day labels", "regression", 3000, -0.5),
    ("stable_to_penalty", "independent", "regression", 3000, 1.0),
]


def run_cell(cell, history_count):
    claim, layout, outcome, row_count, value = cell
    parameter = value
    if claim in ("calibrated", "ranks_errors", "beats_confidence"):
        parameter = solve_parameter(claim, outcome, value) if value else 1.0
    elif claim == "shrinks_with_data":
        parameter -= measure_slope_bias(layout, outcome, row_count)
    rngs = np.random.default_rng(list(repr(cell).encode())).spawn(history_count)
    verdicts = pd.DataFrame([CLAIMS[claim][0](rng, LAYOUTS[layout], outcome, row_count, parameter) for rng in rngs])
    rates = {name: np.mean(verdicts["verdict"] == name) for name in ("supported", "contradicted")}
    is_outside_interval = (verdicts["low"] > value) | (verdicts["high"] < value)
    columns = dict(zip(("claim", "layout", "outcome", "rows", "value"), cell, strict=True))
    return columns | rates | {"interval_misses": np.nan if claim.endswith("order") else is_outside_interval.mean()}


def measure_errors(pool, history_count):
    cells, truths = [], []
    for claim, (_, *values) in CLAIMS.items():
        outcomes = (60, 250, 1000) if claim == "flags_unfamiliar" else OUTCOMES
        for outcome, is_true, layout in product(outcomes, (False, True), LAYOUTS):
            threshold_ratio = 0.5 * 0.02**0.5 / 0.1 if (claim, outcome) == ("calibrated", "2% event") else 1
            cells.append((claim, layout, outcome, ROW_COUNTS.get(outcome, 3000), values[is_true] * threshold_ratio))
            truths.append(is_true)
    table = pd.DataFrame(pool.map(partial(run_cell, history_count=history_count), cells, chunksize=len(LAYOUTS)))
    table = table.assign(true=truths, wrong=np.where(truths, table["contradicted"], table["supported"]))
    problems.RESULTS_DIRECTORY.mkdir(exist_ok=True)
    table.to_csv(problems.RESULTS_DIRECTORY / "verdict_rates.csv", index=False)
    problems.print_table(
        f"the worst of {len(table)} cells", table.loc[table.groupby(["claim", "true"], sort=False)["wrong"].idxmax()]
    )
    problems.print_table("cells above 5%", table[table["wrong"] > 0.05])
    noncoverage_rates = table.pivot_table("interval_misses", "claim", "layout", "max", sort=False)
    problems.print_table("intervals that miss the population value, in the worst cell", noncoverage_rates)


def measure_power(pool, history_count):
    problems.print_table("power", pd.DataFrame(pool.map(partial(run_cell, history_count=history_count), POWER_CELLS)))


def measure_tail_rejections(layout, history_count):
    tables = []
    for rng in np.random.default_rng(0).spawn(history_count):
        table, options = layout.add_structure_columns(
            pd.DataFrame({"y": layout.draw_shock(rng, 5000), "mu": 0.0, "sd": 1.0})
        )
        tables.append(audit(table, "y", draws=["mu"], noise_sd="sd", **options).tables["tails"])
    table = pd.concat(tables)
    return (table[["kupiec_p", "christoffersen_p"]] < 0.05).groupby(table["stated"]).mean().unstack()


def measure_tails(pool, history_count):
    layouts = {name: LAYOUTS[name] for name in ("persistence 0.99", "10-day labels", "panel", "groups")}
    layouts["100 dates of 50 rows, correlation 0.7"] = Layout(cluster_size=50, shared_shock=0.7)
    rates = pool.map(partial(measure_tail_rejections, history_count=history_count), layouts.values())
    problems.print_table("right models rejected at 5%", pd.DataFrame(list(rates), list(layouts)))


class WideConjugateRegressor(ConjugateRegressor):
    def _predict(self, table, features):
        exact = super()._predict(table, features)
        return NormalInverseGamma(exact.gamma, exact.nu / 1.7**2, exact.alpha, exact.beta)


def measure_sweep(_, history_count):
    tables = []
    for rng in np.random.default_rng(0).spawn(history_count):
        table = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
        table["y"] = table["a"] + rng.normal(size=500)
        with TemporaryDirectory() as directory:  # both share the refits
            for method in (ConjugateRegressor(), WideConjugateRegressor()):
                tables.append(sweep(table, "y", method=method, cache=directory, progress=False).verdicts)
    table = pd.concat(tables, ignore_index=True)
    problems.print_table("sweep", pd.crosstab([table["method"], table["claim"]], table["verdict"], normalize="index"))


if __name__ == "__main__":
    sections = {"errors": measure_errors, "power": measure_power, "tails": measure_tails, "sweep": measure_sweep}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=sections)
    parser.add_argument("--histories", type=int, default=200)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers
    with ProcessPoolExecutor() as pool:
        for name in arguments.sections or sections:
            sections[name](pool, arguments.histories)
