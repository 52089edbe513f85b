"""Weighted draws of a NumPyro model, in independent sets and in blocks of bounded size."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import qmc

from hierarchy.distributions.base import Distribution
from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.distributions.normal_inverse_gamma import NormalInverseGamma
from hierarchy.numerics.arrays import Array, as_float_arrays
from hierarchy.simulation.handler import quasi_random
from hierarchy.simulation.tracing import (
    MAX_DIMENSION_COUNT,
    SOBOL_BITS,
    Messages,
    RowModel,
    split_model,
    trace_model,
)

type Method = Literal["sobol", "plain"]
type Subject = Distribution | Callable[..., Any]

SET_COUNT = 16
"""The number of independently scrambled point sets. The variance between them gives the standard error."""

_BLOCK_SIZE = 2**19


class _Site(NamedTuple):
    value: Array
    log_weight: Array
    """Of this site, those before it, and all that the data depend on."""


class Draws(Mapping[str, Array]):
    """One block of draws by site name, each shaped (draws, *batch, ...).

    It records which sites are read, because a statistic is more precise without the weights of later ones.
    """

    def __init__(self, names: tuple[str, ...], sites: list[_Site]) -> None:
        self._names, self._sites, self._last_read = names, sites, 0

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(f"The model has no site {name!r}; its sites are {', '.join(self._names)}.")
        index = self._names.index(name)
        self._last_read = max(self._last_read, index)
        return np.moveaxis(self._sites[index].value, -1, 0)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def replace_values(self, index: Any, source: Any) -> Draws:
        """Return a copy in which every site's values at ``index`` are those at ``source``. Draws are the first axis."""
        sites = [_Site(np.array(site.value), site.log_weight) for site in self._sites]
        for site in sites:
            values = np.moveaxis(site.value, -1, 0)
            values[index] = values[source]
        return Draws(self._names, sites)

    def evaluate(self, statistic: Callable[[Draws], Array]) -> tuple[Array, Array]:
        """The statistic and its log weights, with draws on the last axis."""
        self._last_read = 0
        with jax.enable_x64(True):
            (values,) = as_float_arrays(statistic(self))
        log_weight = self._sites[self._last_read].log_weight
        expected = (log_weight.shape[-1], *log_weight.shape[:-1])
        if values.shape[: len(expected)] != expected:
            raise ValueError(
                f"`statistic` must give a value for each draw and row, so a shape that starts with "
                f"{expected}: got {values.shape}. Index classes from the end, as in probs[..., 0]."
            )
        extra_axes = tuple(range(len(expected) - 1, values.ndim - 1))
        return np.moveaxis(values, 0, -1), np.expand_dims(log_weight, extra_axes)


class _Program(NamedTuple):
    """A model compiled to map (arguments, points, seed) to sites."""

    run: Callable[..., list[_Site]]
    site_names: tuple[str, ...]
    dimension_count: int
    draw_size: int


class _FunctionModel(NamedTuple):
    """A NumPyro model without arguments, behind the interface of `RowModel`."""

    function: Callable[[], Any]
    leaf_types: tuple[()] = ()

    def trace(self, leaves: list[Array], build_handler: Callable[[], quasi_random], key: Array) -> tuple[Messages, int]:
        handler = build_handler()
        return trace_model(self.function, handler, key), handler.used


def _accumulate_log_weights(messages: Messages) -> dict[str, _Site]:
    sites: dict[str, _Site] = {}
    log_weight = jnp.zeros(())
    for name, message in messages.items():
        log_weight += message.get("log_weight", 0.0)
        if message.get("is_observed"):
            scale = 1.0 if message["scale"] is None else message["scale"]
            log_weight += jnp.sum(scale * message["fn"].log_prob(message["value"]))
            sites = {earlier: _Site(site.value, log_weight) for earlier, site in sites.items()}
        else:
            sites[name] = _Site(jnp.asarray(message["value"]), log_weight)
    return sites


def _compile_model(
    model: RowModel | _FunctionModel, data_types: tuple[Any, ...], batch_ndim: int, method: Method
) -> _Program:
    """``data_types`` describes one row's observations, if any. All rows are given the same points."""
    metadata: list[Any] = []

    def trace_sites(arguments: Any, point: Array, key: Array) -> tuple[dict[str, _Site], int]:
        leaves, data = arguments
        messages, used = model.trace(leaves, partial(quasi_random, point=point), key, *data)
        return _accumulate_log_weights(messages), used

    def record_metadata(arguments: Any) -> None:
        point = jnp.full(MAX_DIMENSION_COUNT if method == "sobol" else 0, 0.5)
        sites, used = trace_sites(arguments, point, jax.random.key(0))
        metadata.extend([tuple(sites), used, sum(site.value.size + 1 for site in sites.values())])

    jax.eval_shape(record_metadata, (list(model.leaf_types), data_types))
    if not metadata[0]:
        raise ValueError("The model has no latent site to simulate: it needs a `numpyro.sample` without `obs`.")

    def sample_once(arguments: Any, point: Array, key: Array) -> list[_Site]:
        return list(trace_sites(arguments, point, key)[0].values())

    for _ in range(batch_ndim):
        sample_once = jax.vmap(sample_once, in_axes=(0, None, None))

    def run(arguments: Any, points: Array, seed: Array) -> list[_Site]:
        keys = jax.random.split(jax.random.key(seed), len(points))
        return jax.vmap(partial(sample_once, arguments), out_axes=-1)(points, keys)

    return _Program(jax.jit(run), *metadata)


# Only for built-in families: a user's model may read variables that have changed since the last call.
_compile_cached_model = cache(_compile_model)


class Simulation:
    """A compiled subject. ``data``, shaped (*batch, n), conditions the model of a built-in family."""

    def __init__(self, subject: Subject, method: Method = "sobol", data: Array | None = None) -> None:
        if method not in ("sobol", "plain"):
            raise ValueError(f"`method` must be 'sobol' or 'plain': got {method!r}.")
        model, leaves, self.batch_shape = _split_subject(subject)
        if 0 in self.batch_shape:
            raise ValueError(f"There are no rows to check: the batch has shape {self.batch_shape}.")
        observations = () if data is None else (data,)
        self._arguments, batch_ndim = (leaves, observations), len(self.batch_shape)
        is_cacheable = type(subject) in (DirichletCategorical, NormalInverseGamma)
        with jax.enable_x64(True):
            data_types = tuple(jax.ShapeDtypeStruct(array.shape[batch_ndim:], array.dtype) for array in observations)
            compile_model = _compile_cached_model if is_cacheable else _compile_model
            self._program = compile_model(model, data_types, batch_ndim, method)

    def sample_blocks(self, draws: int, seed: int) -> Iterator[Draws]:
        """Yield blocks with equally many draws from each point set, ordered by set. ``draws`` is a power of two."""
        run, site_names, dimension_count, draw_size = self._program
        max_length = _BLOCK_SIZE // (SET_COUNT * draw_size * math.prod(self.batch_shape))
        length = min(draws // SET_COUNT, 2 ** max(max_length.bit_length() - 1, 4))
        generator = np.random.default_rng(seed)
        engines = [qmc.Sobol(dimension_count, bits=SOBOL_BITS, rng=child) for child in generator.spawn(SET_COUNT)]
        for _ in range(draws // (SET_COUNT * length)):
            # Half a step moves the points off zero, whose quantile is infinite.
            points = np.concatenate([engine.random(length) for engine in engines]) + 0.5 ** (SOBOL_BITS + 1)
            with jax.enable_x64(True):
                sites = jax.device_get(run(self._arguments, points, generator.integers(2**63)))
            yield Draws(site_names, sites)


def _split_subject(subject: Subject) -> tuple[RowModel | _FunctionModel, list[Array], tuple[int, ...]]:
    if isinstance(subject, Distribution):
        return *split_model(subject), subject.batch_shape
    if callable(subject):
        return _FunctionModel(subject), [], ()
    raise TypeError(f"`subject` must be a Distribution or a NumPyro model: got {type(subject).__name__}.")
