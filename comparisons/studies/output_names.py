"""Matching a model's output columns, by their names, to classes or to the parameters of a distribution."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.holdout import make_class_keys
from comparisons.errors import InputError
from comparisons.io.schema import as_text

NIG_ALIASES = {
    "gamma": {"gamma", "γ", "mu", "μ", "m", "mean", "loc", "pred", "prediction", "predicted", "yhat"},
    "nu": {"nu", "ν", "v", "lambda", "λ", "lam", "lmbda", "kappa", "κ", "lamda", "la", "lamb", "upsilon"},
    "alpha": {"alpha", "α", "a", "shape"},
    "beta": {"beta", "β", "b", "scale", "rate"},
}

_TOKEN = re.compile(r"(?<![^\W_])-\d+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+|[+<>≤≥]|-$")
_TRUTH_VALUES = {"true": "1", "false": "0"}

type Tokens = tuple[str, ...]


def _tokenize(name: str) -> Tokens:
    """Split at punctuation, digits and changes of case. A number keeps its sign, and AA+ and AA- differ.

    >>> _tokenize("alphaFully Paid"), _tokenize("a_-1.0"), _tokenize("alpha-1")
    (('alpha', 'fully', 'paid'), ('a', '-1'), ('alpha', '1'))
    """
    tokens = _TOKEN.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip()).casefold())
    return tuple(f"{float(token):.15g}" if token[-1].isdecimal() else token for token in tokens)


def _count_shared_tokens(tokens: list[Tokens]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*tokens, strict=False))))


def _strip_shared_tokens(names: Sequence[str]) -> list[Tokens]:
    """Return what tells the names apart: their tokens without the prefix and the suffix that they all have."""
    tokens = list(map(_tokenize, names))
    start = _count_shared_tokens([each[:-1] for each in tokens])
    end = _count_shared_tokens([each[:start:-1] for each in tokens])
    return [each[start : len(each) - end] for each in tokens]


def _make_key(tokens: Tokens) -> str:
    return _TRUTH_VALUES.get(text := "".join(tokens), text)


def order_nig_columns(names: list[str]) -> list[int]:
    """Return the columns of γ, ν, α and β. They are taken in that order if no name is known."""
    tokens = _strip_shared_tokens(names) if names else []
    matches = {
        parameter: [index for index, each in enumerate(tokens) if aliases & set(each)]
        for parameter, aliases in NIG_ALIASES.items()
    }
    order = [index for indices in matches.values() for index in indices]
    if not order or (names == list("abcd")):
        return list(range(len(NIG_ALIASES)))
    if sorted(order) != list(range(len(names))) or not all(matches.values()):
        candidates = "; ".join(
            f"{name}: {', '.join(names[i] for i in indices) or 'none'}" for name, indices in matches.items()
        )
        raise InputError(
            f"The names of `nig` match only in part ({candidates}): "
            "name them gamma, nu, alpha and beta, or pass an array."
        )
    return order


def select_known_classes(observed: np.ndarray, names: list[str], output_count: int) -> np.ndarray:
    """Where there are more classes than outputs, return those that the outputs name, or else the integers from 0."""
    if len(observed) <= output_count:
        return observed
    class_tokens = list(map(_tokenize, as_text(pd.Series(observed))))
    columns = _find_class_columns(class_tokens, names, _strip_shared_tokens(names) if names else [])
    if sorted(column for column in columns if column is not None) == list(range(output_count)):
        return observed[[column is not None for column in columns]]
    is_numbered = observed.dtype.kind in "iu" and np.array_equal(observed[:output_count], range(output_count))
    return observed[:output_count] if is_numbered else observed


def match_classes(observed: np.ndarray, names: list[str], output_count: int, target_name: Any) -> np.ndarray:
    """Return the class of each output, from the sorted distinct ``observed`` classes and the outputs' ``names``."""
    class_tokens = list(map(_tokenize, as_text(pd.Series(observed))))
    suffixes = _strip_shared_tokens(names) if names else []
    columns = _find_class_columns(class_tokens, names, suffixes)
    if all(column is not None for column in columns) and len(set(columns)) == len(columns):
        classes = [_name_absent_class(suffix, observed) for suffix in suffixes]
        for column, value in zip(columns, observed.tolist(), strict=True):
            classes[column or 0] = value
        return np.array(
            classes, observed.dtype if all(isinstance(c, type(observed.tolist()[0])) for c in classes) else object
        )

    numbers = [int(key) if (key := _make_key(suffix)).isdecimal() else -1 for suffix in suffixes]
    is_numbered = (
        bool(numbers) and min(numbers) in (0, 1) and sorted(numbers) == list(range(min(numbers), max(numbers) + 1))
    )
    if not is_numbered and any(column is not None for column in columns):
        pairs = zip(observed.tolist(), columns, strict=True)
        candidates = "; ".join(f"{value!r}: {'none' if column is None else names[column]}" for value, column in pairs)
        raise InputError(
            f"The outputs {', '.join(names)} match the classes of {target_name!r} only in part ({candidates}): "
            "give `classes`, in the outputs' order."
        )
    order = np.subtract(numbers, min(numbers)) if is_numbered else np.arange(output_count)
    if len(observed) == output_count:
        return observed[order]
    if observed.dtype.kind in "iu" and observed[0] == 0 and observed[-1] < output_count:
        return order
    raise InputError(
        f"There are outputs for {output_count} classes, but {target_name!r} has {len(observed)}: "
        "give `classes` or `holdout_classes`."
    )


def _find_class_columns(class_tokens: list[Tokens], names: list[str], suffixes: list[Tokens]) -> list[int | None]:
    """Return each class's column: the one that its name sets apart, or else the one that contains its name."""
    keys = list(map(_make_key, suffixes))
    exact = [keys.index(key) if keys.count(key := _make_key(tokens)) == 1 else None for tokens in class_tokens]
    if None not in exact:
        return exact
    owners = []  # the longest class in each name, so that "not paid" is not taken for "paid"
    for name in names:
        tokens = _tokenize(name)
        runs = {_make_key(tokens[start:stop]) for stop in range(len(tokens) + 1) for start in range(stop)}
        contained = [key for key in map(_make_key, class_tokens) if key in runs]
        owners.append(max(contained, key=len, default=None))
    contained_in = [
        owners.index(key) if owners.count(key := _make_key(tokens)) == 1 else None for tokens in class_tokens
    ]
    if None not in contained_in:
        return contained_in
    endings = [
        [i for i, name in enumerate(names) if _make_key(_tokenize(name)).endswith(_make_key(t))] for t in class_tokens
    ]
    if all(len(indices) == 1 for indices in endings) and not any(key.isdecimal() for key in keys):
        return [indices[0] for indices in endings]  # as in alphayes and alphano
    return [second if first is None else first for first, second in zip(exact, contained_in, strict=True)]


def _name_absent_class(suffix: Tokens, observed: np.ndarray) -> Any:
    key = _make_key(suffix)
    if observed.dtype.kind in "iub" and key.lstrip("-").isdecimal():
        return type(observed.tolist()[0])(int(key))
    return " ".join(suffix)


def resolve_given_classes(given: Sequence[Any], observed: np.ndarray, output_count: int) -> np.ndarray:
    """Return ``given`` with the target's own values, so that "-1" from a command line is the number −1."""
    keys, observed_keys = make_class_keys(given), make_class_keys(observed.tolist())
    if len(keys) != output_count or keys.has_duplicates:
        raise InputError(f"`classes` needs {output_count} different classes, one for each output; got {list(given)}.")
    indices = keys.get_indexer(observed_keys)
    if indices.min() < 0 and np.count_nonzero(indices >= 0) < output_count:  # more likely misspelt than held out
        raise InputError(
            f"Class {observed.tolist()[indices.argmin()]!r} is not among `classes`. "
            "If the model lacks it, give `holdout_classes`."
        )
    classes = [_name_absent_class((str(value),), observed) for value in given]
    for index, value in zip(indices, observed.tolist(), strict=True):
        if index >= 0:
            classes[index] = value
    return np.array(classes, None if len(set(map(type, classes))) == 1 else object)
