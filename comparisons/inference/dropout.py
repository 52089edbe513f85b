"""MC dropout (Gal and Ghahramani): train with units dropped at random, and go on dropping them to predict."""

import numpy as np

from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError
from comparisons.inference.likelihood_loss import LikelihoodLoss
from comparisons.inference.training import OptimizerConfig, TrainingRun, train
from comparisons.models.fitted import NetworkDraws
from comparisons.models.forward import stack_draws


def fit_dropout(
    loss: LikelihoodLoss, rows: EncodedDataset, rng: np.random.Generator, config: OptimizerConfig, draw_count: int
) -> NetworkDraws:
    """A dropped unit is a zeroed input of the next layer's weights, so a draw is one network for all rows."""
    network, keep_rate = loss.network, loss.keep_rate or 1.0
    if not network.hidden_widths:
        raise InputError(f"Dropout needs a hidden layer, and {network.description} has none.")
    [(parameters, step_count)] = train([TrainingRun(loss, network.initialize_parameters(rng), rows, rng)], config)
    draws = stack_draws([parameters] * draw_count)
    for name, spec in network.parameter_specs.items():
        if spec.reads_hidden_units:
            draws[name] *= (rng.random((draw_count, *spec.input_shape)) < keep_rate) / keep_rate
    return NetworkDraws(network, draws, loss.likelihood, step_count=step_count)
