"""``prepare_problem``: task inference, feature selection, splits and input validation."""

import numpy as np
import pandas as pd
import pytest

from comparisons import InputError, LeakWarning
from comparisons.data.encoding import Encoder
from comparisons.data.problem import prepare_problem
from comparisons.data.split_config import SplitConfig


@pytest.fixture
def table(loans):
    return loans.drop(columns="loss")


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b"], "classification"),
        ([True, False], "classification"),
        ([0.0, 1.0], "classification"),
        ([0, 1, 2], "regression"),
    ],
)
def test_task_is_inferred_and_reported(table, rng, values, task):
    problem = prepare_problem(table.assign(default=rng.choice(values, len(table))), "default", SplitConfig())
    assert problem.task == task
    assert problem.notes[0].startswith(f"The task is {task}, because")


def test_task_option_overrides_inference(table, rng):
    table["default"] = rng.integers(3, size=len(table))
    assert prepare_problem(table, "default", SplitConfig(task="classification")).classes.tolist() == [0, 1, 2]


def test_column_names_and_labels_ignore_case_and_whitespace(table):
    table.loc[:1020, "default"] = table.loc[:1020, "default"].str.upper() + " "
    assert prepare_problem(table, " DEFAULT", SplitConfig()).classes.tolist() == ["no", "yes"]


def test_dropped_rows_and_columns_are_reported(table):
    table = table.assign(
        loan_id=np.arange(300), name=[f"n{n}" for n in range(300)], one=1, due_date=20240000 + np.arange(300)
    )
    table.loc[:1006, "default"] = None
    problem = prepare_problem(table, "default", SplitConfig())
    assert list(problem.folds[0].train.features) == ["income", "debt", "region"]
    notes = " ".join(problem.notes)
    for expected in (
        "no target: 7",
        "'date' (dates)",
        "'loan_id' (an identifier)",
        "'name' (an identifier)",
        "'one' (constant)",
        "'due_date' (dates)",
    ):
        assert expected in notes


def test_temporal_split_purges_overlapping_labels(table):
    [fold] = prepare_problem(table.sample(frac=1, random_state=0), "default", SplitConfig(time="date", horizon=5)).folds
    assert list(fold.test.target.index) == list(range(1240, 1300))
    assert list(fold.train.target.index) == list(range(1000, 1235))


def test_training_rows_have_label_end_before_test_period(table, rng):
    table["known"] = table["date"] + pd.to_timedelta(rng.integers(0, 200, 300), "D")
    table.loc[1000, "known"] = pd.NaT
    [fold] = prepare_problem(table, "default", SplitConfig(time="date", label_end="known")).folds
    assert list(fold.train.target.index) == list(table.index[table["known"] < fold.test.times.min()])


def test_event_threshold_uses_training_rows_of_each_fold(loans):
    loans["loss"] += np.arange(300) / 10
    for fold in prepare_problem(
        loans, "loss", SplitConfig(time="date", folds=3, event_quantile=0.7, drop="default")
    ).folds:
        threshold = loans.loc[fold.train.target.index, "loss"].quantile(0.7)
        assert fold.test.target.equals(loans.loc[fold.test.target.index, "loss"] > threshold)


def test_leaking_feature_is_named_in_warning(table, rng):
    table["term"] = np.where(table["default"] == "yes", 7, 0) + 12 * rng.integers(1, 9, 300)
    with pytest.warns(LeakWarning, match="'term' alone explains"):
        prepare_problem(table, "default", SplitConfig())


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda t: t, {"target": "defualt"}, "no column 'defualt' for `target`. Did you mean 'default'"),
        (lambda t: t.assign(default="no"), {}, "single class"),
        (lambda t: t.assign(debt=t["debt"].mask(t.index == 1007, np.inf)), {}, "'debt' is infinite in row 1007"),
        (lambda t: t.assign(default=t["debt"].mask(t.index == 1007, np.inf)), {}, "infinite in row 1007"),
        (lambda t: t[:10], {}, "Too few rows"),
        (lambda t: t[["default", "date"]], {}, "No column can serve"),
        (lambda t: t, {"horizon": 5}, "need a `time` column"),
        (lambda t: t, {"folds": 3}, "need a `time` column"),
        (lambda t: t, {"time": "region"}, "should hold dates"),
        (lambda t: t, {"time": "date", "horizon": 290}, "Too few rows"),
        (lambda t: t, {"time": "date", "horizon": -1}, "`horizon` must be"),
        (lambda t: t.assign(date=t["date"].mask(t.index == 1003)), {"time": "date"}, "missing in row 1003"),
        (lambda t: t, {"test_size": 20}, "between 0 and 1"),
        (lambda t: t, {"task": "regression"}, "needs numbers"),
        (lambda t: t, {"unfamiliar": "region"}, "column=value"),
        (lambda t: t, {"unfamiliar": "region=east"}, "marks 0 of"),
        (lambda _: "nowhere.csv", {}, "no file nowhere.csv"),
    ],
)
def test_invalid_input_raises_one_line_error(table, transform, options, message):
    options = dict(options)
    target = options.pop("target", "default")
    with pytest.raises(InputError, match=message) as error:
        prepare_problem(transform(table), target, SplitConfig(**options))
    assert "\n" not in str(error.value)


def test_test_table_must_follow_training_period(table):
    [fold] = prepare_problem(
        table[:200], "default", SplitConfig(test=table[200:].iloc[:, ::-1], time="date", horizon=3)
    ).folds
    assert (len(fold.train.target), len(fold.test.target)) == (197, 100)
    with pytest.raises(InputError, match="must come after"):
        prepare_problem(table[100:], "default", SplitConfig(test=table[:100], time="date"))


def test_encoder_normalizes_unicode_and_whitespace():
    encoder = Encoder.fit(
        pd.DataFrame({"town": ["Z\u00fcrich", "Zu\u0308rich", "St Gallen", "st\u00a0 gallen\n"]}), np.ones(4)
    )
    assert encoder.categories == {0: ["st gallen", "zürich"]}


def test_encoder_uses_only_training_statistics():
    train = pd.DataFrame({"x": [1.0, 3.0, np.nan, 2.0], "kind": ["a", "b", "a", " B"]})
    later = pd.DataFrame({"x": [np.nan, 2 + 1000 * (2 / 3) ** 0.5], "kind": ["c", "b"]})
    encoder = Encoder.fit(train, np.ones(4))
    np.testing.assert_allclose(encoder.transform(later), [[0, 0.75, -0.5, -0.5], [1000, -0.25, -0.5, 0.5]])
    assert encoder.is_unseen(later).tolist() == [True, False]
