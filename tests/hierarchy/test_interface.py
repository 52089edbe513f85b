"""The interface that the built-in families share."""

import ast
import pickle
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hierarchy
from hierarchy import (
    CategoricalDraws,
    ClassDistribution,
    DirichletCategorical,
    NormalDraws,
    NormalInverseGamma,
)

_random = np.random.default_rng(0)
FAMILIES = {
    "dirichlet": DirichletCategorical(_random.uniform(0.5, 9, (5, 3))),
    "categorical_draws": CategoricalDraws.from_logits(_random.normal(size=(5, 40, 3))),
    "nig": NormalInverseGamma(*_random.uniform(1.5, 4, (4, 5))),
    "normal_draws": NormalDraws(*_random.uniform(0.5, 3, (2, 5, 40))),
}
Y = np.array([0, 1, 2, 1, 0])

parametrize_families = pytest.mark.parametrize("d", FAMILIES.values(), ids=FAMILIES)


def evaluate_members(d, y):
    common = [
        d.mean,
        d.epistemic_variance,
        d.aleatoric_variance,
        d.total_variance,
        d.predictive_log_density(y),
    ]
    if isinstance(d, ClassDistribution):
        return [*common, d.predictive_entropy, d.expected_entropy, d.mutual_information]
    return [*common, d.predictive_cdf(y), d.predictive_quantile(0.2 + y / 4), d.crps(y)]


def assert_same(first, second, rtol=1e-12, atol=0.0):
    for a, b in zip(first, second, strict=True):
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol, atol)


@parametrize_families
def test_concrete_input_gives_float64_numpy_even_from_float32_jax_arrays(d):
    for given in (d, jax.device_put(d)):
        assert {(type(value), value.dtype) for value in evaluate_members(given, Y)} == {(np.ndarray, np.dtype(float))}
    assert not jax.config.jax_enable_x64


@parametrize_families
def test_jit_vmap_and_grad_agree_with_numpy(d):
    def compute_total(d, y):
        values = evaluate_members(d, y)
        return sum((value * value).sum() for value in values), values

    with jax.numpy_rank_promotion("raise"):
        gradient, values = jax.jit(jax.vmap(jax.grad(compute_total, has_aux=True)))(d, Y)
    assert_same(values, evaluate_members(d, Y), 2e-5, 1e-6)

    direction = jax.tree.map(lambda leaf: np.random.default_rng(1).normal(size=leaf.shape), d)
    up, down = (compute_total(jax.tree.map(lambda x, v, h=h: x + h * v, d, direction), Y)[0] for h in (1e-2, -1e-2))
    slope = sum(map(np.vdot, jax.tree.leaves(gradient), jax.tree.leaves(direction), strict=True))
    assert slope == pytest.approx((up - down) / 2e-2, rel=5e-3)


def test_traced_float64_keeps_its_precision_through_scipy():
    n = FAMILIES["nig"]
    with jax.enable_x64(True):
        assert_allclose(jax.jit(lambda n: n.predictive_log_cdf(Y))(n), n.predictive_log_cdf(Y), 1e-13)


@parametrize_families
@pytest.mark.parametrize("rows", [2, slice(1, 3), Y > 0, np.array([4, 0]), slice(0, 0)], ids=str)
def test_selecting_rows_selects_results(d, rows):
    assert_same(evaluate_members(d[rows], Y[rows]), [value[rows] for value in evaluate_members(d, Y)])


@parametrize_families
def test_column_vector_of_targets_is_one_target_per_row(d):
    assert_same([d.predictive_log_density(Y[:, None])], [d.predictive_log_density(Y)])
    assert_same([d[:, None].predictive_log_density(Y)], [d.predictive_log_density(Y)[:, None]])


@parametrize_families
def test_distributions_are_immutable_sized_and_picklable(d):
    assert len(d) == len(list(d)) == 5
    assert_same(evaluate_members(pickle.loads(pickle.dumps(d)), Y), evaluate_members(d, Y))
    with pytest.raises(AttributeError, match="immutable"):
        d.anything = 1
    with pytest.raises(ValueError, match="read-only"):
        jax.tree.leaves(d)[0][0] = 1
    with pytest.raises(TypeError, match="no rows"):
        len(d[0])
    with pytest.raises(IndexError):
        d[0, 0]


@pytest.mark.parametrize("kind", ["nig", "normal_draws"])
@pytest.mark.parametrize("scale", [100, -0.01])
def test_rescaling_is_a_change_of_units(kind, scale):
    d = FAMILIES[kind]
    transformed, y = d.rescaled(5, scale), 5 + scale * Y
    assert_allclose(transformed.mean, 5 + scale * d.mean)
    assert_allclose(transformed.epistemic_variance, scale**2 * d.epistemic_variance)
    assert_allclose(transformed.predictive_log_density(y), d.predictive_log_density(Y) - np.log(abs(scale)))
    assert_allclose(transformed.crps(y), abs(scale) * d.crps(Y), 1e-6)


def test_importing_loads_no_heavy_library_and_starts_no_backend():
    script = """
import sys, jax, hierarchy
hierarchy.DirichletCategorical([3, 2]).kl_to_uniform
assert not {"numpyro", "pandas", "matplotlib", "scipy.stats", "comparisons"} & sys.modules.keys()
jax.config.update("jax_num_cpu_devices", 3)  # refused once JAX has run anything
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_public_name_is_documented():
    assert all(getattr(hierarchy, name).__doc__ for name in hierarchy.__all__)


def test_epistemic_quantiles_and_cdfs_match_scipy():
    levels, dirichlet, nig = np.array([0.025, 0.6]), FAMILIES["dirichlet"], FAMILIES["nig"]
    concentration = dirichlet.concentration[:, [2, 0]]
    beta = stats.beta(concentration, dirichlet.strength[:, None] - concentration)
    assert_allclose(dirichlet.epistemic_quantile(levels, [2, 0]), beta.ppf(levels[:, None, None]), strict=True)
    assert_allclose(dirichlet.epistemic_cdf(levels, [2, 0]), beta.cdf(levels[:, None, None]), strict=True)
    student = stats.t(2 * nig.alpha, nig.gamma, np.sqrt(nig.beta / (nig.nu * nig.alpha)))
    assert_allclose(nig.epistemic_quantile(levels), student.ppf(levels[:, None]), strict=True)
    assert_allclose(nig.epistemic_cdf(levels), student.cdf(levels[:, None]), strict=True)


@pytest.mark.parametrize(("name", "arguments"), [("categorical_draws", [[0, 1, 2]]), ("normal_draws", [])])
def test_draws_have_empirical_quantiles_and_can_be_selected(name, arguments):
    d, levels = FAMILIES[name], np.array([4, 30]) / 41
    quantiles = d.epistemic_quantile(levels, *arguments)
    assert_allclose(quantiles.reshape(2, 5, -1), np.sort(d.epistemic_draws, axis=1)[:, [3, 29]].swapaxes(0, 1))
    assert_allclose(d.epistemic_cdf(quantiles + 1e-12, *arguments).reshape(2, -1).T - [0.1, 0.75], 0)
    for index in (slice(20), [7, 3], np.arange(40) % 2 == 0):
        assert_allclose(d.select_draws(index).epistemic_draws, d.epistemic_draws[:, index])
    with pytest.raises(ValueError, match="at least one draw"):
        d.select_draws(slice(0))


def test_scores_and_parameter_columns():
    dirichlet, nig = FAMILIES["dirichlet"], FAMILIES["nig"]
    assert [d.default_score for d in FAMILIES.values()] == ["uncertainty_mass"] + ["epistemic_variance"] * 3
    assert_allclose(dirichlet.get_score("uncertainty_mass"), 3 / dirichlet.strength)
    columns = dirichlet.get_parameter_columns(list("abc"))
    assert list(columns) == ["uncertainty_mass", "concentration_a", "concentration_b", "concentration_c"]
    assert_allclose(columns["concentration_b"], dirichlet.concentration[:, 1])
    assert list(nig.get_parameter_columns(None)) == ["gamma", "nu", "alpha", "beta"]
    assert (nig.epistemic_draws, NormalInverseGamma(3, 1, 0.2, 1).center) == (None, 3)
    with pytest.raises(ValueError, match="NormalInverseGamma has no score 'mutual_information'"):
        nig.get_score("mutual_information")
    with pytest.raises(TypeError, match="no draws"):
        nig.select_draws([0])
    with pytest.raises(ValueError, match="`class_indices`"):
        dirichlet.epistemic_quantile([0.5], [3])


def test_module_imports_have_no_cycle():
    root, graph = Path(hierarchy.__file__).parents[1], {}
    for path in (root / "hierarchy").rglob("[!_]*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        imports = {node.module for node in nodes} | {f"{n.module}.{alias.name}" for n in nodes for alias in n.names}
        graph[".".join(path.relative_to(root).with_suffix("").parts)] = imports
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("hierarchy.simulation.estimates") < order.index("hierarchy.distributions.regression")
