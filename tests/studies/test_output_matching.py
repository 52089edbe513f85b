"""``audit`` matches outputs to the correct classes, parameters and rows, or raises ``InputError``."""

import numpy as np
import pandas as pd
import pytest

from comparisons import InputError, audit


def make_correct_outputs(classes, names, labels=None):
    labels = list(classes if labels is None else labels) * 50
    concentration = 1 + 50 * (np.array(labels, object)[:, None] == np.array(classes, object))
    return pd.DataFrame(concentration, columns=names).assign(y=labels)


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (range(10), [f"alpha_{index}" for index in range(1, 11)]),
        (["Fully Paid", "Charged Off"], ["alpha_fully_paid", "alpha_charged_off"]),
        (["low", "high"], ["low_alpha", "high_alpha"]),
        (["low", "high"], ["alphaLow", "HIGH evidence"]),
        (["yes", "no"], ["alphayes", "alphano"]),
        (["paid", "not paid"], ["e(paid)", "e(not-paid)"]),
        ([1, -1], ["a_1", "a_-1"]),
        ([-1, 1], ["a0", "a1"]),
        ([True, False], ["a1", "a0"]),
        (["AA", "AA+", "AA-"], ["p_AA", "p_AA+", "p_AA-"]),
        (["a", "b"], ["a0", "a1"]),
        (["bad", "good"], ["left", "right"]),
    ],
    ids=lambda value: str(value[0]),
)
def test_columns_are_matched_to_classes(classes, names):
    table = make_correct_outputs(classes, names)
    for order in (names, *[names[::-1]] * (names[0] != "left")):
        assert audit(table, "y", concentration=order).scores["error_rate"][0] == 0


@pytest.mark.parametrize("classes", [sorted(range(12), key=str), ["up", "flat", "down"]])
def test_columns_are_matched_when_a_class_has_no_rows(classes):
    table = make_correct_outputs(classes, [f"alpha_{name}" for name in classes], classes[:1] + classes[2:])
    result = audit(table, "y", concentration="alpha_*")
    assert (result.scores["error_rate"][0], result.summary["data"]["classes"]) == (0, classes)


def test_partial_match_shows_candidates():
    table = make_correct_outputs(["default", "paid"], ["alpha_default", "alpha_other"])
    with pytest.raises(InputError, match=r"only in part.*'default': alpha_default; 'paid': none"):
        audit(table, "y", concentration="alpha_*")


@pytest.mark.parametrize("classes", [["good", "bad"], [0, 1, 2, 3, 5, 4]])
def test_outputs_that_fit_permuted_classes_raise(classes):
    table = make_correct_outputs(classes, [f"out{index}" for index in range(len(classes))])
    with pytest.raises(InputError, match="fit well as") as error:
        audit(table, "y", concentration="out*")
    assert f"as {classes}:" in str(error.value)
    assert audit(table, "y", concentration="out*", classes=classes).scores["error_rate"][0] == 0


def test_uninformative_outputs_do_not_raise(rng):
    for _ in range(30):
        table = pd.DataFrame({"y": np.arange(40) % 4})
        assert audit(table, "y", concentration=rng.lognormal(size=(40, 4))).scores["error_rate"][0] > 0.4


def test_frames_and_series_align_on_their_index():
    table = make_correct_outputs([0, 1], ["a0", "a1"])
    for outputs in (table[["a0", "a1"]], [table["a1"], table["a0"]]):
        for rows in (table.sort_values("y"), table[30:]):
            assert audit(rows[["y"]], "y", concentration=outputs).scores["error_rate"][0] == 0
    with pytest.raises(InputError, match="index of `concentration`"):
        audit(table, "y", concentration=table[["a0", "a1"]].set_axis(range(50, 150)))


def test_frame_in_the_order_of_a_shuffled_table_is_not_misaligned():
    table = make_correct_outputs([0, 1], ["a0", "a1"]).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="by position than by index"):
        audit(table, "y", concentration=table[["a0", "a1"]].reset_index(drop=True))


@pytest.mark.parametrize(
    "names", [["mu", "v", "alpha", "beta"], ["pred_loc", "pred_lambda", "pred_a", "pred_b"], list("γναβ")]
)
def test_nig_columns_are_matched_by_alias(names):
    table = pd.DataFrame([[0.0, 2.0, 3.0, 4.0]] * 100, columns=names).assign(y=[1.0, -1.0] * 50)
    assert audit(table, "y", nig=names[::-1]).scores["nll"][0] == pytest.approx(1.587141)
    with pytest.raises(InputError, match="only in part"):
        audit(table.rename(columns={names[1]: "other"}), "y", nig=[names[0], "other", *names[2:]])


@pytest.mark.parametrize("noise_sd", [2, 2.0, "2e0", ["2.0"], np.float32(2), np.array(2.0)])
def test_noise_sd_may_be_one_number(rng, noise_sd):
    table = pd.DataFrame({"y": rng.normal(size=50), "mu": 0.0})
    assert set(audit(table, "y", draws="mu", noise_sd=noise_sd).predictions["aleatoric_sd"]) == {2}


@pytest.mark.parametrize("slope", [0.65, 0.1])
def test_reversed_weak_model_of_rare_class_raises(rng, slope):
    p = 1 / (1 + np.exp(3 - slope * rng.normal(size=3000)))
    table = pd.DataFrame({"y": np.where(rng.random(3000) < p, "Charged Off", "Fully Paid")})
    with pytest.raises(InputError, match="fit well as"):
        audit(table, "y", concentration=50 * np.column_stack([1 - p, p]))


@pytest.mark.parametrize("index_name", ["date", None])
def test_frame_aligns_on_the_date_column_of_a_file(tmp_path, index_name):
    table = make_correct_outputs([0, 1], ["a0", "a1"]).set_axis(pd.bdate_range("2020", periods=100, name="date"))
    table[["y"]][::-1].to_csv(path := tmp_path / "descending.csv")
    outputs = table[["a0", "a1"]].rename_axis(index_name)
    assert audit(path, "y", time="date", concentration=outputs).scores["error_rate"][0] == 0
    with pytest.raises(InputError, match="index of `concentration`"):
        audit(path, "y", concentration=outputs.rename_axis("other"))
