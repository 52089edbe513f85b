"""``audit(train=...)`` compares stored outputs with references, as ``compare`` does a fitted model's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import beta

import comparisons as c
from comparisons.cli import main

METHODS = ["sensoy", "bayesian", "refits"]


@pytest.fixture(scope="module")
def study(_loans):
    table = _loans.drop(columns="loss")
    train, test = table[:200], table[205:]
    result = c.compare(train, "default", test=test, time="date", horizon=2, methods=METHODS)
    outputs = result.predictions.query("method == 'sensoy'")
    return train, test.assign(alpha_yes=outputs["concentration_yes"], alpha_no=outputs["concentration_no"]), result


def test_audit_gives_the_verdicts_of_compare(study):
    train, test, expected = study
    train = train.assign(alpha_yes=1 + 9 * (train["default"] == "yes"), alpha_no=1.0)  # in-sample outputs are no inputs
    actual = c.audit(test[::-1], "default", concentration="alpha_*", train=train, time="date", horizon=2, name="sensoy")
    assert actual.summary["data"]["features"] == ["income", "debt", "region"]
    verdicts = (each.verdicts.query("claim == 'matches_reference'").reset_index() for each in (actual, expected))
    assert_frame_equal(*(each[["method", "verdict", "estimate", "low", "high"]] for each in verdicts), rtol=1e-4)
    for method in METHODS:
        actual_rows, expected_rows = (each.predictions.query(f"method == '{method}'") for each in (actual, expected))
        assert_allclose(actual_rows["p_yes"], expected_rows["p_yes"][::-1], 1e-5)


def test_command_writes_the_references(study, tmp_path):
    train, test, _ = study
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    command = ["audit", tmp_path / "test.csv", "--train", tmp_path / "train.csv", "--out", tmp_path / "out"]
    options = ["--target=default", "--concentration=alpha_*", "--features=income,debt", "--reference=refits"]
    assert main([*map(str, command), *options]) == 0
    result = c.load_result(tmp_path / "out")
    assert result.verdicts.query("claim == 'matches_reference'")["against"].iloc[0] == "refits (bootstrap)"
    assert list(result.models["bayesian"].feature_names_in_) == ["income", "debt"]


def test_test_rows_without_the_inputs_are_refused(study):
    train, test, _ = study
    with pytest.raises(c.InputError, match="no column 'debt'"):
        c.audit(test.drop(columns="debt"), "default", concentration="alpha_*", train=train)


def test_row_densities_are_those_of_the_selected_row(study):
    *_, result = study
    row = result.predictions.query("method == 'sensoy'").iloc[7]
    tables = result.select_row(row.name).tables
    bins = tables["row_density"].query("method == 'sensoy'")
    assert_allclose(
        bins["density"],
        beta(row["concentration_yes"], row["concentration_no"]).pdf((bins["low"] + bins["high"]) / 2),
        0.02,
    )
    masses = (tables["row_density"].eval("density * (high - low)")).groupby(tables["row_density"]["method"]).sum()
    assert_allclose(masses[METHODS], 1, atol=0.02)
    posterior = result.predictions.query("method == 'bayesian'").loc[row.name]
    assert tables["weight_draws"]["prediction"].mean() == pytest.approx(
        posterior["p_yes"], abs=0.4 * posterior["epistemic_sd"]
    )
    assert np.ptp(tables["weight_draws"]["value"]) < 12
    with pytest.raises(c.InputError, match="Exactly one test row"):
        result.select_row(1000)


def test_score_column_that_may_be_an_input_is_refused(study):
    train, test, _ = study
    with pytest.raises(c.InputError, match=r"'debt' of `train`.*`features`"):
        c.audit(test, "default", concentration="alpha_*", score="debt", train=train)
