"""The process of the ``edlcheck`` command. No other module changes settings of the whole interpreter."""

import gc
import os
import sys
from pathlib import Path
from threading import RLock

from tqdm import tqdm

lazy from comparisons.cli.application import EXIT_INTERRUPTED, main

# The libraries allocate millions of long-lived objects while they are imported and while JAX traces.
_GC_THRESHOLD = 100_000


def run() -> int:
    """Configure the interpreter, run the command in ``sys.argv``, and return its exit status."""
    _configure_interpreter()
    try:
        if (status := main()) == EXIT_INTERRUPTED:
            sys.stdout.flush()
            os._exit(status)  # a normal exit would join threads that are still in compiled code
        return status
    finally:
        gc.freeze()  # the collection at exit would take over a second


def _configure_interpreter() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edlcheck"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_directory))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    tqdm.set_lock(RLock())  # the default is a multiprocessing lock, which is reported as leaked after Ctrl-C
    gc.set_threshold(_GC_THRESHOLD)
