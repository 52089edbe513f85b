"""Groups of command-line options. Their names are those of the Python functions, which hold the defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from cyclopts import Parameter, Token

from comparisons.errors import InputError


def _parse_list(list_type: Any, tokens: Sequence[Token]) -> list[Any]:
    """Accept items separated by commas or by spaces."""
    [convert] = get_args(list_type) or [str]
    return [convert(part.strip()) for token in tokens for part in token.value.split(",") if part.strip()]


_LIST = Parameter(converter=_parse_list, consume_multiple=True, negative=())
Names = Annotated[list[str] | None, _LIST]
Counts = Annotated[list[int] | None, _LIST]
Weights = Annotated[list[float] | None, _LIST]
Switch = Annotated[bool | None, Parameter(negative=())]
Overwrite = Annotated[bool, Parameter(negative=(), help="Replace files that are not an earlier result of this study.")]


@dataclass(kw_only=True)
class OptionGroup:
    def get_keywords(self) -> dict[str, Any]:
        """Return the options that were given, as keyword arguments."""
        return {name: value for name, value in vars(self).items() if value is not None}


def merge_options(*groups: OptionGroup | None) -> dict[str, Any]:
    """Return the keyword arguments of all ``groups``. A group is None if none of its options was given."""
    return {name: value for group in groups if group for name, value in group.get_keywords().items()}


@Parameter(name="*", group="Reading files")
@dataclass(kw_only=True)
class FileOptions(OptionGroup):
    decimal: Literal[".", ","] | None = None
    "The decimal mark, where the file leaves it unclear."
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    "Whether 01/02/2024 is in February, where the file leaves it unclear."
    date_format: str | None = None
    "A strptime format such as %d%m%Y, where the dates leave it unclear."
    missing_values: Names = None
    "Codes that mean missing, such as -99.99. An empty string says that there are none."
    encoding: str | None = None
    "If the file is not UTF-8: cp1252, say."


@Parameter(name="*", group="Time and groups")
@dataclass(kw_only=True)
class DependenceOptions(OptionGroup):
    time: str | None = None
    "A column of dates. Tests then look forward, and intervals use blocks of dates."
    horizon: int | None = None
    "How many distinct dates a label spans."
    label_end: str | None = None
    "Instead of --horizon, a column with the date on which each label became known."
    group: str | None = None
    "A column that identifies an entity, whose rows stay together. Undated, any repeating identifier by default."
    no_group: Switch = None
    "Treat the rows as independent, even if they or their identifiers repeat."

    def get_keywords(self) -> dict[str, Any]:
        options = super().get_keywords()
        if options.pop("no_group", False):
            if self.group is not None:
                raise InputError("Give `group` or `no_group`, not both.")
            options["group"] = False
        return options


@dataclass(kw_only=True)
class _NetworkOptions(OptionGroup):
    drop: Names = None
    "Columns that are not features."
    hidden: Counts = None
    "Widths of the hidden layers. [default: 50]"
    activation: Literal["tanh", "relu", "softplus", "silu"] | None = None
    "The activation of the hidden layers. [default: tanh]"


@Parameter(name="*", group="Training")
@dataclass(kw_only=True)
class TrainingOptions(_NetworkOptions):
    features: Names = None
    "The features. By default every other column that is not a date, an identifier or constant."
    test_size: float | None = None
    "The fraction of rows to test on. [default: 0.2]"
    task: Literal["classification", "regression"] | None = None
    "By default text, booleans or two distinct values mean classes."


@Parameter(name="*", group="References, with --train")
@dataclass(kw_only=True)
class AuditReferenceOptions(_NetworkOptions):
    reference: Literal["bayesian", "gp", "refits"] | None = None
    "The reference for the verdict on the match. [default: bayesian]"


@Parameter(name="*", group="Evaluation")
@dataclass(kw_only=True)
class EvaluationOptions(OptionGroup):
    score: str | None = None
    "The uncertainty score, such as mutual_information. By default K/S, or the epistemic variance."
    unfamiliar: str | None = None
    "Rows from changed conditions: 2008-09..2008-12, column=value, or a column of true and false."
    holdout_classes: Names = None
    "Classes that are left out of training. Their rows are the unfamiliar rows."
    returns: Switch = None
    "The target is the next period's return: score a GARCH-t model as a baseline."


@Parameter(name="*", group="Comparison")
@dataclass(kw_only=True)
class ComparisonOptions(OptionGroup):
    methods: Names = None
    "Any of evidential, bayesian, refits, distilled and linear (the default); gp, ensemble, svi, laplace, dropout."
    reference: str | None = None
    "The method that the others are compared with. By default bayesian, or else gp or refits."
    check_prior: Switch = None
    "Sample again with the prior's sds halved and doubled."
    folds: int | None = None
    "Walk forward through this many test periods, by default over the last half of the rows."
    window: int | None = None
    "Train on only this many of the latest dates."
    embargo: int | None = None
    "Leave this many more dates before each test period."
    event_quantile: float | None = None
    "Predict whether the target exceeds this quantile of the training rows."


@Parameter(name="*", group="Sweep")
@dataclass(kw_only=True)
class SweepOptions(OptionGroup):
    method: str | None = None
    "The method to sweep. [default: evidential]"
    losses: Names = None
    "By default an inner and an outer loss."
    weights: Weights = None
    "Penalty weights. [default: 0.001,0.01,0.1,1]"
    sizes: Counts = None
    "Numbers of training rows: by default a ninth, a third and all."
    seeds: int | None = None
    "The number of seeds for each configuration. [default: 8]"


@Parameter(name="*", group="The model's outputs")
@dataclass(kw_only=True)
class ModelOutputOptions(OptionGroup):
    concentration: Names = None
    "A Dirichlet's concentration, one column for each class. * matches anything."
    evidence: Names = None
    "Its evidence, which is the concentration less 1."
    nig: Names = None
    "Four columns: gamma, nu, alpha, beta."
    draws: Names = None
    "Draws of the second class's probability; or, with --noise-sd, of the mean."
    noise_sd: Names = None
    "The noise sd: a number, one column, or one for each draw."
    classes: Names = None
    "The class of each output. By default they follow the columns' names, or else sorted order."
    features: Names = None
    "The model's inputs: for the references with --train, and for a Mahalanobis baseline on unfamiliar rows."
    name: str | None = None
    "The model's name in the report."


OPTION_GROUPS = (
    FileOptions,
    DependenceOptions,
    TrainingOptions,
    AuditReferenceOptions,
    EvaluationOptions,
    ComparisonOptions,
    SweepOptions,
    ModelOutputOptions,
)
