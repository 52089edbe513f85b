"""Run chains on every core until their predictions have mixed, or the step budget is spent."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from comparisons.errors import validate_integer, validate_positive
from comparisons.inference.mcmc.chain import Draws, Sampler, concatenate_draws, select_draws
from comparisons.models.diagnostics import MAX_R_HAT, ConvergenceDiagnostics
from comparisons.models.networks import Parameters
from comparisons.progress import ProgressCallback, ignore_progress
from comparisons.runtime.threads import map_in_threads

_TARGET_R_HAT = 1.02
_FUTILITY_MARGIN = 1.25
_INITIAL_DRAW_COUNT, _MIN_DRAW_COUNT = 256, 16
_BUFFER_DRAW_COUNT = 512  # in a chain, if that can hold the ESS; when full, it is thinned and the spacing doubles
_COST_BUDGET = 1.2e12  # in the units of `gradient_cost`: about a minute for each chain on one core
_COST_PER_UPDATE = 1e10  # between progress updates, and so before an interruption takes effect


@dataclass(frozen=True)
class SamplingConfig:
    chains: int = 4
    target_ess: float = 400
    max_steps: int | None = None
    report_progress: ProgressCallback = ignore_progress

    def __post_init__(self) -> None:
        validate_integer("chains", self.chains, minimum=2)
        validate_positive("target_ess", self.target_ess)
        if self.max_steps is not None:
            validate_integer("max_steps", self.max_steps)

    def compute_budget(self, gradient_cost: float) -> int:
        """Return the most gradients for one chain. It counts their cost, not time, so that a seed fixes the result."""
        return self.max_steps or int(np.clip(_COST_BUDGET / gradient_cost, 2000, 1_000_000))


class _Chain(NamedTuple):
    state: Any
    rng: np.random.Generator
    history: tuple[Draws, ...] = ()

    def select_draws(self, index: slice) -> Draws:
        return select_draws(concatenate_draws(list(self.history)), index)


def _advance_chains(sampler: Sampler[Any], chains: list[_Chain], draw_count: int, spacing: int) -> list[_Chain]:
    def advance_chain(chain: _Chain) -> _Chain:
        state, draws = sampler.advance(chain.state, chain.rng, draw_count, spacing)
        return _Chain(state, chain.rng, (*chain.history, draws))

    return map_in_threads(advance_chain, chains)


def _adapt_chains(sampler: Sampler[Any], chains: list[_Chain], recent: list[Draws]) -> list[_Chain]:
    def adapt_chain(index: int) -> _Chain:
        return chains[index]._replace(state=sampler.adapt(chains[index].state, chains[index].rng, recent[index]))

    return map_in_threads(adapt_chain, range(len(chains)))


def run_chains(
    sampler: Sampler[Any],
    predict: Callable[[Parameters], np.ndarray],
    rng: np.random.Generator,
    config: SamplingConfig,
    *,
    gradient_cost: float,
    discarded_fraction: float,
) -> tuple[Draws, ConvergenceDiagnostics]:
    """Return the draws, one chain after another, and the diagnostics of the quantities that ``predict`` gives.

    Unless ``max_steps`` is given, a run stops as soon as its R-hat shows that the budget will not suffice.
    """
    budget = config.compute_budget(gradient_cost)
    capacity = _BUFFER_DRAW_COUNT * math.ceil(3 * config.target_ess / (config.chains * _BUFFER_DRAW_COUNT))
    chains = map_in_threads(lambda rng: _Chain(sampler.initialize(rng), rng), rng.spawn(config.chains))
    warmup_count = gradient_count = max(chain.state.gradient_count for chain in chains)
    spacing = max(
        1, min(max(chain.state.spacing for chain in chains), (budget - gradient_count) // _INITIAL_DRAW_COUNT)
    )
    draw_count, target_count, gradients_per_draw, status = 0, _INITIAL_DRAW_COUNT, float(spacing), ""
    while True:
        while draw_count < target_count and (
            draw_count < _MIN_DRAW_COUNT or gradient_count + gradients_per_draw <= budget
        ):
            if draw_count == capacity:
                chains = [chain._replace(history=(chain.select_draws(slice(1, None, 2)),)) for chain in chains]
                draw_count, target_count = draw_count // 2, math.ceil(target_count / 2)
                spacing, gradients_per_draw = 2 * spacing, 2 * gradients_per_draw
                continue
            limits = (
                min(target_count, capacity) - draw_count,
                max((budget - gradient_count) / gradients_per_draw, _MIN_DRAW_COUNT - draw_count),
                _COST_PER_UPDATE / gradient_cost / gradients_per_draw,
                max(draw_count, _MIN_DRAW_COUNT),
            )
            chains = _advance_chains(sampler, chains, added_count := max(1, int(min(limits))), spacing)
            draw_count, gradient_count = draw_count + added_count, max(chain.state.gradient_count for chain in chains)
            gradients_per_draw = (gradient_count - warmup_count) / draw_count
            expected_count = min(budget, int(gradient_count + (target_count - draw_count) * gradients_per_draw))
            config.report_progress(gradient_count, expected_count, status)

        retained = [chain.select_draws(slice(int(discarded_fraction * draw_count), None)) for chain in chains]
        draws = concatenate_draws(retained)
        diagnostics = replace(
            ConvergenceDiagnostics.from_predictions(predict(draws.parameters), config.chains),
            gradients=gradient_count,
            divergences=sum(chain.state.divergence_count for chain in chains),
            excess_temperature=float(draws.excess_temperature.mean()),
        )
        r_hat, ess = diagnostics.worst_r_hat, diagnostics.lowest_ess
        # Divergences and energy errors have already reduced the step size, so a longer run corrects those as well.
        has_mixed = r_hat <= _TARGET_R_HAT and ess >= config.target_ess and diagnostics.reliable
        # R-hat² − 1 falls in inverse proportion to the length of stationary chains.
        required_count = (gradient_count - warmup_count) * (r_hat**2 - 1) / (MAX_R_HAT**2 - 1)
        is_futile = config.max_steps is None and required_count > _FUTILITY_MARGIN * budget
        if has_mixed or is_futile or gradient_count + gradients_per_draw > budget or np.isnan(r_hat):
            return draws, replace(diagnostics, out_of_steps=not has_mixed)
        shortfall = max(config.target_ess / ess, (r_hat - 1) / (_TARGET_R_HAT - 1))
        target_count = math.ceil(draw_count * np.clip(1.15 * shortfall, 1.25, 3))
        chains, status = _adapt_chains(sampler, chains, retained), f"R-hat {r_hat:.3f}, ESS {ess:.0f}"
