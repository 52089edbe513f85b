"""A user's estimator takes part in every study, as a subject, a baseline or the reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import comparisons as c
from hierarchy import CategoricalDraws, DirichletCategorical, NormalDraws


class LinearPosterior:
    """It has only ``fit`` and ``predict_distribution``, and gives the textbook posterior of a linear model."""

    def fit(self, X, y):
        inputs = np.column_stack([X, np.ones(len(X))])
        coefficients, [squares], *_ = np.linalg.lstsq(inputs, y)
        self.variance = squares / len(y)
        covariance = self.variance * np.linalg.inv(inputs.T @ inputs)
        self.draws = np.random.default_rng(0).multivariate_normal(coefficients, covariance, 1000)

    def predict_distribution(self, X):
        return NormalDraws(np.column_stack([X, np.ones(len(X))]) @ self.draws.T, self.variance)


class ClassCounter:
    def fit(self, X, y):
        self.counts = np.unique(y, return_counts=True)[1]

    def predict_distribution(self, X):
        return DirichletCategorical(np.tile(1.0 + self.counts, (len(X), 1)))


@pytest.fixture
def table(rng):
    features = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc"))
    return features.assign(y=features["a"] + rng.normal(size=600))


def get_matches(result):
    return result.verdicts.query("claim == 'matches_reference'").set_index("method")["verdict"].to_dict()


@pytest.mark.parametrize(("reference", "subject"), [("mine", "conjugate"), ("conjugate", "mine")])
def test_draws_or_a_closed_form_can_be_the_reference(table, reference, subject):
    methods = {"amini": "amini", "conjugate": "conjugate", "mine": LinearPosterior()}
    result = c.compare(table, "y", methods=methods, reference=reference)
    assert get_matches(result) == {"amini": "contradicted", subject: "supported"}
    assert f"that of {reference!r}" in result._repr_html_().replace("&#39;", "'")


def test_result_says_when_there_is_no_reference(table):
    result = c.compare(table, "y", methods=["conjugate", LinearPosterior()])
    assert get_matches(result) == {}
    assert any("`reference`" in note for note in result.summary["data"]["notes"])


@pytest.mark.parametrize(
    ("reference", "message"), [("other", "`reference` must be one of"), ("linear", "must have an epistemic sd")]
)
def test_unusable_reference_is_refused(table, reference, message):
    with pytest.raises(c.InputError, match=message):
        c.compare(table, "y", methods="conjugate", reference=reference)


def test_result_says_when_architectures_differ(table):
    methods = {"small": c.EvidentialRegressor(hidden=(4,), steps=100), "same": c.EvidentialRegressor(steps=100)}
    notes = c.compare(table, "y", methods=methods, reference="refits").summary["data"]["notes"]
    assert [note for note in notes if "mismatch" in note] == [
        "'small' is a network of 4 hidden tanh units, and the reference is a network of 50 hidden tanh units, "
        "which may explain a mismatch."
    ]


def test_minimal_estimator_works_in_sweep_and_predict(table):
    verdicts = c.sweep(table, "y", method=LinearPosterior(), hidden=(), seeds=4).verdicts.set_index("claim")
    assert verdicts.loc["shrinks_with_data", "estimate"] == pytest.approx(-0.5, abs=0.15)
    (regressor := LinearPosterior()).fit(features := table.drop(columns="y"), table["y"])
    assert_allclose(c.predict(regressor, features)["predicted"], regressor.predict_distribution(features).mean)
    (classifier := ClassCounter()).fit(features, np.arange(600) % 3 > 0)
    assert_allclose(c.predict(classifier, features)["p_1"], 401 / 602)


def test_classes_in_another_order_are_aligned(loans):
    class ReversedClassifier:
        classes_ = ("yes", "no")

        def fit(self, X, y):
            pass

        def predict_distribution(self, X):
            return CategoricalDraws(np.tile([[0.9, 0.1], [0.7, 0.3]], (len(X), 1, 1)))

    assert_allclose(c.compare(loans, "default", drop="loss", methods=ReversedClassifier()).predictions["p_yes"], 0.8)


def test_pipeline_keeps_the_distribution_of_its_last_step(table):
    result = c.compare(table, "y", methods=["conjugate", make_pipeline(StandardScaler(), c.ConjugateRegressor())])
    sds = result.predictions.pivot(columns="method", values="epistemic_sd")
    assert_allclose(sds["Pipeline"], sds["conjugate"], 1e-5)


def test_plain_classifier_is_a_baseline_on_text_and_missing_values(loans):
    loans.loc[::10, "debt"] = np.nan
    encoding = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), ["income"]))
    methods = {
        "linear": "linear",
        "plain": make_pipeline(StandardScaler(), LogisticRegression()),
        "by name": make_pipeline(encoding, LogisticRegression()),
    }
    result = c.compare(loans, "default", drop="loss", methods=methods)
    nll = result.scores.set_index("method")["nll"]
    assert nll["plain"] == pytest.approx(nll["linear"], abs=0.02)
    assert nll["by name"] < np.log(2)
    assert not result.predictions["epistemic_sd"].any()


def test_plain_regressor_has_cross_validated_noise(table):
    result = c.compare(table, "y", methods=RandomForestRegressor(30))
    assert result.predictions["aleatoric_sd"].iloc[0] == pytest.approx(result.scores["rmse"][0], rel=0.2)


@pytest.mark.parametrize(
    ("estimator", "message"), [(SVC(), "no `predict_proba`"), (LinearRegression(), "classifier is needed")]
)
def test_unsuitable_estimator_is_refused(loans, estimator, message):
    with pytest.raises(c.InputError, match=message):
        c.compare(loans, "default", drop="loss", methods=estimator)


def test_refits_of_least_squares_have_the_textbook_standard_error(table):
    features, inputs = table.drop(columns="y"), table.assign(y=1).to_numpy()
    expected = np.sqrt(np.vecdot(inputs @ np.linalg.inv(inputs.T @ inputs), inputs))
    actual = c.RefitRegressor(estimator=LinearRegression(), draws=200, random_state=0).fit(features, 100 + table["y"])
    distribution = actual.predict_distribution(features)
    assert np.median(distribution.epistemic_variance**0.5 / expected) == pytest.approx(1, abs=0.15)
    assert (distribution.mean.mean(), distribution.aleatoric_variance[0]) == pytest.approx((100, 1), abs=0.15)


def test_refits_of_a_learner_are_seeded_and_serve_as_the_reference(loans):
    refits = c.RefitClassifier(estimator=HistGradientBoostingClassifier(max_iter=10, max_features=0.5), draws=16)
    first, second = (
        c.compare(loans, "default", drop="loss", methods={"sensoy": "sensoy", "trees": refits}) for _ in range(2)
    )
    assert list(get_matches(first)) == ["sensoy"]
    assert first.predictions.equals(second.predictions)


def test_refits_that_lack_a_rare_class_keep_the_class_order(rng):
    features, labels = rng.normal(size=(60, 1)), np.array(["a", *["b", "c"] * 29, "c"])
    model = c.RefitClassifier(estimator=LogisticRegression(), draws=20, random_state=0).fit(features, labels)
    probs = model.predict_distribution(features).probs
    assert (probs[0, :, 0] == 0).any()
    assert_allclose(probs.mean(axis=(0, 1)), [1 / 60, 29 / 60, 0.5], atol=0.05)


def test_refits_of_dated_rows_use_blocks(loans):
    refits = c.RefitRegressor(estimator=LinearRegression(), draws=8)
    result = c.compare(loans, "loss", time="date", horizon=5, drop="default", methods={"mine": refits})
    assert result.models["mine"].kind_ == "block bootstrap"


def test_search_inside_refits_is_not_misled_by_copies(table):
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 25]}, cv=KFold(5, shuffle=True))
    refits = c.RefitRegressor(estimator=search, draws=8, random_state=0).fit(table.drop(columns="y"), table["y"])
    assert {each.best_params_["n_neighbors"] for each in refits.model_.estimators} == {25}


def test_search_keeps_the_distribution_of_its_best_estimator(table):
    search = GridSearchCV(c.ConjugateRegressor(), {"penalty_weight": [0.1, 1e6]})
    result = c.compare(table, "y", methods=[search], reference="conjugate")
    assert get_matches(result) == {"GridSearchCV": "supported"}


def test_estimator_that_names_categorical_columns_gets_them(loans):
    estimator = HistGradientBoostingClassifier(categorical_features=["region"], max_iter=10)
    fitted = c.compare(loans, "default", drop="loss", methods={"mine": estimator}).models["mine"].estimator_
    assert fitted.is_categorical_.tolist() == [False, False, True]
