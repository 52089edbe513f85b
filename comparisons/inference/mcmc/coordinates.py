"""The coordinates in which a network's chains move. Each is a change of variables with a constant Jacobian.

So none changes the posterior, and good ones allow longer steps. A network's posterior is stiffest along the directions
that change its predictions, and those turn as the weights move, so no fixed mass matrix can remove them. But parameters
that enter the outputs linearly can absorb such changes: chains move the network's *fitted output* in their place.
"""

import math
from functools import partial
from itertools import cycle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import cholesky, lapack

from comparisons.data.rows import EncodedDataset
from comparisons.models.bayesian_network import BayesianNetwork, Latents
from comparisons.models.forward import compute_outputs, pad_rows, stack_draws
from comparisons.models.likelihoods import Softmax
from comparisons.models.networks import Parameters
from comparisons.models.wide_network import COEFFICIENTS, MAX_VECTOR_PRODUCT_COUNT, WideNetwork
from hierarchy.numerics.arrays import Array

_MAX_TUNING_ROWS, _ANCHOR_COUNT = 1024, 32
_MAX_PROJECTED_TUNING_ROWS, _MAX_PROJECTED_ANCHOR_COUNT, _ANCHOR_COUNT_STEP = 16_384, 1088, 272
_JITTER = 1e-10
_INITIAL_NETWORK_SIZE = 0.3


def _compute_information(model: BayesianNetwork, rows: EncodedDataset, draws: Parameters) -> np.ndarray:
    """Return each row's Fisher information about each output, averaged over the draws."""
    outputs = compute_outputs(model.network, draws, rows.features)
    information = model.likelihood.compute_fisher_diagonal(outputs).mean(axis=1) * rows.weights[:, None]
    return information.astype(np.float64) + 1e-30


class AverageCoordinates(NamedTuple):
    """The output bias is replaced by the average output. That allows steps about three times as long."""

    anchors: Array  # (inputs, anchors): the rows over which the output is averaged
    anchor_weights: Array  # (outputs, anchors)
    scale: Array  # of each coordinate

    @classmethod
    def fit(
        cls,
        model: BayesianNetwork,
        rows: EncodedDataset,
        draws: Parameters,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> AverageCoordinates:
        """Sample the anchors in proportion to each row's Fisher information about each output."""
        information = _compute_information(model, rows, draws)
        fractions = information / information.sum(axis=0)
        probabilities = fractions.mean(axis=1)
        anchors = rng.choice(rows.size, _ANCHOR_COUNT, p=probabilities)
        weights = fractions[anchors] / probabilities[anchors, None]
        return cls(
            rows.features[anchors].T, (weights / weights.sum(axis=0)).T.astype(np.float32), scale.astype(np.float32)
        )

    def encode(self, model: BayesianNetwork, latents: Latents) -> Latents:
        return self._shift_output_bias(model, latents, 1)

    def decode(self, model: BayesianNetwork, values: Latents) -> Latents:
        return self._shift_output_bias(model, values, -1)

    def _shift_output_bias(self, model: BayesianNetwork, latents: Latents, sign: int) -> Latents:
        """Add to the output bias ``sign`` times the average output without it."""
        name = model.network.output_bias
        parameters = model.compute_parameters(latents | {name: jnp.zeros_like(latents[name])})
        average = (model.network(parameters, self.anchors) * self.anchor_weights).sum(axis=1)
        return latents | {name: latents[name] + sign * average[np.array(model.sampled_outputs)]}


class _WhitenedDesign(NamedTuple):
    """One output's intercept and basis functions, for linear parameters that have a conditional precision of I."""

    values: np.ndarray  # (rows, linear parameters), times `root_information`
    root_information: np.ndarray
    factor: np.ndarray
    inverse_factor: np.ndarray

    @classmethod
    def from_basis(cls, basis: np.ndarray, basis_scale: float, information: np.ndarray) -> _WhitenedDesign:
        root = np.sqrt(information)
        design = np.column_stack([root, basis * (basis_scale * root[:, None])])
        precision = design.T @ design
        precision.flat[:: len(precision) + 1] = precision.diagonal() * (1 + _JITTER) + 1
        factor = cholesky(precision, check_finite=False)
        inverse_factor = lapack.dtrtri(factor)[0]
        return cls(design @ inverse_factor, root, factor, inverse_factor)

    def compute_projection(self, anchors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the map from values at the anchors to their ridge regression's parameters."""
        weighted = self.values[anchors].T * weights
        precision = weighted @ self.values[anchors] + self.inverse_factor.T @ self.inverse_factor
        return np.linalg.solve(precision, weighted * self.root_information[anchors])


class ProjectedCoordinates(NamedTuple):
    """The output bias and a wide layer's coefficients are replaced by the whitened fit of the whole output.

    What the wide layer can represent of a change in the network then costs no likelihood, and steps are 10 to 100 times
    as long. Each list has a matrix for each output, or one that all classes share.
    """

    anchors: Array  # (inputs, anchors): the rescaled features on which the network is projected
    projections: list[Array]  # (linear parameters, anchors)
    factors: list[Array]  # upper Cholesky factors of the linear parameters' conditional precision
    inverse_factors: list[Array]
    scale: Array

    @classmethod
    def fit(
        cls,
        model: BayesianNetwork,
        rows: EncodedDataset,
        draws: Parameters,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> ProjectedCoordinates:
        """On a long table, anchors are sampled by their leverage, so that no basis function is left out."""
        network: WideNetwork = model.network  # type: ignore[assignment]
        features, basis = np.hsplit(rows.features, [network.network.input_count])
        information, outputs = _compute_information(model, rows, draws), model.sampled_outputs
        if isinstance(model.likelihood, Softmax):
            information, outputs = information.mean(axis=1, keepdims=True), [0]
        basis_scales = model.scale * np.asarray(network.basis_scales, float)
        designs = [_WhitenedDesign.from_basis(basis, basis_scales[index], information[:, index]) for index in outputs]
        anchors, weights = _select_anchors(np.sum([np.vecdot(each.values, each.values) for each in designs], 0), rng)
        coordinates = cls(
            features[anchors].T,
            [design.compute_projection(anchors, weights) for design in designs],
            [design.factor for design in designs],
            [design.inverse_factor for design in designs],
            scale,
        )
        return jax.device_put(jax.tree.map(partial(np.ascontiguousarray, dtype=np.float32), coordinates))

    def encode(self, model: BayesianNetwork, latents: Latents) -> Latents:
        block = _multiply(self.factors, _get_linear_block(model, latents)) + self._project_network(model, latents)
        return _set_linear_block(model, latents, block)

    def decode(self, model: BayesianNetwork, values: Latents) -> Latents:
        residual = _get_linear_block(model, values) - self._project_network(model, values)
        return _set_linear_block(model, values, _multiply(self.inverse_factors, residual))

    def _project_network(self, model: BayesianNetwork, latents: Latents) -> Array:
        network: WideNetwork = model.network  # type: ignore[assignment]
        outputs = network.apply_network(model.compute_parameters(latents), self.anchors)
        return _multiply(self.projections, outputs[np.array(model.sampled_outputs)])


def fit_wide_layer(model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator) -> Latents:
    """Return a start for a numeric target: a small random network, and the wide layer's ridge fit of what it leaves.

    Adam, on basis functions of very different sizes, would end where a large noise sd explains the target.
    """
    network: WideNetwork = model.network  # type: ignore[assignment]
    latents = {name: _INITIAL_NETWORK_SIZE * value for name, value in model.initialize_latents(rng).items()}
    bias, coefficients = latents[network.output_bias], latents[COEFFICIENTS]
    bias[:], coefficients[:] = 0, 0
    outputs = compute_outputs(network, model.compute_parameter_draws(stack_draws([latents])), rows.features)[:, 0]
    information = model.likelihood.compute_fisher_diagonal(outputs)[:, 0] * rows.weights
    design = _WhitenedDesign.from_basis(rows.features[:, network.network.input_count :], model.scale, information)
    targets = (rows.targets - outputs[:, 0]) * design.root_information
    block = design.inverse_factor @ (fit := targets @ design.values)
    bias[0], coefficients[0] = block[0], block[1:]
    if isinstance(model.noise, str):
        bias[1] = max(0, np.log(np.sum((targets - design.values @ fit) ** 2) / rows.weights.sum() + 1e-30) / 2)
    return latents


type Coordinates = AverageCoordinates | ProjectedCoordinates


def select_coordinates(
    model: BayesianNetwork, rows: EncodedDataset, rng: np.random.Generator
) -> tuple[type[Coordinates], EncodedDataset]:
    """Return the kind of coordinates, and the rows to fit them on."""
    if not isinstance(model.network, WideNetwork):
        return AverageCoordinates, rows.take(rng.permutation(rows.size)[:_MAX_TUNING_ROWS])
    if rows.size <= _MAX_PROJECTED_TUNING_ROWS:
        return ProjectedCoordinates, rows
    sample = rows.take(rng.permutation(rows.size)[:_MAX_PROJECTED_TUNING_ROWS])
    return ProjectedCoordinates, sample._replace(weights=sample.weights * (rows.weights.sum() / sample.weights.sum()))


def _select_anchors(leverages: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return row indices, and their importance weights. A short table gives every row, padded with weights of 0."""
    if (row_count := len(leverages)) <= _MAX_PROJECTED_ANCHOR_COUNT:
        length = _ANCHOR_COUNT_STEP * math.ceil(row_count / _ANCHOR_COUNT_STEP)
        return pad_rows(np.arange(row_count), length), pad_rows(np.ones(row_count), length)
    expected_counts = (leverages / leverages.mean() + 0.2) / 1.2 * _MAX_PROJECTED_ANCHOR_COUNT / row_count
    anchors = np.searchsorted(np.cumsum(expected_counts)[:-1], np.arange(_MAX_PROJECTED_ANCHOR_COUNT) + rng.random())
    return anchors, 1 / expected_counts[anchors]


def _multiply(matrices: list[Array], vectors: Array) -> Array:
    """Multiply each output's vector by its matrix, or all of them by a shared one.

    A product with one vector has full precision anyway, and asking for that makes it 15 times slower on a CPU.
    """
    if len(vectors) > MAX_VECTOR_PRODUCT_COUNT:
        return jnp.matmul(vectors, matrices[0].T, precision="highest")
    return jnp.stack([matrix @ vector for matrix, vector in zip(cycle(matrices), vectors)])


def _get_linear_block(model: BayesianNetwork, latents: Latents) -> Array:
    return jnp.column_stack(
        [latents[model.network.output_bias], latents[COEFFICIENTS][np.array(model.sampled_outputs)]]
    )


def _set_linear_block(model: BayesianNetwork, latents: Latents, block: Array) -> Latents:
    coefficients = latents[COEFFICIENTS].at[np.array(model.sampled_outputs)].set(block[:, 1:])
    return latents | {model.network.output_bias: block[:, 0], COEFFICIENTS: coefficients}
