"""Synthetic inputs around the training rows."""

import numpy as np
import pandas as pd

from comparisons.data.encoding import Encoder, Table

_MAX_STRETCH = 4.0
"""The most by which a row's distance from the centre is multiplied."""


def sample_synthetic_inputs(
    table: Table, weights: np.ndarray, encoder: Encoder, count: int, rng: np.random.Generator
) -> Table:
    """Return training rows, some with cells swapped in from other rows, jittered, and half of them stretched.

    Text, 0/1 flags and missing values are only ever copied from a training row, so each synthetic row is a valid one.
    """
    frame = pd.DataFrame(table)
    probabilities = weights / weights.sum()
    own, other = rng.choice(len(frame), (2, count), p=probabilities)
    swap_rate = rng.choice([0, 0.15, 0.5], count, p=[0.35, 0.5, 0.15])
    jitter = np.exp(rng.uniform(np.log(0.01), np.log(0.6), count))  # in sds
    stretch = np.where(rng.random(count) < 0.5, 1, rng.uniform(0.5, _MAX_STRETCH, count))
    columns = {}
    for index, (_, column) in enumerate(frame.items()):
        rows = np.where(rng.random(count) < swap_rate, rng.permutation(other), own)
        if index not in encoder.numeric_columns:
            columns[index] = column.iloc[rows].reset_index(drop=True)
            continue
        values = column.to_numpy(float, na_value=np.nan)[rows]
        if column.nunique() > 2:
            values = encoder.stretch_column(index, values, stretch, jitter * rng.standard_normal(count))
        columns[index] = values
    synthetic = pd.DataFrame(columns).set_axis(frame.columns, axis=1)
    return synthetic if isinstance(table, pd.DataFrame) else synthetic.to_numpy()
