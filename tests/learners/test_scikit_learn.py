"""The estimators follow scikit-learn's API conventions."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import comparisons as c

SMALL_PARAMETERS = {"hidden": (8,), "steps": 200, "learning_rate": 0.03}
ESTIMATOR_NAMES = [name for name in c.__all__ if name.endswith(("Classifier", "Regressor"))]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore::comparisons.OutOfRangeWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        c.EvidentialClassifier(**SMALL_PARAMETERS),
        c.RefitRegressor(draws=2, **SMALL_PARAMETERS),
        c.LinearClassifier(),
        c.ConjugateRegressor(),
        c.GaussianProcessClassifier(),
        c.GaussianProcessRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_check_estimator(estimator):
    """`benchmarks/estimator_checks.py` runs the same on every estimator."""
    results = check_estimator(estimator, on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 45


def test_grid_search_tunes_estimator_in_pipeline(rng):
    y = (x := rng.normal(size=(150, 2)))[:, 0] + 0.1 * rng.normal(size=150)
    pipeline = make_pipeline(StandardScaler(), c.EvidentialRegressor(random_state=0))
    search = GridSearchCV(pipeline, {"evidentialregressor__steps": [1, 300]}, cv=3).fit(x, y)
    assert search.best_params_ == {"evidentialregressor__steps": 300}
    assert search.best_score_ > 0.95


def test_numpy_jax_pandas_and_polars_inputs_give_equal_predictions(loans):
    frame, y = loans[["income", "debt"]].astype("float32"), loans["loss"].astype("float32")
    inputs = [
        (frame, y),
        (frame.to_numpy(), list(y)),
        (jnp.asarray(frame), jnp.asarray(y)),
        map(pl.from_pandas, (frame, y)),
    ]
    expected, *actual = (c.ConjugateRegressor().fit(x, y).predict(x) for x, y in inputs)
    np.testing.assert_allclose(actual, [expected] * 3)


def test_reordered_columns_raise(loans):
    model = c.ConjugateRegressor().fit(loans[["income", "debt"]], loans["loss"])
    with pytest.raises(ValueError, match="same order"):
        model.predict(loans[["debt", "income"]])


def logistic_model(features, target=None):
    probs = numpyro.deterministic("probs", 1 / (1 + jnp.exp(-numpyro.sample("slope", dist.Normal()) * features[:, 0])))
    numpyro.sample("target", dist.Bernoulli(probs), obs=target)


def linear_model(features, target=None):
    mean = numpyro.deterministic("mean", numpyro.sample("slope", dist.Normal()) * features[:, 0])
    numpyro.sample("target", dist.Normal(mean, numpyro.sample("noise_sd", dist.LogNormal())), obs=target)


def build_small_estimator(name):
    estimator = getattr(c, name)()
    parameters = {"hidden": (3,), "steps": 50, "draws": 4, "inputs": 100, "rounds": 1, "chains": 2, "max_steps": 300}
    parameters["model"] = logistic_model if name.endswith("Classifier") else linear_model
    if name.startswith("Distilled"):
        parameters["teacher"] = build_small_estimator(name.replace("Distilled", "Refit"))
    return estimator.set_params(**{key: value for key, value in parameters.items() if key in estimator.get_params()})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name", [name for name in ESTIMATOR_NAMES if "random_state" in getattr(c, name)().get_params()]
)
def test_legacy_random_state_instance_seeds_fit(rng, name):
    y = (x := rng.normal(size=(60, 2)))[:, 0] + rng.normal(size=60)
    target, estimator = y > 0 if name.endswith("Classifier") else y, build_small_estimator(name)
    expected, same_seed, other_seed = (
        estimator.set_params(random_state=np.random.RandomState(seed)).fit(x, target).predict_distribution(x).mean
        for seed in (0, 0, 1)
    )
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(same_seed, expected)
    assert not np.array_equal(other_seed, expected)


@pytest.mark.parametrize("sparse_type", [sparse.csr_array, sparse.coo_array, sparse.csc_matrix])
def test_sparse_input_raises_input_error(rng, sparse_type):
    x, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    for name in ESTIMATOR_NAMES:
        with pytest.raises(c.InputError, match=r"[Ss]parse"):
            build_small_estimator(name).fit(sparse_type(x), y > 0)
    with pytest.raises(c.InputError, match=r"[Ss]parse"):
        c.ConjugateRegressor().fit(x, y).predict(sparse_type(x))
