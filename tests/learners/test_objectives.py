"""Each objective against its paper's formula, and against optima that are known exactly."""

from itertools import product

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

from comparisons import EvidentialClassifier, EvidentialRegressor, load_model
from comparisons.learners import objectives
from hierarchy import DirichletCategorical, NormalInverseGamma, verify


def find_optimum(probs, **parameters):
    """Return the Dirichlet that minimises the expected loss for one input with class probabilities ``probs``."""
    objective, class_count = EvidentialClassifier(link="exp", **parameters).objective, len(probs)
    with jax.enable_x64(True):
        loss = jax.jit(
            jax.value_and_grad(
                lambda raw: objective(jnp.tile(raw, (class_count, 1)), jnp.arange(class_count)) @ jnp.array(probs)
            )
        )
        result = minimize(loss, np.zeros(class_count), jac=True, method="BFGS", options={"gtol": 1e-11})
    return objective.head(result.x)


@pytest.mark.parametrize("weight", [1, 0.01])
def test_unmasked_kl_optimum_matches_closed_form(weight):
    probs = np.array([0.5, 0.3, 0.2])
    actual = find_optimum(probs, loss="cross_entropy", penalty="unmasked_kl", penalty_weight=weight)
    assert_allclose(actual.concentration, 1 + probs / weight, 1e-5)


@pytest.mark.parametrize(
    ("rate", "weight", "mean", "mass"),
    [
        (0.02, 1, 0.058, 0.116),
        (0.02, 0.1, 0.022, 0.044),
        (0.02, 0.01, 0.012, 0.024),
        (0.05, 1, 0.100, 0.200),
        (0.05, 0.1, 0.042, 0.085),
        (0.05, 0.01, 0.030, 0.053),
        (0.20, 1, 0.259, 0.518),
        (0.20, 0.1, 0.149, 0.264),
        (0.20, 0.01, 0.182, 0.061),
    ],
)
def test_sensoy_optimum_has_known_bias(rate, weight, mean, mass):
    actual = find_optimum([1 - rate, rate], loss="squared_error", penalty_weight=weight)
    assert_allclose([actual.mean[1], actual.uncertainty_mass], [mean, mass], atol=6e-4)


def test_masked_kl_excludes_evidence_of_true_class():
    assert_allclose(
        objectives.masked_kl(DirichletCategorical([3, 2]), np.array([0, 1])), [0.193147, 0.431946], atol=1e-6
    )


@pytest.mark.parametrize("alpha", [(3, 2, 1.5), (1e4, 1, 30), (1e6, 1e5, 1e6)])
def test_fisher_loss_in_float32_matches_mpmath(alpha):
    with mpmath.workdps(40):
        a, s = [mpmath.mpf(x) for x in alpha], mpmath.mpf(sum(alpha))
        fit = sum(
            ((k == 1) - x / s) ** 2 * mpmath.psi(1, x) + x * (s - x) / (s * s * (s + 1)) * mpmath.psi(1, x)
            for k, x in enumerate(a)
        )
        determinant = mpmath.fprod(mpmath.psi(1, x) for x in a) * (
            1 - sum(mpmath.psi(1, s) / mpmath.psi(1, x) for x in a)
        )
        expected = float(fit - 0.05 * mpmath.log(determinant))
    actual = jax.jit(lambda a: objectives.fisher_squared_error(DirichletCategorical(a), 1))(jnp.array(alpha, float))
    assert actual == pytest.approx(expected, rel=1e-4)


def test_r_edl_penalty_is_zero_at_base_concentration():
    objective = EvidentialClassifier.preset("r_edl", link="relu").objective
    # With no evidence for the wrong class there is no penalty, so only the squared error is left.
    assert objective(jnp.array([[1.8, -1.0]]), jnp.array([0]))[0] == pytest.approx(2 * (0.1 / 2) ** 2, rel=1e-4)


def test_nig_terms_match_closed_forms():
    nig, scale = NormalInverseGamma(0.5, 2, 3, 4), np.sqrt(4 * 3 / 6)
    assert objectives.inner(nig, 2) == pytest.approx(-stats.t(6, 0.5, scale).logpdf(2))
    assert objectives.amini(nig, 2) == pytest.approx(1.5 * 7)
    assert objectives.meinert_squared(nig, 2) == pytest.approx((1.5 / scale) ** 2 * 7)
    assert (objectives.meinert_noise(nig), objectives.meinert_score(nig)) == pytest.approx((scale, 0.5**0.5))


PRESET_ESTIMATORS = [
    estimator_class.preset(name)
    for estimator_class in (EvidentialClassifier, EvidentialRegressor)
    for name in estimator_class.PRESETS
]


@pytest.mark.parametrize("estimator", [EvidentialClassifier(), *PRESET_ESTIMATORS], ids=repr)
def test_extreme_outputs_give_finite_losses_and_gradients(estimator):
    is_regressor = isinstance(estimator, EvidentialRegressor)
    raw = jnp.array(list(product([-200.0, -17, 0, 200], repeat=4 if is_regressor else 2)))
    loss, gradient = jax.jit(jax.value_and_grad(lambda raw: estimator.objective(raw, jnp.ones(len(raw), int)).sum()))(
        raw
    )
    assert np.isfinite(loss)
    assert np.isfinite(gradient).all()


def test_column_vector_of_targets_does_not_broadcast(rng):
    loss, raw, y = jax.jit(EvidentialRegressor().objective.__call__), rng.normal(size=(5, 4)), rng.normal(size=5)
    assert loss(raw, y).shape == (5,)
    assert_allclose(loss(raw, y[:, None]), loss(raw, y))


def test_default_link_has_gradient_where_relu_has_none():
    def compute_gradient(**parameters):
        objective = EvidentialClassifier(**parameters).objective
        return jax.jit(jax.grad(lambda raw: objective(raw, jnp.array([0])).sum()))(jnp.array([[-5.0, -5.0]]))

    assert compute_gradient()[0, 0] < 0
    assert not compute_gradient(link="relu").any()


def test_annealing_schedule_works_under_jit():
    objective = EvidentialClassifier.preset("sensoy").objective
    assert jax.jit(objective.compute_weight)(jnp.array([0, 5, 10, 20])).tolist() == [0, 0.5, 1, 1]


@pytest.mark.parametrize(("preset", "base"), [("r_edl", 0.1), ("re_edl", 0.8), ("sensoy", 1)])
def test_uncertainty_mass_uses_base_concentration(rng, tmp_path, preset, base):
    x = rng.normal(size=(200, 2))
    model = EvidentialClassifier.preset(preset, steps=100, random_state=0).fit(x, rng.integers(3, size=200))
    distribution = load_model(model.save(tmp_path / "model.edl")).predict_distribution(x)
    mass = distribution.uncertainty_mass
    assert_allclose(mass, 3 * base / distribution.concentration.sum(axis=1))
    assert_allclose(distribution.belief.sum(axis=1) + mass, 1)
    assert (distribution.belief.min() >= 0, mass.max() <= 1) == (True, True)
    assert_allclose(distribution[5:7].uncertainty_mass, mass[5:7])
    assert "disagrees" not in set(verify(distribution[0]).query("formula in ['belief', 'uncertainty_mass']")["verdict"])
