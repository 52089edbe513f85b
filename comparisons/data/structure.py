"""What is known about the dependence between rows: their dates and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.data.splits import Timeline


@dataclass(frozen=True)
class RowStructure:
    timeline: Timeline | None = None
    groups: np.ndarray | None = None
    series: Sequence[np.ndarray] = ()  # each way of dividing a panel into series

    @property
    def times(self) -> pd.Series | None:
        return None if self.timeline is None else self.timeline.times

    @property
    def horizon(self) -> int:
        return 0 if self.timeline is None else self.timeline.horizon

    def take(self, indices: np.ndarray) -> RowStructure:
        groups = None if self.groups is None else self.groups[indices]
        return RowStructure(
            self.timeline and self.timeline.take(indices), groups, [codes[indices] for codes in self.series]
        )
