"""A user's NumPyro model has the built-in posterior's diagnostics, export and role."""

from functools import partial

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import comparisons as c

NOISE_SD, PRIOR_SD = 2000.0, 1e5


def linear_model(features, target=None):
    slope = numpyro.sample("slope", dist.Normal(0, PRIOR_SD).expand([features.shape[1]]).to_event())
    mean = numpyro.deterministic("mean", features @ slope + numpyro.sample("intercept", dist.Normal(0, PRIOR_SD)))
    numpyro.sample("y", dist.Normal(mean, numpyro.deterministic("noise_sd", NOISE_SD)), obs=target)


def logistic_model(features, target=None):
    slope = numpyro.sample("slope", dist.Normal().expand([features.shape[1]]).to_event())
    logits = features @ slope + numpyro.sample("intercept", dist.Normal(0, 10))
    numpyro.deterministic("probs", jax.nn.sigmoid(logits))
    with numpyro.plate("rows", len(features)):
        numpyro.sample("y", dist.Bernoulli(logits=logits), obs=target)


@pytest.fixture
def rows(rng):
    features = rng.normal([1000, 0], [50, 1], (80, 2))
    return features, 50_000 + features @ [100, -3000] + NOISE_SD * rng.normal(size=80)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_linear_model_in_users_units_has_the_conjugate_posterior(rows, rng):
    (features, target), weights = rows, rng.integers(0, 4, 80)
    inputs = np.column_stack([features, np.ones(80)])
    covariance = np.linalg.inv(inputs.T * weights @ inputs / NOISE_SD**2 + np.eye(3) / PRIOR_SD**2)
    mean, sd = (
        inputs @ covariance @ (inputs.T * weights) @ target / NOISE_SD**2,
        np.vecdot(inputs @ covariance, inputs) ** 0.5,
    )
    model = c.NumPyroRegressor(model=linear_model, target_ess=1500, random_state=0).fit(features, target, weights)
    actual = model.predict_distribution(features)
    assert abs((actual.mean - mean) / sd).max() < 0.12
    assert_allclose(actual.epistemic_variance**0.5, sd, 0.08)
    assert isinstance(model.health_, c.ConvergenceDiagnostics)
    assert model.diagnose(features).reliable
    data = model.to_arviz(features[:3].tolist())
    assert_allclose(data["observed_data"]["target"], target[weights > 0])
    assert data["posterior"]["slope"].shape[::2] == (4, 2)
    within_sample = weights @ actual.predictive_log_density(target)
    assert within_sample - 20 < az.loo(data).elpd < within_sample


def test_three_class_model_has_the_dirichlet_posterior():
    def model(features, target=None):
        rates = numpyro.sample("rates", dist.Dirichlet(jnp.ones(3)))
        probs = numpyro.deterministic("probs", jnp.broadcast_to(rates, (len(features), 3)))
        numpyro.sample("y", dist.Categorical(probs), obs=target)

    fitted = c.NumPyroClassifier(model=model, target_ess=1500, random_state=0).fit(
        np.eye(20), [*"c" * 12, *"a" * 6, *"bb"]
    )
    actual, expected = fitted.predict_distribution(np.eye(20)[:1])[0], stats.dirichlet([7, 3, 13])
    assert_allclose(actual.mean, expected.mean(), atol=0.01)
    assert_allclose(actual.epistemic_variance, expected.var(), 0.15)


def test_model_is_the_default_reference_and_teaches_the_student(loans, tmp_path):
    methods = {"sensoy": "sensoy", "mine": c.NumPyroClassifier(model=logistic_model), "distilled": "distilled"}
    result = c.compare(loans, "default", drop="loss", methods=methods, test_size=0.4)
    matches = result.verdicts.query("claim == 'matches_reference'").set_index("method")
    assert matches["verdict"].to_dict() == {"sensoy": "contradicted", "distilled": "supported"}
    assert "the NumPyro model logistic_model" in matches.loc["sensoy", "note"]
    assert result.tables["health"]["method"].tolist() == ["mine"]
    assert set(result.tables["weight_draws"]["parameter"]) == {"intercept", *(f"slope[{index}]" for index in range(4))}
    assert "slope" in c.load_result(result.save(tmp_path).parent).posterior["posterior"]


def test_unmixed_model_is_reported(rows):
    with pytest.warns(ConvergenceWarning, match="unreliable"):
        assert not c.NumPyroRegressor(model=linear_model, max_steps=10, random_state=0).fit(*rows).health_.reliable


def omit_observation(features, target=None):
    linear_model(features)


def omit_noise_site(features, target=None):
    mean = numpyro.deterministic("mean", features[:, 0] * numpyro.sample("slope", dist.Normal()))
    numpyro.sample("y", dist.Normal(mean, 1e5), obs=target)


def center_features(features, target=None):
    linear_model(features - features.mean(axis=0), target)


def add_row_effects(features, target=None):
    linear_model(features + numpyro.sample("effect", dist.Normal().expand(features.shape).to_event()), target)


def broadcast_target(features, target=None):
    mean = numpyro.deterministic("mean", features[:, :1] * numpyro.sample("slope", dist.Normal()))
    numpyro.sample("y", dist.Normal(mean, numpyro.deterministic("noise_sd", 1e5)), obs=target)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "must be a function"),
        (omit_observation, "must observe `target`"),
        (omit_noise_site, "needs a site 'noise_sd'"),
        (center_features, "depends on the other rows"),
        (add_row_effects, "a value for each training row"),
        (broadcast_target, r"observes shape \(80,\), but has shape \(80, 1\)"),
        (lambda features, target=None: linear_model(np.log(features), target), "must use jax.numpy"),
    ],
)
def test_model_that_would_give_wrong_predictions_is_refused(rows, model, message):
    with pytest.raises(c.InputError, match=message):
        c.NumPyroRegressor(model=model).fit(*rows)


def test_study_never_moves_columns_that_the_model_indexes(rng):
    def model(features, prior_sd=10.0, *, y=None):
        slope = numpyro.sample("slope", dist.Normal(0, prior_sd))
        mean = numpyro.deterministic("mean", slope * features[:, 1])
        numpyro.sample("y", dist.Normal(mean, numpyro.deterministic("noise_sd", 0.3)), obs=y)

    table = pd.DataFrame({"constant": 1.0, "price": rng.normal(size=100), "promotion": rng.normal(size=100)})
    table["y"] = 3 * table["price"] + 0.3 * rng.normal(size=100)
    with pytest.raises(c.InputError, match=r"by position.*'constant'.*`features`"):
        c.compare(table.assign(y=rng.normal(0, 0.3, 100)), "y", methods=c.NumPyroRegressor(model=model))
    result = c.compare(table, "y", methods=c.NumPyroRegressor(model=model), features=["constant", "price"])
    assert result.posterior["posterior"]["slope"].mean() == pytest.approx(3, abs=0.15)


def test_sites_must_describe_the_target(rng):
    def build_model(likelihood):
        def model(features, target=None):
            mean = numpyro.deterministic(
                "mean", numpyro.sample("level", dist.Normal(0, 100)) + 0 * features.sum(axis=1)
            )
            numpyro.sample("y", likelihood(mean, numpyro.sample("noise_sd", dist.HalfNormal(10))), obs=target)

        return c.NumPyroRegressor(model=model)

    table = pd.DataFrame({"x": rng.normal(size=200), "y": 50 + rng.standard_t(3, 200)})
    with pytest.raises(c.InputError, match="in the target's units"):
        c.compare(table, "y", methods=build_model(dist.LogNormal))
    verdicts = c.compare(table, "y", methods=build_model(partial(dist.StudentT, 3))).verdicts.set_index("claim")
    assert "likelihood is not Normal" in verdicts.loc["calibrated", "note"]


def test_student_of_the_model_saves_and_loads(rows, tmp_path):
    student = c.DistilledRegressor(teacher=c.NumPyroRegressor(model=linear_model), rounds=1, steps=50, random_state=0)
    loaded = c.load_model(student.fit(*rows).save(tmp_path / "student.edl"))
    assert_allclose(loaded.predict(rows[0]), student.predict(rows[0]))
