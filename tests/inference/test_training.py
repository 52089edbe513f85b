"""Training under the default settings: bias, invariances, early stopping, resampling and compilation."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from comparisons import (
    BayesianRegressor,
    EnsembleRegressor,
    EvidentialClassifier,
    EvidentialRegressor,
    InputError,
    RefitRegressor,
    load_model,
)
from comparisons.inference.mcmc import network_density
from comparisons.learners import objectives
from comparisons.runtime import threads


def test_default_loss_is_unbiased_for_rare_event(rng):
    x, y = rng.normal(size=(20_000, 2)), np.arange(20_000) % 50 == 0
    rates = [
        model.set_params(random_state=0).fit(x, y).predict_proba(x)[:, 1].mean()
        for model in (EvidentialClassifier(), EvidentialClassifier.preset("sensoy"))
    ]
    assert rates == pytest.approx([0.02, 0.058], rel=0.15)


def test_classifier_learns_64_classes(rng):
    centres, y = 3 * rng.normal(size=(64, 12)), np.arange(2560) % 64
    x = centres[y] + 0.3 * rng.normal(size=(2560, 12))
    assert EvidentialClassifier(random_state=0).fit(x[:1920], y[:1920]).score(x[1920:], y[1920:]) > 0.99


@pytest.mark.parametrize(("scale", "shift"), [(0.01, 0), (100, 5)])
def test_saved_regressor_is_equivariant_to_target_units(rng, tmp_path, scale, shift):
    y = np.sin((x := rng.normal(size=(200, 2)))[:, 0]) + 0.2 * rng.normal(size=200)
    plain = EvidentialRegressor(random_state=0).fit(x, y).predict_distribution(x)
    saved = EvidentialRegressor(random_state=0).fit(x, scale * y + shift).save(tmp_path / "model.edl")
    rescaled = load_model(saved).predict_distribution(x)
    assert_allclose((rescaled.gamma - shift) / scale, plain.gamma, atol=1e-6)
    assert_allclose([rescaled.nu, rescaled.alpha, rescaled.beta / scale**2], [plain.nu, plain.alpha, plain.beta], 1e-6)


def test_early_stopping_handles_negative_loss(rng):
    y = (x := rng.normal(size=(120, 2)))[:, 0] + 0.05 * rng.normal(size=120)
    model = EvidentialRegressor(random_state=0).fit(x, y)
    assert model.predict_distribution(x).predictive_log_density(y).mean() > 1
    assert 100 < model.steps_ < model.steps


def test_regressor_learns_mean_of_skewed_target(rng):
    y = np.exp((x := rng.uniform(-2, 2, (800, 2))) @ [2, 0.5]) + 0.05 * rng.normal(size=800)
    assert EvidentialRegressor(random_state=0).fit(x[:500], y[:500]).score(x[500:], y[500:]) > 0.9


def test_sample_weight_equals_row_duplication(rng):
    x, weights = rng.normal(size=(100, 2)), rng.integers(0, 3, 100)
    y = x[:, 0] + rng.logistic(size=100) > 0
    weighted = EvidentialClassifier(random_state=0).fit(x, y, sample_weight=weights)
    repeated = EvidentialClassifier(random_state=0).fit(x.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict_proba(x), repeated.predict_proba(x), 1e-6)


def test_custom_loss_is_minimized(rng):
    def compute_absolute_error(nig, y):
        return abs(y - nig.gamma)

    x, y = rng.normal(size=(4000, 2)), rng.exponential(size=4000)
    model = EvidentialRegressor(
        loss=compute_absolute_error, penalty=None, early_stopping="off", steps=500, random_state=0
    )
    assert model.fit(x, y).predict(x).mean() == pytest.approx(np.log(2), abs=0.06)


def test_non_finite_loss_raises(rng):
    def compute_nan_loss(nig, y):
        return objectives.inner(nig, y) * np.nan

    with pytest.raises(InputError, match="not finite"):
        EvidentialRegressor(loss=compute_nan_loss, steps=50).fit(rng.normal(size=(50, 2)), rng.normal(size=50))


def test_new_row_count_penalty_weight_and_seed_do_not_recompile(rng, compilations):
    for row_count in range(100, 900, 200):
        x, y = rng.normal(size=(row_count, 2)), rng.normal(size=row_count)
        compilations.clear()
        EvidentialRegressor(penalty_weight=1 / row_count, random_state=row_count, steps=100).fit(x, y).predict(x)
        RefitRegressor(random_state=row_count, steps=100, draws=16).fit(x, y).predict(x)
        assert row_count == 100 or compilations == []
    for model in (EvidentialRegressor(), RefitRegressor(draws=16)):  # positive control: no other test uses this width
        compilations.clear()
        model.set_params(hidden=(11,), steps=100, random_state=0).fit(x, y)
        assert "jit(_take_steps)" in compilations


def test_fit_variants_matches_separate_fits(rng):
    y = (x := rng.normal(size=(150, 2)))[:, 0] + rng.normal(size=150)
    settings = [{"penalty_weight": weight, "random_state": seed} for weight, seed in [(0.01, 0), (0.5, 1), (0.1, 2)]]
    batched = EvidentialRegressor(steps=300).fit_variants(
        x, y, [(parameters, np.arange(150)) for parameters in settings]
    )
    for model, parameters in zip(batched, settings, strict=True):
        separate = EvidentialRegressor(steps=300, **parameters).fit(x, y)
        assert model.steps_ == separate.steps_
        assert_allclose(model.predict_distribution(x).nu, separate.predict_distribution(x).nu, 1e-2)


def test_linear_refits_match_ols_standard_error(rng):
    def simulate(row_count, rng):
        return (x := rng.normal(size=(row_count, 2))), x[:, 0] + rng.normal(size=row_count)

    x, y = simulate(300, rng)
    inputs = np.column_stack([x, np.ones(300)])
    standard_error = np.sqrt(np.vecdot(inputs @ np.linalg.inv(inputs.T @ inputs), inputs))
    settings = {"hidden": (), "steps": 1000, "early_stopping": "off", "random_state": 0, "draws": 96}
    for resampling, kind in [("bootstrap", "bootstrap"), ("block", "block bootstrap"), (simulate, "fresh data")]:
        model = RefitRegressor(resampling=resampling, **settings).fit(x, y)
        assert model.kind_ == kind
        assert np.median(model.predict_distribution(x).epistemic_variance ** 0.5 / standard_error) == pytest.approx(
            1, abs=0.2
        )
    ensemble = EnsembleRegressor(**settings).fit(x, y)
    assert ensemble.kind_ == "new starting weights only"
    assert np.median(ensemble.predict_distribution(x).epistemic_variance ** 0.5 / standard_error) < 0.2


def test_block_bootstrap_preserves_serial_dependence(rng):
    x, y = rng.normal(size=(600, 2)), np.convolve(rng.normal(size=619), np.ones(20), "valid")
    settings = {"hidden": (), "steps": 500, "early_stopping": "off", "random_state": 0, "block_length": 60}
    plain, block = (
        RefitRegressor(resampling=kind, **settings).fit(x, y).predict_distribution([[0, 0]]).epistemic_variance[0]
        for kind in ("bootstrap", "block")
    )
    assert block > 5 * plain


def test_estimators_fit_under_enable_x64(rng):
    y = (x := rng.normal(size=(60, 2)))[:, 0] + 0.3 * rng.normal(size=60)
    with jax.enable_x64(True):
        for model in (EvidentialRegressor(), RefitRegressor(draws=4), BayesianRegressor()):
            assert model.set_params(hidden=(4,), random_state=0).fit(x, y).score(x, y) > 0.8


def test_objective_works_in_custom_training_loop(rng):
    x = rng.normal(size=(4000, 1))
    y, objective = rng.random(4000) < expit(2 * x[:, 0]), EvidentialClassifier(penalty=None).objective
    compute_gradient = jax.jit(jax.grad(lambda weights: objective(x @ weights, y.astype(int)).mean()))
    weights = np.zeros((1, 2))
    for _ in range(300):
        weights -= compute_gradient(weights)
    assert_allclose(weights, [[-2, 2]], atol=0.15)  # the odds are (1 + exp(wx))/(1 + exp(−wx)), which is exp(wx)


def test_accelerator_layout_matches_cpu_layout(rng, monkeypatch):
    """On an accelerator, all rows form one chunk and all refits form one batch."""
    y = (x := rng.normal(size=(600, 2)))[:, 0] + rng.normal(size=600)
    models = RefitRegressor(draws=4, steps=200), BayesianRegressor(target_ess=2000)

    def fit_and_predict():
        return [model.set_params(hidden=(), random_state=0).fit(x, y).predict_distribution(x[:20]) for model in models]

    cpu_distributions = fit_and_predict()
    for module in (threads, network_density):
        monkeypatch.setattr(module, "is_accelerated", lambda: True)
    for actual, expected in zip(fit_and_predict(), cpu_distributions, strict=True):
        assert abs((actual.mean - expected.mean) / expected.epistemic_variance**0.5).max() < 0.15
        assert_allclose(actual.epistemic_variance**0.5, expected.epistemic_variance**0.5, 0.1)
