"""A user's output family trains as a head, and works in every study."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import comparisons as c
from hierarchy import DirichletMixture, NormalDraws, RealDistribution, verify


class NormalMean(RealDistribution):
    """μ ~ Normal(location, epistemic_sd²), and y ~ Normal(μ, noise_sd²)."""

    location: jax.Array
    epistemic_sd: jax.Array
    noise_sd: jax.Array

    @property
    def mean(self):
        return self.location

    @property
    def epistemic_variance(self):
        return self.epistemic_sd**2

    @property
    def aleatoric_variance(self):
        return self.noise_sd**2

    def predictive_log_density(self, y):
        return jax.scipy.stats.norm.logpdf(y, self.location, jnp.hypot(self.epistemic_sd, self.noise_sd))

    def model(self):
        mean = numpyro.sample("mean", dist.Normal(self.location, self.epistemic_sd))
        numpyro.deterministic("variance", self.noise_sd**2)
        numpyro.sample("observation", dist.Normal(mean, self.noise_sd))

    @classmethod
    def count_outputs(cls, class_count):
        return 3

    @classmethod
    def from_outputs(cls, outputs):
        return cls(outputs[..., 0], jnp.exp(outputs[..., 1]), jnp.exp(outputs[..., 2]))


@pytest.mark.parametrize(
    ("estimator", "target"),
    [(c.EvidentialClassifier(family=DirichletMixture), "default"), (c.EvidentialRegressor(family=NormalMean), "loss")],
    ids=["classes", "numbers"],
)
def test_family_trains_as_a_head_in_compare_and_sweep(loans, tmp_path, estimator, target):
    table = loans[["income", "debt", "region", target]]
    result = c.compare(table, target, methods={"mine": estimator, "refits": "refits", "linear": "linear"})
    nll = result.scores.set_index("method")["nll"]
    assert nll["mine"] < nll["linear"] + 0.15
    assert len(result.verdicts.query("method == 'mine'")) == 5
    assert "mine" in set(result.tables["row_density"]["method"])
    assert "family of your own" in c.load_result(result.save(tmp_path).parent).summary["unsaved_models"]["mine"]
    outputs = result.models["mine"].predict_distribution(table.drop(columns=target)[:2])
    assert "disagrees" not in set(verify(outputs)["verdict"])
    verdicts = c.sweep(table, target, method=estimator, seeds=3, sizes=[80, 240]).verdicts
    assert verdicts["claim"].tolist() == ["matches_reference", "shrinks_with_data"]


def test_audit_of_a_family_equals_that_of_the_same_gaussian(loans, rng):
    location, sd = loans["loss"].to_numpy() + rng.normal(0, 5, 300), rng.uniform(1, 4, 300)
    actual = c.audit(loans, "loss", distribution=NormalMean(location, sd, np.full(300, 4.0))).scores
    expected = c.audit(loans, "loss", distribution=NormalDraws(location[:, None], (sd**2 + 16)[:, None])).scores
    columns = ["nll", "rmse", "crps", "coverage_95"]
    assert_allclose(actual[columns], expected[columns], 2e-3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"family": NormalMean}, "subclass of ClassDistribution"),
        ({"family": DirichletMixture, "penalty": "masked_kl"}, "`penalty` must be one of"),
    ],
)
def test_family_with_terms_of_another_is_refused(loans, parameters, message):
    with pytest.raises(c.InputError, match=message):
        c.EvidentialClassifier(**parameters).fit(loans[["debt"]], loans["default"])


def test_distribution_in_another_row_order_stops_the_audit(loans):
    distribution = NormalMean(loans["loss"].to_numpy(), np.ones(300), np.ones(300))
    with pytest.raises(c.InputError, match="order of the table's index"):
        c.audit(loans.sample(frac=1, random_state=0), "loss", distribution=distribution)


def test_family_with_another_class_count_is_refused(loans):
    class TwoClassMixture(DirichletMixture):
        @classmethod
        def count_outputs(cls, class_count):
            return super().count_outputs(2)

    with pytest.raises(c.InputError, match="has 3 classes"):
        c.EvidentialClassifier(family=TwoClassMixture).fit(loans[["debt"]], np.arange(300) % 3)
