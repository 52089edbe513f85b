"""What the report reads from a result: its methods, their roles, and their labels and colours."""

from itertools import chain, cycle
from typing import Any, Protocol

import pandas as pd

# Okabe and Ito's palette, and then Tol's. Both stay distinct under the common kinds of colour blindness.
_METHOD_COLOURS = {
    "evidential": "#D55E00",
    "sensoy": "#E69F00",
    "amini": "#E69F00",
    "bayesian": "#0072B2",
    "gp": "#332288",
    "refits": "#009E73",
    "distilled": "#CC79A7",
    "ensemble": "#56B4E9",
    "svi": "#AA4499",
    "laplace": "#882255",
    "dropout": "#999933",
    "conjugate": "#44AA99",
    "linear": "#888888",
    "mahalanobis": "#000000",
}
_OTHER_COLOURS = ("#D55E00", "#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#117733", "#88CCEE")


class ResultLike(Protocol):
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]


def is_regression(result: ResultLike) -> bool:
    return result.summary["data"]["task"] == "regression"


def is_sweep(result: ResultLike) -> bool:
    return result.summary["study"] == "sweep"


def list_methods(result: ResultLike) -> list[str]:
    return list(result.tables["verdicts"]["method"].unique())


def list_references(result: ResultLike) -> list[str]:
    """Return the methods that others are compared with. Verdicts are against the first."""
    return list(result.tables["agreement"]["reference"].unique()) if "agreement" in result.tables else []


def select_subjects(result: ResultLike) -> list[str]:
    """Return the methods whose verdicts are written out.

    They are each loss of a sweep, the audited model, or the first method whose uncertainty a comparison tested. In a
    comparison, a secondary reference is the subject only if no other method was matched with the primary one.
    """
    methods = list_methods(result)
    if is_sweep(result):
        return methods
    if result.summary["study"] == "audit":
        return methods[:1]
    verdicts, references = result.tables["verdicts"], list_references(result)
    matched = verdicts.loc[verdicts["claim"] == "matches_reference", "method"]
    ranked = verdicts.loc[verdicts["claim"] == "ranks_errors", "method"]
    return [*matched[~matched.isin(references)], *matched, *ranked, *methods][:1]


def get_colour(result: ResultLike, method: str) -> str:
    """A built-in method has a fixed colour, and the result's other methods take unused ones in order."""
    if method in _METHOD_COLOURS:
        return _METHOD_COLOURS[method]
    methods = list_methods(result)
    used = {_METHOD_COLOURS.get(name) for name in methods}
    unused = chain((colour for colour in _OTHER_COLOURS if colour not in used), cycle(_OTHER_COLOURS))
    others = [name for name in methods if name not in _METHOD_COLOURS]
    return dict(zip(others, unused, strict=False)).get(method, "#000000")


def format_method(result: ResultLike, method: str) -> str:
    """Return the method's name, marked if it is a posterior that has not mixed or a student of one."""
    scores = result.tables["scores"]
    is_unreliable = "reliable" in scores and not scores.loc[scores["method"] == method, "reliable"].all()
    return f"{method} (unreliable)" if is_unreliable else method


def format_method_columns(result: ResultLike, table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with unreliable methods marked in their names, instead of in the column ``reliable``."""
    columns = [column for column in ("method", "reference") if column in table]
    table = table.assign(**{column: [format_method(result, name) for name in table[column]] for column in columns})
    if "prior_factor" in table:  # there, `reliable` describes the posterior under each prior
        return table
    return table.drop(columns="reliable", errors="ignore")
