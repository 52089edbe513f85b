"""Inputs on which other evidential libraries give wrong answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hierarchy import CategoricalDraws, DirichletCategorical, NormalDraws, NormalInverseGamma, verify_formula


def test_float32_does_not_cancel_in_the_nll():
    nll = jax.jit(lambda p: -NormalInverseGamma(*p).predictive_log_density(1))(jnp.array([0, 1, 1e6, 5e5]))
    assert nll == pytest.approx(1.418939, abs=1e-6)


def test_float32_does_not_cancel_in_the_kl():
    compute_kl, gradient = jax.jit(jax.value_and_grad(lambda a: DirichletCategorical(a).kl_to_uniform))(
        jnp.array([1e8, 1])
    )
    assert compute_kl == pytest.approx(np.log(1e8) - 1, rel=1e-6)
    assert_allclose(gradient, [1e-8, -1], 1e-5)


def test_small_concentration_variance_matches_simulation():
    d = DirichletCategorical([0.01, 0.01, 0.01])
    assert_allclose(d.epistemic_variance, 0.215750, atol=5e-7)
    assert verify_formula(d, lambda draws: (draws["probs"] - 1 / 3) ** 2, 0.215750).verdict == "agrees"


def test_simulation_rejects_plausible_wrong_variances():
    result = verify_formula(
        DirichletCategorical([3, 2]),
        lambda draws: (draws["probs"][..., [0, 0, 0]] - 0.6) ** 2,
        [0.04, 0.06, 0.048],
    )
    assert result.verdicts.tolist() == ["agrees", "disagrees", "disagrees"]


def test_nig_variances_and_quantiles_match_reference_values():
    n = NormalInverseGamma(0, 2, 3, 4)
    assert (n.aleatoric_variance, n.epistemic_variance, n.total_variance) == (2, 1, 3)
    actual = -n.predictive_log_density(1), n.predictive_quantile(0.975), n.mu_quantile(0.975)
    assert_allclose(actual, [1.587141, 3.460456, 1.997895], atol=5e-7)


def test_predictive_interval_uses_student_t_quantiles():
    n = NormalInverseGamma(0, 1, 1.0001, 1)
    assert n.total_variance**0.5 == pytest.approx(141.4, abs=0.05)
    assert_allclose(n.predictive_quantile([0.025, 0.975]), [-6.084, 6.084], atol=5e-4)


def test_the_predictive_is_a_student_t_in_closed_form_and_in_draws():
    n, rng = NormalInverseGamma(0, 2, 1.5, 4), np.random.default_rng(0)
    variance = 4 / rng.gamma(1.5, size=200_000)
    draws = NormalDraws(rng.normal(0, np.sqrt(variance / 2)), variance)
    assert n.predictive_cdf(3) == pytest.approx(stats.t(3, 0, 2).cdf(3))
    for score in ("predictive_cdf", "crps", "predictive_log_density"):
        assert getattr(draws, score)(3) == pytest.approx(getattr(n, score)(3), rel=0.01)
        assert getattr(NormalDraws([0], n.total_variance), score)(3) != pytest.approx(getattr(n, score)(3), rel=0.03)


def test_evidence_is_neither_concentration_nor_logits():
    assert DirichletCategorical.from_evidence([2, 1]).mean[0] == pytest.approx(0.6)
    assert DirichletCategorical([2, 1]).mean[0] == pytest.approx(2 / 3)


def test_negative_nll_and_unidentified_nu_are_not_clipped():
    assert -NormalInverseGamma(0, 1, 2, 0.001).predictive_log_density(0) == pytest.approx(-2.473048, abs=5e-7)
    equivalent = NormalInverseGamma(0, [1, 1 / 3], 2, [1, 0.5])
    assert_allclose(-equivalent.predictive_log_density(1), 1.538688, atol=5e-7)
    assert_allclose(equivalent.epistemic_variance, [1, 1.5])


PAIR = DirichletCategorical([[3, 2], [1, 1]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: DirichletCategorical.from_evidence([[1, 2], [3, -1]]),
            "`evidence` .* got -1 at row 1, class 1",
        ),
        (
            lambda: DirichletCategorical([[1, 2], [np.nan, 0]]),
            r"`concentration` .* nan at row 1, class 0 \(and 1",
        ),
        (lambda: DirichletCategorical([1, np.inf]), "`concentration` must be positive and finite"),
        (lambda: DirichletCategorical([[3], [2]]), "two or more classes"),
        (lambda: DirichletCategorical(3), r"must have shape \(\*batch, class\)"),
        (lambda: DirichletCategorical(["a", "b"]), "`concentration` must be an array of real numbers"),
        (
            lambda: PAIR.expected_squared_error([0, 2]),
            "`label` must be an integer from 0 to 1: got 2 at row 1",
        ),
        (lambda: PAIR.masked([0.5, 1]), "`label` .* got 0.5 at row 0"),
        (lambda: PAIR.predictive_log_density([0, 1, 0]), r"label \(3,\), batch \(2,\)"),
        (lambda: PAIR.updated([-1, 0]), "`counts` must be finite and not negative"),
        (lambda: NormalInverseGamma(0, [1, 2, 0], 2, 1), "`nu` must be positive and finite: got 0 at row 2"),
        (lambda: NormalInverseGamma([0, np.nan], 1, 2, 1), "`gamma` must be finite: got nan at row 1"),
        (lambda: NormalInverseGamma(0, 1, [[1, -2]], 1), r"`alpha` .* at row \(0, 1\)"),
        (lambda: NormalInverseGamma.from_excess(0, 1, 0, 1), "`excess` must be positive"),
        (lambda: NormalInverseGamma([0, 1], 1, 2, [1, 2, 3]), r"gamma \(2,\).*beta \(3,\)"),
        (lambda: NormalInverseGamma([[0], [1]], [1, 2], 2, 1), "flatten the column"),
        (lambda: NormalInverseGamma(0, 1, 2, 1).predictive_quantile(95), "`q` must be between 0 and 1"),
        (lambda: NormalInverseGamma(0, 1, 2, 1).crps([0, np.nan]), "`y` must be finite: got nan at row 1"),
        (lambda: NormalInverseGamma(0, 1, 2, 1).rescaled(0, 0), "scale"),
        (lambda: CategoricalDraws([[[0.5, 0.5]], [[0.5, 0.6]]]), "must be 1: got 1.1 at row 1, draw 0"),
        (lambda: CategoricalDraws([[2, -1]]), "`probs` must be between 0 and 1"),
        (lambda: CategoricalDraws.from_logits(np.zeros((3, 0, 2))), "at least one draw"),
        (lambda: NormalDraws(np.float32([[0, 0]]), np.float32([[1, 0]])), "`variance` .* at row 0, draw 1"),
        (lambda: NormalDraws(np.float32([[0, np.inf]]), 1), "`mu` must be finite"),
    ],
)
def test_invalid_input_error_gives_parameter_and_index(build, message):
    with pytest.raises(ValueError, match=message):
        build()
