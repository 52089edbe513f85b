"""Run a model once, on one row and one point of the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from hierarchy.models import HANDLER_LOCK
from hierarchy.numerics.arrays import Array, is_traced, reshape_batch
from hierarchy.simulation.handler import quasi_random

type SiteShapes = tuple[tuple[str, tuple[int, ...]], ...]
type Messages = dict[str, dict[str, Any]]

MAX_DIMENSION_COUNT = 1024
SOBOL_BITS = 30


class Simulable(Protocol):
    """What simulation needs of a distribution, which is also a pytree with leading batch axes."""

    @property
    def batch_shape(self) -> tuple[int, ...]: ...

    @property
    def mean(self) -> Array: ...

    def __getitem__(self, rows: Any) -> Self: ...

    def model(self) -> None: ...

    def predictive_log_density(self, y: Array) -> Array: ...


def trace_model(model: Callable[[], Any], handler: quasi_random, key: Array) -> Messages:
    """Return the messages of the sample and deterministic sites, in order of execution."""
    with HANDLER_LOCK, handlers.block(), handlers.trace() as trace, handlers.seed(rng_seed=key), handler:
        model()
    return {name: message for name, message in trace.items() if message["type"] in ("sample", "deterministic")}


@dataclass(frozen=True)
class RowModel:
    """The model of a family, as a function of one row's pytree leaves. It is hashable, to key compiled programs."""

    structure: Any
    leaf_types: tuple[jax.ShapeDtypeStruct, ...]
    site_shapes: SiteShapes
    """The name and shape of each site that the model must have."""

    def trace(
        self, leaves: list[Array], build_handler: Callable[[], quasi_random], key: Array, *data: Array
    ) -> tuple[Messages, int]:
        """Return the messages of ``model(*data)`` and the number of coordinates used.

        A model that needs a batch axis, as ``self.weights[:, 0]`` does, is given one of length 1.
        """
        row = jax.tree.unflatten(self.structure, leaves)

        def trace_with_batch(batch_shape: tuple[int, ...]) -> tuple[Messages, int]:
            handler = build_handler()
            messages = trace_model(partial(reshape_batch(row, (), batch_shape).model, *data), handler, key)
            for message in messages.values():
                if batch_shape and jnp.shape(message["value"])[:1] == batch_shape:
                    message["value"] = message["value"][0]
            if not data:
                _validate_sites(type(row).__name__, messages, self.site_shapes)
            return messages, handler.used

        try:
            return trace_with_batch(())
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                f"{type(row).__name__}.model is traced by JAX, so it and the members that it reads must use "
                "`jax.numpy`, not NumPy, SciPy or `if`, on parameters and sampled values."
            ) from error
        except (IndexError, TypeError, ValueError) as error:
            try:
                return trace_with_batch((1,))
            except IndexError, TypeError, ValueError:
                raise error from None


def split_model(distribution: Simulable) -> tuple[RowModel, list[Array]]:
    """Return the model of one row, and the leaves of all rows in float64."""
    leaves, structure = jax.tree.flatten(distribution)
    if is_traced(leaves):
        name = type(distribution).__name__
        raise TypeError(f"A simulated member of {name} cannot run under `jit`, `vmap` or `grad`; override it.")
    batch_shape, ndim = distribution.batch_shape, len(distribution.batch_shape)
    leaves = [np.asarray(leaf, dtype=np.float64 if np.result_type(leaf).kind == "f" else None) for leaf in leaves]
    leaves = [np.broadcast_to(leaf, batch_shape + leaf.shape[ndim:]) for leaf in leaves]
    site_shapes: SiteShapes = ("mean", ()), ("variance", ()), ("observation", ())
    if class_shape := np.shape(distribution.mean)[ndim:]:
        site_shapes = ("probs", class_shape), ("label", ())
    leaf_types = tuple(jax.ShapeDtypeStruct(leaf.shape[ndim:], leaf.dtype) for leaf in leaves)
    return RowModel(structure, leaf_types, site_shapes), leaves


def _validate_sites(family_name: str, messages: Messages, site_shapes: SiteShapes) -> None:
    for name, expected in site_shapes:
        if name not in messages:
            raise ValueError(f"{family_name}.model must have a site {name!r}; its sites are {list(messages)}.")
        if (actual := jnp.shape(messages[name]["value"])) != expected:
            raise ValueError(
                f"Site {name!r} of {family_name}.model must have shape {expected} for one row; got {actual}."
            )
    if observed := [name for name, message in messages.items() if message.get("is_observed")]:
        raise ValueError(f"{family_name}.model must have no observed site or factor; got {observed}.")
