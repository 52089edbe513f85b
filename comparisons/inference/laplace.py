"""Linearised Laplace: a Gaussian at the posterior's mode, mapped through the network's tangent there."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.linalg import cholesky, solve_triangular

from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError, validate_choice
from comparisons.inference.mode import find_posterior_mode
from comparisons.inference.training import OptimizerConfig
from comparisons.models.bayesian_network import BayesianNetwork, Latents
from comparisons.models.forward import pad_rows
from comparisons.models.posteriors import NetworkPosterior
from comparisons.runtime.compilation import jit_compile
from hierarchy.numerics.arrays import Array

_BLOCK_ROWS = 256
_MAX_PARAMETER_COUNT = 8000


@jit_compile
def _compute_jacobians(model: BayesianNetwork, mode: Latents, features: Array) -> tuple[Array, Array]:
    """Return each row's Jacobian of the outputs, and the outputs themselves."""
    center, unravel = ravel_pytree(mode)

    def differentiate_row(row: Array) -> tuple[Array, Array]:
        def compute_outputs(flat: Array) -> Array:
            return model.network(model.compute_parameters(unravel(flat)), row[:, None])[:, 0]

        return jax.jacrev(compute_outputs)(center), compute_outputs(center)

    return jax.vmap(differentiate_row)(features)


def fit_laplace(
    model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator, config: OptimizerConfig, draw_count: int
) -> NetworkPosterior:
    validate_choice("prior", model.prior, ["fan_in", "hierarchical"])  # learned scales have no useful mode
    if (count := model.network.parameter_count) > _MAX_PARAMETER_COUNT:
        raise InputError(f"Laplace holds a full covariance, for up to {_MAX_PARAMETER_COUNT} weights; got {count}.")
    rows = rows.deduplicate()
    mode = find_posterior_mode(model, rows, rng, config)
    center, unravel = ravel_pytree(mode)
    precision = np.eye(len(center))
    for start in range(0, rows.size, _BLOCK_ROWS):
        features, _, weights = (pad_rows(part[start : start + _BLOCK_ROWS], _BLOCK_ROWS) for part in rows.arrays)
        # Σ JᵀFJ in float64: with little noise, float32 rounding would outweigh the prior.
        jacobian, outputs = (np.asarray(part, np.float64) for part in _compute_jacobians(model, mode, features))
        fisher = weights[:, None, None] * model.likelihood.compute_fisher_matrix(outputs)  # type: ignore[union-attr]
        precision += np.tensordot(jacobian, fisher @ jacobian, ([0, 1], [0, 1]))
    latents = (
        np.asarray(center) + solve_triangular(cholesky(precision), rng.standard_normal((len(center), draw_count))).T
    )
    return NetworkPosterior(
        model=model,
        likelihood=model.likelihood,
        parameters=model.compute_parameter_draws(jax.vmap(unravel)(latents.astype(np.float32))),
        linearization_point=jax.device_get(model.compute_parameters(mode)),
    )
