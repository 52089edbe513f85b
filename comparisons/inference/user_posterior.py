"""Sampling a user's NumPyro model with NUTS, under the stopping rule and diagnostics of the built-in posterior."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_median
from numpyro.infer.util import constrain_fn, potential_energy
from scipy.stats import norm

from comparisons.data.resampling import get_thinning_slice
from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError
from comparisons.inference.mcmc.chain import Point, select_draws, unflatten_latents
from comparisons.inference.mcmc.nuts import NutsConfig, NutsSampler, NutsStart
from comparisons.inference.mcmc.run import SamplingConfig, run_chains
from comparisons.models.likelihoods import Softmax
from comparisons.models.networks import Parameters
from comparisons.models.user_model import (
    Trace,
    UserModel,
    UserPosterior,
    WeightRows,
    is_latent,
    is_row_observation,
    run_user_code,
)
from comparisons.runtime.compilation import jit_compile
from comparisons.runtime.programs import iterate_equations
from hierarchy.models import HANDLER_LOCK
from hierarchy.numerics.arrays import Array

_WARMUP_COUNT = 600
_SCALING_ROUND_COUNT, _SCALING_DRAW_COUNT = 4, 30
_INITIAL_STEP_SIZE = 0.1
_MAX_DENSE_DIMENSION = 100
_MAX_START_ATTEMPTS = 50
_MONITORED_ROW_COUNT, _CHECKED_ROW_COUNT = 32, 256
_MAX_MEDIAN_ERROR = 3  # in predictive sds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _UserDensity:
    """The position is the latent sites, unconstrained, flattened in the order of ``shapes``, and scaled."""

    model: UserModel
    features: Array
    targets: Array
    weights: Array
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    def evaluate(self, coordinates: Array, position: Array) -> Point:
        """``coordinates`` is the scale of each latent."""
        function, arguments = handlers.seed(self.model.run, 0), (self.features, self.targets)

        def compute_potential(latents: Array) -> Array:
            return potential_energy(
                WeightRows(function, self.weights), arguments, {}, unflatten_latents(latents, dict(self.shapes))
            )

        with HANDLER_LOCK:
            potential, gradient = jax.value_and_grad(compute_potential)(latents := position * coordinates)
            parameters = constrain_fn(function, arguments, {}, unflatten_latents(latents, dict(self.shapes)))
        return Point(potential, gradient * coordinates, latents, parameters)


def _trace_initial_values(model: UserModel, key: Array, features: Array, targets: Array) -> Trace:
    with HANDLER_LOCK:
        function = handlers.substitute(handlers.seed(model.run, key), substitute_fn=init_to_median())
        return handlers.trace(function).get_trace(features, targets)


def _initialize_latents(model: UserModel, key: Array, features: Array, targets: Array) -> Parameters:
    """Return unconstrained values near the prior's medians, having checked that NUTS can sample the model."""
    trace = _trace_initial_values(model, key, features, targets)
    for name, site in trace.items():
        prefix = f"{name.partition('$')[0]}/"  # NumPyro's random modules keep their initial values in a param site
        if (site["type"] == "param" and not any(other.startswith(prefix) for other in trace)) or (
            is_latent(site) and site["fn"].support.is_discrete
        ):
            raise InputError(f"The site {name!r} of `model` must be observed, or continuous with a prior.")
    observed = [(name, site["fn"]) for name, site in trace.items() if is_row_observation(site, len(targets))]
    if len(observed) != 1:
        raise InputError("`model` must observe `target`, with one value for each row, at exactly one sample site.")
    [(name, likelihood)] = observed
    if (shape := likelihood.shape()) not in [(), (1,), targets.shape]:
        raise InputError(f"The site {name!r} of `model` observes shape {targets.shape}, but has shape {shape}.")
    latents = {
        name: biject_to(site["fn"].support).inv(site["value"]) for name, site in trace.items() if is_latent(site)
    }
    if not latents:
        raise InputError("`model` has no latent sample site.")
    return latents


@jit_compile
def _propose_start(density: _UserDensity, seed: Array) -> Point:
    latents = _initialize_latents(density.model, jax.random.key(seed), density.features, density.targets)
    return density.evaluate(1.0, jnp.concatenate([jnp.ravel(latents[name]) for name, _ in density.shapes]))


def _find_start(density: _UserDensity, rng: np.random.Generator) -> Point:
    for _ in range(_MAX_START_ATTEMPTS):
        point = jax.device_get(_propose_start(density, rng.integers(2**31)))
        if np.isfinite(point.potential) and np.isfinite(point.gradient).all():
            return point
    raise InputError(
        f"The log density of `model` is not finite at any of {_MAX_START_ATTEMPTS} draws near its prior's medians."
    )


def _find_scaled_start(density: _UserDensity, config: NutsConfig, rng: np.random.Generator) -> NutsStart:
    """Bring every latent's posterior sd near 1, since NUTS's own adaptation fails where it is far smaller.

    In the user's units it often is. For a Gaussian, the sd is √(sd of the draws / sd of their gradients), however
    little the chain has moved.
    """
    point = _find_start(density, rng)
    start = NutsStart(np.ones_like(point.latents), point.latents, _INITIAL_STEP_SIZE)
    sampler = NutsSampler(density, lambda _: start, config)
    for _ in range(_SCALING_ROUND_COUNT):
        state, draws = sampler.advance(sampler.build_state(start, rng), rng, _SCALING_DRAW_COUNT, 1)
        recent = select_draws(draws, slice(_SCALING_DRAW_COUNT // 2, None))
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = np.sqrt(recent.latents.std(axis=0) / (recent.gradient / start.coordinates).std(axis=0))
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, start.coordinates)
        start = NutsStart(scale, draws.latents[-1] / scale, _INITIAL_STEP_SIZE, state.gradient_count)
    return start


def _infer_latent_shapes(model: UserModel, rows: EncodedDataset) -> dict[str, tuple[int, ...]]:
    latents = jax.eval_shape(partial(_initialize_latents, model), jax.random.key(0), rows.features, rows.targets)
    return {name: value.shape for name, value in latents.items()}


def _validate_predictions(posterior: UserPosterior, features: np.ndarray) -> None:
    """Rows are predicted in blocks, so a statistic of the features, such as their mean, would change the model."""
    outputs, alone = posterior.compute_outputs(features), posterior.compute_outputs(features[:1])
    if not np.allclose(outputs[:1], alone, equal_nan=True):
        raise InputError(
            "The prediction of `model` for a row depends on the other rows. To standardise, use fixed constants."
        )
    if isinstance(posterior.likelihood, Softmax) and not np.allclose(np.exp(outputs).sum(axis=-1), 1, atol=1e-4):
        raise InputError("The site 'probs' of `model` must hold probabilities that sum to 1 over the classes.")
    if not np.isfinite(outputs).all():
        raise InputError("The site 'mean' of `model` must be finite, and 'noise_sd' positive.")


def fit_user_model(
    model: UserModel, rows: EncodedDataset, rng: np.random.Generator, config: SamplingConfig
) -> UserPosterior:
    """``rows`` are in the user's units, as float64."""
    example = rows.take(rng.integers(rows.size, size=_MONITORED_ROW_COUNT + (rows.size == _MONITORED_ROW_COUNT)))
    build_posterior: Any = partial(UserPosterior, model=model, likelihood=model.likelihood, example=example)
    with run_user_code():
        shapes, other_shapes = _infer_latent_shapes(model, rows), _infer_latent_shapes(model, example)
        if varying := [name for name in shapes if shapes[name] != other_shapes.get(name)]:
            raise InputError(
                f"The site {varying[0]!r} of `model` has a value for each training row, so it cannot predict new rows."
            )
        density = jax.device_put(_UserDensity(model, *rows.arrays, tuple(shapes.items())))
        initial = {name: value[None] for name, value in _find_start(density, rng).parameters.items()}
        _validate_predictions(build_posterior(parameters=initial), example.features)
        dimension = sum(map(math.prod, shapes.values()))
        nuts = NutsConfig(_WARMUP_COUNT, adapts_mass=True, has_dense_mass=dimension <= _MAX_DENSE_DIMENSION)
        draws, diagnostics = run_chains(
            NutsSampler(density, partial(_find_scaled_start, density, nuts), nuts),
            lambda parameters: build_posterior(parameters=parameters).compute_monitored_predictions(example.features),
            rng,
            config,
            gradient_cost=rows.size * (dimension + 200),
            discarded_fraction=0,
        )
        posterior = build_posterior(parameters=draws.parameters, diagnostics=diagnostics)
        return replace(
            posterior,
            indexes_columns=_indexes_columns(model, initial, example),
            approximation=_check_likelihood(posterior, rows),
        )


def _indexes_columns(model: UserModel, draws: Parameters, rows: EncodedDataset) -> bool:
    parameters, shape = {name: values[0] for name, values in draws.items()}, rows.features.shape
    return any(
        equation.primitive.name in ("slice", "dynamic_slice", "gather", "split")
        and equation.invars[0].aval.shape in (shape, shape[::-1])
        for equation in iterate_equations(jax.make_jaxpr(model.__call__)(parameters, rows.features.T))
    )


def _check_likelihood(posterior: UserPosterior, rows: EncodedDataset) -> str | None:
    """Return a sentence if the likelihood is not the Gaussian that is predicted. Refuse one that is far from it."""
    if isinstance(posterior.likelihood, Softmax):
        return None
    rows = rows.take(get_thinning_slice(rows.size, _CHECKED_ROW_COUNT))
    draws: Any = posterior.predict(rows.features)
    expected = norm.logpdf(rows.targets[:, None], draws.mu, draws.variance**0.5).T
    actual = posterior.simulate_checks(rows, {}).log_likelihood
    if np.allclose(actual, expected if actual.ndim == 2 else expected.sum(axis=1), 1e-6, 1e-6):
        return None
    errors = abs(rows.targets - draws.mean) / draws.total_variance**0.5
    if np.median(errors) > _MAX_MEDIAN_ERROR or abs(np.median(rows.targets - draws.mean)) > rows.targets.std():
        raise InputError(
            "The sites 'mean' and 'noise_sd' of `model` must be in the target's units, but they do not describe the "
            "training targets. For a model of a transformed target, transform the column instead."
        )
    return "Its likelihood is not Normal(mean, noise_sd), but its forecasts are scored as that."
