"""The error for input that the user can correct, the warnings, and the checks that every part shares."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Data or a setting that cannot be used. The message is one line and names the cause."""


class LeakWarning(UserWarning):
    """One feature nearly determines the target, so it may hold information from after the outcome."""


class CacheWarning(UserWarning):
    """A finished fit could not be written to the cache."""


class OutOfRangeWarning(UserWarning):
    """Some rows lie outside the domain on which a student was distilled."""


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}; got {value!r}.")


def get_choice[T](name: str, value: str, choices: Mapping[str, T]) -> T:
    validate_choice(name, value, choices)
    return choices[value]


def validate_integer(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def validate_positive(name: str, value: object, *, or_zero: bool = False) -> float:
    if not isinstance(value, Real) or not (0 < float(value) < float("inf") or (or_zero and value == 0)):
        raise InputError(f"`{name}` must be a positive number{' or 0' * or_zero}; got {value!r}.")
    return float(value)


def validate_fraction(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"`{name}` must lie between 0 and 1; got {value!r}.")
    return float(value)


def validate_row_count(count: int, minimum: int, description: str) -> None:
    if count < minimum:
        raise InputError(f"Too few rows: at least {minimum} {description} are needed, and there are {count}.")


def as_list(names: Any) -> list[Any]:
    """Accept one name, or several."""
    return [names] if isinstance(names, str | Real) else list(names)


def describe_first_row(index: Any, is_invalid: Any) -> str:
    """Name the first invalid row by its label. A file's rows have only indices, which are not its line numbers."""
    is_counted = isinstance(index[0], Integral) and index[0] == 0
    return f"row {index[is_invalid.argmax()]}{' (counting from 0)' if is_counted else ''}"
