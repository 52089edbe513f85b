"""Which columns serve as features, and whether the test rows or one feature leak the answer."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from comparisons.data.column_roles import has_identifier_name, holds_dates, is_identifier
from comparisons.data.copies import encode_rows, find_copies
from comparisons.data.encoding import MAX_CATEGORIES, validate_finite
from comparisons.data.missing_codes import find_missing_codes, format_codes, is_long_code
from comparisons.errors import InputError
from comparisons.io.schema import as_text, is_number

_LEAK_ROW_COUNT = 4000
_MIN_LEAKED_FRACTION = {"classification": 0.6, "regression": 0.97}  # of the target's variance
_MIN_COPIED_FRACTION = 0.01


def find_exclusion_reason(column: pd.Series) -> str | None:
    """Return why a column is no feature, or ``None`` if it is one."""
    if column.nunique(dropna=False) < 2:
        return "constant" if column.count() else "empty"
    return "dates" if holds_dates(column) else "an identifier" if is_identifier(column) else None


def select_features(
    columns: pd.DataFrame, train: np.ndarray, excluded: dict[Hashable, str], *, keeps_all: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Return the features and notes on them, decided on the training rows. ``excluded`` has earlier reasons.

    With ``keeps_all``, the user listed them, so none is left out or converted.
    """
    reasons = excluded | {
        name: why
        for name, column in columns.iloc[train].items()
        if not keeps_all and (why := find_exclusion_reason(column))
    }
    description = ", ".join(f"{str(name)!r} ({why})" for name, why in reasons.items())
    features = columns.drop(columns=list(reasons), errors="ignore").rename(columns=str)
    if features.columns.empty:
        raise InputError(f"No column can serve as a feature{f': left out {description}' * bool(reasons)}.")
    notes = [f"Left out of the features: {description}."] if reasons else []
    for name, column in features.items():
        if is_number(column):
            validate_finite(column)
            if (
                not keeps_all
                and str(name).lower().endswith("id")
                and has_identifier_name(column)
                and column.nunique() > 2
            ):
                features[name] = as_text(column)  # codes of a category, which have no order
            elif codes := _list_missing_codes(column.to_numpy(float, na_value=np.nan), train):
                notes.append(f"In {name!r}, {format_codes(codes)} was taken for a code that means missing.")
        elif column.iloc[train].nunique(dropna=False) > MAX_CATEGORIES:
            notes.append(f"Only the {MAX_CATEGORIES} commonest values of {name!r} are told apart.")
    return features, notes


def _list_missing_codes(numbers: np.ndarray, train: np.ndarray) -> list[float]:
    return sorted({*find_missing_codes(numbers[train]), *filter(is_long_code, find_missing_codes(numbers))})


def count_repeated_test_rows(features: pd.DataFrame, target: pd.Series, train_count: int) -> tuple[int, bool]:
    """Count the rows after the first ``train_count`` that equal one of those, and return whether they are copies."""
    codes = encode_rows(features, target)
    if not (is_repeated := np.isin(codes[train_count:], codes[:train_count])).any():
        return 0, False
    is_copy = is_repeated & (find_copies(features, target, requires_equal_targets=True)[train_count:] >= 0)
    are_copies = bool(is_copy.mean() >= _MIN_COPIED_FRACTION and is_copy.sum() >= is_repeated.sum() / 2)
    return int((is_copy if are_copies else is_repeated).sum()), are_copies


def find_leaking_features(
    features: pd.DataFrame, target: pd.Series, task: str, groups: pd.Series | None
) -> Iterator[str]:
    """Fit a tree to each feature alone on half the rows or groups, and score it on the other half."""
    rows = np.random.default_rng(0).permutation(len(target))[:_LEAK_ROW_COUNT]
    is_first_half = (np.arange(len(rows)) if groups is None else pd.factorize(groups.iloc[rows])[0]) % 2 == 0
    if features.shape[1] == 1 or is_first_half.all():
        return
    y = (pd.get_dummies(target.iloc[rows]) if task == "classification" else target.iloc[rows]).to_numpy(float)
    total = np.sum((y - y.mean(axis=0)) ** 2)
    for name, column in features.iloc[rows].items():
        x = pd.factorize(column, sort=is_number(column))[0][:, None]
        unexplained = sum(
            np.sum((DecisionTreeRegressor(min_samples_leaf=3).fit(x[half], y[half]).predict(x[~half]) - y[~half]) ** 2)
            for half in (is_first_half, ~is_first_half)
        )
        if unexplained < (1 - _MIN_LEAKED_FRACTION[task]) * total:
            yield (
                f"{name!r} alone explains {1 - unexplained / total:.0%} of the target's variance. "
                "If it was not known at the time of the forecast, `drop` it."
            )
