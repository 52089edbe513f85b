"""A model's outputs, as a user brings them, turned into a distribution."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from comparisons.data.labeled_table import LabeledTable
from comparisons.data.times import as_times
from comparisons.errors import InputError, describe_first_row
from comparisons.io.names import find_columns, match_column
from comparisons.io.schema import as_text, is_date, is_number
from comparisons.studies.output_names import NIG_ALIASES, order_nig_columns
from hierarchy import CategoricalDraws, DirichletCategorical, Distribution, NormalDraws, NormalInverseGamma

type Output = str | Sequence[Hashable] | np.ndarray | Any
"""Column names, which may hold ``*``; an array, tensor or frame; or a list with one of those for each column."""


class OutputValues(NamedTuple):
    values: np.ndarray  # for the rows that have a target
    names: list[str]  # of the columns, if they have any


def _is_names(output: Any) -> bool:
    return isinstance(output, str) or (isinstance(output, list | tuple | pd.Index) and all(map(np.isscalar, output)))


def _detach(part: Any) -> Any:
    return part.detach().cpu().double() if hasattr(part, "detach") else part


@dataclass
class OutputReader:
    """Frames and Series are aligned on their index, unless ``by_position``."""

    rows: LabeledTable
    by_position: bool = False
    is_alignment_ambiguous: bool = False  # an output's default index also reorders the table's labels
    used_columns: list[Hashable] = field(default_factory=list)

    def read_values(self, output: Output, option: str) -> OutputValues:
        if _is_names(output):
            return self._read_columns(output, option)
        row_count, is_sequence = len(self.rows.source.frame), isinstance(output, list | tuple)
        parts = [_detach(self._align(part, option)) for part in (output if is_sequence else [output])]
        try:
            values = np.asarray(parts if is_sequence else parts[0], float)
        except (TypeError, ValueError) as error:
            raise InputError(f"`{option}` must be column names, or numbers of one shape: {error}") from None
        names = getattr(output, "columns", [])
        if is_sequence and len(output) != row_count and values.shape[1:2] == (row_count,):
            values = values.swapaxes(0, 1)  # one array for each column, as a network with four heads returns
            values = values[..., 0] if values.shape[2:] == (1,) else values
            names = [getattr(part, "name", None) for part in output]
            names = names if all(names) else []
        if values.ndim == 0 or len(values) != row_count:
            raise InputError(f"`{option}` needs one entry for each of the {row_count} rows; got shape {values.shape}.")
        return OutputValues(values[self.rows.positions], list(map(str, names)))

    def read_distribution(self, noise_sd: Output | None, **kinds: Any) -> tuple[Distribution, list[str]]:
        """Return the one kind of output that was given, and the names of its columns if each stands for a class."""
        if len(given := {kind: value for kind, value in kinds.items() if value is not None}) != 1:
            raise InputError(f"Give exactly one of {', '.join(f'`{kind}`' for kind in kinds)}.")
        [(kind, output)] = given.items()
        if noise_sd is not None and kind != "draws":
            raise InputError("`noise_sd` goes with `draws`.")
        if isinstance(output, Distribution):
            if output.batch_shape != (row_count := len(self.rows.source.frame),):
                raise InputError(
                    f"`{kind}` needs one distribution for each of the {row_count} rows; got {output.batch_shape}."
                )
            return output[self.rows.positions], []
        if kind == "distribution":
            raise InputError(f"`distribution` must be a Distribution; got {type(output).__name__}.")
        values, names = self.read_values(output, kind)
        values = values[:, None] if (kind, values.ndim) == ("draws", 1) else values
        if values.ndim != 2 and (kind, values.ndim) != ("draws", 3):
            raise InputError(f"`{kind}` needs rows and columns; got shape {values.shape}.")
        if kind == "nig":
            if values.shape[1] != len(NIG_ALIASES):
                raise InputError(f"`nig` needs four columns, {', '.join(NIG_ALIASES)}; got {values.shape[1]}.")
            values = values[:, order_nig_columns(names)]
        sd = None if noise_sd is None else self._read_noise_sd(noise_sd)
        try:
            return _build_distribution(kind, values, sd), names if kind in ("concentration", "evidence") else []
        except ValueError as error:
            hint = " For draws of a mean, give `noise_sd` too." if kind == "draws" and sd is None else ""
            subject = "" if kind in ("concentration", "evidence") else f"`{kind}` cannot be used: "
            raise InputError(f"{subject}{error}{hint}") from None

    def _read_noise_sd(self, noise_sd: Output) -> np.ndarray:
        """A single number that names no column is the sd of every row."""
        single = noise_sd[0] if isinstance(noise_sd, list | tuple) and len(noise_sd) == 1 else noise_sd
        if isinstance(single, str | Real) or getattr(single, "ndim", None) == 0:
            is_column = isinstance(single, str | int) and match_column(self.rows.others, single) is not None
            value = pd.to_numeric(single, errors="coerce") if isinstance(single, str) else float(_detach(single))
            if not is_column and not np.isnan(value):
                return np.array(value)
            noise_sd = [single] if is_column else noise_sd
        return self.read_values(noise_sd, "noise_sd").values.reshape(len(self.rows.positions), -1)

    def _read_columns(self, names: Any, option: str) -> OutputValues:
        table = self.rows.others[columns := find_columns(self.rows.others, names, option)]
        self.rows.source.validate(columns)
        self.used_columns += columns
        for name, column in table.items():
            if not is_number(column):
                raise InputError(
                    f"Column {name!r} must hold numbers for `{option}`, but has {column.dropna().iloc[0]!r}."
                )
            if (is_missing := column.isna()).any():
                raise InputError(f"Column {name!r} is empty in {describe_first_row(is_missing.index, is_missing)}.")
        return OutputValues(table.to_numpy(float), list(map(str, columns)))

    def _align(self, output: Any, option: str) -> Any:
        index = self.rows.source.frame.index
        if not isinstance(output, pd.DataFrame | pd.Series) or output.index.equals(index):
            return output
        has_default_index = output.index.equals(pd.RangeIndex(len(index)))
        if not has_default_index and (labels := self._find_label_columns(output.index)) is not None:
            index, output = labels, output.set_axis(_normalize_index(output.index))
            if output.index.equals(index):
                return output
        if output.index.is_unique and index.isin(output.index).all() and not (has_default_index and self.by_position):
            self.is_alignment_ambiguous |= has_default_index
            return output.reindex(index)
        if has_default_index:
            return output
        raise InputError(
            f"The index of `{option}` does not match the table's: give it the table's labels, or pass an array to "
            "match rows by position."
        )

    def _find_label_columns(self, index: pd.Index) -> pd.Index | None:
        """Return the table's columns that are named as the levels of ``index``. Unnamed dates are the time column."""
        frame, timeline = self.rows.source.frame, self.rows.timeline
        names = [timeline.times.name] if index.names == [None] and timeline and is_date(index) else index.names
        columns = [None if name is None else match_column(frame, name) for name in names]
        if None in columns:
            return None
        levels = [
            as_times(frame[column], self.rows.source.options) if is_date(index.get_level_values(n)) else frame[column]
            for n, column in enumerate(columns)
        ]
        return _normalize_index(pd.MultiIndex.from_arrays(levels))


def _normalize_index(index: pd.Index) -> pd.MultiIndex:
    """Make labels comparable, whatever their dtype or time zone."""
    levels = (pd.Series(index.get_level_values(level)) for level in range(index.nlevels))
    return pd.MultiIndex.from_arrays(
        [as_times(level).dt.as_unit("us") if is_date(level) else as_text(level) for level in levels]
    )


def _build_distribution(kind: str, values: np.ndarray, noise_sd: np.ndarray | None) -> Distribution:
    match kind:
        case "concentration":
            return DirichletCategorical(values)
        case "evidence":
            return DirichletCategorical.from_evidence(values)
        case "nig":
            return NormalInverseGamma(*values.T)
    if noise_sd is not None:
        return NormalDraws(values, noise_sd * abs(noise_sd))  # a negative sd stays negative, and is refused
    return CategoricalDraws(values if values.ndim == 3 else np.stack([1 - values, values], axis=-1))
