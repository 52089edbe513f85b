"""The target's values and its task."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from comparisons.data.missing_codes import find_missing_codes, format_codes
from comparisons.errors import InputError, describe_first_row, validate_choice
from comparisons.io.schema import as_text, is_date, is_number

TASKS = ("classification", "regression")
MAX_CLASSES = 200


class Target(NamedTuple):
    values: pd.Series
    task: str
    reason: str  # for the task, in words


def as_target(column: pd.Series, task: str | None, *, allows_constant: bool = False) -> Target:
    """No value may be missing. By default text, booleans or two distinct numbers mean classes."""
    if task is not None:
        validate_choice("task", task, TASKS)
    if is_date(column):
        raise InputError(f"The target {column.name!r} holds dates: it must hold classes or numbers.")
    if is_number(column):
        column = pd.to_numeric(column)
        column = column.astype(column.dtype.type)
        if (is_infinite := np.isinf(column)).any():
            raise InputError(
                f"The target {column.name!r} is infinite in {describe_first_row(column.index, is_infinite)}."
            )
    else:
        text = as_text(column)
        spellings = text.value_counts().sort_index().sort_values(kind="stable").index
        column = text.str.casefold().map(dict(zip(spellings.str.casefold(), spellings, strict=True)))  # the commonest
    distinct_count = column.nunique()
    if distinct_count < 2 and not allows_constant:
        raise InputError(f"The target {column.name!r} has a single class or value, {column.tolist()[0]!r}.")
    contents = f"{distinct_count:,} distinct {'numbers' if is_number(column) and column.dtype != bool else 'labels'}"
    reason = "as asked" if task else f"because the target has {contents}"
    if (task := task or TASKS[is_number(column) and distinct_count > 2]) == "regression":
        if not is_number(column):
            raise InputError(f"Regression needs numbers, but the target {column.name!r} has {column.iloc[0]!r}.")
        return Target(column.astype(float), task, reason)
    if distinct_count > min(MAX_CLASSES, max(2, len(column) / 2)):
        raise InputError(f"The target {column.name!r} has {contents} in {len(column):,} rows: too many to be classes.")
    if column.dtype.kind == "f":
        column = column.astype(int) if (column % 1 == 0).all() else column.astype("str")
    return Target(column, task, reason)


def validate_no_missing_code(column: pd.Series) -> None:
    """Refuse a numeric target whose extreme value is set apart from the rest as a code for missing is."""
    if not is_number(column):
        return
    numbers = column.to_numpy(float)
    if codes := find_missing_codes(numbers):
        is_code = np.isin(numbers, codes)
        raise InputError(
            f"The target {column.name!r} is {format_codes(codes)} in {is_code.sum():,} row(s), and otherwise between "
            f"{numbers[~is_code].min():g} and {numbers[~is_code].max():g}. If that means missing, give "
            f"`missing_values` {format_codes(codes)}; if it is a real value, give an empty `missing_values`."
        )
