"""A student matches its teacher's epistemic sd, and flags inputs outside the distillation domain."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.frozen import FrozenEstimator

from comparisons import (
    BayesianRegressor,
    ConjugateRegressor,
    DistilledClassifier,
    DistilledRegressor,
    InputError,
    OutOfRangeWarning,
    distances,
    predict,
)
from comparisons.data.encoding import Encoder
from comparisons.data.synthetic import sample_synthetic_inputs
from hierarchy import CategoricalDraws, DirichletCategorical, NormalInverseGamma


@pytest.fixture(scope="module")
def fitted_student(_loans):
    x, y = _loans[["income", "debt", "region"]], _loans["loss"]
    return DistilledRegressor(teacher=BayesianRegressor(), random_state=0).fit(x[:200], y[:200]), x[200:], y[200:]


def test_student_matches_teacher_on_held_out_and_distant_rows(fitted_student):
    student, x, y = fitted_student
    distant = x.assign(income=50 + 3 * (x["income"] - 50), debt=3 * x["debt"])
    for rows, max_factor in [(x, 1.1), (distant[~student.out_of_range(distant)], 1.5)]:
        actual, expected = student.predict_distribution(rows), student.teacher_.predict_distribution(rows)
        agreement = distances(actual, expected)
        assert isinstance(actual, NormalInverseGamma)
        assert agreement["factor"] <= max_factor
        assert agreement["rank_correlation"] >= 0.9
    nll = [-model.predict_distribution(x).predictive_log_density(y).mean() for model in (student, student.teacher_)]
    assert nll[0] <= nll[1] + 0.05
    assert student.agreement_["factor"] <= 1.1


def test_predict_distribution_warns_for_out_of_range_inputs(fitted_student):
    rows = pd.DataFrame({"income": [50, 500, 50, np.nan], "debt": 0, "region": ["north", "north", "east", "north"]})
    assert fitted_student[0].out_of_range(rows).tolist() == [False, True, True, True]
    with pytest.warns(OutOfRangeWarning, match="3 of 4 rows"):
        fitted_student[0].predict_distribution(rows)


class UShapedTeacher:
    """Draws of Beta(0.4p, 0.4(1 − p)), which is U-shaped."""

    def fit(self, X, y):
        return self

    def predict_distribution(self, X):
        probability = expit(X[:, :1] / 2)
        draws = np.random.default_rng(0).beta(0.4 * probability, 0.4 * (1 - probability), (len(X), 300))
        return CategoricalDraws(np.stack([1 - draws, draws], axis=-1))


def test_student_strength_is_below_one_for_u_shaped_teacher(rng):
    x = rng.normal(size=(100, 2))
    student = DistilledClassifier(teacher=UShapedTeacher(), inputs=3000, steps=2000, random_state=0).fit(x, x[:, 0] > 0)
    actual = student.predict_distribution(x)
    assert isinstance(actual, DirichletCategorical)
    np.testing.assert_allclose(actual.strength, 0.4, 0.15)
    np.testing.assert_allclose(actual.mean[:, 1], expit(x[:, 0] / 2), atol=0.03)


def test_teacher_without_draws_raises(rng):
    x, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    with pytest.raises(InputError, match="must return NormalDraws"):
        DistilledRegressor(teacher=FrozenEstimator(ConjugateRegressor().fit(x, y))).fit(x, y)


def test_synthetic_inputs_keep_categories_and_extend_numeric_range(loans, rng):
    table = loans[["income", "region"]].assign(flag=(loans["debt"] > 0) * 1)
    synthetic = sample_synthetic_inputs(table, np.ones(300), Encoder.fit(table, np.ones(300)), 2000, rng)
    assert set(synthetic["region"]) == {"north", "south"}
    assert set(synthetic["flag"]) == {0, 1}
    assert np.ptp(synthetic["income"]) > 2.5 * np.ptp(table["income"])


class LogisticNormalTeacher:
    """Its classes' logits have very different sds, which no single strength can express."""

    def __init__(self, slopes, noise):
        self.slopes, self.noise = slopes, noise * np.geomspace(0.05, 0.8, 6)

    def fit(self, X, y):
        return self

    def predict_distribution(self, X):
        return CategoricalDraws.from_logits((np.asarray(X) @ self.slopes)[:, None] + self.noise)


@pytest.mark.filterwarnings("ignore::comparisons.OutOfRangeWarning")
def test_mixture_follows_each_class_where_one_dirichlet_cannot(rng, tmp_path):
    x = rng.normal(size=(300, 2))
    y, teacher = np.arange(300) % 6, LogisticNormalTeacher(rng.normal(size=(2, 6)), rng.normal(size=(400, 6)))
    expected, factors = teacher.predict_distribution(query := rng.normal(size=(200, 2))), {}
    for family in ("dirichlet", "auto"):
        student = DistilledClassifier(teacher=teacher, family=family, rounds=1, random_state=0).fit(x, y)
        actual = student.predict_distribution(query)
        factors[type(actual).__name__] = np.exp(
            np.median(abs(np.log(actual.epistemic_variance / expected.epistemic_variance))) / 2
        )
        np.testing.assert_allclose(actual.mean, expected.mean, atol=0.02)
    assert factors["DirichletMixture"] < 1.1 < 1.2 < factors["DirichletCategorical"]
    assert predict(student.save(tmp_path / "student.edl"), pd.DataFrame(query)).equals(
        predict(student, pd.DataFrame(query))
    )
