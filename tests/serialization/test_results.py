"""Saved results load completely, and saving replaces only an earlier result of the same study."""

import json
import shutil
from io import StringIO
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import comparisons as c
from comparisons.errors import CacheWarning
from comparisons.io.destinations import stage_files

FIXTURE_DIRECTORY = Path(__file__).parent / "saved"


@pytest.fixture
def result(loans):
    return c.compare(loans, "default", methods="linear", drop="loss")


@pytest.mark.parametrize(
    "path", sorted(FIXTURE_DIRECTORY.glob("format-*/*/summary.json")), ids=lambda path: "/".join(path.parts[-3:-1])
)
def test_saved_result_loads_and_round_trips(path, tmp_path):
    result, fields = c.load_result(path.parent), json.loads(path.read_text())
    expected = pd.read_csv(path.parent.with_name(f"{path.parent.name}-scores.csv"))
    assert_frame_equal(result.scores, expected, check_dtype=False)
    assert set(result.tables) == {*fields["tables"], "predictions"}
    assert len(result.models) == sum(name.endswith(".edl") for name in fields["files"])
    assert (result.posterior is not None) == ("posterior.nc" in fields["files"])
    shutil.copytree(path.parent, tmp_path, dirs_exist_ok=True)
    reloaded = c.load_result(result.save(tmp_path).parent)
    assert repr(reloaded) == repr(result)
    for name, table in result.tables.items():
        assert_frame_equal(reloaded.tables[name], table)


def test_infinite_values_survive_round_trip(tmp_path):
    table = pd.DataFrame({"p0": [1.0, 0.0] * 50, "p1": [1.0, 0.0] * 50, "y": [1, 1, 0, 0] * 25})
    result = c.audit(table, "y", draws=["p0", "p1"])
    result.tables["calibration"]["slope"] = -np.inf
    loaded = c.load_result(result.save(tmp_path).parent)
    assert (loaded.scores["nll"][0], loaded.tables["calibration"]["slope"][0]) == (np.inf, -np.inf)
    fields = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert pd.read_json(StringIO(json.dumps(fields["tables"]["scores"])), orient="table")["nll"][0] == np.inf


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"{number:04}" for number in range(300)], name="code"),
        pd.date_range("2020-01-01", periods=300, tz="Europe/Berlin", name="day"),
        pd.period_range("2000-01", periods=300, freq="M", name="month"),
        pd.MultiIndex.from_product([["NA", "=x"], range(150)], names=["region", "number"]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_predictions_keep_their_index(loans, tmp_path, index):
    result = c.compare(loans.set_axis(index), "default", methods="linear", drop="loss")
    assert_frame_equal(c.load_result(result.save(tmp_path).parent).predictions, result.predictions, check_exact=True)


def test_corrupt_result_error_names_cause(result, tmp_path):
    summary = result.save(tmp_path).with_name("summary.json")
    fields = json.loads(summary.read_text())
    for change, message in [({"tables": 3}, r"\$.tables"), ({"format_version": 99}, "from a newer")]:
        summary.write_text(json.dumps(fields | change))
        with pytest.raises(c.InputError, match=message):
            c.load_result(tmp_path)


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "summary.json", "models/linear.edl"])
@pytest.mark.parametrize("has_earlier_result", [False, True])
def test_save_refuses_to_replace_users_file(result, tmp_path, name, has_earlier_result):
    if has_earlier_result:
        result.save(tmp_path)
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("user data")
    with pytest.raises(c.InputError, match="`overwrite`"):
        result.save(tmp_path)
    assert path.read_text() == "user data"
    assert c.load_result(result.save(tmp_path, overwrite=True).parent).scores.equals(result.scores)


def test_save_refuses_directory_of_another_study_or_target(result, loans, tmp_path):
    result.save(tmp_path)
    audited = c.audit(result.predictions.rename(columns={"observed": "default"}), "default", draws="p_yes")
    for other in (audited, c.compare(loans, "loss", methods="linear")):
        with pytest.raises(c.InputError, match="holds the result of compare for 'default'"):
            other.save(tmp_path)
    assert (tmp_path / "models" / "linear.edl").exists()


def test_stale_partial_files_are_removed_but_not_a_concurrent_writers(result, tmp_path):
    (stale := tmp_path / ".partial-abc123").mkdir()
    (stale / "report.html").touch()
    with stage_files(tmp_path) as staging:
        (staging / "other.txt").write_text("kept")
        result.save(tmp_path)
    assert (tmp_path / "other.txt").read_text() == "kept"
    assert not list(tmp_path.glob(".partial-*"))


def test_cache_write_failure_warns_and_preserves_result(result, loans, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", Mock(side_effect=OSError(28, "No space left on device")))
    with pytest.warns(CacheWarning, match="No space left"):
        assert c.compare(loans, "default", methods="linear", drop="loss", cache=tmp_path).scores.equals(result.scores)
