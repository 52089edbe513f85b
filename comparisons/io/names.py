"""Finding the column that an option names."""

import difflib
from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from comparisons.errors import InputError


def _fold_name(name: Hashable) -> str:
    text = "_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)
    return " ".join(text.split()).casefold()


def match_column(columns: Iterable[Hashable], name: Hashable) -> Hashable | None:
    """Return the one column with that name, whatever its letter case or spaces. A tuple names joined levels."""
    if name in (columns := list(columns)):
        return name
    for expected in [_fold_name(name), *([_fold_name(name[0])] if isinstance(name, tuple) else [])]:
        if len(matches := {column for column in columns if _fold_name(column) == expected}) == 1:
            return matches.pop()
    return None


def find_column(columns: Iterable[Hashable], name: Hashable, option: str) -> Hashable:
    """Return ``match_column``, or raise an error that names ``option`` and the nearest columns."""
    if (column := match_column(columns := list(columns), name)) is not None:
        return column
    nearest = difflib.get_close_matches(_fold_name(name), map(_fold_name, columns), n=1)
    hint = f"The columns are {', '.join(map(repr, columns[:12]))}{', ...' * (len(columns) > 12)}."
    if close := [column for column in columns if _fold_name(column) in nearest]:
        hint = f"Did you mean {' or '.join(map(repr, close))}?"
    raise InputError(f"There is no column {name!r} for {option if ' ' in option else f'`{option}`'}. {hint}")


def find_columns(columns: Iterable[Hashable], names: Any, option: str) -> list[Hashable]:
    """Return the columns for a list of names, or for names joined by commas. ``*`` matches any text."""
    columns, selected = list(columns), []
    for name in names.split(",") if isinstance(names, str) and names not in columns else np.ravel(names).tolist():
        pattern = name.strip().casefold() if isinstance(name, str) and "*" in name and name not in columns else None
        matches = [column for column in columns if pattern and fnmatchcase(str(column).casefold(), pattern)]
        selected += matches or [find_column(columns, name, option)]
    if len(set(selected)) < len(selected):
        raise InputError(f"`{option}` names a column more than once.")
    return selected
