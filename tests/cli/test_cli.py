"""The commands, as a user runs them."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import comparisons as c
import hierarchy
from comparisons.cli import commands, main
from comparisons.io import delimited


@pytest.fixture
def run_command(loans, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", sep=";", decimal=",")

    def run_main(arguments):
        status = main(arguments.split())
        return status, *capsys.readouterr()

    return run_main


def test_demo_runs_from_installed_script(tmp_path):
    command = Path(sys.executable).with_name("edlcheck")
    process = subprocess.run([command, "demo"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Simulation agrees with" in process.stdout
    assert "Warning" not in process.stderr
    for directory, task in [("edlcheck-demo", "classification"), ("edlcheck-demo/level", "regression")]:
        assert str(Path(directory, "report.html")) in process.stdout
        result = c.load_result(tmp_path / directory)
        assert result.summary["data"]["task"] == task
        assert result.scores["reliable"].all()


def test_audit_of_compare_predictions_gives_same_verdicts(run_command):
    status, stdout, _ = run_command(
        "compare loans.csv --target Default --time date --drop loss,loan --methods evidential --out a"
    )
    assert (status, "The task is classification" in stdout) == (0, True)
    assert sorted(path.name for path in Path("a").iterdir()) == [
        "models",
        "predictions.csv",
        "report.html",
        "summary.json",
    ]
    pd.read_csv("a/predictions.csv").query("method == 'sensoy'").to_csv("outputs.csv", index=False)
    assert (
        run_command("audit outputs.csv --target observed --concentration concentration_* --time time --out b")[0] == 0
    )
    compared, audited = (
        c.load_result(name).verdicts.set_index("method").drop(columns=["against", "note"]) for name in "ab"
    )
    pd.testing.assert_frame_equal(compared.loc["sensoy"][:3].reset_index(drop=True), audited.reset_index(drop=True))
    status, _, stderr = run_command("audit a/predictions.csv --target observed --concentration concentration_* --out a")
    assert (status, "would overwrite the input" in stderr) == (2, True)


def test_each_command_runs_in_a_new_process(run_command):
    """No lazy import has been resolved there."""
    for arguments in [
        "compare loans.csv --target default --drop loss --methods evidential --out a",
        "audit a/predictions.csv --target observed --concentration concentration_* --out b",
        "sweep loans.csv --target loss --method conjugate --out c",
        "predict a/models/evidential.edl loans.csv --out scored.csv",
    ]:
        process = subprocess.run(
            [sys.executable, "-m", "comparisons", *arguments.split()], capture_output=True, text=True
        )
        assert (process.returncode, "Warning" in process.stderr) == (0, False), process.stderr
    assert len(pd.read_csv("scored.csv")) == 300


def test_sweep_parses_lists_with_commas_or_spaces(run_command):
    assert (
        run_command("sweep loans.csv --target loss --method conjugate --weights 0.5,2 --sizes 50 200 --out out")[0] == 0
    )
    settings = json.loads(Path("out/summary.json").read_text())["settings"]
    assert (settings["weights"], settings["sizes"]) == ([0.5, 2], [50, 200])


def test_predict_matches_columns_by_name_and_keeps_the_order_across_blocks(run_command, loans, monkeypatch):
    loans["region"] = loans["region"].map({"north": "01", "south": "=A1"})
    features = loans[["income", "debt", "region"]]
    model = c.ConjugateRegressor().fit(features, loans["loss"])
    model.save("model.edl")
    new = features.sort_values("region").assign(note="@x")
    new.iloc[-1, 2] = "unseen"
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv")
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2000)
    assert run_command("predict model.edl new.csv --keep loan,note --out scored.csv")[:2] == (
        0,
        "Wrote 300 rows to scored.csv. Out of the model's range: 1.\n",
    )
    scored = pd.read_csv("scored.csv")
    assert scored["loan"].tolist() == new.index.tolist()
    assert set(scored["NOTE"]) == {"'@x"}
    np.testing.assert_allclose(scored["predicted"], model.predict(new[features.columns]))
    expected = Path("scored.csv").read_bytes()
    new.drop(columns="debt").to_csv("new.csv")
    assert "no column 'debt' for the model" in run_command("predict model.edl new.csv --out scored.csv")[2]
    assert Path("scored.csv").read_bytes() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare missing.csv --target y --out out", "no file missing.csv"),
        ("compare loans.csv --target defalt --out out", "for --target. Did you mean 'default'?"),
        ("compare loans.csv --target default --horizon 5 --out out", "need a --time column"),
        ("compare loans.csv --target default --horizon five --out out", "five"),
        ("compare loans.csv --target default --hidden wide --out out", "wide"),
        ("compare loans.csv --target default --out loans.csv", "not a directory"),
        ("compare loans.csv --out out", "--target"),
        ("audit loans.csv --target default --out out", "exactly one of --concentration"),
        ("audit loans.csv --target default --hidden 5 --out out", "--hidden requires --train"),
        ("audit loans.csv --target default --reference refits --out out", "--reference requires --train"),
        ("audit loans.csv --target default --scheduler unused --out out", "--scheduler requires --train"),
        ("audit loans.csv --target default --train loans.csv --reference svi --out out", "svi"),
        ("predict loans.csv loans.csv --out out", "not a saved model"),
    ],
)
def test_errors_are_one_line(run_command, arguments, message):
    status, stdout, stderr = run_command(arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert not Path("out").exists()


def test_verify_fails_on_incorrect_formula(run_command, monkeypatch):
    incorrect_variance = property(lambda d: d.total_variance / d.strength[..., None])
    monkeypatch.setattr(hierarchy.DirichletCategorical, "epistemic_variance", incorrect_variance)
    status, stdout, _ = run_command("verify")
    assert (status, "disagrees" in stdout) == (1, True)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "out.csv.zip", "out.parquet", "out.xlsx"])
def test_predict_writes_one_row_for_each_input_row_in_named_format(run_command, loans, name):
    c.LinearRegressor().fit(loans[["income", "debt"]], loans["loss"]).save("model.edl")
    Path("new.csv").write_text(
        "Loans\nname,income,debt\nAl,None,None\n" + "007,50.10,-1\n" * 5 + ",,\n   \nTotal,1,2\nBob Smith,,\n"
    )
    for option in ("", "--overwrite" if name.endswith(".xlsx") else ""):  # it replaces its own output, but no workbook
        status, stdout, _ = run_command(f"predict model.edl new.csv --keep name,income,debt --out {name} {option}")
        assert (status, stdout.startswith("Names were read from line 2")) == (0, True)
    options = {"dtype": str, "keep_default_na": False}
    if name.endswith((".parquet", ".xlsx")):
        scored = pd.read_parquet(name) if "parquet" in name else pd.read_excel(name, engine="openpyxl", **options)
    else:
        scored = pd.read_csv(name, sep="\t" if "tsv" in name else ",", **options)
    assert scored["name"].tolist() == ["Al", *["007"] * 5, "", "Total", "Bob Smith"]
    assert scored.loc[1, ["income", "debt"]].tolist() == ["50.10", "-1"]


def test_predict_rejects_unrelated_output_file_and_unknown_format(run_command, loans):
    c.LinearRegressor().fit(loans[["income", "debt"]], loans["loss"]).save("model.edl")
    Path("mine.csv").write_text("a,b\n1,2\n")
    assert "--overwrite" in run_command("predict model.edl loans.csv --out mine.csv")[2]
    assert Path("mine.csv").read_text() == "a,b\n1,2\n"
    assert "must end in" in run_command("predict model.edl loans.csv --out out.json")[2]
    assert "overwrite the input" in run_command("predict model.edl loans.csv --out ./loans.csv --overwrite")[2]
    assert run_command("predict model.edl loans.csv --out mine.csv --overwrite")[0] == 0


def test_destination_is_validated_before_fitting(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(c, "compare", pytest.fail)
    Path("run/models").mkdir(parents=True)
    Path("run/models/sensoy.edl").write_text("user data")
    assert "sensoy.edl exists" in run_command("compare loans.csv --target default --out=~/run")[2]
    Path("loans.csv").rename("run/predictions.csv")
    assert (
        "overwrite the input" in run_command("compare run/predictions.csv --target default --out=~/run --overwrite")[2]
    )


def test_full_disk_gives_one_line_error_and_keeps_completed_fits(run_command, monkeypatch):
    arguments = "compare loans.csv --target default --drop loss --methods linear --out out"
    with monkeypatch.context() as patch:
        patch.setattr("pyarrow.csv.write_csv", Mock(side_effect=OSError(28, "No space left on device")))
        status, _, stderr = run_command(arguments)
    assert (status, stderr.count("\n"), "No space left" in stderr, "resumes" in stderr) == (2, 1, True, True)
    monkeypatch.setattr(c.LinearClassifier, "_fit_model", pytest.fail)
    assert run_command(arguments)[0] == 0


def test_lists_accept_negative_numbers(run_command):
    labels = np.array([-1, 1, -9] * 30)
    pd.DataFrame({"y": labels, "left": 1 + 9 * (labels < 0), "right": 1 + 9 * (labels > 0)}).to_csv(
        "o.csv", index=False
    )
    assert (
        run_command("audit o.csv --target y --concentration left,right --classes -1,1 --missing-values -9 --out out")[0]
        == 0
    )
    assert c.load_result("out").scores["error_rate"][0] == 0


@pytest.fixture
def mock_study(monkeypatch):
    """A function that replaces a study with a mock, and returns the mock."""

    def replace_study(name, **options):
        monkeypatch.setattr(c, name, study := Mock(return_value=Mock(summary={}), **options))
        return study

    return replace_study


def test_compare_forwards_reference_and_holdout_classes(run_command, mock_study):
    study = mock_study("compare")
    assert run_command("compare loans.csv --target y --reference svi --holdout-classes -1,b --out out")[0] == 0
    assert (study.call_args.kwargs["reference"], study.call_args.kwargs["holdout_classes"]) == ("svi", ["-1", "b"])


def test_audit_without_train_forwards_only_given_options(run_command, mock_study):
    study = mock_study("audit")
    assert run_command("audit loans.csv --target y --evidence e_* --holdout-classes 7,8 --out out")[0] == 0
    assert study.call_args.kwargs == {"seed": 0, "evidence": ["e_*"], "holdout_classes": ["7", "8"]}


def test_audit_forwards_train_with_reader_options(run_command, mock_study, monkeypatch):
    study, open_executor = mock_study("audit"), Mock(return_value=nullcontext("executor"))
    monkeypatch.setattr(commands, "open_executor", open_executor)
    status, _, _ = run_command(
        "audit loans.csv --target y --train train.csv --decimal , --reference refits --features a,b --drop c "
        "--hidden 4,3 --activation relu --scheduler address --out out"
    )
    (source, target), keywords = study.call_args
    train = keywords.pop("train")
    assert (status, target, train.path, train.options.decimal) == (0, "y", Path("train.csv"), ",")
    assert train.options == source.options
    open_executor.assert_called_once_with("address")
    assert keywords == {
        "seed": 0,
        "reference": "refits",
        "features": ["a", "b"],
        "drop": ["c"],
        "hidden": [4, 3],
        "activation": "relu",
        "executor": "executor",
        "cache": Path("out/.unfinished").resolve(),
    }


@pytest.mark.parametrize("name", ["models/bayesian.edl", "models/refits.edl", "posterior.nc"])
def test_audit_with_train_protects_existing_files(run_command, mock_study, name):
    study = mock_study("audit")
    Path("out/models").mkdir(parents=True)
    Path("out", name).write_text("user data")
    arguments = "audit loans.csv --target y --out out"
    assert f"{Path(name).name} exists" in run_command(f"{arguments} --train loans.csv")[2]
    assert "overwrite the input" in run_command(f"{arguments} --train out/{name} --overwrite")[2]
    study.assert_not_called()
    assert run_command(arguments)[0] == 0


def test_audit_with_train_keeps_finished_fits_until_saved(run_command, mock_study):
    def interrupt_after_one_fit(*_, cache, **__):
        cache.mkdir(parents=True)
        (cache / "first.task").touch()
        raise KeyboardInterrupt

    arguments = "audit loans.csv --target y --train loans.csv --out out"
    mock_study("audit", side_effect=interrupt_after_one_fit)
    status, _, stderr = run_command(arguments)
    assert (status, "resumes" in stderr, Path("out/.unfinished/first.task").exists()) == (130, True, True)
    mock_study("audit")
    assert run_command(arguments)[0] == 0
    assert not Path("out/.unfinished").exists()


@pytest.mark.parametrize("command", ["", "demo", "compare", "audit", "sweep", "predict", "verify"])
def test_help_loads_no_numerical_library_and_forces_no_lazy_imports(command):
    script = """
import sys
from comparisons.__main__ import run
assert run() == 0
assert not {"jax", "pandas", "numpy", "scipy", "sklearn", "matplotlib"} & set(sys.modules)
assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
"""
    process = subprocess.run([sys.executable, "-c", script, *command.split(), "--help"], capture_output=True)
    assert process.returncode == 0, process.stderr
    assert b"Usage: edlcheck" in process.stdout


def test_unreadable_compilation_cache_prints_no_warning(run_command, loans, monkeypatch, tmp_path):
    c.EvidentialRegressor(steps=5).fit(loans[["income", "debt"]], loans["loss"]).save("model.edl")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "comparisons", "predict", "model.edl", "loans.csv", "--out", "scored.csv"]
    subprocess.run(command, capture_output=True, check=True)
    entries = list(Path("cache").glob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(b"truncated")
    assert "Warning" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
