"""The hierarchical prior's posterior is exact where it is conjugate, covers a known truth, and is saved whole."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import comparisons as c
from comparisons.inference.mcmc import coordinates

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def standardize(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@pytest.mark.parametrize(("row_count", "prior_scale"), [(80, 1), (1500, 2)], ids=["all rows", "sampled anchors"])
def test_linear_network_with_known_noise_matches_conjugate_posterior(rng, row_count, prior_scale):
    x, query = standardize(rng.normal(size=(row_count, 2))), 1.5 * rng.normal(size=(30, 2))
    y = standardize(np.sin(2 * x[:, 0]) + x[:, 1] + 0.2 * rng.normal(size=row_count))
    options = {"prior": "hierarchical", "prior_scale": prior_scale, "target_ess": 1500, "random_state": 0}
    model = c.BayesianRegressor(hidden=(), noise=0.2, **options).fit(x, y)
    layer, network = model.model_.wide_layer, model.model_.model.network

    def build_design(rows):
        linear, basis = np.hsplit(layer(rows).astype(float), [2])
        return np.column_stack(
            [np.ones(len(rows)), prior_scale * network.network_scales[0] * linear / 2**0.5, prior_scale * basis]
        )

    design, query_design = build_design(x), build_design(query)
    covariance = np.linalg.inv(design.T @ design / 0.2**2 + np.eye(design.shape[1]))
    mean, sd = (
        query_design @ covariance @ design.T @ y / 0.2**2,
        np.vecdot(query_design @ covariance, query_design) ** 0.5,
    )
    actual = model.predict_distribution(query)
    assert abs((actual.mean - mean) / sd).max() < 0.12
    assert_allclose(actual.epistemic_variance**0.5, sd, rtol=0.08)
    assert_allclose(actual.aleatoric_variance, 0.2**2, rtol=1e-5)


@pytest.mark.parametrize("estimator_class", [c.BayesianClassifier, c.BayesianRegressor])
def test_projected_coordinates_are_invertible_with_constant_jacobian(rng, estimator_class):
    x = rng.normal(size=(60, 2))
    y = np.digitize(x[:, 0] + rng.normal(size=60), [-0.5, 0.5])
    fitted = estimator_class(hidden=(3,), prior="hierarchical", max_steps=100, chains=2, random_state=0).fit(x, y)
    posterior = fitted.model_
    model, rows = posterior.model, fitted.rows_._replace(features=posterior.wide_layer(fitted.rows_.features))
    change = coordinates.ProjectedCoordinates.fit(model, rows, posterior.parameters, np.ones(1), rng)
    (first, unravel), (second, _) = (ravel_pytree(model.sample_prior_latents(rng)) for _ in range(2))

    def encode(flat):
        return ravel_pytree(change.encode(model, unravel(flat)))[0]

    assert_allclose(ravel_pytree(change.decode(model, unravel(encode(first))))[0], first, atol=1e-3)
    jacobians = [np.asarray(jax.jit(jax.jacfwd(encode))(point), float) for point in (first, second)]
    assert abs(jacobians[0] - jacobians[1]).max() > 0.01
    assert np.linalg.slogdet(jacobians[0])[1] == pytest.approx(np.linalg.slogdet(jacobians[1])[1], abs=1e-4)


def test_intervals_cover_truth_that_fan_in_prior_cannot_fit(rng):
    x, query = rng.uniform(-1, 1, (250, 1)), np.linspace(-1, 1, 100)[:, None]
    y, coverage = np.sin(9 * x[:, 0]) + 0.2 * rng.normal(size=250), {}
    for prior in ("hierarchical", "fan_in"):
        model = c.BayesianRegressor(prior=prior, max_steps=4000, target_ess=100, random_state=0).fit(x, y)
        low, high = model.predict_distribution(query).epistemic_quantile([0.025, 0.975])
        coverage[prior] = np.mean((low < np.sin(9 * query[:, 0])) & (np.sin(9 * query[:, 0]) < high))
        assert model.health_.reliable or prior == "fan_in"
    assert coverage["hierarchical"] > 0.85 > coverage["fan_in"]


@pytest.mark.parametrize(
    "model",
    [
        c.BayesianRegressor(hidden=(3,), max_steps=100, chains=2, noise="constant", likelihood="student_t"),
        c.LaplaceRegressor(hidden=(3,), steps=100, draws=8),
        c.VariationalClassifier(hidden=(3,), steps=100, draws=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_saved_model_predicts_identically(model, loans, tmp_path):
    x = loans[["income", "debt", "region"]]
    model.set_params(prior="hierarchical", random_state=0).fit(
        x, loans["default" if c.VariationalClassifier is type(model) else "loss"]
    )
    assert c.predict(model.save(tmp_path / "model.edl"), x[:20]).equals(c.predict(model, x[:20]))


def test_run_stops_early_if_budget_cannot_suffice(rng, monkeypatch):
    monkeypatch.setattr("comparisons.inference.mcmc.run.SamplingConfig.compute_budget", lambda *_: 30_000)
    x = rng.normal(size=(200, 2))
    y = np.sin(3 * x[:, 0]) * x[:, 1] + 0.003 * rng.normal(size=200)
    default, explicit = (
        c.BayesianRegressor(hidden=(8,), prior="learned", max_steps=max_steps, random_state=0).fit(x, y).health_
        for max_steps in (None, 30_000)
    )
    assert not default.reliable
    assert not explicit.reliable
    assert default.gradients < explicit.gradients / 3
