"""Classes that are left out of training. Their test rows are the unfamiliar ones, and are in no other score."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from comparisons.data.structure import RowStructure
from comparisons.errors import InputError, as_list
from comparisons.io.schema import as_text


class Holdout(NamedTuple):
    is_held_out: np.ndarray  # among all the test rows
    labels: np.ndarray  # of the held-out rows
    structure: RowStructure  # of all the test rows

    @classmethod
    def from_test_rows(cls, target: pd.Series, is_held_out: np.ndarray, structure: RowStructure) -> Holdout:
        if not is_held_out.any():
            raise InputError("No test row has any of `holdout_classes`.")
        return cls(is_held_out, target.to_numpy()[is_held_out], structure)

    @property
    def class_names(self) -> str:
        return ", ".join(map(repr, np.unique(self.labels).tolist()))

    def describe(self) -> str:
        return (
            f"The model lacks the classes {self.class_names}. Their {len(self.labels):,} test rows are the unfamiliar "
            "ones, and are in no other score."
        )

    def merge(self, known_values: np.ndarray, held_out_values: np.ndarray) -> np.ndarray:
        values = np.empty(len(self.is_held_out))
        values[~self.is_held_out], values[self.is_held_out] = known_values, held_out_values
        return values


def make_class_keys(labels: Iterable[Any]) -> pd.Index:
    """Return text that is equal for one class however it is written, as 1, 1.0, "1" or True."""
    text = as_text(pd.Series(list(labels), dtype=object)).str.casefold()
    return pd.Index(text.replace({"true": "1", "false": "0"}))


def mark_holdout_rows(target: pd.Series, holdout_classes: Sequence[Any] | None) -> np.ndarray:
    if holdout_classes is None:
        return np.zeros(len(target), bool)
    codes, labels = pd.factorize(target)
    keys, holdout_keys = make_class_keys(labels), make_class_keys(as_list(holdout_classes))
    if len(unknown := holdout_keys.difference(keys)):
        raise InputError(f"`holdout_classes` has {unknown[0]!r}, which is no class of {target.name!r}.")
    return keys.isin(holdout_keys)[codes]
