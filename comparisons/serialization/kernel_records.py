"""A Gaussian process, and the hierarchical prior's wide layer, to and from their records."""

from dataclasses import replace
from typing import Any

from comparisons.models.gaussian_process import GaussianProcessModel, InducingBasis, MaternKernel
from comparisons.models.likelihoods import Likelihood, Softmax
from comparisons.models.posteriors import NetworkPosterior
from comparisons.models.wide_network import COEFFICIENTS, FixedUnits, WideLayer, WideNetwork
from comparisons.serialization.arrays import ArrayStore, InvalidDocumentError
from comparisons.serialization.model_schema import FixedUnitsRecord, GaussianProcessRecord, WideLayerRecord


def record_gaussian_process(model: GaussianProcessModel, store: ArrayStore) -> GaussianProcessRecord:
    kernel, inputs, cholesky = model.basis
    return GaussianProcessRecord(
        store.add(kernel.length_scales),
        kernel.variance,
        kernel.offset_variance,
        store.add(inputs),
        store.add(cholesky),
        store.add(model.coefficients),
        store.add(model.precision_factors),
        model.noise_variance,
        model.row_count,
        model.variance_inflation,
    )


def restore_gaussian_process(
    record: GaussianProcessRecord, input_count: int, likelihood: Likelihood, store: ArrayStore
) -> GaussianProcessModel:
    if isinstance(likelihood, Softmax) != (record.noise_variance is None):
        raise InvalidDocumentError("its predictor does not suit its target")
    kernel = MaternKernel(store.get(record.length_scales, input_count), record.variance, record.offset_variance)
    inputs = store.get(record.inducing_inputs, None, input_count)
    size, latent_count = len(inputs), likelihood.output_count if likelihood.output_count > 2 else 1
    return GaussianProcessModel(
        InducingBasis(kernel, inputs, store.get(record.cholesky, size, size)),
        store.get(record.coefficients, latent_count, size),
        store.get(record.precision_factors, latent_count, size, size),
        record.noise_variance,
        record.row_count,
        record.variance_inflation,
    )


def record_wide_layer(posterior: NetworkPosterior, layer: WideLayer, store: ArrayStore) -> WideLayerRecord:
    network: Any = posterior.model.network
    point = posterior.linearization_point
    return WideLayerRecord(
        store.add(layer.input_scales),
        [
            FixedUnitsRecord(units.activation, store.add(units.weights), store.add(units.biases))
            for units in layer.units
        ],
        store.add(layer.projection),
        store.add(posterior.parameters[COEFFICIENTS]),
        None if point is None else store.add(point[COEFFICIENTS]),
        *map(store.add, (network.offsets, network.network_scales, network.basis_scales)),
    )


def add_wide_layer(posterior: NetworkPosterior, record: WideLayerRecord, store: ArrayStore) -> NetworkPosterior:
    """``posterior`` has the network alone."""
    network, units = posterior.model.network, []
    for each in record.units:
        weights = store.get(each.weights, network.input_count, None)
        units.append(FixedUnits(each.activation, weights, store.get(each.biases, weights.shape[1])))
    projection = store.get(record.projection, sum(len(each.biases) for each in units), None)
    offsets, network_scales, basis_scales = (
        store.get(name, network.output_count) for name in (record.offsets, record.network_scales, record.basis_scales)
    )
    shape, point = (network.output_count, projection.shape[1]), posterior.linearization_point
    return replace(
        posterior,
        model=replace(posterior.model, network=WideNetwork(network, offsets, network_scales, basis_scales, shape[1])),
        parameters={COEFFICIENTS: store.get(record.coefficients, posterior.draw_count, *shape)} | posterior.parameters,
        linearization_point=point and {COEFFICIENTS: store.get(str(record.linearization_coefficients), *shape)} | point,
        wide_layer=WideLayer(store.get(record.input_scales, network.input_count), units, projection),
    )
