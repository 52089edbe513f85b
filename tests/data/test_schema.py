"""All tables of a study are parsed with the training schema, and unused columns are not validated."""

import numpy as np
import pandas as pd
import pytest

import comparisons as c
from comparisons.data.encoding import Encoder
from comparisons.data.problem import prepare_problem
from comparisons.data.split_config import SplitConfig

LINEAR = {"methods": "linear"}


@pytest.fixture
def table(rng):
    features = pd.DataFrame(rng.normal(size=(400, 2)).round(3), columns=["a", "b"])
    return features.assign(y=(2 * features["a"] + rng.normal(size=400) > 0).astype(int))


@pytest.fixture
def write_csv(tmp_path):
    def write(frame, name="input.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("codes", [["01", "02", "A"], ["1", "2", "A"], ["NA", "EU", "APAC"], ["1.50", "2.0", "x"]])
def test_later_tables_are_read_by_training_schema(write_csv, tmp_path, codes):
    train, test = (
        pd.DataFrame({"code": values, "y": [int(v == codes[0]) for v in values]})
        for values in (codes * 99, codes[:2] * 20)
    )
    train_path, test_path = write_csv(train), write_csv(test, "test.csv")
    result = c.compare(train_path, "y", test=test_path, **LINEAR)
    assert (result.scores["error_rate"][0], result.summary["data"]["schema"]["columns"]["code"]) == (0, "text")
    model = result.save(tmp_path / "out").with_name("models") / "linear.edl"
    for rows in (write_csv(test[:1], "one.csv"), test[:1], pd.read_csv(test_path, keep_default_na=False)[:1]):
        assert c.predict(model, rows).loc[0, ["predicted", "out_of_range"]].tolist() == [1, False]


def test_class_named_na_is_a_class(table, write_csv):
    path = write_csv(table.assign(y=table["y"].map({0: "NA", 1: "EU"})))
    assert prepare_problem(path, "y", SplitConfig()).classes.tolist() == ["EU", "NA"]


def test_training_schema_resolves_ambiguous_test_file(table, write_csv):
    table = table.assign(date=pd.date_range("2020-01-01", periods=400).strftime("%d/%m/%Y"), a=table["a"].abs() + 1)
    train, test = (
        write_csv(part, name, sep=";", decimal=",", float_format="%.3f")
        for part, name in [(table[:366], "a.csv"), (table[366:378].assign(b=1.125), "b.csv")]
    )
    [fold] = prepare_problem(train, "y", SplitConfig(test=test, time="date")).folds
    assert (fold.test.times.iloc[1], fold.test.features["b"].iloc[0]) == (pd.Timestamp("2021-01-02"), 1.125)


def test_unused_columns_are_not_validated(table, write_csv):
    extra = {"opened": "01/02/2024", "loan_id": [*range(399), "void"], "balance": [*np.arange(399) + 0.5, "oops"]}
    path = write_csv(pd.concat([table.assign(**extra), table["a"].rename("balance")], axis=1))
    expected = c.compare(table, "y", **LINEAR).scores
    assert c.compare(path, "y", drop="balance", **LINEAR).scores.equals(expected)
    assert (
        len(
            c.compare(
                path, "y", drop="balance", test=write_csv(table.assign(a=table["a"] + 1), "test.csv"), **LINEAR
            ).predictions
        )
        == 400
    )
    assert len(c.audit(path, "y", draws=np.full((400, 1), 0.5)).predictions) == 400
    with pytest.raises(c.InputError, match="'balance' holds numbers, but line 401 has 'oops'"):
        c.compare(write_csv(table.assign(**extra)), "y", **LINEAR)


def test_column_name_alone_implies_no_date_or_identifier(table, rng):
    columns = {"balance_to_date": rng.integers(21_000, 59_000, 400), "has_id": rng.integers(2, size=400)}
    dates = {
        "opened": pd.date_range("2020", periods=400).strftime("%Y%m%d").astype(int),
        "due_date": 45_000 + np.arange(400),
    }
    assert list(prepare_problem(table.assign(**columns, **dates), "y", SplitConfig()).folds[0].train.features) == [
        "a",
        "b",
        *columns,
    ]


@pytest.mark.parametrize(
    ("date_format", "period"),
    [("%Y%m%d", "2008-03..2008-04"), ("%d%m%Y", "20080301..20080430"), ("%Y%m", "200803..200804")],
)
def test_integer_dates_accept_calendar_period(table, date_format, period):
    days = pd.bdate_range("2007-01-02", periods=400)
    problem = prepare_problem(
        table.assign(date=days.strftime(date_format).astype(int)),
        "y",
        SplitConfig(time="date", test_size=0.5, unfamiliar=period),
    )
    assert problem.unfamiliar[0].sum() == len(pd.bdate_range("2008-03-01", "2008-04-30"))


@pytest.mark.parametrize("code", [-99.99, -999, 9999, 3.4e38])
def test_undeclared_missing_value_code_in_target_raises(table, tmp_path, code):
    table = table.assign(y=table["b"].where(table.index >= 120, code), a=table["a"].mask(table.index == 200, code), b=0)
    with pytest.raises(c.InputError, match=r"120 row.*`missing_values`") as error:
        c.compare(table, "y", **LINEAR)
    assert f"{code:g}" in str(error.value)
    result = c.compare(table, "y", missing_values=[code], **LINEAR)
    assert result.predictions["observed"].abs().max() < 5
    model = c.load_model(result.models["linear"].save(tmp_path / "model.edl"))
    assert c.predict(model, pd.DataFrame({"a": [code, np.nan]}))["predicted"].nunique() == 1
    assert len(prepare_problem(table, "y", SplitConfig(missing_values=[])).folds[0].test.target) == 80


def test_ordinary_targets_are_not_detected_as_codes(table, rng):
    for values in (rng.choice([9.99, 49.99, 99.99], 400), rng.integers(100, size=400), rng.lognormal(0, 3, 400)):
        assert prepare_problem(table.assign(y=values), "y", SplitConfig()).task == "regression"


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda a, rng: a.mask(a.index == 5, 9_999_999),
        lambda a, rng: a.mask(a.index % 4 == 0, -999),
        lambda a, rng: a.mask(a.index % 50 == 0, rng.uniform(1e5, 1e7, len(a))),
    ],
    ids=["one sentinel", "frequent sentinel", "wrong units"],
)
def test_extreme_values_leave_other_rows_informative(table, rng, tmp_path, corrupt):
    train, test = table[:300].assign(a=lambda rows: corrupt(rows["a"], rng)), table[300:]
    model = c.EvidentialClassifier(random_state=0).fit(train[["a", "b"]], train["y"])
    loaded = c.load_model(model.save(tmp_path / "model.edl"))
    assert loaded.score(test[["a", "b"]], test["y"]) > 0.75
    np.testing.assert_array_equal(loaded.predict_proba(train[["a", "b"]]), model.predict_proba(train[["a", "b"]]))


def test_heavy_tailed_feature_is_informative(rng):
    log_size = rng.normal(0, 3, 1000)
    table = pd.DataFrame({"size": np.exp(log_size), "y": log_size + rng.normal(size=1000) > 0})
    assert c.compare(table, "y", **LINEAR).scores["error_rate"][0] < 0.25


def test_ordinary_columns_are_standardized_without_transform(rng):
    features = np.column_stack(
        [rng.normal(size=500), rng.lognormal(size=500), rng.poisson(0.3, 500), rng.random(500) < 0.01]
    )
    encoded = Encoder.fit(features, np.ones(500)).transform(features)
    np.testing.assert_allclose(encoded, (features - features.mean(axis=0)) / features.std(axis=0), atol=1e-5)


def test_every_unseen_category_is_flagged(tmp_path):
    model = c.LinearClassifier().fit(pd.DataFrame({"code": [f"k{index}" for index in range(60)] * 30}), [0, 1] * 900)
    rows = pd.DataFrame({"code": [*(f"k{index}" for index in range(60)), "new"]})
    assert c.predict(model.save(tmp_path / "model.edl"), rows)["out_of_range"].tolist() == [False] * 60 + [True]


@pytest.mark.parametrize(
    ("center", "sd", "codes"), [(0, 0.1, [-66, -55]), (0, 25, [-99.99]), (650, 50, [999]), (3, 1, [96, 98])]
)
def test_repeated_codes_are_detected_in_target_and_features(table, center, sd, codes):
    values = (center + sd * table["b"].clip(-3, 3)).mask(table.index < 12, np.resize(codes, 400))
    with pytest.raises(c.InputError, match=f"is {', '.join(map(str, codes))} in 12 row"):
        prepare_problem(table.assign(y=values), "y", SplitConfig())
    assert f"In 'b', {', '.join(map(str, codes))} was taken for a code" in " ".join(
        prepare_problem(table.assign(b=values), "y", SplitConfig()).notes
    )


@pytest.mark.parametrize("levels", [[-25, -1, 0, 1, 2, 25], [1, 7, 14, 30, 365, 730], [199, 299, 349, 999]])
def test_unevenly_spaced_levels_keep_their_values(rng, levels):
    features = rng.choice(levels, (600, 1))
    model = c.LinearRegressor().fit(features, features[:, 0] + rng.normal(size=600))
    np.testing.assert_allclose(model.predict(np.array(levels)[:, None]), levels, atol=0.01 * np.ptp(levels))


def test_code_that_first_appears_after_training_is_missing_and_flagged(table):
    model = c.LinearRegressor().fit(table[["a"]], 2 * table["a"] + table["b"])
    predictions = c.predict(model, pd.DataFrame({"a": [np.nan, 9_999_999, -999, 1000]}))
    assert predictions["predicted"][:3].nunique() == 1
    assert predictions["predicted"][3] > 1000
    assert predictions["out_of_range"].all()


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype("str").fillna("."),
        lambda a: a.astype(object).fillna("n/a"),
        lambda a: pd.to_timedelta(a, "D"),
    ],
    ids=["text", "objects", "durations"],
)
def test_frame_column_of_quantities_is_numeric(table, convert):
    table = table.assign(a=table["a"].mask(table.index == 7))
    converted = table.assign(a=convert(table["a"]))
    expected, actual = (c.compare(each, "y", **LINEAR).scores["nll"][0] for each in (table, converted))
    assert actual == pytest.approx(expected)
    expected, actual = (
        c.LinearClassifier().fit(each[["a"]], each["y"]).predict_proba(each[["a"]]) for each in (table, converted)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_name_ending_in_month_is_a_date_only_for_valid_months(table, rng):
    columns = {
        "income_per_month": rng.integers(21_000, 59_000, 400),
        "vintage_month": rng.choice([200801, 200911], 400),
    }
    assert list(prepare_problem(table.assign(**columns), "y", SplitConfig()).folds[0].train.features) == [
        "a",
        "b",
        "income_per_month",
    ]


def test_periods_in_training_frame_join_dates_in_test_file(table, write_csv):
    table = table.assign(month=pd.period_range("1990-01", periods=400, freq="M"))
    [fold] = prepare_problem(table[:300], "y", SplitConfig(test=write_csv(table[300:]), time="month")).folds
    assert fold.test.times.iloc[0] == pd.Timestamp("2015-01-01")
