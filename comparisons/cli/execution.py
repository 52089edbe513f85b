"""Where a study's fits run, and the cache from which an interrupted study resumes."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from distributed import Client

from comparisons.errors import InputError
lazy from comparisons.io.destinations import resolve_path

_CACHE_DIRECTORY = ".unfinished"
_CACHE_ENTRY_PATTERN = "*.task"


@contextmanager
def open_executor(scheduler: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the Dask scheduler at the address ``scheduler``, or None if there is no address."""
    if scheduler is None:
        yield None
        return
    try:
        client = Client(scheduler)
    except ImportError:
        raise InputError("`scheduler` requires Dask: install edlcheck with its extra, dask.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


@contextmanager
def open_fit_cache(out: Path) -> Iterator[Path]:
    """Yield a cache directory inside ``out``. It is removed only if the block succeeds, so a rerun resumes."""
    cache = resolve_path(out) / _CACHE_DIRECTORY
    try:
        yield cache
    except (KeyboardInterrupt, InputError) as error:
        if any(cache.glob(_CACHE_ENTRY_PATTERN)):
            error.add_note("The same command resumes from the fits that had finished.")
        raise
    for path in cache.glob(_CACHE_ENTRY_PATTERN):
        path.unlink()
    with suppress(OSError):
        cache.rmdir()
