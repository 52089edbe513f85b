"""Training a one-pass student to output its teacher's moments."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

from comparisons.data.rows import EncodedDataset
from comparisons.inference.training import Batch, OptimizerConfig, TrainingRun, train
from comparisons.models.fitted import DistilledModel
from comparisons.models.forward import stack_draws
from comparisons.models.heads import (
    MIN_MOMENT,
    STUDENT_HEADS,
    StudentFamily,
    build_dirichlet_from_moments,
    build_nig_from_moments,
    compute_component_logits,
)
from comparisons.models.network_config import NetworkConfig
from comparisons.models.networks import Architecture, Parameters
from hierarchy import CategoricalDraws, DirichletCategorical, Distribution, NormalDraws
from hierarchy.epistemic_sd import compute_epistemic_sd, compute_log_ratio, compute_sd_distances
from hierarchy.numerics.arrays import Array

_GROWTH_FACTOR = 4  # of the inputs and the steps, from round to round
_MAX_SD_FACTOR, _MAX_CLASS_FACTOR = 1.06, 1.1
_MIN_MIXTURE_CLASS_COUNT = 4
_MIN_RELATIVE_VARIANCE = 1e-12
_HUBER_DELTA = 0.3


def compute_class_moments(draws: CategoricalDraws) -> np.ndarray:
    """Return the outputs of the Dirichlet that has these draws' mean and summed variance, then each log variance."""
    mean, variances = draws.mean + MIN_MOMENT, draws.epistemic_variance
    total = DirichletCategorical(mean).total_variance.sum(axis=1)
    strength = (total / (variances.sum(axis=1) + MIN_MOMENT**2) - 1).clip(1e-3, 1e12)
    return np.log(np.column_stack([mean, strength, variances + MIN_MOMENT**2]))


def _compute_class_factor(distribution: Distribution, targets: np.ndarray) -> float:
    """Return the median factor, over rows and classes, between the sds of ``distribution`` and of the teacher."""
    variances = distribution.epistemic_variance
    return float(
        np.exp(np.median(abs(compute_log_ratio(variances, np.exp(targets[:, -variances.shape[1] :], dtype=float)))) / 2)
    )


def _build_teacher_moments(family: StudentFamily, targets: np.ndarray) -> Distribution:
    """Return the NIG, or the one Dirichlet, that has the teacher's moments."""
    if family == "nig":
        return build_nig_from_moments(targets)
    return build_dirichlet_from_moments(targets[:, : targets.shape[1] // 2 + 1])


def select_class_family(targets: np.ndarray) -> StudentFamily:
    """Choose the mixture where there are many classes, and the best Dirichlet misses the typical one's sd."""
    factor = _compute_class_factor(_build_teacher_moments("dirichlet", targets), targets)
    return (
        "mixture" if targets.shape[1] // 2 >= _MIN_MIXTURE_CLASS_COUNT and factor > _MAX_CLASS_FACTOR else "dirichlet"
    )


def compute_real_moments(draws: NormalDraws, target_mean: float, target_sd: float) -> np.ndarray:
    """Return the outputs of the NIG that has these draws' moments, on the standardised target."""
    noise = draws.aleatoric_variance
    # For an inverse gamma, log E[σ²] − E[log σ²] is close to 1/(2(α − 1)).
    excess = 0.5 / (np.log(noise) - np.log(draws.variance).mean(axis=1)).clip(1e-4)
    variances = np.column_stack([draws.epistemic_variance, noise]) / target_sd**2
    return np.column_stack([(draws.mean - target_mean) / target_sd, np.log(variances + MIN_MOMENT), np.log(excess)])


def _compute_huber_loss(errors: Array) -> Array:
    return optax.huber_loss(errors, delta=_HUBER_DELTA)


def _compute_mean_loss(log_probs: Array, expected: Array) -> Array:
    """A small probability's sd depends on its logarithm, so the mean is matched on that scale too."""
    divergence = (jnp.exp(expected) * (expected - log_probs)).sum(axis=0)
    return 10 * divergence + _compute_huber_loss(log_probs - expected).mean(axis=0)


def _compute_dirichlet_loss(outputs: Array, targets: Array) -> Array:
    log_probs, expected = jax.nn.log_softmax(outputs[:-1], axis=0), targets[: len(outputs) - 1]
    strength_error = outputs[-1] - targets[len(outputs) - 1]
    variance_loss = _compute_huber_loss(log_probs - expected - strength_error).mean(axis=0)
    return _compute_mean_loss(log_probs, expected) + variance_loss + _compute_huber_loss(strength_error)


def _compute_mixture_loss(outputs: Array, targets: Array) -> Array:
    """The mixture's variances are taken relative to its squared means, which float32 holds for any probability."""
    logits, log_strength = compute_component_logits(outputs.T)
    log_probs, class_count = jax.nn.log_softmax(jnp.moveaxis(logits, 0, -1), axis=1), logits.shape[-1]
    log_mean = jax.nn.logsumexp(log_probs, axis=0) - jnp.log(len(log_probs))
    ratios = jnp.exp(log_probs - log_mean)
    log_within = jnp.log((ratios * -jnp.expm1(log_probs)).mean(axis=0) + _MIN_RELATIVE_VARIANCE) - log_mean
    log_between = jnp.log(((ratios - 1) ** 2).mean(axis=0) + _MIN_RELATIVE_VARIANCE)
    log_variance = 2 * log_mean + jnp.logaddexp(log_within - jax.nn.softplus(log_strength), log_between)
    errors, expected = _compute_huber_loss(log_variance - targets[-class_count:]), targets[-class_count:]
    variance_loss = errors.mean(axis=0) + (errors * jax.nn.softmax(expected, axis=0)).sum(axis=0)
    return _compute_mean_loss(log_mean, targets[:class_count]) + variance_loss


def _compute_real_loss(outputs: Array, targets: Array) -> Array:
    """The mean's error counts in predictive sds, and those of the variances as logarithms."""
    mean_error = (outputs[0] - targets[0]) * jnp.exp(-jnp.logaddexp(targets[1], targets[2]) / 2)
    _, epistemic, aleatoric, shape = _compute_huber_loss(outputs - targets)
    return 2 * _compute_huber_loss(mean_error) + epistemic + 0.3 * aleatoric + 0.05 * shape


_LOSSES = {"dirichlet": _compute_dirichlet_loss, "mixture": _compute_mixture_loss, "nig": _compute_real_loss}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _DistillationLoss:
    network: Architecture
    family: StudentFamily = field(metadata={"static": True})

    def __call__(self, parameters: Parameters, batch: Batch) -> Array:
        return _LOSSES[self.family](self.network(parameters, batch.features), batch.targets.T).mean()


def _initialize_near_median(
    network: Architecture, family: StudentFamily, targets: np.ndarray, rng: np.random.Generator
) -> Parameters:
    parameters = network.initialize_parameters(rng)
    layers = {spec.layer_index: name for name, spec in network.parameter_specs.items() if spec.layer_index is not None}
    if layers:
        parameters[layers[max(layers)]] *= 0.1
    bias = np.median(targets, axis=0)[: network.output_count]
    if family == "mixture":  # most of the variance starts between the components
        class_count = len(bias) // 2
        bias[class_count], bias[-class_count:] = bias[class_count] + 3, -1
    return parameters | {network.output_bias: bias}


def fit_student(
    network_config: NetworkConfig,
    sample_rows: Callable[[int], EncodedDataset],
    validation_sets: list[EncodedDataset],
    rng: np.random.Generator,
    config: OptimizerConfig,
    *,
    family: StudentFamily,
    input_count: int,
    round_count: int,
) -> tuple[DistilledModel, np.ndarray]:
    """Return the student, and the inputs that it trained on. Every dataset's targets are the teacher's moments.

    Rounds end once the student's sd is within 6% of the teacher's on all ``validation_sets``, and a mixture's is
    within 10% for the typical class. Its ``agreement`` is that on the first.
    """
    rows = sample_rows(input_count)
    network = network_config.build(
        rows.features.shape[1], STUDENT_HEADS[family].count_outputs(rows.targets.shape[1] // 2)
    )
    loss, parameters = _DistillationLoss(network, family), _initialize_near_median(network, family, rows.targets, rng)
    for factor in (_GROWTH_FACTOR**index for index in range(round_count)):
        if factor > 1:
            added = sample_rows(input_count * factor - rows.size)
            rows = EncodedDataset(*map(np.concatenate, zip(rows.arrays, added.arrays, strict=True)))
        run = TrainingRun(loss, parameters, rows, rng)
        [(parameters, _)] = train([run], replace(config, steps=config.steps * factor, decays=True))
        model = DistilledModel(network, stack_draws([parameters]), family, {})
        pairs = [(model.predict(each.features), each.targets) for each in validation_sets]
        agreements = [
            compute_sd_distances(*map(compute_epistemic_sd, (student, _build_teacher_moments(family, targets))))
            for student, targets in pairs
        ]
        fits_classes = family != "mixture" or max(_compute_class_factor(*pair) for pair in pairs) <= _MAX_CLASS_FACTOR
        if fits_classes and max(agreement["factor"] for agreement in agreements) <= _MAX_SD_FACTOR:
            break
    return replace(model, agreement=agreements[0]), rows.features
