"""Families defined through the public subclassing interface."""

import inspect
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from hierarchy import (
    ClassDistribution,
    DirichletCategorical,
    NormalDraws,
    NormalInverseGamma,
    RealDistribution,
    dirichlet_categorical,
    normal_inverse_gamma_gaussian,
    verify,
    verify_formula,
)

LEVELS = np.array([0.025, 0.3, 0.5, 0.975])
PARAMETERS = [1, -2, 4], [2, 0.5, 9], [6, 8, 30], [4, 1, 20]
NIG = NormalInverseGamma(*PARAMETERS)


class NigFormulas:
    """The required members of the NIG, as a plain mixin that uses both array libraries."""

    @property
    def mean(self):
        return self.gamma

    @property
    def epistemic_variance(self):
        return np.divide(self.aleatoric_variance, self.nu)

    @property
    def aleatoric_variance(self):
        return jnp.divide(self.beta, self.alpha - 1)

    def predictive_log_density(self, y):
        scale = jnp.sqrt(self.beta * (1 + 1 / self.nu) / self.alpha)
        return dist.StudentT(2 * self.alpha, self.gamma, scale).log_prob(y)

    def model(self):
        normal_inverse_gamma_gaussian(self.gamma, self.nu, self.alpha, self.beta)


class AnnotatedNig(NigFormulas, RealDistribution):
    gamma: jax.Array
    nu: jax.Array
    alpha: jax.Array
    beta: jax.Array


@dataclass
class DataclassNig(NigFormulas, RealDistribution):
    gamma: jax.Array
    nu: jax.Array
    alpha: jax.Array
    beta: jax.Array


@dataclass(frozen=True, slots=True)
class FrozenNig(NigFormulas, RealDistribution):
    gamma: jax.Array
    nu: jax.Array
    alpha: jax.Array
    beta: jax.Array
    name: str = "nig"


class InitNig(NigFormulas, RealDistribution):
    def __init__(self, gamma, nu, alpha, beta):
        super().__init__()
        self.gamma, self.nu, self.alpha, self.beta = jnp.asarray(gamma), nu, alpha, beta


class UserDirichlet(ClassDistribution):
    """Its formulas use NumPy, and all its members assume exactly one batch axis."""

    concentration: np.ndarray

    @property
    def mean(self):
        return self.concentration / np.sum(self.concentration, axis=1)[:, None]

    @property
    def epistemic_variance(self):
        return self.mean * (1 - self.mean) / (np.sum(self.concentration, axis=1)[:, None] + 1)

    def model(self):
        dirichlet_categorical(self.concentration[:, :])


@dataclass
class LaplaceNoise(RealDistribution):
    """Fields have the names of members, μ is constant and y is not Gaussian."""

    mean: jax.Array
    scale: jax.Array

    @property
    def epistemic_variance(self):
        return 0.0

    @property
    def aleatoric_variance(self):
        return 2 * self.scale**2

    def predictive_log_density(self, y):
        return stats.laplace.logpdf(y, self.mean, self.scale)

    def model(self):
        numpyro.deterministic("mean", self.mean)
        numpyro.deterministic("variance", self.aleatoric_variance)
        numpyro.sample("observation", dist.Laplace(self.mean, self.scale))


class NigPair(RealDistribution):
    """An equal mixture of two nested distributions."""

    def __init__(self, first, second):
        self.components = [first, second]

    @property
    def mean(self):
        return sum(component.mean for component in self.components) / 2

    @property
    def epistemic_variance(self):
        return sum(c.epistemic_variance + (c.mean - self.mean) ** 2 for c in self.components) / 2

    @property
    def aleatoric_variance(self):
        return sum(component.aleatoric_variance for component in self.components) / 2

    def predictive_log_density(self, y):
        return np.logaddexp(*(component.predictive_log_density(y) for component in self.components)) - np.log(2)

    def model(self):
        is_first = numpyro.sample("is_first", dist.Bernoulli(0.5))
        jax.tree.map(lambda *leaves: jnp.where(is_first, *leaves), *self.components).model()


parametrize_styles = pytest.mark.parametrize("family", [AnnotatedNig, DataclassNig, FrozenNig, InitNig])


def get_verdicts(distribution):
    return verify(distribution).set_index("formula")["verdict"].to_dict()


@parametrize_styles
def test_each_style_is_an_immutable_indexable_picklable_pytree(family):
    d = family(*PARAMETERS)
    assert (d.batch_shape, len(d), d[1].batch_shape, d[None].batch_shape) == ((3,), 3, (), (1, 3))
    assert family.__name__ in repr(d)
    assert list(inspect.signature(family).parameters)[:4] == ["gamma", "nu", "alpha", "beta"]
    assert_allclose(d[[2, 0]].total_variance, NIG.total_variance[[2, 0]], 1e-14)
    assert_array_equal(pickle.loads(cloudpickle.dumps(d)).total_variance, d.total_variance)
    log_density = jax.jit(jax.vmap(lambda row: row.predictive_log_density(1.0)))(d)
    assert_allclose(log_density, NIG.predictive_log_density(1), 1e-4)
    with pytest.raises(AttributeError):
        d.gamma = 0


@parametrize_styles
def test_each_style_returns_float64_numpy(family):
    d = family([1e9 + 0.25, 0, 0], *PARAMETERS[1:])
    values = d.mean, d.aleatoric_variance, d.predictive_log_density([[0], [1]]), d.get_score("total_variance")
    assert {(type(value), value.dtype) for value in values} == {(np.ndarray, np.dtype(float))}
    assert d.mean[0] == 1e9 + 0.25
    assert not jax.config.jax_enable_x64


def test_scalar_fields_are_shared_by_all_rows():
    d, expected = AnnotatedNig([0, 1], nu=2, alpha=3, beta=4.0), NormalInverseGamma([0, 1], 2, 3, 4)
    assert_allclose(d.epistemic_variance, expected.epistemic_variance, strict=True)
    assert_allclose(d[1].predictive_cdf(0), expected[1].predictive_cdf(0), 1e-6, strict=True)
    assert replace(DataclassNig(*PARAMETERS), beta=1.0).aleatoric_variance[0] == 0.2


def test_default_predictive_members_match_closed_forms_in_the_tails():
    rng = np.random.default_rng(0)
    parameters = rng.normal(size=300), *10 ** rng.uniform([[-2], [0], [-6]], [[2], [2], [6]], (3, 300))
    d, expected = AnnotatedNig(*parameters), NormalInverseGamma(*parameters)
    levels = np.array([[1e-4], [0.01], [0.5], [0.99]])
    y = expected.predictive_quantile(levels)
    assert_allclose(d.predictive_cdf(y), expected.predictive_cdf(y), 0, 1e-6)
    assert_allclose(expected.predictive_cdf(d.predictive_quantile(levels)), expected.predictive_cdf(y), 0, 1e-6)
    assert_allclose(d.crps(y), expected.crps(y), 1e-3)
    assert d[0].predictive_cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert d[0].predictive_quantile([0, 1]).tolist() == [-np.inf, np.inf]


def test_default_cdf_handles_a_kink_and_separated_modes():
    y = np.array([[-9.0], [0.1], [3], [1000.5]])
    assert_allclose(LaplaceNoise([0, 2], [2, 1]).predictive_cdf(y), stats.laplace.cdf(y, [0, 2], [2, 1]), 0, 1e-6)
    pair = NigPair(NIG, NIG.rescaled(1000, 0.1))
    assert_allclose(pair.predictive_cdf(y), sum(c.predictive_cdf(y) for c in pair.components) / 2, 0, 1e-6)


def test_default_epistemic_members_match_closed_forms():
    d = AnnotatedNig(*PARAMETERS)
    assert_allclose(NIG.epistemic_cdf(d.epistemic_quantile(LEVELS)) - LEVELS[:, None], 0, atol=0.01)
    assert_allclose(d.epistemic_cdf([-2, 1, 4]), NIG.epistemic_cdf([-2, 1, 4]), atol=0.01)


def test_class_defaults_match_the_dirichlet():
    concentration = 10 ** np.random.default_rng(0).uniform(-0.5, 4, (50, 3))
    d, expected = UserDirichlet(concentration), DirichletCategorical(concentration)
    assert d.classes == 3
    assert_allclose(d.aleatoric_variance, expected.aleatoric_variance)
    assert_allclose(d.predictive_log_density([[0], [2]]), expected.predictive_log_density([[0], [2]]))
    assert_allclose(d.expected_entropy, expected.expected_entropy, 0.01)
    assert_allclose(d.mutual_information, expected.mutual_information, 0.02)
    quantiles = d.epistemic_quantile(LEVELS, [2, 0])
    assert_allclose(expected.epistemic_cdf(quantiles, [2, 0]) - LEVELS[:, None, None], 0, atol=0.01)
    assert set(get_verdicts(UserDirichlet([[3, 2, 1]])).values()) == {"agrees"}


def test_simulated_values_do_not_depend_on_batch_or_thread():
    def evaluate_members(d):
        return np.vstack([d.epistemic_quantile(LEVELS), d.predictive_cdf(0.5), d.crps(0.5)])

    class UncompiledNig(AnnotatedNig):
        pass

    d = UncompiledNig(*np.random.default_rng(0).uniform(1.5, 4, (4, 200)))
    with ThreadPoolExecutor(4) as executor:
        parts = list(executor.map(evaluate_members, [d[:1], d[1:7], d[7:150], d[150:]]))
    assert_allclose(np.hstack(parts), evaluate_members(d), 1e-12)
    assert evaluate_members(d[:0]).shape == (6, 0)


def test_simulation_reads_changed_class_attribute():
    class Shifted(AnnotatedNig):
        offset = 0.0

        def model(self):
            normal_inverse_gamma_gaussian(self.gamma + self.offset, self.nu, self.alpha, self.beta)

    before = Shifted(*PARAMETERS).epistemic_quantile(LEVELS)
    Shifted.offset = 5.0
    assert_allclose(Shifted(*PARAMETERS).epistemic_quantile(LEVELS), before + 5)


@pytest.mark.parametrize("scale", [3.0, [-2, 0.01, 5]])
def test_default_rescaled_matches_the_nig(scale):
    d, expected = AnnotatedNig(*PARAMETERS).rescaled(1e6, scale), NIG.rescaled(1e6, scale)
    y = expected.predictive_quantile(0.9)
    for name in ("mean", "center", "epistemic_variance", "aleatoric_variance"):
        assert_allclose(d.get_score(name), expected.get_score(name), 1e-14)
    for name, tolerance in (("predictive_log_density", 1e-6), ("predictive_cdf", 1e-6), ("crps", 1e-3)):
        assert_allclose(getattr(d, name)(y), getattr(expected, name)(y), tolerance)
    assert_allclose(expected.predictive_cdf(d.predictive_quantile(0.9)), 0.9, 1e-6)
    quantiles = d.epistemic_quantile(LEVELS)
    assert_allclose(expected.epistemic_cdf(quantiles) - LEVELS[:, None], 0, atol=0.01)
    assert_allclose(d.epistemic_cdf(quantiles) - LEVELS[:, None], 0, atol=1e-3)
    assert_array_equal(pickle.loads(cloudpickle.dumps(d[1:])).mean, d.mean[1:])


@pytest.mark.parametrize(
    "d",
    [InitNig(*PARAMETERS), FrozenNig(*PARAMETERS).rescaled(3, -2), NigPair(NIG, NIG.rescaled(3, 2))],
    ids=["plain", "rescaled", "nested"],
)
def test_verify_agrees_with_correct_family(d):
    names = ["mean", "epistemic_variance", "aleatoric_variance", "total_variance", "predictive_log_density"]
    assert get_verdicts(d) == dict.fromkeys(names, "agrees")
    assert verify_formula(d, lambda draws: draws["observation"], d.mean).verdict == "agrees"


def test_verify_detects_incorrect_variance_and_density():
    class Incorrect(AnnotatedNig):
        @property
        def epistemic_variance(self):
            return self.beta / (self.nu * self.alpha)

        def predictive_log_density(self, y):
            return NormalDraws(self.gamma[..., None], (self.beta / (self.alpha - 1))[..., None]).predictive_log_density(
                y
            )

    verdicts = get_verdicts(Incorrect(*PARAMETERS))
    incorrect = {name for name, verdict in verdicts.items() if verdict == "disagrees"}
    assert incorrect == {"epistemic_variance", "total_variance", "predictive_log_density"}


def test_unnormalized_density_disagrees_and_has_no_cdf():
    class Unnormalized(AnnotatedNig):
        def predictive_log_density(self, y):
            return super().predictive_log_density(y) + 0.05

    assert get_verdicts(Unnormalized(*PARAMETERS))["predictive_log_density"] == "disagrees"
    with pytest.raises(ValueError, match=r"must integrate to 1.*got 1\.051 at row 0"):
        Unnormalized(*PARAMETERS).predictive_cdf(0)


@pytest.mark.parametrize(("factor", "expected"), [(1, "agrees"), (1.1, "disagrees")])
def test_verify_checks_each_overridden_member(factor, expected):
    def delegate(name):
        return lambda d, x: getattr(NormalInverseGamma(d.gamma, d.nu, d.alpha, factor * d.beta), name)(x)

    names = ["predictive_cdf", "predictive_quantile", "crps", "epistemic_quantile", "epistemic_cdf"]
    family = type(AnnotatedNig)("Overriding", (AnnotatedNig,), {name: delegate(name) for name in names})
    verdicts = get_verdicts(family(*PARAMETERS))
    assert [verdicts[name] for name in names] == [expected] * len(names)


def define_family(**members):
    return type(AnnotatedNig)("Mine", (AnnotatedNig,), members)(*PARAMETERS)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: type(AnnotatedNig)("Mine", (ClassDistribution,), {})(), TypeError, "'epistemic_variance', 'mean'"),
        (lambda: define_family(mean=lambda d: 0), TypeError, "Mine.mean must be a property"),
        (lambda: define_family(mean=property(len)), TypeError, "is read from its `mean`"),
        (lambda: define_family(model=RealDistribution.model).crps(0), NotImplementedError, r"define `model\(self\)`"),
        (lambda: define_family(model=lambda d: None).crps(0), ValueError, "must have a site 'mean'"),
        (lambda: define_family(model=lambda d: np.sqrt(d.nu)).crps(0), TypeError, "must use `jax.numpy`"),
        (lambda: define_family(crps=lambda d, y: y[:, None]).crps(0), ValueError, r"crps must have shape \(3,\)"),
        (lambda: AnnotatedNig([0, 1], 1, 2), TypeError, "missing a required argument: 'beta'"),
        (lambda: AnnotatedNig([0, 1], [1, 2, 3], 2, 1), ValueError, r"AnnotatedNig.nu must be the batch shape \(2,\)"),
        (lambda: AnnotatedNig([0, np.nan], 1, 2, 1), ValueError, "`gamma` must be a number"),
        (lambda: AnnotatedNig([0, 1], [1, -1], 2, 1).epistemic_quantile([0.5]), ValueError, "nan draws at row 1"),
        (lambda: jax.jit(lambda d: d.crps(0))(define_family()), TypeError, "cannot run under `jit`"),
        (lambda: AnnotatedNig.count_outputs(None), NotImplementedError, "`count_outputs.*`from_outputs"),
        (lambda: define_family().get_score("uncertainty_mass"), ValueError, "Mine has no score 'uncertainty_mass'"),
    ],
)
def test_invalid_family_raises(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_documented_family_runs_and_has_gradients():
    page = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    namespace = {"__name__": "example"}
    exec(re.search(r"## Your own family.*?```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    family = namespace["NormalNormal"]
    outputs = jnp.zeros((2, family.count_outputs(None)))
    gradient = jax.jit(jax.grad(lambda x: family.from_outputs(x).predictive_log_density(1.0).sum()))(outputs)
    assert_allclose(gradient[:, 0], 1 / (2 * np.log(2) ** 2), 1e-5)


def test_locally_defined_family_can_be_constructed_in_another_process():
    class Local(ClassDistribution):
        mean: np.ndarray
        strength: np.ndarray

        @property
        def epistemic_variance(self):
            return self.mean * (1 - self.mean) / jnp.add(self.strength, 1)[..., None]

    class Derived(Local):
        pass

    script = "import pickle, sys; d = pickle.load(sys.stdin.buffer); print(type(d)(d.mean, [5])[0].epistemic_variance)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=cloudpickle.dumps(Derived([[0.6, 0.4]], [1]))
    )
    assert output.strip() == b"[0.04 0.04]"
