"""``map_in_threads``: concurrency, thread-local JAX configuration and cancellation."""

import os
import threading
import time
from concurrent.futures import CancelledError

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from comparisons.runtime.threads import map_in_threads, raise_if_cancelled, single_threaded_blas


def test_map_in_threads_uses_every_core_after_jax_initialization():
    jax.numpy.ones(3).block_until_ready()
    barrier = threading.Barrier(core_count := os.process_cpu_count())
    assert sorted(map_in_threads(lambda _: barrier.wait(10), range(core_count))) == list(range(core_count))


def test_worker_threads_inherit_device_and_precision():
    with jax.enable_x64(True), jax.default_device(device := jax.devices("cpu")[0]):
        actual = map_in_threads(lambda _: (jax.numpy.ones(1).dtype, jax.config.jax_default_device), range(2))
    assert actual == [(np.float64, device)] * 2


@pytest.mark.skipif(os.process_cpu_count() < 2, reason="needs two threads")
def test_keyboard_interrupt_cancels_other_threads():
    started, cancelled = threading.Event(), threading.Event()

    def run_until_cancelled(should_interrupt):
        if should_interrupt:
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(1000):
                time.sleep(0.01)
                raise_if_cancelled()
        except CancelledError:
            cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(run_until_cancelled, [True, False])
    assert cancelled.wait(20)


def test_blas_thread_limit_is_restored_by_last_caller():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        with single_threaded_blas:
            with single_threaded_blas:
                assert get_thread_counts() == {1}
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {2}
