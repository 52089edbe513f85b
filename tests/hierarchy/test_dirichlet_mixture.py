"""The Dirichlet mixture against SciPy and simulation."""

import ast
import inspect
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from hierarchy import DirichletMixture, verify

WEIGHTS = np.array([[0.3, 0.7], [0.9, 0.1]])
CONCENTRATION = np.array([[[8, 2, 1], [0.5, 3, 6]], [[20, 30, 10], [1, 1, 4]]])
MIXTURE = DirichletMixture(WEIGHTS, CONCENTRATION)
MARGINALS = stats.beta(CONCENTRATION, CONCENTRATION.sum(axis=-1, keepdims=True) - CONCENTRATION)


def average_components(values):
    return (WEIGHTS[..., None] * values).sum(axis=-2)


def test_moments_and_density_match_scipy():
    mean, second_moment = (average_components(MARGINALS.moment(order)) for order in (1, 2))
    assert_allclose(MIXTURE.mean, mean)
    assert_allclose(MIXTURE.epistemic_variance, second_moment - mean**2)
    assert_allclose(MIXTURE.aleatoric_variance, mean - second_moment)
    assert_allclose(MIXTURE.predictive_log_density([2, 0]), np.log(mean[[0, 1], [2, 0]]))


def test_cdf_and_quantiles_match_scipy():
    assert_allclose(MIXTURE.epistemic_cdf([0.3], [2, 0])[0], average_components(MARGINALS.cdf(0.3))[:, [2, 0]])
    levels = np.array([0.025, 0.5, 0.975])
    quantiles = MIXTURE.epistemic_quantile(levels, [0, 1, 2])
    assert_allclose(average_components(MARGINALS.cdf(quantiles[:, :, None])) - levels[:, None, None], 0, atol=0.01)


def test_mutual_information_matches_numpy_draws(rng):
    probs = np.concatenate([rng.dirichlet(CONCENTRATION[0, 0], 30_000), rng.dirichlet(CONCENTRATION[0, 1], 70_000)])
    divergence = special.rel_entr(probs, MIXTURE.mean[0]).sum(axis=1)
    assert abs(MIXTURE.mutual_information[0] - divergence.mean()) < 5 * stats.sem(divergence)


def test_verify_agrees_with_every_closed_form():
    verdicts = verify(MIXTURE).set_index("formula")["verdict"]
    assert set(verdicts) == {"agrees"}
    assert {"predictive_log_density", "expected_entropy", "epistemic_cdf"} <= set(verdicts.index)


def test_verify_detects_missing_between_component_variance():
    class Incorrect(DirichletMixture):
        @property
        def epistemic_variance(self):
            return (self.weights[..., None] * self.components.epistemic_variance).sum(axis=-2)

    verdicts = verify(Incorrect(WEIGHTS, CONCENTRATION)).set_index("formula")["verdict"]
    assert (verdicts["mean"], verdicts["epistemic_variance"]) == ("agrees", "disagrees")


def test_head_matches_under_numpy_jit_vmap_and_grad(rng):
    class TwoComponents(DirichletMixture):
        component_count = 2

    def compute_log_density(outputs):
        return TwoComponents.from_outputs(outputs).predictive_log_density(np.array([0, 3, 1])).sum()

    assert (DirichletMixture.count_outputs(4), TwoComponents.count_outputs(4)) == (15, 10)
    outputs, direction = rng.normal(size=(2, 3, 10))
    assert compute_log_density(outputs).dtype == np.float64
    with jax.numpy_rank_promotion("raise"):
        value, gradient = jax.jit(jax.vmap(jax.value_and_grad(compute_log_density)))(outputs[None])
    assert_allclose(value, compute_log_density(outputs), 1e-5)
    upper, lower = (compute_log_density(outputs + step * direction) for step in (1e-6, -1e-6))
    assert_allclose(np.vdot(gradient, direction), (upper - lower) / 2e-6, 1e-4)


@pytest.mark.parametrize(
    ("weights", "concentration", "message"),
    [
        ([0.5, 0.6], CONCENTRATION[0], "sum to 1"),
        ([1.5, -0.5], CONCENTRATION[0], "non-negative"),
        (WEIGHTS, CONCENTRATION[0], "must have shapes"),
        (WEIGHTS, -CONCENTRATION, "`concentration` must be positive"),
    ],
)
def test_invalid_parameters_raise(weights, concentration, message):
    with pytest.raises(ValueError, match=message):
        DirichletMixture(weights, concentration)


def test_source_uses_only_public_names():
    nodes = list(ast.walk(ast.parse(inspect.getsource(inspect.getmodule(DirichletMixture)))))
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert {name for name in attributes if re.match("_[^_]", name)} == set()
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("hierarchy")]
    assert {alias.name for node in imports for alias in node.names} == {"ClassDistribution", "DirichletCategorical"}
