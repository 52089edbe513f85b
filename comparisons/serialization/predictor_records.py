"""Each kind of fitted model, to and from its record."""

from dataclasses import asdict
from typing import Any

import msgspec
from jax.tree_util import Partial

from comparisons.errors import InputError
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.fitted import (
    ConjugateModel,
    DistilledModel,
    EvidentialModel,
    FittedModel,
    LinearModel,
    NetworkDraws,
)
from comparisons.models.gaussian_process import GaussianProcessModel
from comparisons.models.heads import LINKS, NIG_OUTPUT_COUNT, STUDENT_HEADS, StudentFamily, build_dirichlet, build_nig
from comparisons.models.likelihoods import Gaussian, Likelihood, Softmax, StudentT
from comparisons.models.networks import Architecture, MultilayerPerceptron, Parameters
from comparisons.models.posteriors import NetworkPosterior
from comparisons.serialization.arrays import ArrayStore, InvalidDocumentError
from comparisons.serialization.kernel_records import (
    add_wide_layer,
    record_gaussian_process,
    record_wide_layer,
    restore_gaussian_process,
)
from comparisons.serialization.model_contents import Target, TargetScale
from comparisons.serialization.model_schema import (
    ConjugateRecord,
    DiagnosticsRecord,
    DistilledRecord,
    DrawsRecord,
    EvidentialRecord,
    GaussianProcessRecord,
    LayerRecord,
    LinearRecord,
    NetworkRecord,
    PredictorRecord,
    PriorRecord,
)


def _build_code_error(part: str) -> InputError:
    return InputError(
        f"A model with {part} of your own cannot be saved, since loading runs no code. Store it with cloudpickle."
    )


def record_predictor(model: FittedModel, store: ArrayStore) -> PredictorRecord:
    match model:
        case EvidentialModel():
            if model.head.func not in (build_dirichlet, build_nig):
                raise _build_code_error("a family")
            link, *base = model.head.args
            names: list[Any] = [name for name, function in LINKS.items() if function is link.func]
            if not names:
                raise _build_code_error("a link")
            network = _record_network(model.network, model.parameters, store)
            return EvidentialRecord(network, names[0], base[0] if base else None, model.step_count or 0)
        case DistilledModel():
            network = _record_network(model.network, model.parameters, store)
            return DistilledRecord(
                network, model.agreement, _record_diagnostics(model.diagnostics), model.family == "mixture"
            )
        case NetworkDraws():
            return DrawsRecord(
                _record_network(model.network, model.parameters, store),
                model.step_count,
                model.resampling,
                has_student_t_noise=isinstance(model.likelihood, StudentT),
            )
        case NetworkPosterior():
            return _record_posterior(model, store)
        case GaussianProcessModel():
            return record_gaussian_process(model, store)
        case ConjugateModel():
            return ConjugateRecord(store.add(model.coefficients), store.add(model.covariance), model.alpha, model.beta)
        case LinearModel():
            return LinearRecord(store.add(model.coefficients), model.noise_variance)
    raise _build_code_error("an estimator or a NumPyro model")


def restore_predictor(record: PredictorRecord, input_count: int, target: Target, store: ArrayStore) -> FittedModel:
    """The arrays' shapes are validated against the inputs and the target."""
    likelihood: Likelihood = Gaussian(target.noise_floor) if isinstance(target, TargetScale) else Softmax(len(target))
    if isinstance(record, DrawsRecord) and record.has_student_t_noise and isinstance(target, TargetScale):
        likelihood = StudentT(target.noise_floor)
    class_count = likelihood.output_count
    match record, likelihood:
        case EvidentialRecord(base_concentration=float(base)), Softmax():
            head = Partial(build_dirichlet, Partial(LINKS[record.link]), base)
            return EvidentialModel(
                *_restore_network(record.network, input_count, class_count, store), head, step_count=record.steps
            )
        case EvidentialRecord(), Gaussian():
            head = Partial(build_nig, Partial(LINKS[record.link]))
            return EvidentialModel(
                *_restore_network(record.network, input_count, NIG_OUTPUT_COUNT, store), head, step_count=record.steps
            )
        case DistilledRecord(), _:
            family: StudentFamily = "mixture" if record.is_mixture else "dirichlet"
            family = family if isinstance(likelihood, Softmax) else "nig"
            network = _restore_network(
                record.network, input_count, STUDENT_HEADS[family].count_outputs(class_count), store
            )
            return DistilledModel(
                *network, family, record.agreement, diagnostics=_restore_diagnostics(record.teacher_diagnostics)
            )
        case DrawsRecord(prior=None), _:
            network = _restore_network(record.network, input_count, likelihood.output_count, store)
            return NetworkDraws(*network, likelihood, step_count=record.steps, resampling=record.resampling)
        case DrawsRecord(prior=PriorRecord() as prior), _:
            return _restore_posterior(record, prior, input_count, likelihood, store)
        case GaussianProcessRecord(), _:
            return restore_gaussian_process(record, input_count, likelihood, store)
        case ConjugateRecord(), Gaussian():
            covariance = store.get(record.covariance, input_count + 1, input_count + 1)
            return ConjugateModel(
                store.get(record.coefficients, input_count + 1), covariance, record.alpha, record.beta
            )
        case LinearRecord(), Softmax():
            return LinearModel(store.get(record.coefficients, class_count, input_count + 1))
        case LinearRecord(noise_variance=float(variance)), Gaussian():
            return LinearModel(store.get(record.coefficients, input_count + 1), variance)
    raise InvalidDocumentError("its predictor does not suit its target")


def _record_posterior(posterior: NetworkPosterior, store: ArrayStore) -> DrawsRecord:
    model: Any = posterior.model
    point, layer = posterior.linearization_point, posterior.wide_layer
    network = model.network if layer is None else model.network.network
    return DrawsRecord(
        _record_network(network, posterior.parameters, store),
        prior=PriorRecord(
            model.prior,
            model.scale,
            model.noise,
            posterior.variance_inflation,
            layer and record_wide_layer(posterior, layer, store),
        ),
        linearization_point=None if point is None else _record_layers(network, point, store),
        diagnostics=_record_diagnostics(posterior.diagnostics),
        prior_is_tight=posterior.prior_is_tight,
        has_student_t_noise=isinstance(posterior.likelihood, StudentT),
    )


def _restore_posterior(
    record: DrawsRecord, prior: PriorRecord, input_count: int, likelihood: Likelihood, store: ArrayStore
) -> NetworkPosterior:
    network, parameters = _restore_network(record.network, input_count, likelihood.output_count, store)
    point = record.linearization_point
    posterior = NetworkPosterior(
        model=BayesianNetwork(network, likelihood, prior.scale, prior.name, prior.noise),
        likelihood=likelihood,
        parameters=parameters,
        variance_inflation=prior.variance_inflation,
        prior_is_tight=record.prior_is_tight,
        diagnostics=_restore_diagnostics(record.diagnostics),
        linearization_point=None if point is None else _restore_layers(point, network, (), store),
    )
    return posterior if prior.wide_layer is None else add_wide_layer(posterior, prior.wide_layer, store)


def _record_network(network: Architecture, draws: Parameters, store: ArrayStore) -> NetworkRecord:
    if not isinstance(network, MultilayerPerceptron):
        raise _build_code_error("a network")
    return NetworkRecord(network.activation, _record_layers(network, draws, store))  # type: ignore[arg-type]


def _restore_network(
    record: NetworkRecord, input_count: int, output_count: int, store: ArrayStore
) -> tuple[MultilayerPerceptron, Parameters]:
    shapes = [store.get(layer.bias, None, None).shape for layer in record.layers]
    hidden = tuple(units for _, units in shapes[:-1])
    constant_count = max(0, output_count - store.get(record.layers[-1].weights, None, None, None).shape[1])
    network = MultilayerPerceptron(input_count, hidden, output_count, record.activation, constant_count)
    return network, _restore_layers(record.layers, network, shapes[0][:1], store)


def _record_layers(network: MultilayerPerceptron, parameters: Parameters, store: ArrayStore) -> list[LayerRecord]:
    return [
        LayerRecord(store.add(parameters[weights]), store.add(parameters[bias]))
        for weights, bias in network.layer_names
    ]


def _restore_layers(
    layers: list[LayerRecord], network: MultilayerPerceptron, draw_shape: tuple[int, ...], store: ArrayStore
) -> Parameters:
    if len(layers) != len(network.layer_names):
        raise InvalidDocumentError(f"it has {len(layers)} layers where the network has {len(network.layer_names)}")
    arrays = (array for layer in layers for array in (layer.weights, layer.bias))
    specs = network.parameter_specs.items()
    return {name: store.get(array, *draw_shape, *spec.shape) for (name, spec), array in zip(specs, arrays, strict=True)}


def _record_diagnostics(diagnostics: ConvergenceDiagnostics | None) -> DiagnosticsRecord | None:
    return None if diagnostics is None else DiagnosticsRecord(**asdict(diagnostics))


def _restore_diagnostics(record: DiagnosticsRecord | None) -> ConvergenceDiagnostics | None:
    return None if record is None else ConvergenceDiagnostics(**msgspec.structs.asdict(record))
