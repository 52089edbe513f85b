"""Posteriors match independent references, and unconverged runs are reported."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from comparisons import (
    BayesianClassifier,
    BayesianRegressor,
    ConvergenceDiagnostics,
    LaplaceRegressor,
    VariationalRegressor,
)

REFERENCE_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "reference" / "posterior"


def standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@pytest.fixture(scope="module")
def fitted_posterior():
    rng = np.random.default_rng(0)
    x = standardize(rng.normal(size=(60, 2)))
    y = 10 + 3 * standardize(np.sin(x[:, 0]) + 0.5 * rng.normal(size=60))
    return BayesianRegressor(random_state=0).fit(x, y), x, y


@pytest.mark.parametrize(
    "model",
    [
        BayesianRegressor(target_ess=2000),
        BayesianRegressor(sampler="nuts", target_ess=1000),
        LaplaceRegressor(draws=4000),
        VariationalRegressor(draws=4000),
    ],
    ids=["langevin", "nuts", "laplace", "svi"],
)
def test_linear_model_with_known_noise_matches_conjugate_posterior(rng, model):
    x = standardize(np.linalg.qr(standardize(rng.normal(size=(12, 2))))[0])  # uncorrelated, so mean field is exact
    y, noise = standardize(x @ [1, -0.5] + rng.normal(size=12)), 1.5
    query = np.column_stack([2 * rng.normal(size=(20, 2)), np.ones(20)])
    inputs = np.column_stack([x, np.ones(12)])
    covariance = np.linalg.inv(inputs.T @ inputs / noise**2 + np.diag([2, 2, 1]))
    mean, sd = query @ covariance @ inputs.T @ y / noise**2, np.sqrt(np.vecdot(query @ covariance, query))
    actual = model.set_params(hidden=(), noise=noise, random_state=0).fit(x, y).predict_distribution(query[:, :2])
    assert abs((actual.mean - mean) / sd).max() < 0.12
    assert_allclose(actual.epistemic_variance**0.5, sd, 0.08)
    assert_allclose(actual.aleatoric_variance, noise**2, 1e-5)


def test_classifier_posterior_matches_importance_sampling(rng):
    x = standardize(np.linspace(-1, 1, 8))[:, None]
    y, query = np.array([0, 0, 1, 0, 1, 1, 1, 1]), np.array([[-3.0], [0], [1]])
    hidden_weights, hidden_bias, output_weights, output_bias = (
        rng.normal(size=(400_000, *shape)) for shape in [(1, 3), (1, 3), (3, 2), (1, 2)]
    )
    probability = expit(
        (np.tanh(np.vstack([x, query]) * hidden_weights + hidden_bias) @ output_weights / 3**0.5 + output_bias)
        @ [-1, 1]
    )
    weights = np.where(y, probability[:, :8], 1 - probability[:, :8]).prod(axis=1)
    mean = np.average(probability[:, 8:], axis=0, weights=weights)
    sd = np.average((probability[:, 8:] - mean) ** 2, axis=0, weights=weights) ** 0.5
    actual = BayesianClassifier(hidden=(3,), target_ess=2000, random_state=0).fit(x, y).predict_distribution(query)
    assert abs((actual.mean[:, 1] - mean) / sd).max() < 0.1
    assert_allclose(actual.epistemic_variance[:, 1] ** 0.5, sd, 0.06)


def compute_network_outputs(parameters, features):
    """Return the mean and the log noise sd of a network with one hidden tanh layer, each shaped (rows,)."""
    hidden = jnp.tanh(features @ parameters["hidden_weights"] + parameters["hidden_bias"])
    return (hidden @ parameters["output_weights"] + parameters["output_bias"]).T


def regression_model(features, target, width):
    """The documented default prior and likelihood, in NumPyro alone."""
    input_count = features.shape[1]
    priors = {
        "hidden_weights": dist.Normal(0, input_count**-0.5).expand((input_count, width)),
        "hidden_bias": dist.Normal().expand((width,)),
        "output_weights": dist.Normal(0, width**-0.5).expand((width, 2)),
        "output_bias": dist.Normal().expand((2,)),
    }
    parameters = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
    mean, log_sd = compute_network_outputs(parameters, features)
    numpyro.sample("target", dist.Normal(mean, jnp.exp(log_sd)), obs=target)


def test_langevin_posterior_matches_stock_numpyro_nuts(rng):
    """At an ESS of 2,000 each, the standard error is 0.03 sd for a difference of means and 2% for a ratio of sds."""
    x = standardize(rng.normal(size=(40, 2)))
    y = standardize(np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + 0.4 * rng.normal(size=40))
    query = np.vstack([x[:10], 3 * x[:10]])
    mcmc = MCMC(NUTS(regression_model, target_accept_prob=0.9), num_warmup=500, num_samples=6000, progress_bar=False)
    mcmc.run(jax.random.key(0), x, y, 8)
    expected = np.asarray(jax.vmap(compute_network_outputs, (0, None))(mcmc.get_samples(), query))

    model = BayesianRegressor(hidden=(8,), target_ess=2000, random_state=0).fit(x, y)
    draws = model.predict_distribution(query)
    actual = np.stack([draws.mu.T, np.log(draws.variance.T) / 2], axis=1)
    assert model.sampler == "langevin"
    assert abs((actual.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)).max() < 0.12
    assert_allclose(actual.std(axis=0), expected.std(axis=0), 0.08)


@pytest.mark.skipif(not REFERENCE_DIRECTORY.exists(), reason="needs shared/reference/posterior")
@pytest.mark.parametrize(("name", "estimator_class"), [("concrete", BayesianRegressor), ("cancer", BayesianClassifier)])
def test_default_posterior_matches_long_nuts_runs(name, estimator_class):
    train, query, expected = (
        pd.read_csv(REFERENCE_DIRECTORY / f"{name}.{part}.csv") for part in ("train", "query", "posterior")
    )
    actual = (
        estimator_class(random_state=0)
        .fit(train.filter(like="x"), train["target"])
        .predict_distribution(query.filter(like="x"))
    )
    mean, variance = (values.reshape(len(query), -1)[:, 0] for values in (actual.mean, actual.epistemic_variance))
    ratio = variance**0.5 / expected["sd"]
    assert np.sqrt(np.mean(((mean - expected["mean"]) / expected["sd"]) ** 2)) <= 0.1
    assert ratio.median() == pytest.approx(1, abs=0.05)
    assert ratio.between(0.8, 1.25).mean() >= 0.9


def test_predictions_match_numpy_forward_pass(fitted_posterior, rng):
    (model, _, y), query = fitted_posterior, rng.normal(size=(60, 2))
    parameters = model.model_.parameters
    hidden = np.tanh(np.einsum("dui,ri->rdu", parameters["weights_0"], query) + parameters["bias_0"])
    outputs = np.einsum("dou,rdu->rdo", parameters["weights_1"], hidden) + parameters["bias_1"]
    actual = model.predict_distribution(query)
    assert_allclose(actual.mu, y.mean() + y.std() * outputs[..., 0], atol=1e-4)
    assert_allclose(actual.variance, y.var() * np.exp(2 * outputs[..., 1]), 1e-4)


def test_diagnostics_are_invariant_to_sign_symmetry_of_weights(fitted_posterior):
    model, x, _ = fitted_posterior
    sign = np.where(np.arange(model.model_.draw_count) < model.model_.draw_count // 2, 1, -1).astype(np.float32)
    flipped = {
        name: values if name == "bias_1" else (values.T * sign).T for name, values in model.model_.parameters.items()
    }
    actual, expected = (
        ConvergenceDiagnostics.from_predictions(posterior.compute_monitored_predictions(x.astype(np.float32)), 4)
        for posterior in (replace(model.model_, parameters=flipped), model.model_)
    )
    assert actual == expected
    assert actual.reliable


def test_exhausted_max_steps_warns_and_marks_posterior_unreliable(fitted_posterior):
    with pytest.warns(ConvergenceWarning, match="unreliable.*max_steps"):
        model = BayesianRegressor(max_steps=20, random_state=0).fit(*fitted_posterior[1:])
    assert model.health_.out_of_steps
    assert model.to_arviz(checks=False)["posterior"].attrs["status"].startswith("unreliable")


def test_seed_fixes_draws_and_new_row_count_does_not_recompile(fitted_posterior, rng, compilations):
    model, x, y = fitted_posterior
    assert np.array_equal(
        BayesianRegressor(random_state=0).fit(x, y).model_.parameters["bias_1"], model.model_.parameters["bias_1"]
    )
    BayesianRegressor(random_state=1, prior_scale=0.5).fit(rng.normal(size=(400, 2)), rng.normal(size=400))
    assert compilations == []
    BayesianRegressor(hidden=(7,), random_state=0).fit(x, y)  # positive control: no other test uses this width
    assert "jit(integrate_trajectory)" in compilations


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_to_arviz_supports_loo_and_predictive_checks(fitted_posterior):
    model, x, y = fitted_posterior
    data = model.to_arviz(x[:3])
    assert data["posterior"]["mean"].shape == (4, model.model_.draw_count // 4, 3)
    assert_allclose(data["observed_data"]["target"], y, 1e-6)
    training_log_density = model.predict_distribution(x).predictive_log_density(y).sum()
    assert training_log_density - 12 < az.loo(data).elpd < training_log_density
    assert float(data["posterior_predictive"]["target"].mean()) == pytest.approx(y.mean(), abs=0.3)
    assert data["prior_predictive"]["target"].std() > data["posterior_predictive"]["target"].std()


def test_to_arviz_accepts_list_of_lists(fitted_posterior):
    model, x, _ = fitted_posterior
    actual = model.to_arviz(x[:3].tolist(), checks=False)["posterior"]["mean"]
    assert_allclose(actual.mean(["chain", "draw"]), model.predict(x[:3]))


def test_nuts_works_under_enable_x64_context(fitted_posterior):
    _, x, y = fitted_posterior
    model = BayesianRegressor(hidden=(), sampler="nuts", random_state=0)
    expected = model.fit(x, y).predict(x)
    with jax.enable_x64(True):
        actual = model.fit(x, y).predict(x)
    assert model.health_.reliable
    assert_allclose(actual, expected, 1e-6)


def test_nuts_works_after_numpyro_enable_x64(fitted_posterior):
    _, x, y = fitted_posterior
    script = """
import json, sys, jax, numpyro
numpyro.enable_x64()
from comparisons import BayesianRegressor
x, y = json.load(sys.stdin)
model = BayesianRegressor(hidden=(), sampler="nuts", random_state=0, progress=False).fit(x, y)
assert model.health_.reliable and jax.config.jax_enable_x64
print(json.dumps(model.predict(x).tolist()))
"""
    stdout = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps([x.tolist(), y.tolist()]), text=True
    )
    expected = BayesianRegressor(hidden=(), sampler="nuts", random_state=0).fit(x, y).predict(x)
    assert_allclose(json.loads(stdout), expected, 1e-6)


@pytest.mark.filterwarnings("ignore:.* divergences")  # learned scales make funnels
def test_learned_prior_with_constant_noise_shrinks_irrelevant_input(fitted_posterior):
    _, x, y = fitted_posterior
    model = BayesianRegressor(hidden=(8,), noise="constant", prior="learned", random_state=0).fit(x, y)
    noise = model.predict_distribution(x).aleatoric_variance ** 0.5
    assert_allclose(noise, noise[0])
    assert noise[0] == pytest.approx(np.std(y - model.predict(x)), rel=0.2)
    relevant, irrelevant = np.median(abs(model.model_.parameters["weights_0"]), axis=(0, 1))
    assert relevant > 1.3 * irrelevant


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_does_not_grow_with_step_count():
    """At this shape, JAX leaks memory without ``CPU_OPTIONS``."""
    script = """
import json, re, warnings, numpy as np
from comparisons import BayesianRegressor
x = (rng := np.random.default_rng(0)).normal(size=(600, 4))
y = np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.03 * rng.normal(size=600)
peaks = []
for steps in (2000, 20_000):
    with warnings.catch_warnings(action="ignore"):
        BayesianRegressor(max_steps=steps, random_state=0, progress=False).fit(x, y)
    peaks.append(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 2**20)
print(json.dumps(peaks))
"""
    short_run_peak, long_run_peak = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert long_run_peak < min(2, short_run_peak + 0.3)
