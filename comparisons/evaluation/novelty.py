"""Unfamiliar inputs: a way to make them, and the plain distance that a score should be able to match."""

import numpy as np
import pandas as pd
lazy from sklearn.covariance import LedoitWolf

from comparisons.data.encoding import Encoder

_STRETCH_FACTOR = 3


def stretch_rows(features: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame | None:
    """Return the rows moved three times as far from the training mean, in each numeric column that is not binary."""
    encoder = Encoder.fit(training, np.ones(len(training)))
    indices = [index for index in encoder.numeric_columns if training.iloc[:, index].nunique() > 2]
    moved = features.copy()
    for index in indices:
        values = features.iloc[:, index].to_numpy(float, na_value=np.nan)
        moved.isetitem(index, encoder.stretch_column(index, values, _STRETCH_FACTOR))
    return moved if indices else None


def compute_mahalanobis(familiar: pd.DataFrame, *tables: pd.DataFrame) -> list[np.ndarray]:
    """Return each row's distance from the familiar rows. The covariance is shrunk, so collinear columns do no harm."""
    encoder = Encoder.fit(familiar, np.ones(len(familiar)))
    covariance = LedoitWolf().fit(encoder.transform(familiar).astype(float))
    centered = (encoder.transform(table) - covariance.location_ for table in tables)
    return [np.sqrt(np.vecdot(rows @ covariance.precision_, rows).clip(0)) for rows in centered]
