"""Both hierarchies as NumPyro models. They use no closed form, so they are an independent check of the closed forms.

Omit the data to simulate, and pass it to condition.
"""

import threading
from collections.abc import Callable

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from hierarchy.numerics.arrays import Array

HANDLER_LOCK = threading.RLock()
"""NumPyro's handler stack is shared by all threads. Hold this lock while a model runs or is traced."""


def dirichlet_categorical(concentration: Array, label: Array | None = None) -> None:
    """Sites ``probs`` and ``label``. Any number of labels may be observed, all from the one ``probs``."""
    probs = numpyro.sample("probs", dist.Dirichlet(jnp.asarray(concentration, dtype=float)))
    numpyro.sample("label", dist.Categorical(probs), obs=_convert_observations(label))


def normal_inverse_gamma_gaussian(
    gamma: Array, nu: Array, alpha: Array, beta: Array, observation: Array | None = None
) -> None:
    """Sites ``variance``, ``mean`` and ``observation``. Any number of observations may be given."""
    variance = numpyro.sample("variance", dist.InverseGamma(alpha, beta))  # NumPyro's rate is the scale β
    mean = numpyro.sample("mean", dist.Normal(gamma, jnp.sqrt(variance / nu)))
    numpyro.sample("observation", dist.Normal(mean, jnp.sqrt(variance)), obs=_convert_observations(observation))


def run_affine_model(model: Callable[[], None], shift: Array, scale: Array) -> None:
    """Run a regression ``model`` under the prefix ``base/``, and record its sites for shift + scale·y."""
    with numpyro.handlers.scope(prefix="base"), numpyro.handlers.trace() as trace:
        model()
    for name, offset, factor in (("variance", 0, scale**2), ("mean", shift, scale), ("observation", shift, scale)):
        if message := trace.get(f"base/{name}"):
            numpyro.deterministic(name, offset + factor * message["value"])


def _convert_observations(data: Array | None) -> Array | None:
    return None if data is None else jnp.asarray(data)
