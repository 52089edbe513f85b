"""Replacing files so that a failure loses nothing, and refusing to replace what edlcheck did not write."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from comparisons.errors import InputError
from comparisons.io.options import FilePath

_STAGING_PREFIX = ".partial-"


def resolve_path(path: FilePath) -> Path:
    """Every guard and every write uses this one form of a path."""
    return Path(path).expanduser().resolve()


def validate_directory(directory: Path) -> None:
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write in {directory}: {existing} is not a directory that can be written to.")


def validate_inputs_are_kept(outputs: Iterable[Path], inputs: Iterable[FilePath | None]) -> None:
    existing = [path for path in outputs if path.exists()]
    for source in filter(None, inputs):
        if (path := resolve_path(source)).exists() and any(map(path.samefile, existing)):
            raise InputError(f"The output would overwrite the input {source}: choose another `out`.")


def build_overwrite_error(path: Path, expected: str) -> InputError:
    return InputError(f"{path} exists and is not {expected}: choose another destination, or give `overwrite`.")


@contextmanager
def stage_files(directory: Path) -> Iterator[Path]:
    """Yield a staging directory, whose files move into ``directory`` once all have been written.

    It is locked while in use, so that one left by a killed process can be told from a concurrent writer's.
    """
    staging = directory / f"{_STAGING_PREFIX}{secrets.token_hex(4)}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for stale in filter(Path.is_dir, directory.glob(f"{_STAGING_PREFIX}*")):
            with suppress(OSError), _lock_staging(stale):
                pass
        with _lock_staging(staging):
            staging.mkdir()
            yield staging
            moves = {path: directory / path.relative_to(staging) for path in staging.rglob("*") if path.is_file()}
            for destination in moves.values():
                destination.parent.mkdir(exist_ok=True)
                if destination.is_dir():
                    raise InputError(f"Cannot write {destination}: it is a directory.")
            for path, destination in moves.items():
                path.replace(destination)
    except OSError as error:
        raise InputError(f"Cannot write in {directory}: {error.strerror or error}.") from None


@contextmanager
def _lock_staging(staging: Path) -> Iterator[None]:
    """Hold the lock, or raise ``TimeoutError``. On leaving, remove the staging directory."""
    lock_path = staging.with_name(f"{staging.name}.lock")
    (lock := FileLock(lock_path, blocking=False)).acquire()
    try:
        yield
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()
        lock_path.unlink(missing_ok=True)
