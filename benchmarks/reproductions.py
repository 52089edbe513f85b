"""Published findings on evidential losses, run again. Figures go to benchmarks/results.

    python benchmarks/reproductions.py [STUDY ...]

Unlike the sources, fits here standardise their inputs, and by default their target, and average their last weights.
"""

import argparse
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import problems

import comparisons as c
from comparisons.evaluation.agreement import EpistemicSummary
from comparisons.learners import objectives
from hierarchy import NormalInverseGamma

CUBIC, SINE = c.SIMULATORS["cubic"], c.SIMULATORS["sine"]
FIXED_STEP_PARAMETERS = {"early_stopping": "off", "random_state": 0}


class UnscaledEvidentialRegressor(c.EvidentialRegressor):
    """Trains on the target in its original units, as Amini and Meinert do."""

    def _fit_target(self, target, weights):
        super()._fit_target(target, weights)
        self.target_mean_, self.target_sd_ = 0.0, 1.0


REGRESSORS_BY_SCALING = {"standardised": c.EvidentialRegressor, "unscaled": UnscaledEvidentialRegressor}


def fit_to_simulation(estimator, simulator, row_count, seed=0):
    return estimator.fit(*simulator(row_count, np.random.default_rng(seed)))


def make_grid(low, high):
    return pd.DataFrame({"x": np.linspace(low, high, 141)})


def run_ridge_study():
    """The inner loss is flat along β(1 + ν)/ν = constant. The outer loss decreases monotonically as ν and α grow."""
    y, nu = np.random.default_rng(0).normal(size=20_000), np.geomspace(0.01, 1000, 60)[:, None]
    ridge_distributions = NormalInverseGamma(0, nu, 10, 9 * nu / (1 + nu))
    inner, outer = (
        objectives.inner(ridge_distributions, y).mean(axis=1),
        NormalInverseGamma(0, nu, 1 + nu, nu).expected_nll(y).mean(axis=1),
    )
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    axes[0].semilogx(ridge_distributions.epistemic_variance**0.5, inner)
    axes[0].set(title="Inner loss along its ridge", xlabel="epistemic sd", ylim=inner.mean() + np.array([-0.1, 0.1]))
    axes[1].loglog(nu, outer)
    axes[1].set(title="Outer loss, with α = 1 + ν and E[σ²] = 1", xlabel="ν")
    steps, records = [100, 1000, 10_000, 30_000], {}
    for loss in ("inner", "outer"):
        models = (
            c.EvidentialRegressor(loss=loss, penalty=None, steps=n, mean_warmup=0, **FIXED_STEP_PARAMETERS)
            for n in steps
        )
        variances = (
            fit_to_simulation(model, CUBIC, 500).predict_distribution(make_grid(-4, 4)).epistemic_variance
            for model in models
        )
        records[loss] = [np.median(variance) ** 0.5 for variance in variances]
    table = pd.DataFrame(records, pd.Index(steps, name="steps"))
    table.plot(ax=axes[2], loglog=True, marker="o", title="Median epistemic sd with no penalty")
    print(f"\nThe inner loss varies by {np.ptp(inner):.1e} as the sd varies {np.sqrt(1001 / 1.01):.0f}-fold.")
    return figure, table


def run_juergens_study():
    """Wasserstein-1 from 100 refits on fresh data, averaged over the test inputs."""
    figure, axes = plt.subplots(2, 4, figsize=(13, 6), layout="constrained", sharey="row")
    tasks = [
        (SINE, c.EvidentialClassifier, c.RefitClassifier, "cross_entropy", (32, 32), 5000, make_grid(0, 1)),
        (CUBIC, c.EvidentialRegressor, c.RefitRegressor, "outer", (32,), 10_000, make_grid(-6, 6)),
    ]
    records = {}
    for (task, evidential, refit, outer, hidden, epochs, x), row in zip(tasks, axes, strict=True):
        for row_count in (100, 500):
            settings = FIXED_STEP_PARAMETERS | {
                "hidden": hidden,
                "activation": "softplus",
                "learning_rate": 5e-4,
                "batch_size": 64,
            }
            settings |= {"steps": epochs * -(-row_count // 64)} | ({"mean_warmup": 0} if task.noise else {})
            reference = fit_to_simulation(
                refit(resampling=task, draws=100, progress=False, **settings), task, row_count
            ).predict_distribution(x)
            for (loss, weight), ax in zip(product(("inner", outer), (0, 0.01)), row, strict=True):
                model = evidential.preset("juergens", loss=loss, penalty_weight=weight, **settings)
                distribution = fit_to_simulation(model, task, row_count).predict_distribution(x)
                name = f"{'inner' if loss == 'inner' else 'outer'}, λ = {weight}"
                records.setdefault((task.task, name), {})[row_count] = c.distances(distribution, reference)[
                    "wasserstein"
                ]
                if row_count == 500:
                    for label, each in {"refits": reference, "evidential": distribution}.items():
                        ax.fill_between(
                            x["x"],
                            *EpistemicSummary.from_distribution(each).quantiles[:, 0, [0, -1]].T,
                            alpha=0.4,
                            label=label,
                        )
                    ax.plot(x["x"], task.truth(x).reshape(len(x), -1)[:, -1], "k--", label="truth")
                    ax.set(title=name, ylim=(-250, 250) if task.noise else (0, 1))
    axes[0, 0].legend()
    return figure, pd.DataFrame(records).T


def run_amini_study():
    """The cubic: the epistemic sd should be small inside [−4, 4] and grow beyond."""
    figure, axes = plt.subplots(2, 5, figsize=(14, 6), layout="constrained", sharey=True)
    is_inside, records = abs((x := make_grid(-7, 7))["x"]) <= 4, {}
    for (name, seed), ax in zip(product(REGRESSORS_BY_SCALING, range(5)), axes.flat, strict=True):
        model = REGRESSORS_BY_SCALING[name].preset("amini", hidden=(100,) * 4, activation="relu", random_state=seed)
        distribution = fit_to_simulation(model, CUBIC, 1000, seed).predict_distribution(x)
        sd, error = distribution.epistemic_variance**0.5, abs(distribution.gamma - CUBIC.truth(x))
        ax.fill_between(x["x"], distribution.gamma - 2 * sd, distribution.gamma + 2 * sd, alpha=0.3)
        ax.plot(x["x"], distribution.gamma, x["x"], CUBIC.truth(x), "k--")
        ax.set(ylim=(-300, 300), xlabel="x", title=f"γ ± 2 sd, {name}")
        records[name, seed] = [np.median(values[rows]) for values in (sd, error) for rows in (is_inside, ~is_inside)]
    return figure, pd.DataFrame(records, ["sd_inside", "sd_beyond", "error_inside", "error_beyond"]).T


def run_meinert_study():
    """The true noise sd is 3. Meinert's w recovers it, and Amini's aleatoric sd does not."""
    x, figure, records = make_grid(-4, 4), plt.figure(layout="constrained"), {}
    settings = FIXED_STEP_PARAMETERS | {"hidden": (64, 64), "activation": "relu", "learning_rate": 5e-4, "steps": 4000}
    for name, seed in product(REGRESSORS_BY_SCALING, range(5)):
        model = REGRESSORS_BY_SCALING[name].preset("amini", **settings | {"random_state": seed})
        distribution = fit_to_simulation(model, CUBIC, 1000, seed).predict_distribution(x)
        records[f"aleatoric sd, {name}", seed] = distribution.aleatoric_variance**0.5
        records[f"w, {name}", seed] = objectives.meinert_noise(distribution)
    table = pd.DataFrame(records, x["x"]).T.groupby(level=0).median().T
    table.plot(ax=figure.gca(), ylim=(0, 6), title="Median of five fits").axhline(3, color="k", linestyle="--")
    return figure, table.agg(["min", "median", "max"])


def run_truth_study():
    """How often each method's 95% interval covers the true p(x) or μ(x), over two tables of 500 rows."""
    figure, axes = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
    tables = {}
    for (name, simulator), ax in zip(c.SIMULATORS.items(), axes.flat, strict=True):
        for seed in range(2):
            train, test = simulator.table(500, seed), simulator.table(300, seed, test=True)
            options = {"simulator": simulator, "seed": seed, "progress": False}
            result = c.compare(
                train, "y", test=test, methods=["evidential", "bayesian", "refits", "distilled"], **options
            )
            tables[name, seed] = result.tables["truth"].replace({"sensoy": "preset", "amini": "preset"})
        if "bands" in result.tables:
            c.plot_fit_bands(result, ax, methods=["evidential", "bayesian"]).set_xlabel(f"x ({name})")
        else:
            c.plot_sd_against_sd(result, ax)
    table = pd.concat(tables, names=["task", "seed", None]).reset_index()
    return figure, table.pivot_table("coverage", ["task", "region"], "method", sort=False)


STUDIES = {
    "ridge": run_ridge_study,
    "juergens": run_juergens_study,
    "amini": run_amini_study,
    "meinert": run_meinert_study,
    "truth": run_truth_study,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, default=list(STUDIES))
    for name in parser.parse_args().studies:
        figure, table = STUDIES[name]()
        problems.print_table(f"{name}: {STUDIES[name].__doc__}", table)
        problems.save_figure(figure, name)
