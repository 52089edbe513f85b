"""Task results do not depend on the executor, and completed tasks are cached."""

import os
import signal
import threading
import time
from functools import partial

import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import comparisons as c
from comparisons.cli import main
from comparisons.studies.tasks import compute_fingerprint


def run_comparison(table, **options):
    methods = {"edl": c.EvidentialRegressor(steps=200), "conjugate": "conjugate"}
    return c.compare(table, "loss", time="date", folds=4, drop="default", methods=methods, **options)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning:(distributed|tornado)")
def test_dask_result_equals_local_result_after_worker_is_killed(loans, tmp_path):
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    sweep = partial(c.sweep, loans, "loss", method="conjugate", sizes=[100, 240])
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        executor, workers = client.get_executor(pure=False), client.run(os.getpid)
        assert len(workers) == 2

        def kill_busy_worker():
            while not (busy := [address for address, tasks in client.processing().items() if tasks]):
                time.sleep(0.01)
            os.kill(workers[busy[0]], signal.SIGKILL)

        (killer_thread := threading.Thread(target=kill_busy_worker)).start()
        assert_frame_equal(
            run_comparison(loans, executor=executor).predictions, run_comparison(loans).predictions, check_exact=True
        )
        killer_thread.join()
        assert len(set(workers.values()) & set(client.run(os.getpid).values())) == 1
        assert_frame_equal(sweep(executor=executor).scores, sweep().scores, check_exact=True)
        loans.to_csv(input_path := tmp_path / "loans.csv")
        options = f"--target loss --methods conjugate --scheduler {cluster.scheduler_address}".split()
        assert main(["compare", str(input_path), "--out", str(tmp_path / "out"), *options]) == 0


def test_interrupted_study_resumes_and_changed_data_invalidates_cache(loans, tmp_path, monkeypatch):
    row_counts, fit_model = [], c.ConjugateRegressor._fit_model

    def record_fit(self, data):
        row_counts.append(data.rows.size)
        if len(row_counts) == 3:
            raise KeyboardInterrupt
        return fit_model(self, data)

    expected = run_comparison(loans).predictions
    monkeypatch.setattr(c.ConjugateRegressor, "_fit_model", record_fit)
    with pytest.raises(KeyboardInterrupt):
        run_comparison(loans, cache=tmp_path)
    assert_frame_equal(run_comparison(loans.copy(), cache=tmp_path).predictions, expected, check_exact=True)
    assert row_counts[2] == row_counts[3]
    assert len(row_counts) == 5
    loans.loc[1000, "debt"] += 1
    run_comparison(loans, cache=tmp_path)
    assert len(row_counts) == 9


def test_fingerprint_depends_on_parameters_and_code():
    def compute_task_fingerprint(**settings):
        return compute_fingerprint(partial(print, c.EvidentialRegressor(**settings)))

    assert compute_task_fingerprint(steps=5) == compute_task_fingerprint(steps=5) != compute_task_fingerprint(steps=6)
    assert compute_task_fingerprint(loss=lambda n, y: abs(y - n.gamma)) != compute_task_fingerprint(
        loss=lambda n, y: (y - n.gamma) ** 2
    )
