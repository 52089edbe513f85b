"""A user's network behind ``Architecture``: an object with two methods, or a Flax NNX or Equinox module."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, Var

from comparisons.errors import InputError
from comparisons.models.networks import Architecture, Parameters, ParameterSpec
from comparisons.runtime.programs import iterate_equations
from hierarchy.numerics.arrays import Array

_PROBE_ROW_COUNT = 7
_OUTPUT_BIAS = "output_bias"
_NONLINEAR_PRIMITIVES = {"erf", "erfc", "exp", "expm1", "log1p", "logistic", "max", "rsqrt", "sin", "tanh"}


@runtime_checkable
class Network(Protocol):
    """What ``network=`` accepts, beside a module or a function ``(key, input_count, output_count) -> module``."""

    def initialize_parameters(self, key: Array, input_count: int, output_count: int) -> Any:
        """Return a pytree, whose floating-point arrays are the parameters."""

    def __call__(self, parameters: Any, features: Array) -> Array:
        """Map standardised features shaped (rows, inputs) to outputs shaped (rows, outputs)."""


def _is_parameter(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)


def _find_buffers(tree: Any) -> set[int]:
    """Return the ids of the arrays that Flax NNX marks as not trainable, such as running statistics."""
    if (nnx := sys.modules.get("flax.nnx")) is None:
        return set()
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, nnx.Variable))
    buffers = [node for node in nodes if isinstance(node, nnx.Variable) and not isinstance(node, nnx.Param)]
    return set(map(id, jax.tree.leaves(buffers)))


def _apply_module(module: Any, features: Array) -> Array:
    return jax.vmap(lambda row: module(row))(features)


def _permute_parameters(module: Any, key: Array, *_: int) -> Any:
    """Return a module whose parameters are a new draw from the same initial distribution."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return jax.tree.map(
        lambda leaf: rng.permutation(np.ravel(leaf)).reshape(leaf.shape) if _is_parameter(leaf) else leaf, module
    )


def _resolve_functions(network: Any) -> tuple[Callable[..., Any], Callable[[Any, Array], Array]]:
    if isinstance(network, Network):
        return network.initialize_parameters, network
    if not callable(network):
        raise InputError(
            "`network` must have `initialize_parameters` and `__call__`, or be a Flax NNX or Equinox module, or a "
            f"function that builds one; got {type(network).__name__}."
        )
    is_module = any(map(_is_parameter, jax.tree.leaves(network)))
    return (partial(_permute_parameters, network) if is_module else network), _apply_module


@jax.tree_util.register_static
class UserNetwork(Architecture):
    """It is compared by identity, so each fit compiles the user's code as it is then."""

    def __init__(self, network: Any, input_count: int, output_count: int, constant_output_count: int = 0) -> None:
        self.input_count, self.output_count, self.constant_output_count = (
            input_count,
            output_count,
            constant_output_count,
        )
        self._name = getattr(network, "__name__", type(network).__name__)
        self._initialize, self._apply = _resolve_functions(network)
        self._own_output_count = output_count - constant_output_count
        self._requirement = (
            f"`network` {self._name} must map {input_count} encoded inputs to {self._own_output_count} outputs"
        )
        with self._explain_errors():
            paths_and_leaves, self._tree = jax.tree.flatten_with_path(template := self._build_tree(0))
        buffers = _find_buffers(template)
        self._names = {
            index: f"network.{jax.tree_util.keystr(path, simple=True, separator='.')}".replace("/", ".")
            for index, (path, leaf) in enumerate(paths_and_leaves)
            if _is_parameter(leaf) and id(leaf) not in buffers
        }
        if not self._names:
            raise InputError(f"`network` {self._name} has no floating-point arrays to train.")
        self._leaves = [leaf for _, leaf in paths_and_leaves]
        self._specs = self._infer_specs()
        self._validate_rows_are_independent()

    def __getstate__(self) -> dict[str, Any]:
        """A library's tree definition may hold sentinels that do not survive pickling, so it is built again."""
        return {name: value for name, value in vars(self).items() if name not in ("_leaves", "_tree")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with jax.enable_x64(False):
            self._leaves, self._tree = jax.tree.flatten(self._build_tree(0))

    @property
    def parameter_specs(self) -> dict[str, ParameterSpec]:
        return self._specs

    @property
    def description(self) -> str:
        widths = " + ".join(map(str, self.hidden_widths))
        operations = f" ({', '.join(self._nonlinearities)})" * bool(self._nonlinearities)
        return f"the network {self._name}{f' of {widths} hidden units' * bool(widths)}{operations}"

    def initialize_parameters(self, rng: np.random.Generator) -> Parameters:
        leaves = jax.tree.leaves(self._build_tree(int(rng.integers(2**31))))
        parameters = {name: np.array(leaves[index], np.float32) for index, name in self._names.items()}
        return parameters | {_OUTPUT_BIAS: np.zeros(self.output_count, np.float32)}

    def __call__(self, parameters: Parameters, features: Array) -> Array:
        return self._add_output_bias(self._apply_own(parameters, features.T).T.astype(features.dtype), parameters)

    def apply_with_dropout(self, parameters: Parameters, features: Array, key: Array, keep_rate: Array) -> Array:
        def apply_to_row(row: Array, row_key: Array) -> Array:
            masked = dict(parameters)
            for index, (name, spec) in enumerate(self._specs.items()):
                if spec.reads_hidden_units:
                    mask = jax.random.bernoulli(jax.random.fold_in(row_key, index), keep_rate, spec.input_shape)
                    masked[name] = parameters[name] * mask / keep_rate
            return self(masked, row[:, None])[:, 0]

        return jax.vmap(apply_to_row, (1, 0), 1)(features, jax.random.split(key, features.shape[1]))

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each library has its own types
            raise InputError(
                f"{self._requirement}, with no state or randomness: put dropout and batch normalisation in evaluation "
                f"mode, and wrap a Flax linen module in a `Network`. It raised: {error}"
            ) from error

    def _build_tree(self, seed: int) -> Any:
        return self._initialize(jax.random.key(seed), self.input_count, self._own_output_count)

    def _apply_own(self, parameters: Parameters, features: Array) -> Array:
        leaves = [parameters[self._names[i]] if i in self._names else leaf for i, leaf in enumerate(self._leaves)]
        with jax.default_matmul_precision("highest"):
            return self._apply(jax.tree.unflatten(self._tree, leaves), features)

    def _infer_specs(self) -> dict[str, ParameterSpec]:
        """Read each weight matrix's fan-in from the traced program, since libraries order its axes differently."""
        initial = {name: np.asarray(self._leaves[index], np.float32) for index, name in self._names.items()}
        with self._explain_errors():
            program, outputs = jax.make_jaxpr(
                lambda values, features: self._apply_own(dict(zip(initial, values, strict=True)), features),
                return_shape=True,
            )(list(initial.values()), np.zeros((_PROBE_ROW_COUNT, self.input_count), np.float32))
        if (shape := getattr(outputs, "shape", None)) != (_PROBE_ROW_COUNT, self._own_output_count):
            raise InputError(f"{self._requirement}; for {_PROBE_ROW_COUNT} rows it gave {shape}.")
        self._nonlinearities = sorted(
            {each.primitive.name for each in iterate_equations(program)} & _NONLINEAR_PRIMITIVES
        )
        origins = {
            variable: (name, tuple(range(value.ndim)))
            for variable, (name, value) in zip(program.jaxpr.invars, initial.items(), strict=False)
        }
        specs = {name: _specify_other_parameter(value) for name, value in initial.items()}
        for layer_index, (name, axes) in enumerate(dict(_find_contractions(program.jaxpr, origins)).items()):
            fan_in = math.prod(initial[name].shape[axis] for axis in axes)
            specs[name] = ParameterSpec(initial[name].shape, fan_in**-0.5, layer_index=layer_index, input_axis=axes[0])
        return specs | {_OUTPUT_BIAS: ParameterSpec((self.output_count,))}

    def _validate_rows_are_independent(self) -> None:
        """Rows are batched and padded freely, so statistics of a batch would change the predictions."""
        rng = np.random.default_rng(0)
        parameters = {
            name: spec.prior_mean + 0.5 * spec.prior_sd * rng.standard_normal(spec.shape, np.float32)
            for name, spec in self._specs.items()
        }
        features = rng.standard_normal((2, self.input_count, _PROBE_ROW_COUNT), np.float32)
        features[1, :, 0] = features[0, :, 0]
        first, second = np.asarray(jax.jit(jax.vmap(self.__call__, (None, 0)))(parameters, features))
        if not np.allclose(first[:, 0], second[:, 0], 1e-4, 1e-5, equal_nan=True) or np.array_equal(first, second):
            raise InputError(
                f"The outputs of `network` {self._name} for a row must depend on that row and on no other. "
                "Batch normalisation breaks this; use layer normalisation."
            )


def _specify_other_parameter(initial: np.ndarray) -> ParameterSpec:
    """A vector has a prior sd of 1, around its initial value if that is constant. A kernel keeps its initial sd."""
    if np.ptp(initial) == 0:
        return ParameterSpec(initial.shape, prior_mean=float(initial.flat[0]))
    return ParameterSpec(initial.shape, float(initial.std()) if np.squeeze(initial).ndim > 1 else 1.0)


type _Origin = tuple[str, tuple[int, ...]]
"""The parameter that a variable holds, and the parameter's axis for each of the variable's."""


def _find_contractions(program: Jaxpr, origins: dict[Any, _Origin]) -> Iterator[_Origin]:
    """Yield each parameter that enters a matrix product, in program order, with the axes that are summed over."""
    for equation in program.eqns:
        inputs = [origins.get(variable) if isinstance(variable, Var) else None for variable in equation.invars]
        match equation.primitive.name, inputs:
            case "dot_general", _:
                for origin, axes in zip(inputs, equation.params["dimension_numbers"][0], strict=True):
                    if origin and axes:
                        yield origin[0], tuple(origin[1][axis] for axis in axes)
            case "transpose", [(name, axes)]:
                origins[equation.outvars[0]] = name, tuple(axes[axis] for axis in equation.params["permutation"])
            case "convert_element_type" | "copy", [origin] if origin:
                origins[equation.outvars[0]] = origin
            case "jit", _:
                inner = equation.params["jaxpr"].jaxpr
                pairs = zip(inner.invars, inputs, strict=True)
                yield from _find_contractions(inner, {variable: origin for variable, origin in pairs if origin})
