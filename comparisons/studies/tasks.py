"""Running a study's independent tasks: here or on any executor, and with finished ones kept on disk."""

import hashlib
import inspect
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

lazy import cloudpickle

from comparisons.errors import CacheWarning, InputError
from comparisons.io.destinations import stage_files
from comparisons.learners.posterior_mixin import UnreliablePosteriorWarning
from comparisons.progress import make_progress_bar
from comparisons.studies.result import get_versions

type Cache = str | os.PathLike[str] | None


@dataclass(frozen=True)
class TaskRunner:
    executor: Executor | None
    cache: Cache
    progress: bool

    def run[Key, Outcome](self, tasks: Mapping[Key, Callable[[], Outcome]], description: str) -> dict[Key, Outcome]:
        """Each task carries its own data and seed, so where and when it runs cannot change its outcome."""
        paths, completed = {}, {}
        if self.cache is not None:
            paths = {key: Path(self.cache).expanduser() / compute_fingerprint(task) for key, task in tasks.items()}
        for key, path in paths.items():
            with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):  # a truncated entry is computed again
                completed[key] = pickle.loads(path.read_bytes())
        pending = {key: task for key, task in tasks.items() if key not in completed}
        with (
            make_progress_bar(description, len(pending), unit="task", show=self.progress) as bar,
            closing(_iterate_outcomes(pending, self.executor)) as outcomes,
            warnings.catch_warnings(action="ignore", category=UnreliablePosteriorWarning),  # the result says so
        ):
            for key, outcome in outcomes:
                completed[key] = outcome
                if key in paths:
                    _write_outcome(outcome, paths[key])
                bar.update()
        return {key: completed[key] for key in tasks}


def _write_outcome(outcome: Any, path: Path) -> None:
    """A cache that cannot be written must not cost the fits that are in memory."""
    try:
        with stage_files(path.parent) as staging:
            (staging / path.name).write_bytes(cloudpickle.dumps(outcome))
    except InputError as error:
        warnings.warn(f"{error} The study continues, but cannot resume from this fit.", CacheWarning, stacklevel=1)


def _iterate_outcomes(tasks: Mapping[Any, Callable[[], Any]], executor: Executor | None) -> Generator[tuple[Any, Any]]:
    if executor is None:
        yield from ((key, task()) for key, task in tasks.items())
        return
    futures = {executor.submit(_run_pickled_task, cloudpickle.dumps(task)): key for key, task in tasks.items()}
    try:
        yield from ((futures[future], pickle.loads(future.result())) for future in as_completed(futures))
    finally:
        for future in futures:
            future.cancel()


def _run_pickled_task(task: bytes) -> bytes:
    """Tasks travel by cloudpickle, so that a loss defined in a notebook reaches any kind of worker."""
    return cloudpickle.dumps(pickle.loads(task)())


def compute_fingerprint(task: Callable[[], Any]) -> str:
    """Return a hash of the task's data and settings, the libraries' versions, and the code that it refers to."""
    root = Path(__file__).parents[2]
    sources = {path for package in ("comparisons", "hierarchy") for path in (root / package).rglob("*.py")}

    class SourceTrackingPickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if inspect.isfunction(value) or inspect.isclass(value):
                sources.add(Path(getattr(sys.modules.get(value.__module__), "__file__", None) or ""))
            return super().reducer_override(value)

    SourceTrackingPickler(content := BytesIO()).dump((task, get_versions()))
    digest = hashlib.sha256(content.getbuffer())
    for path in sorted(sources):
        digest.update(path.read_bytes() if path.suffix == ".py" and path.is_file() else b"")
    return f"{digest.hexdigest()}.task"
