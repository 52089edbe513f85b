"""What `product_speed` times in Python. A job yields its parts in order, as (name, zero-argument function) pairs."""

from functools import partial

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure
lazy from sklearn.frozen import FrozenEstimator

import comparisons as c
lazy import hierarchy as h

ESTIMATOR_NAMES = [
    name for name in c.__all__ if name.endswith(("Classifier", "Regressor")) and not name.startswith("NumPyro")
]


def simulate_loans(row_count):
    """Return a table from the credit simulator, with a text column and three noise columns."""
    rng = np.random.default_rng(row_count)
    table = c.SIMULATORS["credit"].table(row_count, seed=row_count)
    noise = dict(zip("uvw", rng.normal(size=(3, row_count)), strict=True))
    return table.assign(region=rng.choice(list("NESW"), row_count), **noise)


def simulate_outputs(row_count):
    rng = np.random.default_rng(row_count)
    a0, a1 = rng.lognormal(1, 1, (2, row_count))
    day = np.arange(row_count) * min(row_count, 5000) // row_count
    return pd.DataFrame({"day": day, "a0": a0, "a1": a1, "y": rng.random(row_count) < a1 / (a0 + a1)})


def build_plot_part(plot, subject):
    return plot.__name__, lambda: plot(subject, Figure().subplots()).figure.savefig("plot.png")


def iterate_study_parts(run, plots):
    results = []
    yield run.func.__name__, lambda: results.append(run())
    yield "save", lambda: results[0].save("out")
    yield "load_result", partial(c.load_result, "out")
    yield from (build_plot_part(plot, results[0]) for plot in plots)


def iterate_compare_parts(row_count):
    return iterate_study_parts(
        partial(c.compare, simulate_loans(row_count), "y"), [c.plot_sd_against_sd, c.plot_novelty]
    )


def iterate_sweep_parts(row_count):
    return iterate_study_parts(
        partial(c.sweep, simulate_loans(row_count), "y"), [c.plot_spread_by_size, c.plot_spread_by_penalty]
    )


def iterate_audit_parts(row_count):
    run = partial(c.audit, simulate_outputs(row_count), "y", concentration=["a0", "a1"], time="day", horizon=10)
    return iterate_study_parts(
        run, [c.plot_reliability, c.plot_risk_coverage, c.plot_error_by_score, c.plot_score_through_time]
    )


def iterate_estimator_parts(name, row_count):
    y = (x := simulate_loans(row_count)).pop("y")
    if name.endswith("Regressor"):
        y = (
            3 * np.tanh(x["u"]) * x["debt_to_income"]
            + x["v"] * 0.3
            + np.random.default_rng(0).normal(0, 0.5, row_count)
        )
    model = getattr(c, name)()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if name.startswith("Distilled"):
        teacher = getattr(c, name.replace("Distilled", "Bayesian"))(random_state=0)
        model.set_params(teacher=FrozenEstimator(teacher.fit(x, y)))
    yield "fit", partial(model.fit, x, y)
    yield "predict", partial(c.predict, model, x)
    yield "save and load_model", lambda: c.load_model(model.save("fitted.edl"))


def iterate_serving_parts(row_count):
    y = (x := simulate_loans(row_count)).pop("y")
    x, teacher = x.drop(columns="region").to_numpy(), c.BayesianClassifier(random_state=0)
    student = c.DistilledClassifier(teacher=FrozenEstimator(teacher.fit(x, y))).fit(x, y)
    query = x[np.arange(100_000) % row_count]
    parts = np.split(query, 50)
    yield "teacher, 100,000 rows", lambda: [teacher.predict_distribution(part).epistemic_variance for part in parts]
    yield "student, 100,000 rows", lambda: student.predict_distribution(query).epistemic_variance
    yield "student, one row 1,000 times", lambda: [student.predict_distribution(x[:1]) for _ in range(1000)]


def iterate_data_parts(row_count):
    yield "read_table", partial(c.read_table, "loans.csv")
    yield "pandas.read_csv, for scale", partial(pd.read_csv, "loans.csv")
    yield "sp500_prices", c.sp500_prices
    yield "volatility_table", c.volatility_table
    log_prices = np.random.default_rng(0).normal(0, 0.01, row_count).cumsum()
    prices = pd.Series(np.exp(log_prices), pd.date_range("2000", periods=row_count, freq="h"))
    yield from (
        (task.__name__, partial(task, prices)) for task in (c.return_task, c.volatility_task, c.market_state_task)
    )
    yield "WalkForward", lambda: list(c.WalkForward(horizon=5).split(prices))
    task = c.SIMULATORS["cubic"]
    yield "Simulator", partial(task.table, row_count)
    test = task.table(row_count, test=True)
    yield build_plot_part(
        c.plot_fit_bands, c.compare(task.table(row_count), "y", test=test, simulator=task, methods="conjugate")
    )


def iterate_distribution_parts(row_count):
    rng = np.random.default_rng(row_count)
    y, labels, positive = (
        rng.normal(size=row_count),
        rng.integers(3, size=row_count),
        rng.lognormal(size=(3, row_count)),
    )
    real = {
        "NormalInverseGamma": partial(h.NormalInverseGamma, y, positive[0], 1 + positive[1], positive[2]),
        "NormalDraws, 100 draws": partial(
            h.NormalDraws, rng.normal(size=(row_count, 100)), rng.lognormal(size=(row_count, 100))
        ),
    }
    classes = {
        "DirichletCategorical": partial(h.DirichletCategorical, positive.T),
        "CategoricalDraws, 100 draws": partial(h.CategoricalDraws, rng.dirichlet([1, 2, 3], (row_count, 100))),
    }

    def evaluate_regression_formulas(factory):
        d = factory()
        return d.total_variance, d.predictive_log_density(y), d.predictive_cdf(y), d.predictive_quantile(0.9), d.crps(y)

    def evaluate_class_formulas(factory):
        d = factory()
        return d.total_variance, d.predictive_log_density(labels), d.predictive_entropy, d.mutual_information

    for task, factories, evaluate_formulas in [
        ("real", real, evaluate_regression_formulas),
        ("classes", classes, evaluate_class_formulas),
    ]:
        yield from ((name, partial(evaluate_formulas, factory)) for name, factory in factories.items())
        yield f"distances, {task}", partial(c.distances, *(factory() for factory in factories.values()))
    yield "dirichlet_table", partial(h.dirichlet_table, h.DirichletCategorical(positive.T))


def iterate_formula_parts(_):
    d = h.DirichletCategorical([3, 2, 5])
    check = partial(h.verify_formula, d, lambda draws: draws["probs"][..., 0], 0.3)
    yield "verify_formula", check
    yield "verify", h.verify
    yield from (
        build_plot_part(h.plot_beta_densities, d),
        build_plot_part(h.plot_simplex_density, d),
        build_plot_part(h.plot_convergence, check()),
    )


JOBS = {
    "formulas": iterate_formula_parts,
    "serve": iterate_serving_parts,
    "data": iterate_data_parts,
    "distributions": iterate_distribution_parts,
    "audit": iterate_audit_parts,
    "compare": iterate_compare_parts,
    "sweep": iterate_sweep_parts,
}
JOBS |= {name: partial(iterate_estimator_parts, name) for name in ESTIMATOR_NAMES}
