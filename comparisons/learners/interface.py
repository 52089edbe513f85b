"""What a user's estimator must have, and the fuller interface through which studies use any estimator."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
lazy from sklearn.base import clone

from comparisons.io.schema import TableSchema
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.fitted import FittedModel
from hierarchy import Distribution
lazy from comparisons.models.network_config import NetworkConfig

_BLOCK_VALUE_COUNT = 2**22


@runtime_checkable
class DistributionEstimator(Protocol):
    """All that an estimator of your own needs, to take part in ``compare``, ``sweep`` and ``predict``."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Any:
        """Learn from the rows. If this has a parameter ``groups``, it is given any."""

    def predict_distribution(self, X: pd.DataFrame) -> Distribution:
        """Return one distribution for each row. Classes are in the order of ``classes_``, or else sorted."""


class ReferenceRole(Enum):
    """A study's default references are its first method in each role, in this order."""

    POSTERIOR = "posterior"
    GAUSSIAN_PROCESS = "gp"
    REFITS = "refits"


class InputSpec(NamedTuple):
    """What a fitted estimator reads and predicts. A field is ``None`` where it is not known."""

    names: np.ndarray | None
    column_count: int | None
    schema: TableSchema
    classes: np.ndarray | None


type Variant = tuple[dict[str, Any], np.ndarray]
"""Parameters to set, and the indices of the rows to train on."""


class Predictor(ABC):
    model_: FittedModel

    @abstractmethod
    def predict_with_flags(self, X: Any) -> tuple[Distribution, dict[str, np.ndarray]]:
        """Return the distribution, and any columns of flags such as ``out_of_range``."""

    @abstractmethod
    def get_input_spec(self) -> InputSpec: ...


def iterate_row_blocks(row_count: int, predictor: Predictor) -> Iterator[slice]:
    """Yield the rows to predict at a time, so that memory does not grow as rows × draws."""
    classes = predictor.get_input_spec().classes
    size = max(32, _BLOCK_VALUE_COUNT // ((2 if classes is None else len(classes)) * predictor.model_.draw_count))
    return (slice(start, start + size) for start in range(0, row_count, size))


class Estimator(Predictor):
    reference_role: ClassVar[ReferenceRole | None] = None

    @abstractmethod
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self: ...

    @abstractmethod
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    @abstractmethod
    def set_params(self, **parameters: Any) -> Self: ...

    def get_reference_network(self) -> NetworkConfig | None:
        """Return the network that a reference needs, to be comparable."""
        return None

    def get_penalty_weight(self) -> float | None:
        """Return ``None`` if there is no penalty whose weight a sweep could vary."""
        parameters = self.get_params(deep=False)
        return parameters.get("penalty_weight") if parameters.get("penalty", True) is not None else None

    def compute_diagnostics(self, X: Any) -> ConvergenceDiagnostics | None:
        return self.model_.diagnostics

    def apply_time_order(self) -> None:
        """Allow for rows that are in time order, beyond taking ``block_length`` as a default."""

    def apply_schema(self, schema: TableSchema) -> None:
        """Remember how the training file was read, so that later files are read alike."""

    def unwrap(self) -> Any:
        """Return the object that the user sees."""
        return self

    def fit_variants(self, X: Any, y: Any, variants: Sequence[Variant], groups: Any = None) -> Iterable[Self]:
        """Return one fitted copy for each variant."""
        for parameters, rows in variants:
            features, target, row_groups = (
                part if part is None else part.take(rows, axis=0) for part in (X, y, groups)
            )
            yield clone(self).set_params(**parameters).fit(features, target, groups=row_groups)


def clone_with_defaults(estimator: Any, **defaults: Any) -> Any:
    """Return an unfitted copy of any estimator. It takes each default for a parameter that it left at ``None``."""
    estimator = clone(estimator, safe=False)
    for name, value in defaults.items():
        if getattr(estimator, name, 0) is None:
            setattr(estimator, name, value)
    return estimator
