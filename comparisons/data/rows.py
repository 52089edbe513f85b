"""Encoded training rows, as the learners take them."""

from typing import Any, NamedTuple

import numpy as np


class EncodedDataset(NamedTuple):
    features: np.ndarray  # (rows, inputs), standardised, float32
    targets: np.ndarray  # class codes, or standardised values
    weights: np.ndarray  # how many times each row counts
    groups: np.ndarray | None = None  # integer codes; rows of one group may depend on each other

    @property
    def size(self) -> int:
        return len(self.targets)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a likelihood reads."""
        return self.features, self.targets, self.weights

    @property
    def strata(self) -> np.ndarray:
        """The class codes, or zeros for regression."""
        return self.targets if self.targets.dtype.kind == "i" else np.zeros(self.size, int)

    def take(self, index: Any) -> EncodedDataset:
        return EncodedDataset._make(array if array is None else array[index] for array in self)

    def deduplicate(self) -> EncodedDataset:
        """Return each distinct row once, sorted, with its total weight.

        A fit then depends on neither the order of the rows nor on whether a row was repeated or weighted.
        """
        indices, weights = self.find_distinct()
        return self.take(indices)._replace(weights=weights)

    def find_distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and total weights of the distinct rows. Rows of different groups are distinct."""
        rows = self.take(used := np.flatnonzero(self.weights > 0))
        columns = [rows.features, rows.targets, *([] if rows.groups is None else [rows.groups])]
        table = np.add(np.column_stack(columns), 0, dtype=np.float32, order="C")  # −0 is 0
        keys = table.view(np.dtype((np.void, table.strides[0]))).ravel()
        _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
        return used[first], np.bincount(codes, rows.weights)
