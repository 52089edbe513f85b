"""An unadjusted Langevin sampler that tunes itself.

There is no Metropolis step, and R-hat cannot detect a bias that all chains share, so the step size has three
controls of its own. It is a fraction of the stability limit that the curvature sets. It is reduced at a
divergence. And it is reduced when the integrator's energy error exceeds a set fraction of the energy that friction
removes, which is the chain's excess temperature.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from comparisons.data.resampling import get_thinning_slice
from comparisons.errors import InputError
from comparisons.inference.mcmc.chain import Draws, concatenate_draws, select_draws
from comparisons.inference.mcmc.dynamics import (
    MAX_DRAWS_PER_CALL,
    POWER_ITERATION_COUNT,
    IntegratorConfig,
    LangevinDensity,
    estimate_max_frequency,
    integrate_trajectory,
)
from comparisons.runtime.threads import raise_if_cancelled

_MIN_STEP_FRACTION = 1e-6  # of the stability limit
_MAX_EXCESS_TEMPERATURE = 0.005
_ENERGY_NOISE = 5  # nats by which the measured energy error varies when there is no bias
_WARMUP_SPACINGS = (2, 8, 16)
_TIME_PER_DRAW = 1.0
_TUNING_DRAW_COUNT = 32
_CURVATURE_POINT_COUNT = 3


class LangevinConfig(NamedTuple):
    friction: float
    max_step_fraction: float = 0.6  # of the stability limit
    max_extra_warmup_count: int = 0  # rounds that are added while the step size is still being reduced


class ChainStart(NamedTuple):
    draw: Draws  # a single one
    scale: np.ndarray  # of each coordinate
    fit_coordinates: Partial  # (parameter draws, scale, rng) -> coordinates, which have the field `scale`


class LangevinState(NamedTuple):
    fit_coordinates: Partial
    latents: np.ndarray
    momentum: np.ndarray
    position: Any = None
    coordinates: Any = None
    stability_limit: float = 0.02
    step_fraction: float = 0.0
    energy_error: float = 0.0  # since the step size last changed
    dissipated_energy: float = 0.0
    was_reduced: bool = False  # the step size, since the last adaptation
    gradient_count: int = 0
    divergence_count: int = 0

    @property
    def step_size(self) -> float:
        return self.step_fraction * self.stability_limit

    @property
    def spacing(self) -> int:
        """Where steps are long, a few of them make a draw nearly independent."""
        return min(math.ceil(_TIME_PER_DRAW / self.step_size), _WARMUP_SPACINGS[-1])

    def set_step_fraction(self, step_fraction: float, *, was_reduced: bool) -> LangevinState:
        if step_fraction < _MIN_STEP_FRACTION:
            raise InputError("The posterior is unstable at every step size: look for extreme values in the data.")
        return self._replace(
            step_fraction=step_fraction, energy_error=0.0, dissipated_energy=0.0, was_reduced=was_reduced
        )


@dataclass(frozen=True)
class LangevinSampler:
    density: LangevinDensity
    find_start: Callable[[np.random.Generator], ChainStart]
    config: LangevinConfig

    def initialize(self, rng: np.random.Generator) -> LangevinState:
        draw, scale, fit_coordinates = self.find_start(rng)
        state = LangevinState(fit_coordinates, draw.latents[0], rng.standard_normal(len(scale), np.float32))
        state = self._tune(state, rng, draw, scale)
        fraction, was_reduced = self.config.max_step_fraction, False
        for index, spacing in enumerate(_WARMUP_SPACINGS + _WARMUP_SPACINGS[-1:] * self.config.max_extra_warmup_count):
            if index >= len(_WARMUP_SPACINGS) and not was_reduced:
                break
            state = state._replace(step_fraction=fraction if index else fraction / 2)
            state, draws = self.advance(state, rng, _TUNING_DRAW_COUNT, min(spacing, state.spacing))
            was_reduced = state.was_reduced
            state = self.adapt(state, rng, select_draws(draws, slice(_TUNING_DRAW_COUNT // 4, None)))
        return state._replace(step_fraction=fraction, divergence_count=0)

    def advance(
        self, state: LangevinState, rng: np.random.Generator, draw_count: int, spacing: int
    ) -> tuple[LangevinState, Draws]:
        parts = []
        while draw_count:
            raise_if_cancelled()
            state, draws = self._integrate(state, rng, min(draw_count, MAX_DRAWS_PER_CALL), spacing)
            parts.append(draws)
            draw_count -= draws.size
        return state, concatenate_draws(parts)

    def adapt(self, state: LangevinState, rng: np.random.Generator, recent: Draws) -> LangevinState:
        """Fit the coordinates and the step size to many draws, never to the present state alone."""
        curvature = np.mean((recent.gradient / np.asarray(state.coordinates.scale)) ** 2, axis=0, dtype=np.float64)
        # Rescale only the few coordinates that are far stiffer than the rest: output biases and learned scales.
        ceiling = 4 * np.quantile(curvature, 0.9, method="lower")
        draws = select_draws(recent, np.linspace(0, recent.size - 1, _TUNING_DRAW_COUNT).astype(int))
        state = self._tune(state, rng, draws, np.sqrt(ceiling / np.maximum(curvature, ceiling)))
        fraction = (
            state.step_fraction if state.was_reduced else min(self.config.max_step_fraction, 1.15 * state.step_fraction)
        )
        return state.set_step_fraction(fraction, was_reduced=False)

    def _integrate(
        self, state: LangevinState, rng: np.random.Generator, draw_count: int, spacing: int
    ) -> tuple[LangevinState, Draws]:
        """Return up to ``draw_count`` draws: fewer after a divergence."""
        config = IntegratorConfig(
            *np.float32([state.step_size, self.config.friction]), *np.int32([spacing, draw_count])
        )
        seed = rng.integers(2**31, dtype=np.int32)
        states, errors, count = jax.device_get(
            integrate_trajectory(self.density, state.coordinates, state.position, state.momentum, seed, config)
        )
        has_diverged = bool(count < draw_count)
        gradient_count = (int(count) + has_diverged) * spacing + 1
        count = max(0, int(count) - has_diverged)  # the draw before a divergence may already be diverging
        dissipation, point = self.config.friction * state.step_size * spacing * len(state.position), states.point
        draws = Draws(point.parameters, point.latents, point.gradient, errors / dissipation)
        if count:
            state = state._replace(
                position=states.position[count], momentum=states.momentum[count], latents=point.latents[count]
            )
        state = state._replace(
            energy_error=state.energy_error + errors[1 : count + 1].sum(),
            dissipated_energy=state.dissipated_energy + count * dissipation,
            gradient_count=state.gradient_count + gradient_count,
            divergence_count=state.divergence_count + has_diverged,
        )
        if has_diverged:
            state = state._replace(momentum=rng.standard_normal(len(state.position), np.float32))
        if has_diverged or state.energy_error > _MAX_EXCESS_TEMPERATURE * state.dissipated_energy + _ENERGY_NOISE:
            state = state.set_step_fraction(0.8 * state.step_fraction, was_reduced=True)
        return state, select_draws(draws, slice(1, count + 1))

    def _tune(self, state: LangevinState, rng: np.random.Generator, draws: Draws, scale: np.ndarray) -> LangevinState:
        coordinates = state.fit_coordinates(draws.parameters, scale, rng)

        def probe_curvature(latents: np.ndarray, stability_limit: float) -> Any:
            direction = rng.standard_normal(len(latents), np.float32)
            return estimate_max_frequency(
                self.density, coordinates, latents, direction, np.float32(stability_limit / 2)
            )

        points = draws.latents[get_thinning_slice(draws.size, _CURVATURE_POINT_COUNT)]
        limit = 2 / float(np.mean([float(probe_curvature(latents, state.stability_limit)[1]) for latents in points]))
        return state._replace(
            coordinates=coordinates,
            stability_limit=limit,
            position=np.asarray(probe_curvature(state.latents, limit)[0]),
            gradient_count=state.gradient_count + (len(points) + 1) * (POWER_ITERATION_COUNT + 1),
        )
