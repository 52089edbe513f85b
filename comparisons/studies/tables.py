"""The tables of a result, while a study collects them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from comparisons.evaluation.verdicts import Verdict, build_verdict_table


@dataclass
class TableBuilder:
    """Every table has a column ``method``."""

    parts: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    verdicts: list[tuple[str, Verdict]] = field(default_factory=list)

    def add(self, table: str, method: str, rows: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> None:
        frame = pd.DataFrame(rows)
        if not frame.empty:
            frame.insert(0, "method", method)
            self.parts[table].append(frame)

    def build_parts(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(parts, ignore_index=name != "predictions") for name, parts in self.parts.items()}

    def build(self) -> dict[str, pd.DataFrame]:
        return self.build_parts() | {"verdicts": build_verdict_table(self.verdicts)}
