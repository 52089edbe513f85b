"""What a saved model holds, apart from the estimator class that uses it and from the format that stores it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from comparisons.data.encoding import Encoder, Table
from comparisons.data.input_domain import InputDomain
from comparisons.io.schema import TableSchema
from comparisons.models.fitted import FittedModel


@dataclass(frozen=True)
class EstimatorSpec:
    name: str
    parameters: dict[str, Any]  # a teacher is an EstimatorSpec


class Inputs(NamedTuple):
    names: np.ndarray | None
    schema: TableSchema
    encoder: Encoder
    domain: InputDomain

    def is_out_of_range(self, table: Table, features: np.ndarray) -> np.ndarray:
        return self.domain.excludes(features) | self.encoder.is_unseen(table)


class TargetScale(NamedTuple):
    mean: float
    sd: float
    noise_floor: float | None


type Target = np.ndarray | TargetScale
"""The classes, or the scale of a numeric target."""


class ModelContents(NamedTuple):
    estimator: EstimatorSpec
    inputs: Inputs
    target: Target
    model: FittedModel
