"""What a study returns."""

import os
import platform
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from xarray import DataTree

from comparisons.errors import InputError
from comparisons.io.destinations import resolve_path
from comparisons.io.options import FilePath
from comparisons.report.wording import format_text
from comparisons.serialization.result_directory import REPORT
from comparisons.serialization.results import ResultContents, read_result, write_result
lazy from comparisons.learners.base import Learner
lazy from comparisons.learners.loading import load_model
lazy from comparisons.report.page import render_page

_LIBRARIES = ("edlcheck", "jax", "numpyro", "arviz", "numpy", "pandas", "scikit-learn")


@cache
def get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def _as_json_value(value: Any) -> Any:
    """Return a parameter as JSON holds it. Data and code are named, and never copied."""
    match value:
        case np.generic():
            return _as_json_value(value.item())
        case float():
            return value if np.isfinite(value) else None
        case None | bool() | int() | str():
            return value
        case Mapping():
            return {str(name): _as_json_value(each) for name, each in value.items()}
        case list() | tuple() | range():
            return [_as_json_value(each) for each in value]
        case os.PathLike() | pd.Timestamp():
            return str(value)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def record_call(study: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the start of a summary: the study, its ``arguments``, and the Python call that repeats them."""
    defaults = study.__kwdefaults__ or {}  # a signature would evaluate the annotations, and import their modules
    settings = {
        name: _as_json_value(value)
        for name, value in arguments.items()
        if name not in ("progress", "executor", "cache")
    }
    changed = [
        f"{name}={value!r}"
        for name, value in settings.items()
        if name not in defaults or value != _as_json_value(defaults[name])
    ]
    call = re.sub(r"'(<\w+>)'", r"\1", f"{study.__name__}({', '.join(changed)})")
    return {"study": study.__name__, "seed": settings["seed"], "settings": settings, "call": call}


@dataclass(eq=False, repr=False)
class Result:
    """``tables`` holds ``scores``, ``predictions``, ``verdicts`` and the evidence behind them, as DataFrames.

    ``summary`` holds the settings, the data and the versions, and ``models`` the fitted estimators by name.
    """

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    models: dict[str, Any] = field(default_factory=dict)
    _export_posterior: Callable[[], Any] | None = None
    _tabulate_row: Callable[[Hashable], dict[str, pd.DataFrame]] | None = None

    @property
    def scores(self) -> pd.DataFrame:
        return self.tables["scores"]

    @property
    def predictions(self) -> pd.DataFrame:
        """One row for each method and test row, under the caller's index."""
        return self.tables["predictions"]

    @property
    def verdicts(self) -> pd.DataFrame:
        return self.tables["verdicts"]

    @cached_property
    def posterior(self) -> DataTree | None:
        """ArviZ data, with predictions for up to 1,000 test rows."""
        return self._export_posterior() if self._export_posterior else None

    def select_row(self, label: Hashable) -> Result:
        """Return a copy whose ``plot_row_distribution`` and ``plot_weight_uncertainty`` show this test row.

        ``label`` is from the index of ``predictions``. By default they show a typical row.
        """
        if self._tabulate_row is None:
            raise InputError("`select_row` needs a result that has a reference, and that was not loaded from files.")
        tables = {name: table for name, table in self.tables.items() if name not in ("row_density", "weight_draws")}
        return replace(self, tables=tables | self._tabulate_row(label))

    def save(self, folder: FilePath, *, overwrite: bool = False) -> Path:
        """Write the files, and return the report's path. Earlier files stay until all the new ones are whole.

        Without ``overwrite``, only an unchanged earlier result of the same study and target is replaced.
        """
        export: Any = None if self._export_posterior is None else lambda: self.posterior
        contents = ResultContents(self.summary, self.tables, self.models, export)
        write_result(
            contents, _get_model_contents, partial(render_page, self), resolve_path(folder), overwrite=overwrite
        )
        return Path(folder).expanduser() / REPORT

    def __repr__(self) -> str:
        return format_text(self)

    def _repr_html_(self) -> str:
        return render_page(self, embedded=True)


def build_summary(call: dict[str, Any], **sections: Any) -> dict[str, Any]:
    return _as_json_value(call | sections | {"versions": get_versions()})


def _get_model_contents(model: Any) -> Any:
    if not isinstance(model, Learner):
        raise InputError(f"Only edlcheck's own estimators can be saved; got {type(model).__name__}.")
    if model.model_.holds_training_inputs:
        raise InputError("It holds the features of training rows, so it is saved only by its own `save`.")
    return model.get_contents()


def load_result(folder: FilePath) -> Result:
    """Read back what ``Result.save`` wrote, in this or any earlier release. Models have the names of their files."""
    return Result(*read_result(resolve_path(folder), lambda path: load_model(path)))
