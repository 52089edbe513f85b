"""The Gaussian process matches scikit-learn's, and its inducing inputs approximate it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import gaussian_process as sklearn_gp
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import comparisons as c
from comparisons.data.rows import EncodedDataset
from comparisons.inference import gaussian_process, kernel_selection
from comparisons.models.likelihoods import Gaussian, Softmax


def build_fixed_kernel(model):
    length_scales, variance, offset_variance = model.model_.basis.kernel
    return ConstantKernel(variance) * Matern(length_scales, nu=2.5) + ConstantKernel(offset_variance)


def simulate_rows(rng, row_count):
    x = rng.normal(size=(row_count, 3))
    return x, np.sin(2 * x[:, 0]) + x[:, 1]


def test_regressor_matches_scikit_learn_and_ignores_irrelevant_input(rng):
    (x, truth), query = simulate_rows(rng, 150), 2 * rng.normal(size=(30, 3))
    model = c.GaussianProcessRegressor().fit(x, y := 50 + 10 * (truth + 0.2 * rng.normal(size=150)))
    exact = sklearn_gp.GaussianProcessRegressor(
        build_fixed_kernel(model), alpha=model.model_.noise_variance, optimizer=None, normalize_y=True
    ).fit(model.encoder_.transform(x).astype(float), y)
    mean, sd = exact.predict(model.encoder_.transform(query).astype(float), return_std=True)
    actual = model.predict_distribution(query)
    assert_allclose([actual.mean, actual.epistemic_variance**0.5], [mean, sd], rtol=1e-4)
    assert actual.aleatoric_variance**0.5 == pytest.approx(np.full(30, 2), rel=0.2)
    assert model.length_scales_[2] > 10 * model.length_scales_[0]


def test_classifier_matches_scikit_learn(rng):
    (x, truth), query = simulate_rows(rng, 150), 2 * rng.normal(size=(30, 3))
    model = c.GaussianProcessClassifier().fit(x, y := 2 * truth + rng.logistic(size=150) > 0)
    inputs, query_inputs = (model.encoder_.transform(each).astype(float) for each in (x, query))
    exact = sklearn_gp.GaussianProcessClassifier(build_fixed_kernel(model), optimizer=None).fit(inputs, y)
    actual = np.array(model.model_.compute_latent_moments(query_inputs))[..., 0]
    assert_allclose(actual, exact.latent_mean_and_variance(query_inputs), rtol=2e-3, atol=2e-3)
    assert_allclose(model.predict_proba(query), exact.predict_proba(query_inputs), atol=0.005)


@pytest.mark.parametrize("likelihood", [Gaussian(), Softmax(2), Softmax(3)], ids=["numbers", "two", "three"])
def test_evidence_gradient_matches_finite_differences(rng, likelihood):
    x, truth = simulate_rows(rng, 50)
    y = truth + rng.normal(size=50)
    y = np.digitize(y, [0, 1][: likelihood.output_count - 1]) if isinstance(likelihood, Softmax) else y
    rows = kernel_selection._BlockedRows(EncodedDataset(x, y, rng.uniform(0.3, 2, 50)), likelihood)

    def evaluate(point):
        rows.blocks[0].alpha[:] = 0
        return kernel_selection._evaluate_kernel(rows, point, 0)

    point = rng.normal(0, 0.3, 5)
    expected = [(evaluate(point + step)[0] - evaluate(point - step)[0]) / 0.02 for step in 0.01 * np.eye(5)]
    assert_allclose(evaluate(point)[1:], expected, rtol=0.01, atol=0.01)


def test_inducing_inputs_approximate_exact_posterior(rng, monkeypatch):
    x, truth = simulate_rows(rng, 600)
    y = truth + 0.3 * rng.normal(size=600)
    exact = c.GaussianProcessRegressor().fit(x, y).predict_distribution(x[:100])
    monkeypatch.setattr(gaussian_process, "_MAX_INDUCING_COUNT", 200)
    model = c.GaussianProcessRegressor().fit(x, y)
    assert len(model.model_.basis.inputs) == 200
    actual = model.predict_distribution(x[:100])
    assert np.median(abs(actual.mean - exact.mean) / exact.epistemic_variance**0.5) < 0.1
    assert c.distances(actual, exact)["factor"] < 1.1


def test_repeated_rows_do_not_remove_noise(rng):
    x, truth = simulate_rows(rng, 100)
    y = truth + 0.5 * rng.normal(size=100)
    model = c.GaussianProcessRegressor().fit(np.tile(x, (3, 1)), np.tile(y, 3))
    assert 0.35 < model.predict_distribution(x[:1]).aleatoric_variance[0] ** 0.5 < 0.7


def test_result_does_not_save_training_inputs(loans, tmp_path):
    result = c.compare(loans, "loss", methods=["gp", "conjugate"], drop="default")
    result.save(tmp_path)
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["conjugate.edl"]
    assert "features of training rows" in c.load_result(tmp_path).summary["unsaved_models"]["gp"]
    loaded = c.load_model(result.models["gp"].save(tmp_path / "gp.edl"))
    assert c.predict(loaded, loans).equals(c.predict(result.models["gp"], loans))
