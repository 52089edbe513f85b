"""From a table of features to the standardised matrix that a network reads."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from scipy.sparse import issparse
lazy from sklearn.preprocessing import StandardScaler
lazy from sklearn.utils import check_array

from comparisons.data.missing_codes import is_long_code
from comparisons.data.scaling import TailTransform
from comparisons.errors import InputError, describe_first_row
from comparisons.io.frames import as_frame
from comparisons.io.schema import as_text, is_date, is_number

MAX_CATEGORIES = 50
"""Only the commonest values of a text column get an input each. The rest are encoded as an unseen value is."""

MAX_INPUTS, MAX_VALUES = 5_000, 200_000_000

_MAX_STANDARDIZED_VALUE = 1e15  # its square must still fit in float32
_MIN_CODE_SDS = 10  # from the training mean, for a code that the training rows lacked

type Table = pd.DataFrame | np.ndarray


def as_table(features: Any) -> Table:
    """Return a pandas or Polars DataFrame in pandas, and anything else as a two-dimensional array of floats."""
    if isinstance(features, pd.DataFrame) or hasattr(features, "to_pandas"):
        if (frame := as_frame(features)).empty:
            raise InputError(f"The features need at least one row and one column; got shape {frame.shape}.")
        return frame
    if issparse(features):
        raise InputError("Sparse input is not supported: convert it with `toarray()`.")
    return check_array(features, dtype=np.float64, ensure_all_finite=False, input_name="X")


def validate_input_count(input_count: int, row_count: int = 0) -> None:
    if input_count > MAX_INPUTS or input_count * row_count > MAX_VALUES:
        rows = f"{row_count:,} rows of " if row_count else ""
        raise InputError(
            f"The features come to {rows}{input_count:,} inputs, and the limits are {MAX_INPUTS:,} inputs and "
            f"{MAX_VALUES:,} values once text is encoded: drop columns, or take a sample."
        )


def validate_finite(feature: pd.Series) -> None:
    if (is_infinite := np.isinf(feature.astype(float))).any():
        row = describe_first_row(feature.index, is_infinite)
        raise InputError(f"Feature {str(feature.name)!r} is infinite in {row}; it must be finite or missing.")


@dataclass(frozen=True)
class Encoder:
    """What was learned from the training rows, and is applied unchanged to any others.

    Numbers are standardised. A missing one takes the training mean, and a column with missing values in training
    also gets an indicator. Text gets one input for each value, with missing as a value of its own. Those 0/1 inputs
    are centred but not scaled, so that a rare value does not become a huge input.
    """

    numeric_columns: list[int]
    indicated: list[int]  # indices into `numeric_columns`
    categories: dict[int, list[str]]  # by column
    center: np.ndarray
    inverse_scale: np.ndarray  # 0 for an input that was constant in training
    tails: dict[int, TailTransform] = field(default_factory=dict)  # by index into `numeric_columns`
    rare_hashes: dict[int, np.ndarray | None] = field(default_factory=dict)
    """By column, of the values beyond ``MAX_CATEGORIES``, so that none is stored. ``None`` if they are not known."""

    @classmethod
    def fit(cls, table: Table, weights: np.ndarray) -> Self:
        table, weights = table[weights > 0], weights[weights > 0]
        categories, rare_hashes = {}, dict[int, np.ndarray | None]()
        for index, (name, column) in enumerate(table.items() if isinstance(table, pd.DataFrame) else ()):
            if is_date(column):
                raise InputError(f"Feature {name!r} holds dates: drop it, or turn it into numbers.")
            if not is_number(column):
                counts = pd.Series(weights).groupby(_normalize_labels(column)).sum()
                categories[index] = sorted(counts.nlargest(MAX_CATEGORIES).index)
                if len(counts) > MAX_CATEGORIES:
                    rare_hashes[index] = np.sort(_hash_labels(counts.index.difference(categories[index])))
        numeric_columns = [index for index in range(table.shape[1]) if index not in categories]
        validate_input_count(len(numeric_columns) + sum(map(len, categories.values())), len(table))
        transforms = enumerate(map(TailTransform.fit, _extract_numbers(table, numeric_columns, {}).T))
        tails = {index: transform for index, transform in transforms if transform != TailTransform()}
        numbers = _extract_numbers(table, numeric_columns, tails)
        indicated = np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist()
        inputs = _assemble_inputs(table, numbers, indicated, categories)
        inputs[:, np.isnan(inputs).all(axis=0)] = 0
        scaler = StandardScaler().fit(inputs, sample_weight=weights)
        inverse_scale = np.where(np.arange(inputs.shape[1]) < len(numeric_columns), 1 / scaler.scale_, 1)
        inverse_scale *= np.nanmax(inputs, 0) > np.nanmin(inputs, 0)
        return cls(numeric_columns, indicated, categories, scaler.mean_, inverse_scale, tails, rare_hashes)

    def transform(self, table: Table) -> np.ndarray:
        numbers = self._read_numbers(table)
        inputs = _assemble_inputs(table, numbers, self.indicated, self.categories)
        inputs -= self.center
        inputs *= self.inverse_scale
        inputs[np.isnan(inputs)] = 0
        return inputs.clip(-_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE, out=inputs).astype(np.float32, order="C")

    def transform_unscaled(self, table: Table, *, keeps_missing: bool = False) -> pd.DataFrame:
        """Return the inputs in the user's own units, under names. With ``keeps_missing``, there are no indicators."""
        numbers = _extract_numbers(table, self.numeric_columns, {})
        numbers[np.isnan(self._read_numbers(table))] = np.nan
        indicated = [] if keeps_missing else self.indicated
        inputs = _assemble_inputs(table, numbers, indicated, self.categories)
        for position in () if keeps_missing else np.flatnonzero(np.isnan(numbers).any(axis=0)).tolist():
            mean = self.tails.get(position, TailTransform()).invert(self.center[position])
            inputs[np.isnan(inputs[:, position]), position] = mean
        columns = list(map(str, pd.DataFrame(table).columns))
        names = [columns[index] for index in self.numeric_columns]
        names += [f"{names[position]}_missing" for position in indicated]
        names += [
            f"{columns[index]}_{number}" for index, known in self.categories.items() for number in range(len(known))
        ]
        return pd.DataFrame(inputs, columns=names)

    def stretch_column(self, index: int, values: np.ndarray, factor: Any, offset: Any = 0) -> np.ndarray:
        """Return a numeric column's ``values`` plus ``offset`` sds, moved ``factor`` times as far from the centre.

        That is done on the encoded scale. Sentinels stay as they are.
        """
        position = self.numeric_columns.index(index)
        if not (inverse_scale := self.inverse_scale[position]):
            return values
        tail, center = self.tails.get(position, TailTransform()), self.center[position]
        moved = tail.invert(center + factor * (tail.apply(values) - center + offset / inverse_scale))
        return np.where(np.isnan(moved), values, moved)

    def is_unseen(self, table: Table) -> np.ndarray:
        """Whether each row has a category, or a missing number in a column, that training never showed."""
        numbers = self._read_numbers(table)
        is_unseen = np.delete(np.isnan(numbers), self.indicated, axis=1).any(axis=1)
        for index, categories in self.categories.items():
            if (rare_hashes := self.rare_hashes.get(index, ())) is not None:
                codes, labels = _factorize_labels(table, index)
                is_unseen |= ~(labels.isin(categories) | np.isin(_hash_labels(labels), rare_hashes))[codes]
        return is_unseen

    def _read_numbers(self, table: Table) -> np.ndarray:
        """Return the numeric columns before standardisation. A distant code such as 9999999 is missing."""
        numbers, count = _extract_numbers(table, self.numeric_columns, self.tails), len(self.numeric_columns)
        is_distant = abs(numbers - self.center[:count]) * self.inverse_scale[:count] > _MIN_CODE_SDS
        for position in np.flatnonzero(is_distant.any(axis=0)):
            values = _extract_numbers(table, [self.numeric_columns[position]], {})[:, 0]
            codes = list(filter(is_long_code, np.unique(values[is_distant[:, position]])))
            numbers[np.isin(values, codes), position] = np.nan
        return numbers


def _normalize_labels(column: pd.Series) -> np.ndarray:
    return as_text(column).str.normalize("NFKC").str.casefold().fillna("").to_numpy(object)


def _hash_labels(labels: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(label.encode(), digest_size=8).digest() for label in labels), "<i8")


def _factorize_labels(table: Table, index: int) -> tuple[np.ndarray, pd.Index]:
    codes, distinct = pd.factorize(pd.DataFrame(table).iloc[:, index], use_na_sentinel=False)
    return codes, pd.Index(_normalize_labels(pd.Series(distinct)))


def _assemble_inputs(
    table: Table, numbers: np.ndarray, indicated: list[int], categories: dict[int, list[str]]
) -> np.ndarray:
    parts = [numbers, np.isnan(numbers[:, indicated])]
    for index, known in categories.items():
        codes, labels = _factorize_labels(table, index)
        parts.append(pd.Index(known).get_indexer(labels)[codes, None] == np.arange(len(known)))
    return np.hstack(parts, dtype=np.float64)


def _extract_numbers(table: Table, columns: list[int], tails: dict[int, TailTransform]) -> np.ndarray:
    if isinstance(table, pd.DataFrame):
        values = np.empty((len(table), len(columns)))
        for position, index in enumerate(columns):
            column = table.iloc[:, index]
            try:
                values[:, position] = column.to_numpy(np.float64, na_value=np.nan)
            except ValueError as error:
                raise InputError(f"Feature {column.name!r} held numbers in training, but: {error}.") from None
    else:
        values = table[:, columns]
    if (is_infinite := np.isinf(values).any(axis=0)).any():
        validate_finite(pd.DataFrame(table).iloc[:, columns[is_infinite.argmax()]])
    for position, tail in tails.items():
        values[:, position] = tail.apply(values[:, position])
    return values
