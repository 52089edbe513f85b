"""The compiled core of the Langevin sampler: BAOAB steps, and the curvature that limits their length.

BAOAB (Leimkuhler and Matthews) costs one gradient a step and samples a Gaussian exactly at any stable step
size. The directions that limit the step are the ones that the data constrain, and those are close to Gaussian.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr

from comparisons.inference.mcmc.chain import Density, Point
from comparisons.runtime.compilation import jit_compile
from hierarchy.numerics.arrays import Array

MAX_DRAWS_PER_CALL = 64
POWER_ITERATION_COUNT = 12


class LangevinDensity(Density, Protocol):
    def compute_position(self, coordinates: Any, latents: Array) -> Array: ...

    def build_zero_point(self, position: Array) -> Point:
        """Return zeros in the shape of a point, for a loop to start from."""


class PhaseState(NamedTuple):
    position: Array
    momentum: Array
    point: Point  # half a step back, where the gradient was taken; these are the draws


class IntegratorConfig(NamedTuple):
    step_size: Array
    friction: Array
    spacing: Array  # steps between draws
    draw_count: Array


@jit_compile
def integrate_trajectory(
    density: LangevinDensity, coordinates: Any, position: Array, momentum: Array, seed: Array, config: IntegratorConfig
) -> tuple[PhaseState, Array, Array]:
    """Return the states, the energy error since each one's predecessor, and how many draws were taken.

    A divergence ends the trajectory early. Entry 0 of the states and errors is the starting point, and no draw.
    """
    step_size, friction, spacing, draw_count = config
    # Random numbers are costly, so the momentum is refreshed only every few steps. Uneven gaps avoid resonance.
    max_refresh_gap = jnp.clip(0.6 / (friction * step_size), 2, 32)
    max_energy_error = 50 + 0.1 * position.size

    def take_step(_: Array, state: PhaseState) -> PhaseState:
        midpoint = state.position + step_size / 2 * state.momentum
        point = density.evaluate(coordinates, midpoint)
        momentum = state.momentum - step_size * point.gradient
        return PhaseState(midpoint + step_size / 2 * momentum, momentum, point)

    def integrate_segment(carry: tuple[PhaseState, Array, Array, Array]) -> tuple[PhaseState, Array, Array, Array]:
        state, key, remaining, thermostat_energy = carry
        noise = jax.random.normal(jax.random.fold_in(key, remaining), (position.size + 1,), position.dtype)
        steps = jnp.minimum(remaining, 1 + (ndtr(noise[0]) * max_refresh_gap).astype(remaining.dtype))
        damping = jnp.exp(-friction * step_size * steps)
        momentum = damping * state.momentum + jnp.sqrt(1 - damping**2) * noise[1:]
        thermostat_energy += ((momentum - state.momentum) * (momentum + state.momentum)).sum() / 2
        state = jax.lax.fori_loop(0, steps, take_step, state._replace(momentum=momentum))
        return state, key, remaining - steps, thermostat_energy

    def compute_energy(state: PhaseState) -> Array:
        momentum_at_point = state.momentum + step_size / 2 * state.point.gradient
        return state.point.potential + (momentum_at_point**2).sum() / 2

    def take_draw(carry: tuple[PhaseState, Array, Array, Array]) -> tuple[PhaseState, Array, Array, Array]:
        previous, buffers, index, _ = carry
        key = jax.random.fold_in(jax.random.key(seed), index)
        start = previous, key, jnp.where(index == 0, 1, spacing), jnp.zeros_like(step_size)
        state, _, _, thermostat_energy = jax.lax.while_loop(lambda carry: carry[2] > 0, integrate_segment, start)
        error = jnp.where(index == 0, 0, compute_energy(state) - compute_energy(previous) - thermostat_energy)
        buffers = jax.tree.map(lambda buffer, value: buffer.at[index].set(value), buffers, (state, error))
        is_stable = (abs(error) < max_energy_error) & jnp.isfinite(compute_energy(state))
        return state, buffers, index + is_stable, is_stable

    state = PhaseState(position, momentum, density.build_zero_point(position))
    buffers = jax.tree.map(
        lambda value: jnp.zeros_like(value, shape=(MAX_DRAWS_PER_CALL + 1, *value.shape)), (state, step_size)
    )
    _, (states, errors), index, _ = jax.lax.while_loop(
        lambda carry: carry[3] & (carry[2] <= draw_count), take_draw, (state, buffers, jnp.int32(0), jnp.bool_(True))
    )
    return states, errors, jnp.maximum(index - 1, 0)


@jit_compile
def estimate_max_frequency(
    density: LangevinDensity, coordinates: Any, latents: Array, direction: Array, distance: Array
) -> tuple[Array, Array]:
    """Return the position of these latents, and √(largest curvature) there. Steps are stable up to 2 over that.

    Power iteration on differences of gradients over about one step's ``distance`` also detects a ReLU's kinks.
    """
    position = density.compute_position(coordinates, latents)

    def iterate(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        base, change = carry
        offset = jnp.where(index == 0, 0, distance) * change / jnp.linalg.norm(change)
        gradient = density.evaluate(coordinates, position + offset).gradient
        return jnp.where(index == 0, gradient, base), jnp.where(index == 0, change, gradient - base)

    _, change = jax.lax.fori_loop(0, POWER_ITERATION_COUNT + 1, iterate, (direction, direction))
    return position, jnp.sqrt(jnp.linalg.norm(change) / distance)
