"""``likelihood="student_t"`` recovers heavy tails."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

import comparisons as c


@pytest.mark.parametrize(
    "model",
    [
        c.BayesianRegressor(hidden=(8,), target_ess=100, noise="constant"),
        c.RefitRegressor(hidden=(8,), draws=8),
        c.EnsembleRegressor(hidden=(8,), draws=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_student_t_fits_heavy_tails_better_than_gaussian(model, rng, tmp_path):
    x = rng.normal(size=(3000, 1))
    y = 100 + 5 * x[:, 0] + 2 * rng.standard_t(3, 3000)
    gaussian, student = (
        clone(model).set_params(likelihood=name, random_state=0).fit(x[:1000], y[:1000])
        for name in ("gaussian", "student_t")
    )
    first, second = (each.predict_distribution(x[1000:]) for each in (gaussian, student))
    assert np.mean(second.predictive_log_density(y[1000:]) - first.predictive_log_density(y[1000:])) > 0.05
    assert 2.3 < second.degrees_of_freedom.mean() < 4.5
    assert np.ptp(second.degrees_of_freedom, axis=0).max() == 0
    assert np.mean(second.predictive_cdf(y[1000:]) < 0.1) == pytest.approx(0.1, abs=0.03)
    loaded = c.load_model(student.save(tmp_path / "model.edl"))
    np.testing.assert_array_equal(
        loaded.predict_distribution(x[:5]).crps(y[:5]), student.predict_distribution(x[:5]).crps(y[:5])
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (c.BayesianRegressor(likelihood="laplace"), "gaussian"),
        (c.RefitRegressor(estimator=Ridge(), likelihood="student_t"), "Refits of an `estimator` are Gaussian"),
    ],
)
def test_unsupported_likelihood_raises(model, message, rng):
    with pytest.raises(c.InputError, match=message):
        model.fit(rng.normal(size=(30, 1)), rng.normal(size=30))
