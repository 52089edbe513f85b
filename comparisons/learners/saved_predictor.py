"""Predicting from a saved model without its estimator, since importing scikit-learn takes longer than that work."""

import numpy as np
import pandas as pd

from comparisons.io.options import FilePath
from comparisons.learners.interface import InputSpec, Predictor
from comparisons.serialization.model_contents import ModelContents, TargetScale
from comparisons.serialization.models import read_model
from hierarchy import Distribution, RealDistribution


class SavedPredictor(Predictor):
    def __init__(self, contents: ModelContents) -> None:
        self._inputs, self._target, self.model_ = contents.inputs, contents.target, contents.model

    @classmethod
    def load(cls, path: FilePath) -> SavedPredictor:
        return read_model(path, cls)

    def get_input_spec(self) -> InputSpec:
        classes, schema = None if isinstance(self._target, TargetScale) else self._target, self._inputs.schema
        return InputSpec(self._inputs.names, len(schema.columns), schema, classes)

    def predict_with_flags(self, X: pd.DataFrame) -> tuple[Distribution, dict[str, np.ndarray]]:
        """``X`` has the model's columns, in order, already read by its schema."""
        distribution = self.model_.predict(features := self._inputs.encoder.transform(X))
        if isinstance(self._target, TargetScale) and isinstance(distribution, RealDistribution):
            distribution = distribution.rescaled(self._target.mean, self._target.sd)
        return distribution, {"out_of_range": self._inputs.is_out_of_range(X, features)}
