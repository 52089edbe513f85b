"""The options that settle what a file's contents leave ambiguous."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from comparisons.errors import InputError, validate_choice

type FilePath = str | os.PathLike[str]
type MissingValues = Sequence[str | float] | str | float | None


@dataclass(frozen=True)
class ReaderOptions:
    decimal: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    missing_values: tuple[str, ...] | None = None  # further codes; given, even empty, they end all guessing of codes
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        if self.decimal is not None:
            validate_choice("decimal", self.decimal, (".", ","))
        if self.date_format is not None and "%" not in str(self.date_format):
            raise InputError(f"`date_format` must be a strptime format such as %d/%m/%Y; got {self.date_format!r}.")


def normalize_missing_values(values: MissingValues) -> tuple[str, ...] | None:
    """
    >>> normalize_missing_values(-99.99), normalize_missing_values(["n.k.", -1])
    (('-99.99',), ('n.k.', '-1'))
    """
    if values is None:
        return None
    return tuple(str(value).strip() for value in ([values] if isinstance(values, str | Real | float) else values))


@dataclass(frozen=True)
class TableSource:
    """A path with the options for reading it, accepted wherever a path is."""

    path: FilePath
    options: ReaderOptions

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__
