"""Saved models load completely, in this and every later release."""

import json
import pickle
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import comparisons as c
from comparisons.serialization import models

FORMAT_1_DIRECTORY = Path(__file__).parent / "saved" / "format-1"
FIXTURES = sorted(path for path in FORMAT_1_DIRECTORY.parent.glob("format-*/*.edl"))


def rewrite_document(source, destination, mutate):
    with np.load(source) as archive:
        arrays = dict(archive)
    mutate(document := json.loads(arrays["document"].tobytes()))
    with destination.open("wb") as file:
        np.savez(file, **arrays | {"document": np.frombuffer(json.dumps(document).encode(), np.uint8)})


def test_every_serializable_estimator_has_fixture_in_every_format():
    names = {name for name in c.__all__ if name.endswith(("Classifier", "Regressor"))}
    names -= {"NumPyroClassifier", "NumPyroRegressor"}  # a user's model function cannot be saved
    added_in_format_2 = {"GaussianProcessClassifier", "GaussianProcessRegressor"}
    for directory in ("format-1-early", "format-1"):
        assert names - added_in_format_2 <= {path.stem for path in FIXTURES if path.parent.name == directory}
    assert names <= {path.stem for path in FIXTURES if path.parent.name.startswith("format-2")}


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_model_reproduces_recorded_predictions(path, tmp_path):
    """Never regenerate these files: add a directory for a new format."""
    expected = pd.read_csv(path.with_name("predictions.csv"), dtype={"predicted": "str"}).query("model == @path.stem")
    model = c.load_model(path)
    actual = c.predict(model, path.with_name("rows.csv"))
    for name, column in expected.drop(columns=["model", "row"], errors="ignore").dropna(axis=1).items():
        if name == "predicted" and hasattr(model, "classes_"):
            assert actual[name].astype(str).tolist() == column.tolist()
        else:
            # Format 1 computed R-EDL's mass as K/S, and it is Kw/S.
            scale = (
                getattr(model, "base_concentration", 1)
                if name == "uncertainty_mass" and "-1" in path.parent.name
                else 1
            )
            assert actual[name].tolist() == pytest.approx((scale * column.astype(float)).tolist(), rel=1e-3, abs=1e-6)
    reloaded = c.load_model(model.save(tmp_path / "again.edl"))
    assert repr(reloaded) == repr(model)
    assert vars(reloaded).keys() == vars(model).keys()
    assert c.predict(reloaded, path.with_name("rows.csv")).equals(actual)


@pytest.mark.parametrize("directory", ["format-1-early", "format-1"])
def test_both_variants_of_format_1_load_complete_posterior(directory):
    model = c.load_model(FORMAT_1_DIRECTORY.parent / directory / "BayesianRegressor.edl")
    assert (model.prior_scale_, model.variance_inflation_, type(model.prior_is_tight_)) == (1, 1, bool)
    assert model.to_arviz()["posterior"].sizes["chain"] == model.health_.chains == 2


def test_loaded_model_has_every_fitted_attribute(loans, tmp_path):
    features = loans[["income", "region"]]
    for model in (c.RefitRegressor(draws=2, steps=50), c.LaplaceRegressor(steps=50, draws=2), c.LinearRegressor()):
        loaded = c.load_model(model.fit(features, loans["loss"]).save(tmp_path / "model.edl"))
        assert vars(loaded).keys() == vars(model).keys()
        assert loaded.schema_ == model.schema_


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda document: document.pop("target"), "missing required field `target`"),
        (lambda document: document["target"].update(sd=-1), r"\$.target.sd"),
        (lambda document: document["inputs"].update(center="array_99"), "no array 'array_99'"),
        (lambda document: document["inputs"]["columns"].pop(), "must hold finite numbers of shape"),
        (lambda document: document["estimator"].update(name="LinearRegressor", parameters={}), "predictor is not"),
        (lambda document: document["estimator"]["parameters"].update(depth=3), "no parameter 'depth'"),
    ],
)
def test_invalid_document_error_names_field(tmp_path, mutate, message):
    path = c.load_model(FORMAT_1_DIRECTORY / "EvidentialRegressor.edl").save(tmp_path / "model.edl")
    rewrite_document(path, path, mutate)
    with pytest.raises(c.InputError, match=f"damaged.*{message}"):
        c.load_model(path)


def test_bug_in_loading_is_not_reported_as_damaged_file(monkeypatch):
    monkeypatch.setattr(models, "restore_target", Mock(side_effect=KeyError("bug")))
    with pytest.raises(KeyError, match="bug"):
        c.load_model(FORMAT_1_DIRECTORY / "EvidentialRegressor.edl")


def test_save_replaces_only_a_model(tmp_path):
    model, path = c.load_model(FORMAT_1_DIRECTORY / "LinearRegressor.edl"), tmp_path / "data.csv"
    path.write_text("a,b")
    with pytest.raises(c.InputError, match="not a saved model"):
        model.save(path)
    assert path.read_text() == "a,b"
    assert (
        c.load_model(model.save(model.save(path, overwrite=True))).model_.noise_variance == model.model_.noise_variance
    )


def test_new_process_gives_identical_predictions(loans, tmp_path):
    x = loans[["income", "debt", "region"]]
    model = c.EvidentialClassifier(random_state=0).fit(x, loans["default"])
    x.to_parquet(rows := tmp_path / "rows.parquet")
    script = "import sys, comparisons as c; print(c.predict(*sys.argv[1:])['concentration_yes'].tolist())"
    stdout = subprocess.check_output([sys.executable, "-c", script, model.save(tmp_path / "model.edl"), rows])
    assert json.loads(stdout) == model.predict_distribution(x).concentration[:, 1].tolist()


def test_posterior_is_saved_without_training_rows(rng, tmp_path):
    x, y = rng.normal(size=(61, 2)), rng.normal(size=61)
    path = c.BayesianRegressor(random_state=0).fit(x, y).save(tmp_path / "model.edl")
    with np.load(path) as arrays:
        assert not any(61 in array.shape for array in arrays.values())
    assert "observed_data" not in c.load_model(path).to_arviz(x[:2])


def test_corrupt_or_newer_file_raises(tmp_path):
    original, path = (FORMAT_1_DIRECTORY / "EvidentialRegressor.edl").read_bytes(), tmp_path / "model.edl"
    for content in (b"", original[:100], original[:-30], original[:300] + b"x" + original[301:], b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(c.InputError, match="truncated or damaged"):
            c.load_model(path)
    rewrite_document(FORMAT_1_DIRECTORY / "EvidentialRegressor.edl", path, lambda document: document.update(version=99))
    with pytest.raises(c.InputError, match="version 99, from a newer"):
        c.load_model(path)


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps(FileCreatingPickle(tmp_path / "ran")))
    np.savez(tmp_path / "zipped.npz", document=np.array([FileCreatingPickle(tmp_path / "ran")]))
    for name in ("pickled", "zipped.npz"):
        with pytest.raises(c.InputError, match="not a saved model"):
            c.load_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_failed_save_preserves_existing_file(rng, tmp_path):
    x, y, path = rng.normal(size=(50, 2)), rng.normal(size=50), tmp_path / "model.edl"
    expected = c.ConjugateRegressor().fit(x, y).save(path).read_bytes()
    with pytest.raises(c.InputError, match="link of your own"):
        c.EvidentialRegressor(link=lambda raw: raw**2, steps=1, early_stopping="off").fit(x, y).save(path)
    assert path.read_bytes() == expected
    assert list(tmp_path.iterdir()) == [path]
