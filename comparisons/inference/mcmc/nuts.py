"""NumPyro's NUTS on any density: slower than the Langevin sampler, and exact at any step size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from comparisons.inference.mcmc.chain import Density, Draws, concatenate_draws
from comparisons.runtime.compilation import jit_compile
from comparisons.runtime.threads import raise_if_cancelled
from hierarchy.numerics.arrays import Array

_TARGET_ACCEPTANCE = 0.9
_WARMUP_TRANSITIONS_PER_CALL = 20


@jax.tree_util.register_static
@dataclass(frozen=True)
class NutsConfig:
    warmup_count: int
    adapts_mass: bool = False
    has_dense_mass: bool = False


class NutsStart(NamedTuple):
    coordinates: Any
    position: np.ndarray
    step_size: float
    gradient_count: int = 0


class NutsState(NamedTuple):
    coordinates: Any
    kernel: HMCState
    gradient_count: int
    divergence_count: int = 0
    spacing: int = 1


@dataclass(frozen=True)
class NutsSampler:
    density: Density
    find_start: Callable[[np.random.Generator], NutsStart]
    config: NutsConfig

    def initialize(self, rng: np.random.Generator) -> NutsState:
        call_count = self.config.warmup_count // _WARMUP_TRANSITIONS_PER_CALL
        state, _ = self.advance(
            self.build_state(self.find_start(rng), rng), rng, call_count, _WARMUP_TRANSITIONS_PER_CALL
        )
        return state._replace(divergence_count=0)

    def build_state(self, start: NutsStart, rng: np.random.Generator) -> NutsState:
        """Return a state at the beginning of its warm-up."""
        coordinates, step_size = jax.device_put(start.coordinates), start.position.dtype.type(start.step_size)
        kernel = _initialize_kernel(
            self.density, coordinates, self.config, start.position, step_size, rng.integers(2**31)
        )
        return NutsState(coordinates, kernel, start.gradient_count)

    def advance(
        self, state: NutsState, rng: np.random.Generator, draw_count: int, spacing: int
    ) -> tuple[NutsState, Draws]:
        parts = []
        for _ in range(draw_count):
            raise_if_cancelled()
            kernel, gradient_count, divergence_count, point = _take_transitions(
                self.density, state.coordinates, self.config, state.kernel, spacing
            )
            state = state._replace(
                kernel=kernel,
                gradient_count=state.gradient_count + int(gradient_count) + 1,
                divergence_count=state.divergence_count + int(divergence_count),
            )
            draw = Draws(point.parameters, point.latents, point.gradient, np.float32(0))
            parts.append(jax.tree.map(lambda value: np.asarray(value)[None], draw))
        return state, concatenate_draws(parts)

    def adapt(self, state: NutsState, rng: np.random.Generator, recent: Draws) -> NutsState:
        """Nothing adapts after warm-up."""
        return state


def _build_kernel(
    density: Density, coordinates: Any, config: NutsConfig, position: Array, step_size: Array, key: Array
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    @jax.custom_jvp
    def compute_potential(position: Array) -> Array:
        return density.evaluate(coordinates, position).potential

    @compute_potential.defjvp
    def _(positions: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        point = density.evaluate(coordinates, *positions)
        return point.potential, point.gradient @ tangents[0]

    initialize, take_transition = hmc(compute_potential, algo="NUTS")
    state = initialize(
        position,
        config.warmup_count,
        step_size,
        rng_key=key,
        adapt_mass_matrix=config.adapts_mass,
        dense_mass=config.has_dense_mass,
        target_accept_prob=_TARGET_ACCEPTANCE,
        trajectory_length=None,
    )
    return state, take_transition


@jit_compile
def _initialize_kernel(
    density: Density, coordinates: Any, config: NutsConfig, position: Array, step_size: Array, seed: Array
) -> HMCState:
    return _build_kernel(density, coordinates, config, position, step_size, jax.random.key(seed))[0]


@jit_compile
def _take_transitions(density: Density, coordinates: Any, config: NutsConfig, state: HMCState, count: Array) -> Any:
    _, take_transition = _build_kernel(
        density, coordinates, config, state.z, state.adapt_state.step_size, state.rng_key
    )

    def accumulate(_: Array, carry: tuple[HMCState, Array, Array]) -> tuple[HMCState, Array, Array]:
        state = take_transition(carry[0])
        return state, carry[1] + state.num_steps, carry[2] + state.diverging

    zero = jnp.zeros_like(state.num_steps)
    state, gradient_count, divergence_count = jax.lax.fori_loop(0, count, accumulate, (state, zero, zero))
    return state, gradient_count, divergence_count, density.evaluate(coordinates, state.z)
