"""The options that turn a table into training and test rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from comparisons.data.groups import GroupOption
from comparisons.data.labeled_table import Unfamiliar
from comparisons.errors import InputError, as_list, validate_fraction, validate_integer
from comparisons.io.names import find_column, find_columns, match_column
from comparisons.io.options import MissingValues
from comparisons.io.tables import Source


@dataclass(frozen=True)
class SplitConfig:
    """The fields are parameters of ``compare`` or ``audit``, which document them, except for the outputs' columns."""

    time: Hashable | None = None
    horizon: int | None = None
    label_end: Hashable | None = None
    group: GroupOption = None
    test: Source | None = None
    test_size: float | None = None
    folds: int = 1
    window: int | None = None
    embargo: int = 0
    task: str | None = None
    event_quantile: float | None = None
    drop: Sequence[Hashable] = ()
    features: Sequence[Hashable] | None = None
    output_columns: Sequence[Hashable] = ()  # of an audited model, which the training table may hold too
    score_columns: Sequence[Hashable] = ()
    unfamiliar: Unfamiliar | None = None
    holdout_classes: Sequence[Any] | None = None
    date_format: str | None = None
    missing_values: MissingValues = None
    seed: int = 0

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **overrides: Any) -> SplitConfig:
        """Take the fields from a study's ``locals()``."""
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in arguments.items() if name in names} | overrides)

    def __post_init__(self) -> None:
        validate_integer("seed", self.seed, minimum=0)
        validate_integer("folds", self.folds)
        if self.time is None and (self.folds != 1 or self.window is not None or self.embargo):
            raise InputError("`folds`, `window` and `embargo` need a `time` column.")
        if self.test is not None and (self.folds != 1 or self.test_size is not None):
            raise InputError("`test` gives the test rows, so `folds` and `test_size` do not apply.")
        if self.event_quantile is not None and self.task is not None:
            raise InputError("`event_quantile` makes two classes of a numeric target, so `task` does not apply.")
        if self.holdout_classes is not None and (self.event_quantile is not None or self.task == "regression"):
            raise InputError("`holdout_classes` needs a target that holds classes.")
        if self.holdout_classes is not None and self.unfamiliar is not None:
            raise InputError("`holdout_classes` gives the unfamiliar rows, so `unfamiliar` does not apply.")
        for name, value in {"test_size": self.test_size, "event_quantile": self.event_quantile}.items():
            if value is not None:
                validate_fraction(name, value)

    @property
    def test_fraction(self) -> float:
        return self.test_size or (0.2 if self.folds == 1 else 0.5)

    @property
    def role_columns(self) -> list[Hashable]:
        return [name for name in (self.time, self.label_end, self.group) if name is not None and name is not False]

    @property
    def marker_column(self) -> str | None:
        """The column that ``unfamiliar`` may name."""
        return self.unfamiliar.partition("=")[0] if isinstance(self.unfamiliar, str) else None

    def find_dropped_columns(self, header: list[Hashable]) -> list[Hashable]:
        dropped = [find_column(header, name, "drop") for name in as_list(self.drop)]
        if self.features is not None:
            kept = find_columns(header, self.features, "features")
            return list(dict.fromkeys(dropped + [name for name in header if name not in kept]))
        outputs, scores = (
            [column for name in names if (column := match_column(header, name)) is not None]
            for names in (self.output_columns, self.score_columns)
        )
        dropped += outputs if len(outputs) == len(self.output_columns) else []
        if unclear := [name for name in outputs + scores if name not in dropped]:
            raise InputError(
                f"The column {unclear[0]!r} of `train` is named like an output or the score, and may be an input too: "
                "list the inputs in `features`, or `drop` it."
            )
        return list(dict.fromkeys(dropped))
