"""Format version 2 of a saved model. These field names are the format, whatever the classes that use them are called.

An array is stored beside the document, which holds its name.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

FORMAT, FORMAT_VERSION = "edlcheck model", 2

type ArrayName = str
type Count = Annotated[int, Meta(ge=0)]
type Positive = Annotated[float, Meta(gt=0)]
type Scalar = str | bool | int | float


class Record(Struct, forbid_unknown_fields=True):
    pass


class EstimatorRecord(Record):
    """A parameter is a JSON value, ``{"tuple": [...]}``, or ``{"estimator": ...}`` for a student's teacher."""

    name: str
    parameters: dict[str, Any]


class ColumnRecord(Record):
    kind: Literal["number", "boolean", "text"]
    literals: list[str] = []
    has_missing_indicator: bool = False
    sentinels: list[float] = []
    arcsinh: tuple[float, Positive] | None = None  # the median and the scale
    categories: list[str] = []
    rare_hashes: ArrayName | None = None  # of the training values beyond `categories`
    has_unknown_rare_values: bool = False


class InputsRecord(Record, kw_only=True):
    """Inputs are the numeric columns, then their missing indicators, then each text column's categories."""

    names: list[str] | None
    columns: list[ColumnRecord]
    missing_values: list[str] | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    center: ArrayName
    inverse_scale: ArrayName
    domain_low: ArrayName
    domain_high: ArrayName
    domain_radius: float


class ClassesRecord(Record, tag="classes"):
    values: Annotated[list[Scalar], Meta(min_length=2)]
    dtype: str


class NumbersRecord(Record, tag="numbers"):
    mean: float
    sd: Positive
    noise_floor: float | None


class LayerRecord(Record):
    """Shaped (draws, units, fan-in) and (draws, units). A linearisation point has no axis of draws.

    The last layer may have no weights for the last outputs, which are then constant.
    """

    weights: ArrayName
    bias: ArrayName


class NetworkRecord(Record):
    activation: Literal["tanh", "relu", "softplus", "silu"]
    layers: Annotated[list[LayerRecord], Meta(min_length=1)]


class DiagnosticsRecord(Record):
    worst_r_hat: float
    median_ess: float
    lowest_ess: float
    chains: Count
    draws: Count
    gradients: Count
    divergences: Count
    excess_temperature: float
    out_of_steps: bool


class FixedUnitsRecord(Record):
    activation: Literal["sine", "tanh", "ramp"]
    weights: ArrayName  # (inputs, units)
    biases: ArrayName


class WideLayerRecord(Record):
    input_scales: ArrayName
    units: Annotated[list[FixedUnitsRecord], Meta(min_length=1)]
    projection: ArrayName  # (units, basis functions)
    coefficients: ArrayName  # (draws, outputs, basis functions)
    linearization_coefficients: ArrayName | None
    offsets: ArrayName  # of each output, as are the next two
    network_scales: ArrayName
    basis_scales: ArrayName


class PriorRecord(Record):
    name: Literal["fan_in", "learned", "hierarchical"]
    scale: Positive
    noise: Literal["input", "constant"] | float
    variance_inflation: Positive
    wide_layer: WideLayerRecord | None = None


class EvidentialRecord(Record, tag="evidential"):
    network: NetworkRecord
    link: Literal["softplus", "exp", "relu"]
    base_concentration: float | None  # None for regression
    steps: Count


class DistilledRecord(Record, tag="distilled"):
    network: NetworkRecord
    agreement: dict[str, float]
    teacher_diagnostics: DiagnosticsRecord | None
    is_mixture: bool = False


class DrawsRecord(Record, tag="draws"):
    network: NetworkRecord
    steps: Count | None = None
    resampling: str | None = None
    prior: PriorRecord | None = None
    linearization_point: list[LayerRecord] | None = None
    diagnostics: DiagnosticsRecord | None = None
    prior_is_tight: bool = False
    has_student_t_noise: bool = False


class LinearRecord(Record, tag="linear"):
    coefficients: ArrayName  # the intercept is last
    noise_variance: Positive | None


class ConjugateRecord(Record, tag="conjugate"):
    coefficients: ArrayName
    covariance: ArrayName
    alpha: Positive
    beta: Positive


class GaussianProcessRecord(Record, tag="gaussian_process"):
    length_scales: ArrayName
    variance: Positive
    offset_variance: Positive
    inducing_inputs: ArrayName
    cholesky: ArrayName
    coefficients: ArrayName
    precision_factors: ArrayName
    noise_variance: Positive | None
    row_count: Positive
    variance_inflation: Positive


type PredictorRecord = (
    EvidentialRecord | DistilledRecord | DrawsRecord | LinearRecord | ConjugateRecord | GaussianProcessRecord
)


class ModelDocument(Record, kw_only=True):
    format: str = FORMAT
    version: int = FORMAT_VERSION
    estimator: EstimatorRecord
    inputs: InputsRecord
    target: ClassesRecord | NumbersRecord
    predictor: PredictorRecord
