"""Sampling the Bayesian network's posterior, and widening a prior that the training rows show to be too tight.

A tight prior mixes quickly, but where the truth is less smooth than it expects, the posterior is both biased and
overconfident. The sds are therefore doubled for as long as the marginal likelihood rises and the chains still mix
cheaply. They are never narrowed: on noisy rows that would shrink the epistemic sd to 0.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from comparisons.data.rows import EncodedDataset
from comparisons.errors import validate_choice
from comparisons.inference.mcmc.chain import Sampler
from comparisons.inference.mcmc.langevin import LangevinConfig, LangevinSampler
from comparisons.inference.mcmc.network_density import CHUNK_ROWS, NetworkDensity
from comparisons.inference.mcmc.nuts import NutsConfig, NutsSampler, NutsStart
from comparisons.inference.mcmc.run import SamplingConfig, run_chains
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.networks import Architecture
from comparisons.models.posteriors import NetworkPosterior
from comparisons.models.wide_network import WideLayer, WideNetwork, expand_features
from comparisons.runtime.threads import single_threaded_blas

_LANGEVIN_CONFIGS = {
    "fan_in": LangevinConfig(0.5),
    "learned": LangevinConfig(1.0),
    "hierarchical": LangevinConfig(0.5, max_step_fraction=0.45, max_extra_warmup_count=10),
}
"""Directions that only the prior constrains have the frequency 1, and are the slowest to mix. Less friction
carries a chain further along them. Learned scales make funnels that cause energy errors, so they get more.
Whitened coordinates depend on the noise sd, so their curvature varies, most of all while that sd converges."""

_DISCARDED_FRACTION = {
    "fan_in": 0.125,
    "hierarchical": 0.125,
    "learned": 0.25,
}  # of the run; learned scales take longer to converge
_NUTS_WARMUP_COUNT = 100
_WIDE_COST_FACTOR = 5  # its basis functions are read from memory, and a run that will mix needs few gradients
_WARMUP_ROUND_BUDGET = 1500  # gradients of the whole budget, for each extra round of warm-up
_MONITORED_ROW_COUNT, _DISTANT_ROW_COUNT = 24, 8
_MIN_EVIDENCE_SLOPE = 6  # nats

_MAX_PRIOR_SCALE = 4.0
_GRADIENT_RATIO_RANGE = 1.5, 4  # by which a doubling may multiply the gradient count
_WIDENING_COST_BUDGET = 1e11  # for all wider runs together: about five seconds for each chain
_MIN_PEAK_DISTANCE = 1.1  # a peak within this factor of a scale that was sampled needs no run of its own


class SamplingResult(NamedTuple):
    posterior: NetworkPosterior
    diagnostics: ConvergenceDiagnostics
    evidence_slope: float  # of the log marginal likelihood, against the log of the prior's scale
    gradient_cost: int


def _estimate_gradient_cost(network: Architecture, row_count: int) -> int:
    padded_count = (math.ceil(row_count / CHUNK_ROWS) + 1) * CHUNK_ROWS
    cost = padded_count * (network.parameter_count + 20 * sum(network.hidden_widths) + 200)
    return cost * _WIDE_COST_FACTOR if isinstance(network, WideNetwork) else cost


def build_sampler(name: str, density: NetworkDensity, rows: EncodedDataset, budget: int) -> Sampler[Any]:
    """NUTS takes its start and its coordinates from a Langevin warm-up. Neither changes what it converges to."""
    validate_choice("sampler", name, ("langevin", "nuts"))
    config = _LANGEVIN_CONFIGS[density.model.prior]
    config = config._replace(max_extra_warmup_count=min(config.max_extra_warmup_count, budget // _WARMUP_ROUND_BUDGET))
    langevin = LangevinSampler(density, partial(density.find_start, rows), config)

    def warm_up(rng: np.random.Generator) -> NutsStart:
        state = langevin.initialize(rng)
        return NutsStart(state.coordinates, state.position, state.step_size, state.gradient_count)

    return langevin if name == "langevin" else NutsSampler(density, warm_up, NutsConfig(_NUTS_WARMUP_COUNT))


@single_threaded_blas
def sample_posterior(
    model: BayesianNetwork,
    rows: EncodedDataset,
    rng: np.random.Generator,
    config: SamplingConfig,
    sampler: str,
    wide_layer: WideLayer | None = None,
) -> SamplingResult:
    rows = rows.deduplicate()
    monitored = rows.features[rng.integers(rows.size, size=_MONITORED_ROW_COUNT)]
    rows = rows._replace(features=expand_features(wide_layer, rows.features))
    density, gradient_cost = NetworkDensity.from_rows(model, rows), _estimate_gradient_cost(model.network, rows.size)
    monitored = np.vstack([monitored, 3 * monitored[:_DISTANT_ROW_COUNT]])
    build_posterior = partial(NetworkPosterior, model=model, likelihood=model.likelihood, wide_layer=wide_layer)
    draws, diagnostics = run_chains(
        build_sampler(sampler, density, rows, config.compute_budget(gradient_cost)),
        lambda parameters: build_posterior(parameters=parameters).compute_monitored_predictions(monitored),
        rng,
        config,
        gradient_cost=gradient_cost,
        discarded_fraction=_DISCARDED_FRACTION[model.prior],
    )
    # By Fisher's identity, the slope is how far the squares of the scaled latents exceed what the prior expects.
    excess = np.sum(draws.latents[:, density.is_scaled] ** 2 - 1, axis=1, dtype=np.float64)
    is_tight = wide_layer is None and bool(
        excess.mean() > max(_MIN_EVIDENCE_SLOPE, 3 * excess.std() / diagnostics.median_ess**0.5)
    )
    posterior = build_posterior(parameters=draws.parameters, diagnostics=diagnostics, prior_is_tight=is_tight)
    return SamplingResult(posterior, diagnostics, float(excess.mean()), gradient_cost)


def tune_prior_scale(
    model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator, config: SamplingConfig, sampler: str
) -> NetworkPosterior:
    """Sample ``model``, and then under wider priors. The wider runs share one ``max_steps``."""
    current = sample_posterior(model, rows, rng, config, sampler)
    remaining_steps = config.max_steps or _WIDENING_COST_BUDGET / current.gradient_cost

    def sample_wider(factor: float) -> SamplingResult | None:
        """Return the posterior under sds that much wider, if it mixes within the remaining steps."""
        nonlocal remaining_steps
        min_steps, max_steps = (ratio * current.diagnostics.gradients for ratio in _GRADIENT_RATIO_RANGE)
        if current.diagnostics.out_of_steps or min_steps > remaining_steps:
            return None
        limited = replace(config, max_steps=math.ceil(min(max_steps, remaining_steps)))
        result = sample_posterior(
            replace(model, scale=factor * current.posterior.model.scale), rows, rng, limited, sampler
        )
        remaining_steps -= result.diagnostics.gradients
        return None if result.diagnostics.out_of_steps else result

    while current.posterior.prior_is_tight and current.posterior.model.scale < _MAX_PRIOR_SCALE:
        if (doubled := sample_wider(2)) is None:
            break
        if doubled.evidence_slope < 0:
            # The peak lies between. To take either end would let the seed decide a tie, and so a verdict.
            peak = _interpolate_peak(current.evidence_slope, doubled.evidence_slope)
            between = sample_wider(peak) if _MIN_PEAK_DISTANCE < peak < 2 / _MIN_PEAK_DISTANCE else None
            return replace((between or (doubled if peak**2 > 2 else current)).posterior, prior_is_tight=False)
        current = doubled
    return current.posterior


def _interpolate_peak(slope: float, doubled_slope: float) -> float:
    """Return the factor at which the slope is 0. For constrained weights, it is linear in the prior's precision."""
    return round(float(np.interp(0, [doubled_slope, slope], [1 / 4, 1])) ** -0.5, 2)
