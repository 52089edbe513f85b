"""The models and the handler that simulates them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special, stats

from hierarchy import (
    NormalInverseGamma,
    dirichlet_categorical,
    normal_inverse_gamma_gaussian,
    quasi_random,
    verify_formula,
)
from hierarchy.simulation.gamma_quantiles import log_gamma_quantile


def test_the_conditioned_nig_model_is_proportional_to_the_conjugate_posterior():
    y = np.array([0.3, 2.0, -1.0])
    p = NormalInverseGamma(1, 2, 3, 4).updated(y)
    mean, variance = np.random.default_rng(0).uniform(0.5, 3, (2, 5))

    def compute_log_joint(sites):
        return log_density(normal_inverse_gamma_gaussian, (1, 2, 3, 4, y), {}, sites)[0]

    posterior = stats.normal_inverse_gamma(p.gamma, p.nu, p.alpha, p.beta).logpdf(mean, variance)
    assert np.ptp(jax.jit(jax.vmap(compute_log_joint))({"mean": mean, "variance": variance}) - posterior) < 1e-4


def test_the_models_use_no_closed_form():
    for model in (dirichlet_categorical, normal_inverse_gamma_gaussian):
        assert not {"DirichletCategorical", "NormalInverseGamma"} & model.__globals__.keys()


def test_gamma_quantiles_are_exact_whether_tabulated_or_not():
    shape = np.array([[0.001, 0.05, 0.5, 1, 7, 300, 9e4, 2e5]])
    z = np.linspace(-4.4, 6, 501)[:, None] + np.zeros_like(shape)
    tabulated, direct = log_gamma_quantile(shape, z), log_gamma_quantile(shape + 0 * z, z)
    assert_allclose(tabulated, direct, 1e-8, 1e-8)
    representable = direct > -700
    assert_allclose(special.gammaincc(shape, np.exp(direct))[representable], special.ndtr(-z)[representable], 1e-4)


class Shifted(dist.Normal):
    def sample(self, key, sample_shape=()):
        return super().sample(key, sample_shape) + 10


def test_handler_sets_only_invertible_latent_sites():
    def model():
        numpyro.sample("known", dist.Normal(3, 1))
        numpyro.sample("subclass", Shifted(0, 1e-3))
        numpyro.sample("observed", dist.Normal(0, 1), obs=7.0)
        numpyro.sample("exceeds_point", dist.Normal(0, 1).expand([2]))

    handler = quasi_random(model, point=jnp.array([0.5, 0.5]))
    trace = handlers.trace(handlers.seed(handler, 0)).get_trace()
    assert [name for name, site in trace.items() if "log_weight" in site] == ["known"]
    assert_allclose([trace[name]["value"] for name in ("known", "subclass", "observed")], [3, 10, 7], atol=0.01)
    assert handler.used == 1


def test_every_inverse_cdf_gives_its_distributions_first_two_moments():
    cases = {
        "half_normal": (lambda: dist.HalfNormal(2.0), stats.halfnorm(0, 2)),
        "exponential": (lambda: dist.Exponential(2.0), stats.expon(0, 0.5)),
        "chi2": (lambda: dist.Chi2(3.0), stats.chi2(3)),
        "beta": (lambda: dist.Beta(2.0, 5.0).mask(True), stats.beta(2, 5)),
        "student": (lambda: dist.StudentT(20.0, 3, 2), stats.t(20, 3, 2)),
        "uniform": (lambda: dist.Uniform(1, 4), stats.uniform(1, 3)),
        "log_normal": (lambda: dist.LogNormal(0, 0.3).expand([2]).to_event(1), stats.lognorm(0.3)),
        "laplace": (lambda: dist.Laplace(3.0, 2.0), stats.laplace(3, 2)),
        "mixture": (
            lambda: dist.MixtureSameFamily(dist.Categorical(np.array([0.3, 0.7])), dist.Normal(np.array([1.0, 4]), 1)),
            stats.Mixture([stats.Normal(mu=1, sigma=1), stats.Normal(mu=4, sigma=1)], weights=[0.3, 0.7]),
        ),
        "bernoulli": (lambda: dist.Bernoulli(logits=1.0), stats.bernoulli(special.expit(1))),
        "categorical": (lambda: dist.Categorical(logits=np.zeros(3)), stats.randint(0, 3)),
        "multivariate": (
            lambda: dist.MultivariateNormal(np.ones(2), np.array([[1, 1], [1, 4.0]])),
            stats.norm(1, 2),
        ),
    }

    def model():
        for name, (implementation, _) in cases.items():
            numpyro.sample(name, implementation())

    def compute_powers(draws):
        last = np.column_stack([np.reshape(value, (len(value), -1))[:, -1] for value in draws.values()])
        return np.stack([last, last**2], axis=-1)

    claimed = [[reference.moment(1), reference.moment(2)] for _, reference in cases.values()]
    result = verify_formula(model, compute_powers, claimed)
    assert result.verdict == "agrees", result


@pytest.mark.parametrize("rows", [(), (2,), (2, 3)])
def test_each_row_is_simulated_with_its_parameters(rows):
    n = NormalInverseGamma(1 + np.arange(np.prod(rows)).reshape(rows), 2, 6, 4)
    result = verify_formula(n, lambda draws: draws["observation"], n.gamma, draws=2**14)
    assert_allclose(result.estimate, n.gamma, atol=0.005, strict=True)
