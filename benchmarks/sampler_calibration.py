"""Simulation-based calibration of the default sampler, on predictions (Talts et al. 2018).

    python benchmarks/sampler_calibration.py [--runs 100] [--prior hierarchical] [--nuts]

Draw a network from the prior and data from that network. If the sampler is right, the true prediction's rank
among the posterior's is uniform. The model is sampled directly, since rescaling the target would change it.
"""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import problems
from numpyro.infer import MCMC, NUTS
from scipy.stats import kstest

from comparisons import ConvergenceDiagnostics
from comparisons.data.rows import EncodedDataset
from comparisons.inference.hierarchical_prior import resolve_prior
from comparisons.inference.mcmc.run import SamplingConfig
from comparisons.inference.posterior import sample_posterior
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.forward import compute_outputs
from comparisons.models.likelihoods import Gaussian, Softmax, StudentT
from comparisons.models.networks import MultilayerPerceptron
from comparisons.models.wide_network import expand_features

ROW_COUNT, INPUT_COUNT = 100, 3
QUERY = np.array([[0.5, -0.5, 0.5], [3, 3, -3]], np.float32)


def simulate_rows(model, wide_layer, rng):
    """Return a draw of the prior, and rows from it."""
    truth = model.compute_parameter_draws(model.sample_prior_latents(rng, 1))
    features = rng.standard_normal((ROW_COUNT, INPUT_COUNT), np.float32)
    outputs = compute_outputs(model.network, truth, expand_features(wide_layer, features))[:, 0]
    targets = model.likelihood.build_observation(outputs.T).sample(jax.random.key(rng.integers(2**31)))
    return truth, EncodedDataset(features, np.asarray(targets), np.ones(ROW_COUNT))


def build_model(likelihood, prior):
    """The hierarchical prior's scales are set from one pilot table, and then held."""
    network = MultilayerPerceptron(
        INPUT_COUNT, (50,), likelihood.output_count, "tanh", likelihood.constant_output_count
    )
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROW_COUNT, INPUT_COUNT), np.float32)
    y = np.sin(2 * x[:, 0]) + 0.7 * abs(x[:, 1]) - 0.5 + 0.4 * rng.standard_normal(ROW_COUNT, np.float32)
    pilot = EncodedDataset(x, (y > 0).astype(np.int32) if isinstance(likelihood, Softmax) else y, np.ones(ROW_COUNT))
    return *resolve_prior(BayesianNetwork(network, likelihood, prior=prior), pilot), pilot


def predict_quantities(model, wide_layer, draws, features):
    outputs = compute_outputs(model.network, draws, expand_features(wide_layer, features))
    return np.diff(outputs) if isinstance(model.likelihood, Softmax) else outputs


def sample_default(model, wide_layer, rows, rng, target_ess):
    return sample_posterior(model, rows, rng, SamplingConfig(target_ess=target_ess), "langevin", wide_layer).posterior


def simulate_ranks(model, wide_layer, rng):
    truth, rows = simulate_rows(model, wide_layer, rng)
    draws = sample_default(model, wide_layer, rows, rng, 100).parameters
    sampled, true = (predict_quantities(model, wide_layer, each, QUERY) for each in (draws, truth))
    return (sampled < true).mean(axis=1).T.ravel()


def compare_with_nuts(model, wide_layer, rows):
    """Stock NUTS moves the model's own latents, and so shares neither the integrator nor the coordinates."""
    mcmc = MCMC(
        NUTS(model, target_accept_prob=0.9),
        num_warmup=500,
        num_samples=1500,
        num_chains=2,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), expand_features(wide_layer, rows.features).T, rows.targets)
    rng = np.random.default_rng(1)
    query = rng.standard_normal((100, INPUT_COUNT), np.float32) * np.float32(np.repeat([[1], [3]], 50, axis=0))
    actual, expected = (
        predict_quantities(model, wide_layer, draws, query)
        for draws in (
            sample_default(model, wide_layer, rows, rng, 2000).parameters,
            model.compute_parameter_draws(mcmc.get_samples()),
        )
    )
    errors, ratios = (actual.mean(1) - expected.mean(1)) / expected.std(1), actual.std(1) / expected.std(1)
    return {
        "mean_error_in_sds": np.sqrt(np.mean(errors**2)),
        "median_sd_ratio": np.median(ratios),
        "min_sd_ratio": ratios.min(),
        "max_sd_ratio": ratios.max(),
        "nuts_r_hat": ConvergenceDiagnostics.from_predictions(expected, 2).worst_r_hat,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--prior", default="fan_in", choices=["hierarchical", "fan_in"])
    parser.add_argument("--nuts", action="store_true", help="compare with stock NUTS on the pilot table instead")
    options, ranks, comparisons = parser.parse_args(), {}, {}
    for likelihood, outputs in [
        (Gaussian(), ["μ", "log σ"]),
        (Softmax(2), ["log odds"]),
        (StudentT(), ["μ", "log σ", "ν"]),
    ]:
        (model, wide_layer, pilot), name = build_model(likelihood, options.prior), type(likelihood).__name__
        if options.nuts:
            comparisons[name] = compare_with_nuts(model, wide_layer, pilot)
            continue
        table = np.array(
            [simulate_ranks(model, wide_layer, np.random.default_rng(seed)) for seed in range(options.runs)]
        )
        ranks |= zip(
            (f"{name}: {output}, {region}" for output in outputs for region in ("near", "far")), table.T, strict=True
        )
    if options.nuts:
        problems.print_table("Against NUTS", pd.DataFrame(comparisons).T)
    else:
        table = pd.DataFrame(ranks)
        summary = {
            "ks_p": table.apply(lambda r: kstest(r, "uniform").pvalue),
            "in_90": (abs(table - 0.5) < 0.45).mean(),
        }
        problems.print_table(f"{options.runs} runs", pd.DataFrame(summary))
        table.hist(bins=np.linspace(0, 1, 11), layout=(4, 3), figsize=(10, 9), grid=False)
        problems.save_figure(plt.gcf(), "sampler_calibration")
