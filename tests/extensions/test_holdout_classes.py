"""Held-out classes are the unfamiliar rows, and are scored apart from the known classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import comparisons as c


@pytest.fixture
def table(rng):
    labels = np.arange(800) % 5
    features = 6 * np.eye(5)[labels] + rng.normal(size=(800, 5))
    return pd.DataFrame(features, columns=list("abcde")).assign(y=labels, date=pd.bdate_range("2020", periods=800))


@pytest.mark.parametrize("options", [{}, {"time": "date", "folds": 2}])
def test_compare_trains_and_scores_without_them(table, options):
    result = c.compare(table, "y", holdout_classes=["0", 3], methods="sensoy", **options)
    assert result.models["sensoy"].classes_.tolist() == [1, 2, 4]
    assert set(result.predictions["observed"]) == {1, 2, 4}
    assert result.scores["error_rate"][0] < 0.02
    holdout = result.tables["holdout"].query("method == 'mahalanobis'").set_index("class")
    assert holdout["rows"]["all"] == pytest.approx(2 / 3 * len(result.predictions), abs=1)
    assert holdout["auroc"][["all", "0", "3"]].min() > 0.99
    assert "held-out classes 0, 3" in result.verdicts.query("claim == 'flags_unfamiliar'")["against"].iloc[0]


def make_outputs(table, classes):
    return 1 + np.exp(table.iloc[:, classes].to_numpy() / 2)


@pytest.mark.parametrize(
    ("classes", "options"),
    [([0, 1, 2], {}), ([4, 1, 2], {"classes": [4, 1, 2]}), ([1, 2, 4], {"holdout_classes": [0, 3]}), ([4, 0, 2], None)],
)
def test_audit_accepts_labels_that_the_model_lacks(table, classes, options):
    concentration = make_outputs(table, classes)
    outputs = pd.DataFrame(concentration, columns=[f"alpha_{k}" for k in classes]) if options is None else concentration
    result, is_known = c.audit(table, "y", concentration=outputs, **options or {}), table["y"].isin(classes)
    probabilities = (concentration / concentration.sum(axis=1, keepdims=True))[:, np.argsort(classes)]
    assert result.scores["nll"][0] == pytest.approx(log_loss(table["y"][is_known], probabilities[is_known]))
    mass, overall = 1 / concentration.sum(axis=1), result.tables["holdout"].iloc[0]
    assert overall["auroc"] == pytest.approx(roc_auc_score(~is_known, mass))
    assert overall["average_precision"] == pytest.approx(average_precision_score(~is_known, mass))
    assert result.verdicts.set_index("claim").loc["flags_unfamiliar", "estimate"] == pytest.approx(overall["auroc"])


@pytest.mark.parametrize("classes", [[0, 1, 4], [2, 3, 4]])
def test_audit_stops_if_the_outputs_fit_a_class_taken_to_be_held_out(table, classes):
    with pytest.raises(c.InputError, match="give `classes`"):
        c.audit(table, "y", concentration=make_outputs(table, classes))


def test_references_of_an_audit_leave_them_out_too(table):
    test = table[400:]
    result = c.audit(test, "y", concentration=make_outputs(test, [0, 1, 2]), train=table[:400], hidden=())
    assert result.models["bayesian"].classes_.tolist() == [0, 1, 2]
    assert set(result.tables["holdout"]["method"]) == {"model", "bayesian", "refits", "mahalanobis"}


@pytest.mark.parametrize(("classes", "message"), [([9], "no class of 'y'"), ([0, 1, 2, 3], "single class")])
def test_unusable_classes_are_refused(table, classes, message):
    with pytest.raises(c.InputError, match=message):
        c.compare(table, "y", holdout_classes=classes, methods="linear")


@pytest.mark.filterwarnings("ignore::comparisons.LeakWarning")  # single features separate these two cultivars
def test_middle_class_is_never_mistaken_for_a_known_one():
    wine = load_wine(as_frame=True).frame
    train, test = wine[::2].query("target != 1"), wine[1::2]
    model = c.EvidentialClassifier(random_state=0).fit(train.drop(columns="target"), train["target"])
    concentration = model.predict_distribution(test.drop(columns="target")).concentration
    with pytest.raises(c.InputError, match="`holdout_classes`"):
        c.audit(test, "target", concentration=concentration)
    assert c.audit(test, "target", concentration=concentration, train=train, hidden=()).summary["data"]["classes"] == [
        0,
        2,
    ]
