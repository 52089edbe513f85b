"""The references correct for dependent training rows, and are stable across seeds."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from comparisons import InputError, LaplaceRegressor, RefitClassifier, RefitRegressor


def estimate_inflation(features, target, block_length=None, groups=None):
    model = LaplaceRegressor(block_length=block_length, steps=50, draws=2, random_state=0)
    return model.fit(features, target, groups=groups).variance_inflation_


@pytest.mark.parametrize("feature_count", [3, 30])
@pytest.mark.parametrize("horizon", [1, 5, 21, 63])
def test_variance_inflation_of_overlapping_labels(rng, simulate_autoregression, feature_count, horizon):
    features = np.column_stack([simulate_autoregression(rng, 1000, 0.98) for _ in range(feature_count)])
    noise = np.convolve(rng.normal(size=999 + horizon), np.ones(horizon), "valid") / horizon**0.5
    lags = np.arange(1 - horizon, horizon)
    expected = (1 - abs(lags) / horizon) @ 0.98 ** abs(lags)
    actual = estimate_inflation(features, 0.5 * features[:, 0] + noise, min(max(10, 3 * horizon), 100))
    assert expected / 1.5 < actual < 1.5 * expected


def test_nonlinear_signal_does_not_inflate_variance(rng, simulate_autoregression):
    features = np.column_stack([simulate_autoregression(rng, 1000, 0.98) for _ in range(3)])
    assert estimate_inflation(features, features[:, 0] ** 2 + rng.normal(size=1000), 10) < 1.5


def test_variance_inflation_of_panel_with_overlapping_labels(rng, simulate_autoregression):
    """The 20 series are independent, so neighbouring rows show no dependence."""
    features = np.stack([[simulate_autoregression(rng, 300, 0.98) for _ in range(20)] for _ in range(4)]).T
    noise = np.lib.stride_tricks.sliding_window_view(rng.normal(size=(304, 20)), 5, axis=0).sum(axis=-1)
    assert 4.8 / 1.5 < estimate_inflation(features.reshape(-1, 4), noise.ravel(), 15 * 20) < 4.8 * 1.5


def test_variance_inflation_of_groups_is_kish_design_effect(rng):
    groups = np.arange(4000) // 10
    features, noise = rng.normal(size=(400, 8))[groups], rng.normal(size=400)[groups] + rng.normal(size=4000)
    assert estimate_inflation(features, features[:, 0] + noise, groups=groups) == pytest.approx(1 + 9 / 2, rel=0.25)
    assert estimate_inflation(features, features[:, 0] + rng.normal(size=4000), groups=groups) == 1


def test_four_consecutive_duplicates_count_as_one_row(rng):
    y = (x := rng.normal(size=(400, 2)))[:, 0] + rng.normal(size=400)
    model = LaplaceRegressor(hidden=(), noise=1.0, draws=4000, random_state=0)
    expected = model.fit(x, y).predict_distribution(x).epistemic_variance.mean()
    model.set_params(block_length=8).fit(x.repeat(4, axis=0), y.repeat(4))
    assert model.variance_inflation_ == pytest.approx(4, rel=0.15)
    assert model.predict_distribution(x).epistemic_variance.mean() == pytest.approx(expected, rel=0.2)


def test_refits_resample_whole_groups(rng):
    y = (x := rng.normal(size=(100, 2)))[:, 0] + rng.normal(size=100)
    model = RefitRegressor(hidden=(), steps=500, early_stopping="off", draws=96, random_state=0)
    expected = np.median(model.fit(x, y).predict_distribution(x).epistemic_variance) ** 0.5
    model.fit(np.tile(x, (9, 1)), np.tile(y, 9), groups=[f"c{index % 100}" for index in range(900)])
    assert model.kind_ == "bootstrap of groups"
    assert np.median(model.predict_distribution(x).epistemic_variance) ** 0.5 == pytest.approx(expected, rel=0.2)
    with pytest.raises(InputError, match="one value for each of the 100 rows"):
        model.fit(x, y, groups=[1, 2])


def test_refit_sd_is_stable_across_seeds():
    features, labels = load_breast_cancer(return_X_y=True)
    models = (RefitClassifier(random_state=seed).fit(features[:400], labels[:400]) for seed in range(6))
    sds = [np.median(model.predict_distribution(features[400:]).epistemic_variance) ** 0.5 for model in models]
    assert max(sds) / min(sds) < 1.5
