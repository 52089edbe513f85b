"""Ordinary networks fitted many times: the refit reference, and deep ensembles."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from comparisons.data.resampling import get_thinning_slice
from comparisons.data.rows import EncodedDataset
from comparisons.inference.likelihood_loss import LikelihoodLoss
from comparisons.inference.resampling import MONITORED_ROW_COUNT, ResamplingConfig, count_resampled_rows
from comparisons.inference.training import OptimizerConfig, TrainingRun, select_step_counts, train
from comparisons.models.fitted import NetworkDraws
from comparisons.models.forward import stack_draws
from comparisons.models.networks import Parameters
from comparisons.progress import ProgressCallback, ignore_progress
from comparisons.runtime.threads import map_in_batches

_MAX_BATCH_SIZE = 4  # networks in one vectorised program
_TRIAL_COUNT = 8  # validation splits that choose the step count

type Simulate = Callable[[int, np.random.Generator], EncodedDataset]


def fit_refits(
    loss: LikelihoodLoss,
    rows: EncodedDataset,
    rng: np.random.Generator,
    config: OptimizerConfig,
    resampling: ResamplingConfig,
    simulate: Simulate | None = None,
    report_progress: ProgressCallback = ignore_progress,
) -> NetworkDraws:
    """``simulate`` gives each refit fresh rows, in place of resampled ones."""
    network, description = loss.network, resampling.describe(rows)
    # The sd depends steeply on the step count, so that is a function of the rows and not of `rng`.
    trial_rngs = np.random.default_rng(0).spawn(min(_TRIAL_COUNT, resampling.draw_count or _TRIAL_COUNT))
    trials = [TrainingRun(loss, network.initialize_parameters(each), rows, each) for each in trial_rngs]
    config = replace(
        config, steps=select_step_counts(trials, config, pooled_batch_size=_MAX_BATCH_SIZE)[0], early_stopping="off"
    )
    rows = rows if resampling.scheme == "block" else rows.deduplicate()
    monitored = rows.features[get_thinning_slice(rows.size, MONITORED_ROW_COUNT)]
    draws: list[Parameters] = []
    completed_counter = count(1)

    def draw_rows(rng: np.random.Generator) -> EncodedDataset:
        if simulate is not None:
            return simulate(count_resampled_rows(rows), rng)
        return rows._replace(weights=resampling.draw_weights(rows, rng))

    def fit_batch(rngs: Sequence[np.random.Generator]) -> list[Parameters]:
        trained = train([TrainingRun(loss, network.initialize_parameters(r), draw_rows(r), r) for r in rngs], config)
        report_progress(max(next(completed_counter) for _ in rngs), len(draws) + pending_count, "")
        return [parameters for parameters, _ in trained]

    def build_model() -> NetworkDraws:
        return NetworkDraws(
            network, stack_draws(draws), loss.likelihood, step_count=config.steps, resampling=description
        )

    while pending_count := resampling.count_pending_draws(len(draws), lambda: build_model().predict(monitored), rng):
        draws += map_in_batches(fit_batch, rng.spawn(pending_count), max_batch_size=_MAX_BATCH_SIZE)
    return build_model()
