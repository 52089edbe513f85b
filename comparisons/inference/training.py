"""The one training loop: minibatch Adam, vectorised over networks, with early stopping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from comparisons.data.rows import EncodedDataset
from comparisons.data.validation_split import split_validation_rows
from comparisons.errors import InputError, validate_choice, validate_integer, validate_positive
from comparisons.models.forward import pad_rows
from comparisons.runtime.compilation import jit_compile
from comparisons.runtime.threads import map_in_threads, raise_if_cancelled
from hierarchy.numerics.arrays import Array

_STEPS_PER_CALL = 50  # in one compiled call, and between evaluations of the validation rows
_EMA_DECAY = 0.98  # averaging the weights replaces a learning-rate schedule, and needs no final step count
_MAX_STEPS_WITHOUT_IMPROVEMENT = 1000  # or half the best step count, if that is more
_VALIDATION_BLOCK_ROWS = 512
_MEAN_WARMUP_STEPS = 1000
_MAX_GRADIENT = 100.0

type Loss = Any
"""A pytree, so that new values of its numbers compile nothing. ``loss(parameters, batch)`` is the mean loss.
Early stopping reads ``loss.compute_nll(parameters, features, targets)``, which, unlike an annealed loss, is fixed."""


class Batch(NamedTuple):
    features: Array  # (inputs, rows)
    targets: Array
    epoch: Array  # passes over the rows so far, not rounded
    key: Array
    mean_weight: Array | None

    def compute_warmup_loss(self, outputs: Array) -> Array:
        """Return the first output's squared error, times the decaying weight that ``mean_warmup`` starts."""
        return 0 if self.mean_weight is None else self.mean_weight * ((outputs[0] - self.targets) ** 2).mean()


@dataclass(frozen=True)
class OptimizerConfig:
    steps: int
    batch_size: int
    learning_rate: float
    early_stopping: str = "off"
    mean_warmup: float = 0
    decays: bool = False  # the learning rate, linearly to 0

    def __post_init__(self) -> None:
        validate_integer("steps", self.steps)
        validate_integer("batch_size", self.batch_size)
        validate_positive("learning_rate", self.learning_rate)
        validate_choice("early_stopping", self.early_stopping, ("random", "last", "off"))
        validate_positive("mean_warmup", self.mean_warmup, or_zero=True)


class TrainingRun(NamedTuple):
    loss: Loss
    initial_parameters: Any
    rows: EncodedDataset
    rng: np.random.Generator


class _TrainingState(NamedTuple):
    position: Array  # the flattened parameters
    optimizer: Any
    average: Any


def train(runs: Sequence[TrainingRun], config: OptimizerConfig, *, min_epochs: float = 0) -> list[tuple[Any, int]]:
    """Return each run's parameters and step count. Early stopping finds the count first, so that all rows train.

    Runs that differ only in their numbers, such as weights, seeds and rows, train as one vectorised program.
    """
    step_counts = select_step_counts(runs, config, min_epochs=min_epochs)
    runs = [run._replace(rows=run.rows.deduplicate()) for run in runs]
    trained: dict[int, Any] = {}
    for step, parameters in _iterate_checkpoints(runs, max(step_counts), config):
        if finished := [index for index, count in enumerate(step_counts) if count == step]:
            parameters = jax.device_get(parameters)
            trained |= {index: jax.tree.map(itemgetter(index), parameters) for index in finished}
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained)):
        raise InputError("Training gave weights that are not finite: check the loss, or lower `learning_rate`.")
    return [(trained[index], count) for index, count in enumerate(step_counts)]


def select_step_counts(
    runs: Sequence[TrainingRun], config: OptimizerConfig, *, min_epochs: float = 0, pooled_batch_size: int | None = None
) -> list[int]:
    """Return each run's step count with the best validation NLL, from ``min_epochs`` on.

    With ``pooled_batch_size``, all the runs get the step count with the best total, and batches of that many run in
    parallel.
    """
    best = np.full(len(runs), config.steps)
    if config.early_stopping == "off":
        return best.tolist()
    splits = [split_validation_rows(run.rows, config.early_stopping, run.rng) for run in runs]
    if not all(part.size for split in splits for part in split):
        return best.tolist()
    trials = [(run._replace(rows=rows), validation) for run, (rows, validation) in zip(runs, splits, strict=True)]
    curves = [
        _iterate_validation_nll(batch, config)
        for batch in batched(trials, pooled_batch_size or len(runs), strict=False)
    ]
    min_steps = np.minimum([min_epochs * run.rows.weights.sum() / config.batch_size for run in runs], config.steps)
    best_nll, is_active, step = np.full(len(runs), np.inf), np.ones(len(runs), bool), 0
    while is_active.any() and step < config.steps:
        step, nll = min(step + _STEPS_PER_CALL, config.steps), np.concatenate(map_in_threads(next, curves))
        nll = np.full_like(nll, nll.sum()) if pooled_batch_size else nll
        is_improved = is_active & (step >= min_steps) & (nll < best_nll)
        best_nll[is_improved], best[is_improved] = nll[is_improved], step
        is_active &= step <= best + np.maximum(_MAX_STEPS_WITHOUT_IMPROVEMENT, best // 2)
    return best.tolist()


def _iterate_validation_nll(
    trials: Sequence[tuple[TrainingRun, EncodedDataset]], config: OptimizerConfig
) -> Iterator[np.ndarray]:
    """Yield each run's total NLL on its validation rows, at every checkpoint."""
    runs = [run for run, _ in trials]
    losses, blocks = jax.device_put((_stack_losses(runs), _stack_validation_blocks([rows for _, rows in trials])))
    for _, parameters in _iterate_checkpoints(runs, config.steps, config):
        yield np.sum([_sum_nll(losses, parameters, *block) for block in blocks], axis=0, dtype=np.float64)


def _stack_losses(runs: Sequence[TrainingRun]) -> Loss:
    return jax.tree.map(lambda *numbers: np.array(numbers, np.float32), *(run.loss for run in runs))


def _stack_validation_blocks(datasets: list[EncodedDataset]) -> list[list[np.ndarray]]:
    size = _VALIDATION_BLOCK_ROWS
    return [
        [
            np.stack([pad_rows(array[start : start + size], size) for array in arrays])
            for arrays in zip(*(rows.arrays for rows in datasets), strict=True)
        ]
        for start in range(0, max(rows.size for rows in datasets), size)
    ]


@jit_compile
@jax.vmap
def _sum_nll(loss: Loss, parameters: Any, features: Array, targets: Array, weights: Array) -> Array:
    return jnp.where(weights > 0, weights * loss.compute_nll(parameters, features.T, targets), 0).sum()


def _build_optimizer(learning_rate: Array = 0, decay_per_step: Array = 0) -> optax.GradientTransformation:
    schedule = optax.scale_by_learning_rate(lambda step: learning_rate * (1 - decay_per_step * step))
    return optax.chain(optax.clip(_MAX_GRADIENT), optax.scale_by_adam(), schedule)


@cache
def _infer_state_shapes(run_count: int, parameter_count: int) -> tuple[Any, Any]:
    """Both states start at zero. Building them from their shapes compiles nothing."""
    position = jax.ShapeDtypeStruct((run_count, parameter_count), np.float32)
    return jax.eval_shape(jax.vmap(lambda x: (_build_optimizer().init(x), optax.ema(_EMA_DECAY).init(x))), position)


def _iterate_checkpoints(runs: Sequence[TrainingRun], steps: int, config: OptimizerConfig) -> Iterator[tuple[int, Any]]:
    """Yield the steps taken so far, and every run's averaged parameters."""
    leaves = (jax.tree.leaves(run.initial_parameters) for run in runs)
    position = np.array([np.concatenate([*map(np.ravel, each)]) for each in leaves], np.float32)
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), _infer_state_shapes(*position.shape))
    epochs_per_step = np.array([config.batch_size / run.rows.weights.sum() for run in runs], np.float32)
    seeds = np.array([run.rng.integers(2**31) for run in runs], np.int32)
    rates = np.array([config.learning_rate, config.decays / steps], np.float32)
    shared = runs[0].initial_parameters, rates, np.float32(config.mean_warmup) or None
    state, *fixed = jax.device_put(
        (_TrainingState(position, *zeros), shared, _stack_losses(runs), epochs_per_step, seeds)
    )
    batches = [_iterate_batches(run.rows, config.batch_size, run.rng) for run in runs]
    for step in range(0, steps, _STEPS_PER_CALL):
        raise_if_cancelled()
        count = min(_STEPS_PER_CALL, steps - step)
        features, targets = map(np.stack, zip(*map(next, batches), strict=True))
        state, parameters = _take_steps(count, *fixed, state, features, targets)
        yield step + count, parameters


def _iterate_batches(
    rows: EncodedDataset, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the batches of one compiled call at a time. Rows are sampled systematically, by their weights."""
    call_count = max(4, -(-rows.size // (_STEPS_PER_CALL * batch_size)))
    size = call_count * _STEPS_PER_CALL * batch_size
    edges = np.cumsum(rows.weights) / rows.weights.sum() * size
    edges[-1] = size
    while True:
        counts = np.diff(np.floor(edges + rng.random()).astype(int), prepend=0)
        order = np.repeat(np.arange(rows.size), counts)
        rng.shuffle(order)
        for index in order[:size].reshape(call_count, _STEPS_PER_CALL, batch_size):
            yield rows.features.take(index, axis=0), rows.targets.take(index, axis=0)


@jit_compile
@partial(jax.vmap, in_axes=(None, None, 0, 0, 0, 0, 0, 0))
def _take_steps(
    count: Array,
    shared: tuple[Any, Array, Array],
    loss: Loss,
    epochs_per_step: Array,
    seed: Array,
    state: _TrainingState,
    features: Array,
    targets: Array,
) -> tuple[_TrainingState, Any]:
    """Batches are gathered on the host, so the row count is no part of what is compiled."""
    template, rates, mean_warmup = shared
    unravel, optimizer, averager = ravel_pytree(template)[1], _build_optimizer(*rates), optax.ema(_EMA_DECAY)

    def take_step(index: Array, state: _TrainingState) -> _TrainingState:
        step = state.average.count
        key = jax.random.fold_in(jax.random.key(seed), step)
        mean_weight = None if mean_warmup is None else mean_warmup * jnp.exp(-step / _MEAN_WARMUP_STEPS)
        batch = Batch(features[index].T, targets[index], step * epochs_per_step, key, mean_weight)
        gradient = ravel_pytree(jax.grad(loss)(unravel(state.position), batch))[0]
        update, optimizer_state = optimizer.update(gradient, state.optimizer)
        position = state.position + update
        return _TrainingState(position, optimizer_state, averager.update(position, state.average)[1])

    state = jax.lax.fori_loop(0, count, take_step, state)
    return state, unravel(optax.tree.bias_correction(state.average.ema, _EMA_DECAY, state.average.count))
