"""Time and peak memory of every public job, cold and warm, on simulated tables of three sizes.

    python benchmarks/product_speed.py [JOB ...] [--rows 300 3000 30000]

Each job has processes of its own, whose peak is shown. For Python, cold is the first call and warm is the next.
For a command, cold has an empty compilation cache, and warm is the same command again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from product_jobs import JOBS, simulate_loans, simulate_outputs

import comparisons as c

COMMANDS = {
    "edlcheck --help": "--help",
    "edlcheck verify": "verify",
    "edlcheck demo": "demo",
    "edlcheck compare": "compare loans.csv --target y --out out",
    "edlcheck sweep": "sweep loans.csv --target y --out out",
    "edlcheck audit": "audit outputs.csv --target y --concentration a0,a1 --time day --horizon 10 --out out",
    "edlcheck predict": "predict model.edl loans.csv --out scored.csv",
}
FIXED_SIZE_JOBS = ("edlcheck --help", "edlcheck verify", "edlcheck demo", "formulas", "serve")


def time_call(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_process(command, directory):
    """Run ``command``, and return its seconds, peak megabytes and standard output."""
    environment = os.environ | {"XDG_CACHE_HOME": str(directory / "cache")}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status):
            raise SystemExit(f"{command} failed.")
        output.seek(0)
        return time.perf_counter() - start, usage.ru_maxrss / 1024, output.read()


def write_inputs(row_count):
    (table := simulate_loans(row_count)).to_csv("loans.csv", index=False)
    simulate_outputs(row_count).to_csv("outputs.csv", index=False)
    c.EvidentialClassifier(steps=100).fit(table.drop(columns="y")[:1000], table["y"][:1000]).save("model.edl")


def measure_jobs(jobs, row_count):
    script = [sys.executable, Path(__file__).resolve(), "--rows", str(row_count), "--inside"]
    with tempfile.TemporaryDirectory() as name:
        measure_process([*script, "inputs"], Path(name))
        for index, job in enumerate(jobs):
            (directory := Path(name, str(index))).mkdir()
            for file in ("loans.csv", "outputs.csv", "model.edl"):
                (directory / file).symlink_to(Path(name, file))
            if job in COMMANDS:
                command = [Path(sys.executable).with_name("edlcheck"), *COMMANDS[job].split()]
                (cold, peak, _), (warm, _, _) = (measure_process(command, directory) for _ in range(2))
                timings = {"": (cold, warm)}
            else:
                _, peak, stdout = measure_process([*script, job], directory)
                timings = json.loads(stdout)
            for part, (cold, warm) in timings.items():
                print(
                    f"{job:22}{part:30}{row_count:9,} rows  cold {cold:7.3f} s  warm {warm:7.3f} s  {peak:5.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*COMMANDS, *JOBS])
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 3000, 30_000])
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for index, row_count in enumerate(options.rows):
        if options.inside == "inputs":
            write_inputs(row_count)
        elif options.inside:
            parts = JOBS[options.inside](row_count)
            print(json.dumps({part: (time_call(function), time_call(function)) for part, function in parts}))
        else:
            measure_jobs([job for job in options.jobs if index == 0 or job not in FIXED_SIZE_JOBS], row_count)
