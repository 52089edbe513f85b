"""Splits keep the rows of one entity, and the duplicates of one row, in one partition."""

import numpy as np
import pandas as pd
import pytest

from comparisons import InputError, LeakWarning, audit, compare
from comparisons.data.problem import prepare_problem
from comparisons.data.rows import EncodedDataset
from comparisons.data.split_config import SplitConfig
from comparisons.data.validation_split import split_validation_rows


@pytest.fixture
def visits(rng):
    """Ten nearly equal rows for each of 60 customers, whose labels are pure noise."""
    customers = pd.DataFrame(rng.normal(size=(60, 6))).add_prefix("x").assign(y=rng.integers(2, size=60))
    table = pd.concat([customers.assign(customer_id=range(60))] * 10, ignore_index=True)
    table.iloc[:, :6] += 0.15 * rng.normal(size=(600, 6))
    return table


def count_shared_keys(fold, keys):
    return len(set(keys[fold.train.target.index]) & set(keys[fold.test.target.index]))


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        (lambda table: table, {}),
        (lambda table: table, {"drop": "customer_id"}),
        (lambda table: table.assign(customer_id="C" + table["customer_id"].astype(str)), {}),
        (lambda table: table.rename(columns={"customer_id": "Patient"}), {}),
        (lambda table: table.assign(loan_id=range(600)), {}),
        (lambda table: table.rename(columns={"customer_id": "loan_no"}), {}),
        (lambda table: table.assign(site="S" + table["customer_id"].astype(str)).drop(columns="customer_id"), {}),
        (lambda table: table.rename(columns={"customer_id": "site"}), {"group": "site"}),
    ],
    ids=["integer", "dropped", "text", "entity name", "other identifiers", "numbered", "near copies", "explicit"],
)
def test_entity_is_in_one_partition(visits, transform, options):
    [fold] = prepare_problem(transform(visits), "y", SplitConfig(**options)).folds
    assert count_shared_keys(fold, visits["customer_id"]) == 0
    assert len(fold.test.target) == pytest.approx(120, abs=10)
    assert list(fold.train.features) == [f"x{index}" for index in range(6)]


def test_group_false_disables_grouping(visits):
    assert (
        count_shared_keys(prepare_problem(visits, "y", SplitConfig(group=False)).folds[0], visits["customer_id"]) > 40
    )


def test_missing_and_placeholder_identifiers_are_separate_rows(visits):
    for placeholder in (np.nan, -1):
        table = visits.assign(customer_id=visits["customer_id"].where(visits.index < 300, placeholder))
        [fold] = prepare_problem(table, "y", SplitConfig()).folds
        assert fold.train.groups.nunique() + fold.test.groups.nunique() == 360


def test_pure_noise_is_not_predictable_from_repeated_entities(visits):
    assert compare(visits, "y", methods=["evidential"]).scores["error_rate"][0] > 0.15


@pytest.mark.parametrize(("feature_count", "is_binary"), [(6, False), (6, True), (1, False), (1, True)])
def test_duplicates_are_in_one_partition(rng, feature_count, is_binary):
    table = pd.DataFrame(rng.normal(size=(120, feature_count))).add_prefix("x")
    table["y"] = rng.integers(2, size=120) if is_binary else rng.normal(size=120)
    [fold] = prepare_problem(
        pd.concat([table] * 5, ignore_index=True).assign(number=range(600)), "y", SplitConfig()
    ).folds
    assert count_shared_keys(fold, pd.Series(np.arange(600) % 120)) == 0


def test_coincidental_duplicates_are_split_as_independent_rows(rng):
    table = pd.DataFrame({"region": rng.choice(list("abc"), 900), "owner": rng.integers(2, size=900)})
    problem = prepare_problem(table.assign(y=rng.binomial(1, 0.2 + 0.3 * table["owner"])), "y", SplitConfig())
    assert problem.folds[0].train.groups is None
    assert "180 of the 180 test rows repeat a training row, which may be chance." in problem.notes


def test_low_cardinality_code_is_a_category_and_not_a_group(visits):
    [fold] = prepare_problem(
        visits.assign(customer_id=range(600), branch_id=np.arange(600) % 12), "y", SplitConfig()
    ).folds
    assert fold.train.groups is None
    assert set(fold.train.features["branch_id"]) == set(map(str, range(12)))


@pytest.mark.parametrize("event_rate", [0.01, 0.3])
def test_correlated_rounded_features_are_not_duplicates(rng, event_rate):
    table = pd.DataFrame(rng.normal(size=(5000, 1)) + 0.4 * rng.normal(size=(5000, 6))).round()
    table["y"] = rng.binomial(1, event_rate, 5000)
    problem = prepare_problem(table[:4000], "y", SplitConfig(test=table[4000:]))
    assert (problem.leaks, problem.folds[0].train.groups) == ([], None)


def test_rounded_outputs_are_not_duplicates(rng):
    probability = rng.beta(1, 3, 3000).round(2).clip(0.01, 0.99)
    table = pd.DataFrame({"y": rng.binomial(1, probability), "a0": 1 - probability, "a1": probability})
    assert audit(table, "y", concentration=["a0", "a1"]).scores["effective_rows"][0] == 3000


def test_given_test_rows_that_repeat_training_rows_are_reported(visits):
    table = visits.drop(columns="customer_id")
    with pytest.warns(LeakWarning, match="50 of the 150 test rows repeat a training row"):
        prepare_problem(table[:500], "y", SplitConfig(test=table[450:]))


def test_given_test_rows_that_share_entities_are_reported_or_separated(visits):
    train, test = visits[:480], visits[480:].query("customer_id < 20")
    with pytest.warns(LeakWarning, match="40 of the 40 test rows have a 'customer_id'"):
        prepare_problem(train, "y", SplitConfig(test=test))
    [fold] = prepare_problem(train, "y", SplitConfig(test=test, group="customer_id")).folds
    assert (len(fold.train.target), len(fold.test.target), count_shared_keys(fold, visits["customer_id"])) == (
        320,
        40,
        0,
    )
    with pytest.raises(InputError, match="`group` leaves 0 training rows"):
        prepare_problem(train, "y", SplitConfig(test=visits[480:], group="customer_id"))


def test_temporal_split_with_group_separates_dates_and_entities(visits):
    table = visits.assign(month=np.arange(600) // 60)
    assert len(prepare_problem(table, "y", SplitConfig(time="month")).folds[0].test.target) == 120
    for fold in prepare_problem(table, "y", SplitConfig(time="month", group="customer_id", folds=2)).folds:
        assert count_shared_keys(fold, table["customer_id"]) == 0
        assert fold.train.times.max() < fold.test.times.min()


def test_training_rows_are_invariant_to_order_within_dates(visits):
    table = visits.assign(month=np.arange(600) // 20)
    first, second = (
        prepare_problem(rows, "y", SplitConfig(time="month")).folds[0].train for rows in (table, table[::-1])
    )
    pd.testing.assert_frame_equal(first.features, second.features)


def test_audit_counts_repeated_entities_and_duplicates_once(rng):
    table = pd.DataFrame(rng.lognormal(size=(100, 2)), columns=["a0", "a1"]).assign(y=rng.integers(2, size=100))
    expected = audit(table, "y", concentration=["a0", "a1"]).verdicts.set_index("claim").loc["ranks_errors"]
    copies = pd.concat([table] * 10)
    for repeated in (copies, copies.assign(client_id=copies.index, amount=rng.random(1000))):
        actual = audit(repeated, "y", concentration=["a0", "a1"]).verdicts.set_index("claim").loc["ranks_errors"]
        assert actual["low"] == pytest.approx(expected["low"])


@pytest.mark.parametrize("kind", ["random", "last"])
def test_early_stopping_holds_out_whole_groups(rng, kind):
    rows = EncodedDataset(rng.normal(size=(500, 2)), rng.normal(size=500), np.ones(500), rng.integers(50, size=500))
    train, validation = split_validation_rows(rows, kind, rng)
    assert not set(train.groups) & set(validation.groups)
    assert 30 < validation.size < 120


def test_early_stopping_splits_coincidental_duplicates(rng):
    features = rng.integers(2, size=(4000, 2)).astype(np.float32)
    rows = EncodedDataset(features, rng.binomial(1, 0.3, 4000).astype(np.int32), np.ones(4000))
    for part, fraction in zip(split_validation_rows(rows, "random", rng), (0.8, 0.2), strict=True):
        assert part.size == 8
        assert part.weights.sum() == pytest.approx(4000 * fraction, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_validation_split_is_stratified_for_rare_class(seed):
    rng = np.random.default_rng(seed)
    rows = EncodedDataset(rng.normal(size=(500, 2)), (np.arange(500) < 10).astype(np.int32), np.ones(500))
    assert [part.targets.sum() for part in split_validation_rows(rows, "random", rng)] == [8, 2]
