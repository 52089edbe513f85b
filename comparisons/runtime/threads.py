"""Mapping over threads. Compiled code releases the GIL, and threads need no set-up before JAX first runs."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar
from copy import deepcopy
from itertools import batched, chain
from threading import Event, Lock

import jax
lazy from threadpoolctl import threadpool_limits

from comparisons.runtime.compilation import is_accelerated

_cancellation: ContextVar[Event | None] = ContextVar("cancellation", default=None)


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map with one thread for each core. A nested call runs serially, since the cores are already in use."""
    items = list(items)
    if len(items) == 1 or _cancellation.get():
        return list(map(function, items))
    cancellation, device, is_x64 = Event(), jax.config.jax_default_device, jax.config.jax_enable_x64

    def call_with_caller_config(item: Item) -> Result:
        with jax.default_device(device), jax.enable_x64(is_x64):  # both are thread-local
            return function(item)

    pool = ThreadPoolExecutor(os.process_cpu_count(), initializer=_cancellation.set, initargs=(cancellation,))
    try:
        return list(pool.map(call_with_caller_config, items))
    finally:
        cancellation.set()
        pool.shutdown(wait=False, cancel_futures=True)  # on a large table, one compiled call can last long


def map_in_batches[Item, Result](
    function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], *, max_batch_size: int
) -> list[Result]:
    """Map over an even number of batches of one size, so that one compiled program serves them all.

    The batches do not depend on the core count, so neither do the results. A GPU takes all the items as one batch.
    """
    if is_accelerated():
        return function(items)
    size = math.ceil(len(items) / (2 * math.ceil(len(items) / (2 * max_batch_size))))
    padded = [*items, *deepcopy(items[: -len(items) % size])]
    return list(chain(*map_in_threads(function, batched(padded, size, strict=True))))[: len(items)]


def raise_if_cancelled() -> None:
    """Long loops call this, because Ctrl-C reaches only the main thread."""
    if (cancellation := _cancellation.get()) and cancellation.is_set():
        raise CancelledError


class _BlasThreadLimit(ContextDecorator):
    """Holds BLAS to one thread until the last caller leaves.

    NumPy and SciPy each have a pool of spinning threads. Alternating between them, or calling them from several
    threads, takes twice as long as one thread does.
    """

    def __init__(self) -> None:
        self._lock, self._caller_count, self._stack = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._caller_count:
                self._stack.enter_context(threadpool_limits(1, "blas"))
            self._caller_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._caller_count -= 1
            if not self._caller_count:
                self._stack.close()


single_threaded_blas = _BlasThreadLimit()
