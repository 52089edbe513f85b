"""Verdicts on a user's own statistic."""

import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

from hierarchy import DirichletCategorical, NormalInverseGamma, dirichlet_categorical, verify_formula

DIRICHLET = DirichletCategorical([3, 2])


def compute_squared_deviation(draws):
    return (draws["probs"][..., 0] - 0.6) ** 2


def test_result_is_reproducible_and_jax_config_is_unchanged():
    first, repeated, other = (verify_formula(DIRICHLET, compute_squared_deviation, 0.04, seed=s) for s in (0, 0, 1))
    assert first.estimate == repeated.estimate != other.estimate
    assert 0 < first.standard_error < first.detectable_error < 0.0004
    assert repr(first).startswith("agrees: claimed 0.04")
    assert not jax.config.jax_enable_x64


def test_error_rates_and_standard_errors_over_seeds():
    def duplicate_statistic(draws):
        return np.stack([compute_squared_deviation(draws)] * 2, axis=-1)

    results = [
        verify_formula(DIRICHLET, duplicate_statistic, [0.04, 0.0404], seed=seed, draws=2**14) for seed in range(40)
    ]
    assert {tuple(result.verdicts) for result in results} == {("agrees", "disagrees")}
    errors, reported = np.transpose([(r.estimate[0] - 0.04, r.standard_error[0]) for r in results])
    assert 0.5 < np.linalg.norm(errors) / np.linalg.norm(reported) < 2


def test_the_detectable_error_is_detected():
    error = verify_formula(DIRICHLET, compute_squared_deviation, 0.04).detectable_error
    assert verify_formula(DIRICHLET, compute_squared_deviation, 0.04 + error, seed=1).verdict == "disagrees"


def test_plain_method_agrees_with_more_draws():
    n = NormalInverseGamma(0, 2, 6, 5)
    plain, sobol = (verify_formula(n, lambda x: x["observation"] ** 2, 1.5, method=m) for m in ("plain", "sobol"))
    assert plain.verdict == sobol.verdict == "agrees"
    assert plain.draws > sobol.draws
    assert plain.standard_error > 10 * sobol.standard_error


def test_single_incorrect_row_is_detected():
    d = DirichletCategorical.from_evidence(np.random.default_rng(0).lognormal(1, 2, (60, 3)))
    claimed = d.epistemic_variance.copy()
    claimed[41, 2] *= 1.01
    result = verify_formula(d, lambda draws: (draws["probs"] - d.mean) ** 2, claimed)
    assert (result.verdict, result.worst) == ("disagrees", (41, 2))
    assert list(result.to_frame().query("verdict == 'disagrees'").index) == [(41, 2)]
    assert result.reason.startswith("1 of 180 values")


@pytest.mark.parametrize("alpha", [0.8, 1.05, 1.5, 2])
@pytest.mark.parametrize("method", ["sobol", "plain"])
def test_a_statistic_with_no_finite_variance_is_not_checkable(alpha, method):
    n = NormalInverseGamma(0, 2, alpha, 4)
    result = verify_formula(n, lambda draws: draws["variance"], n.aleatoric_variance, method=method)
    assert result.verdict == "not checkable"
    assert "finite variance" in result.reason
    assert result.detectable_error == np.inf


def test_low_power_is_not_checkable():
    def add_noise(draws):
        return draws["mean"] + 1000 * np.sign(draws["observation"] - draws["mean"])

    result = verify_formula(NormalInverseGamma(1, 2, 6, 4), add_noise, 1, draws=2**14)
    assert result.verdict == "not checkable"
    assert "too little power" in result.reason


def test_rare_events_raise_no_false_alarm():
    skewed = DirichletCategorical([1e8, 1])
    assert verify_formula(skewed, lambda draws: draws["label"], 1e-8).verdict == "agrees"
    for claimed in (0, 1e-80):
        result = verify_formula(DIRICHLET, lambda draws: draws["probs"][..., 0] < 1e-27, claimed)
        assert "same value" in result.reason


def test_non_finite_claim_disagrees_and_non_finite_statistic_is_not_checkable():
    assert verify_formula(DIRICHLET, compute_squared_deviation, np.nan).verdict == "disagrees"
    assert "not finite" in verify_formula(DIRICHLET, lambda draws: np.log(draws["label"]), 0).reason


def test_a_users_model_is_written_for_one_draw_and_may_mix_samplers():
    def count_model(rate):
        intensity = numpyro.sample("intensity", dist.Gamma(4.0, rate))
        with numpyro.plate("days", 3):
            count = numpyro.sample("count", dist.Poisson(intensity))  # no inverse CDF: sampled plainly
        numpyro.deterministic("total", count.sum())

    result = verify_formula(partial(count_model, 2.0), lambda x: jnp.stack([x["total"]] * 2, axis=1), [6, 6.1])
    assert result.verdicts.tolist() == ["agrees", "disagrees"]


def test_user_model_is_retraced_on_each_call():
    def model():
        numpyro.sample("x", dist.Normal(location, 1))

    for location in (0, 5):
        assert verify_formula(model, lambda draws: draws["x"], location).verdict == "agrees"


def test_observed_data_give_the_posterior():
    model = partial(dirichlet_categorical, [3, 2], label=[1, 1, 0, 1, 1])
    assert_allclose(verify_formula(model, lambda draws: draws["probs"], [0.4, 0.6]).estimate, [0.4, 0.6], 1e-4)


def test_data_far_from_the_prior_are_not_checkable():
    def model():
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal(0, 1)), 0.01), obs=30.0)

    assert "effective sample size" in verify_formula(model, lambda draws: draws["x"], 30, draws=2**14).reason


def test_memory_does_not_grow_with_draws():
    def measure_peak_memory(draws):
        tracemalloc.start()
        verify_formula(DIRICHLET, compute_squared_deviation, 0.04, draws=draws)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    baseline = measure_peak_memory(2**18)
    assert measure_peak_memory(2**21) < 1.2 * baseline


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"statistic": lambda draws: draws["p"]}, KeyError, "no site 'p'; its sites are probs, label"),
        ({"statistic": lambda draws: draws["probs"].mean()}, ValueError, "a value for each draw and row"),
        ({"claimed": [0.04, 0.04]}, ValueError, r"`claimed` has shape \(2,\)"),
        ({"subject": [3, 2]}, TypeError, "got list"),
        ({"subject": lambda: None}, ValueError, "no latent site"),
        ({"subject": DIRICHLET[None][:0]}, ValueError, "no rows"),
        ({"draws": 10}, ValueError, "`draws` must be between"),
        ({"seed": -1}, ValueError, "`seed`"),
        ({"tolerance": 5}, ValueError, "`tolerance` must be between 0 and 1"),
        ({"method": "halton"}, ValueError, "'sobol' or 'plain'"),
    ],
)
def test_invalid_arguments_raise(change, error, message):
    with pytest.raises(error, match=message):
        verify_formula(**{"subject": DIRICHLET, "statistic": compute_squared_deviation, "claimed": 0.04} | change)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda p: (p - p.mean(0)) ** 2,
        lambda p: np.full_like(p, p.var()),
        lambda p: (p - np.roll(p, 1, axis=0)) ** 2 / 2,
        lambda p: (p - p.cumsum() / np.arange(1, len(p) + 1)) ** 2,
    ],
    ids=["centered", "variance", "neighbors", "running mean"],
)
def test_statistic_that_mixes_draws_is_not_checkable(statistic):
    result = verify_formula(DIRICHLET, lambda draws: statistic(draws["probs"][..., 0]), 0.04)
    assert (result.verdict, "depends on other draws" in result.reason) == ("not checkable", True)


def test_statistic_that_mixes_rows_is_not_checkable():
    pair = DirichletCategorical([[3, 2], [1, 1]])
    result = verify_formula(pair, lambda draws: draws["probs"][..., 0] * draws["probs"][:, ::-1, 0], 0.3)
    assert (result.verdict, "depends on other rows" in result.reason) == ("not checkable", True)
