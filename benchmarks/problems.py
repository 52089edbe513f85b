"""The standardised problems on which posteriors are checked, and utilities that the benchmarks share."""

import argparse
import hashlib
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

RESULTS_DIRECTORY = Path(__file__).parent / "results"
SHARED_PROBLEMS = ("concrete", "cancer")
REFIT_SETTINGS = {"hidden": (32, 32), "batch_size": 64, "steps": 2000, "learning_rate": 3e-3}
LOCAL_PROBLEMS = ("low_noise", "yacht", "cultivars")


class Problem(NamedTuple):
    features: np.ndarray
    targets: np.ndarray
    query: np.ndarray  # held-out rows, then some of them multiplied by 3
    query_targets: np.ndarray  # for the held-out rows alone
    class_count: int  # 0 for regression


def build_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shared", type=Path, required=True, help="directory with data/ and reference/")
    return parser


def print_table(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)


def save_figure(figure, name):
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    figure.savefig(RESULTS_DIRECTORY / f"{name}.png", dpi=110)


def run_json_command(command):
    """Run ``command``, and parse the last line of its standard output as JSON."""
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def call_cached(key, function, *arguments):
    """Return ``function(*arguments)``, cached on disk under ``key``. Delete results/ to recompute it."""
    path = RESULTS_DIRECTORY / "cache" / hashlib.sha256(repr(key).encode()).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(".partial")
        temporary_path.write_text(json.dumps(function(*arguments), default=float))
        temporary_path.replace(path)
    return json.loads(path.read_text())


def simulate_low_noise_table(row_count, seed=0):
    """Return four inputs and a smooth target with noise of sd 0.03."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 4))
    return x, np.sin(x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.3 * x[:, 3] + 0.03 * rng.normal(size=row_count)


def load_uci_table(name, shared):
    table = pd.read_csv(shared / "data" / "uci" / name / "data.csv").to_numpy(float)
    return table[:, :-1], table[:, -1]


def load_problem(name, shared):
    if name in SHARED_PROBLEMS:
        train, query = (
            pd.read_csv(shared / "reference" / "posterior" / f"{name}.{part}.csv") for part in ("train", "query")
        )
        return Problem(
            train.filter(like="x").to_numpy(),
            train["target"].to_numpy(),
            query.filter(like="x").to_numpy(),
            query.loc[query["region"] == "near", "target"].to_numpy(),
            2 if name == "cancer" else 0,
        )
    if name == "low_noise":
        (x, y), test_count, class_count = simulate_low_noise_table(700), 100, 0
    elif name == "cultivars":
        (x, y), test_count, class_count = load_wine(return_X_y=True), 50, 3
    else:
        (x, y), test_count, class_count = load_uci_table(name, shared), 100, 0
    test, train = np.split(np.random.default_rng(0).permutation(len(x)), [test_count])
    x = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
    if not class_count:
        y = (y - y[train].mean()) / y[train].std()
    return Problem(x[train], y[train], np.vstack([x[test], 3 * x[test[:50]]]), y[test], class_count)
