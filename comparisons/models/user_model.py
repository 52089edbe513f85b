"""A user's NumPyro model, ``function(features, target=None)``. It runs in float64, on the user's own units."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.primitives import Messenger

from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError
from comparisons.models.forward import compute_outputs
from comparisons.models.likelihoods import Likelihood, Softmax
from comparisons.models.networks import Parameters
from comparisons.models.posteriors import Posterior, PredictiveChecks
from comparisons.runtime.compilation import jit_compile
from hierarchy.models import HANDLER_LOCK
from hierarchy.numerics.arrays import Array

type Trace = dict[str, dict[str, Any]]


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def is_row_observation(site: dict[str, Any], row_count: int) -> bool:
    """Whether the site observes one value for each row. A ``numpyro.factor`` on the parameters does not."""
    return site["type"] == "sample" and site["is_observed"] and np.shape(site["value"]) == (row_count,)


class WeightRows(Messenger):
    """Multiplies each row's log likelihood by its weight."""

    def __init__(self, function: Callable[..., Any], weights: Array) -> None:
        super().__init__(function)
        self.weights = weights

    def process_message(self, message: dict[str, Any]) -> None:
        if is_row_observation(message, len(self.weights)):
            # A site that is one event over all the rows can only be weighted as a whole.
            weights = self.weights.mean() if message["fn"].event_dim else self.weights
            message["scale"] = weights * (1.0 if message["scale"] is None else message["scale"])


@contextmanager
def run_user_code() -> Iterator[None]:
    try:
        with jax.enable_x64(True):
            yield
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise InputError("`model` is compiled, so it must use jax.numpy on `features` and `target`.") from error


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class UserModel:
    """It is compared by identity, so each fit compiles the function as it is then. It is also a ``Forward``."""

    function: Callable[..., Any]
    likelihood: Likelihood

    @property
    def output_count(self) -> int:
        return self.likelihood.output_count

    def run(self, features: Array, target: Array | None) -> None:
        """The target is the parameter ``target``, or else the first later one that defaults to None, or the second."""
        _, *others = inspect.signature(self.function).parameters.values()
        names = [each.name for each in others if each.name == "target"] + [
            each.name for each in others if each.default is None
        ]
        try:
            self.function(features, **{names[0]: target}) if names else self.function(features, target)
        except (TypeError, AttributeError) as error:
            if target is not None or isinstance(error, jax.errors.JAXTypeError):
                raise
            raise InputError(f"To predict, `model` is called with no target, and it then raised: {error}") from error

    def trace(self, key: Array, values: Parameters, features: Array, target: Array | None = None) -> Trace:
        """Run the model with the latent sites at ``values``. Sites that it lacks are sampled."""
        with HANDLER_LOCK:
            model = handlers.substitute(handlers.seed(self.run, key), values)
            return handlers.trace(model).get_trace(features, target)

    def __call__(self, parameters: Parameters, features: Array) -> Array:
        """Return log probabilities, or the mean and the log noise sd, shaped (outputs, rows)."""
        row_count, trace = features.shape[1], self.trace(jax.random.key(0), parameters, features.T)
        if not isinstance(self.likelihood, Softmax):
            mean = _read_site(trace, "mean", (row_count,), ())
            noise_sd = _read_site(trace, "noise_sd", (row_count,), (), (1,))
            return jnp.stack([jnp.broadcast_to(values, (row_count,)) for values in (mean, jnp.log(noise_sd))])
        probs = _read_site(trace, "probs", (row_count, self.output_count), *[(row_count,)] * (self.output_count == 2))
        probs = jnp.stack([1 - probs, probs]) if probs.ndim == 1 else probs.T
        return jnp.log(jnp.where(probs == 0, np.finfo(float).tiny, probs))


def _read_site(trace: Trace, name: str, *shapes: tuple[int, ...]) -> Array:
    if name not in trace:
        raise InputError(
            f"`model` needs a site {name!r}, such as numpyro.deterministic({name!r}, ...); it has {', '.join(trace)}."
        )
    value = jnp.asarray(trace[name]["value"], float)
    value = value[:, 0] if value.shape == (shapes[0][0], 1) else value
    if value.shape not in shapes:
        raise InputError(
            f"For {shapes[0][0]} rows, the site {name!r} of `model` must have shape {shapes[0]}; got {value.shape}."
        )
    return value


@dataclass(frozen=True, eq=False, kw_only=True)
class UserPosterior(Posterior):
    model: UserModel
    example: EncodedDataset  # a few training rows, on which the model is run to sample its prior

    @property
    def architecture(self) -> str:
        return f"the NumPyro model {getattr(self.model.function, '__name__', type(self.model.function).__name__)}"

    def compute_outputs(self, features: np.ndarray) -> np.ndarray:
        with run_user_code():
            return compute_outputs(self.model, self.parameters, features)

    def sample_prior(self, draw_count: int) -> Parameters:
        """An improper prior cannot be sampled, and gives no draws."""
        with run_user_code():
            try:
                keys = jax.random.split(jax.random.key(0), draw_count)
                return jax.device_get(_sample_prior(self.model, keys, self.example.features, self.example.targets))
            except NotImplementedError:
                return {}

    def simulate_checks(self, rows: EncodedDataset, prior: Parameters) -> PredictiveChecks:
        """With no draws of the ``prior``, the prior predictive has none either."""
        with run_user_code():
            log_likelihood, simulated = _simulate_targets(self.model, self.parameters, rows.features, rows.targets)
            unfitted = _simulate_targets(self.model, prior, rows.features, rows.targets)[1] if prior else simulated[:0]
            return PredictiveChecks(*jax.device_get((log_likelihood, simulated, unfitted)))


@jit_compile
def _sample_prior(model: UserModel, keys: Array, features: Array, targets: Array) -> Parameters:
    def sample_latents(key: Array) -> Parameters:
        return {
            name: site["value"] for name, site in model.trace(key, {}, features, targets).items() if is_latent(site)
        }

    return jax.vmap(sample_latents)(keys)


@jit_compile
def _simulate_targets(model: UserModel, draws: Parameters, features: Array, targets: Array) -> tuple[Array, Array]:
    def simulate_draw(parameters: Parameters, key: Array) -> tuple[Array, Array]:
        trace = model.trace(key, parameters, features, targets)
        site = next(site for site in trace.values() if is_row_observation(site, len(targets)))
        distribution = site["fn"] if site["fn"].event_dim else site["fn"].expand(targets.shape)
        return distribution.log_prob(site["value"]), distribution.sample(key)

    keys = jax.random.split(jax.random.key(0), len(jax.tree.leaves(draws)[0]))
    return jax.lax.map(lambda pair: simulate_draw(*pair), (draws, keys))
