"""Detection of a prior that is too tight, and tuning of ``prior_scale``."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm, zscore

from comparisons import SIMULATORS, BayesianClassifier
from comparisons.data.rows import EncodedDataset
from comparisons.inference.mcmc.run import SamplingConfig
from comparisons.inference.posterior import sample_posterior, tune_prior_scale
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.likelihoods import Gaussian
from comparisons.models.networks import MultilayerPerceptron


@pytest.mark.parametrize("weight_scale", [0.2, 4])
def test_evidence_slope_matches_exact_marginal_likelihood(rng, weight_scale):
    x = rng.normal(size=(12, 2)).astype(np.float32)
    y = (x @ [weight_scale, -weight_scale] + rng.normal(size=12)).astype(np.float32)
    low, high = (
        multivariate_normal(cov=scale**2 * x.astype(float) @ x.T / 2 + 1 + np.eye(12)).logpdf(y)
        for scale in np.exp([-1e-4, 1e-4])
    )
    model = BayesianNetwork(
        MultilayerPerceptron(2, (), 2, "tanh", constant_output_count=1), Gaussian(), 1.0, "fan_in", 1.0
    )
    actual = sample_posterior(
        model, EncodedDataset(x, y, np.ones(12)), rng, SamplingConfig(target_ess=4000), "langevin"
    )
    assert actual.evidence_slope == pytest.approx((high - low) / 2e-4, abs=0.2, rel=0.02)
    assert actual.posterior.prior_is_tight == (weight_scale > 1)


@pytest.mark.parametrize("weight_scale", [1.5, 2.8])
def test_tuned_prior_scale_maximizes_exact_marginal_likelihood(rng, weight_scale):
    x, weights = zscore(rng.normal(size=(200, 40))), zscore(rng.normal(size=40)) * weight_scale / 40**0.5
    y = x @ weights + rng.normal(0, 0.5, 200)
    scales = np.geomspace(1, 4, 100)
    variances, axes = np.linalg.eigh(x @ x.T / 40)  # the bias adds to one axis, which does not depend on the scale
    evidence = norm.logpdf(y @ axes, scale=np.sqrt(scales[:, None] ** 2 * variances + 0.25)).sum(axis=1)
    model = BayesianNetwork(MultilayerPerceptron(40, (), 2, "tanh", constant_output_count=1), Gaussian(), noise=0.5)
    rows = EncodedDataset(x.astype(np.float32), y.astype(np.float32), np.ones(200))
    actual = tune_prior_scale(model, rows, rng, SamplingConfig(target_ess=100), "langevin")
    assert actual.model.scale == pytest.approx(scales[np.argmax(evidence)], rel=0.05)
    assert not actual.prior_is_tight


def test_auto_prior_scale_increases_only_if_prior_is_tight(rng):
    simulator = SIMULATORS["gap"]
    x, y = simulator(300, rng)
    fixed, tuned = (BayesianClassifier(prior_scale=scale, random_state=0).fit(x, y) for scale in (1.0, "auto"))
    assert (fixed.prior_is_tight_, fixed.prior_scale_, tuned.prior_scale_ > 1) == (True, 1, True)
    fixed_error, tuned_error = (np.mean((model.predict_proba(x) - simulator.truth(x)) ** 2) for model in (fixed, tuned))
    assert tuned_error < fixed_error
    assert BayesianClassifier(prior_scale="auto", random_state=0).fit(x, rng.permutation(y)).prior_scale_ == 1
