"""``compare``, end to end."""

import json
from unittest.mock import Mock

import arviz as az
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import spearmanr
from sklearn.metrics import log_loss

import comparisons as c
from comparisons.data.structure import RowStructure
from comparisons.evaluation.agreement import EpistemicSummary, compute_chain_scales, compute_half_sample_scales
from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.fitted import NetworkDraws
from comparisons.models.likelihoods import Gaussian
from comparisons.models.networks import MultilayerPerceptron
from comparisons.models.posteriors import NetworkPosterior
from comparisons.studies.method_results import Evaluation, MethodResult
from comparisons.studies.references import compare_with_references
from comparisons.studies.tables import TableBuilder
from hierarchy import NormalDraws

OPTIONS = {"time": "date", "horizon": 2, "drop": ["loss"], "test_size": 0.4}


@pytest.fixture(scope="module")
def result(_loans):
    return c.compare(_loans, "default", **OPTIONS)


def test_every_method_is_scored_on_the_same_later_rows(result, loans):
    assert result.scores["method"].tolist() == ["evidential", "sensoy", "bayesian", "refits", "distilled", "linear"]
    for scores in result.scores.itertuples():
        rows = result.predictions.query("method == @scores.method")
        assert rows["observed"].equals(loans["default"][180:].rename("observed"))
        assert scores.nll == pytest.approx(log_loss(rows["observed"], rows[["p_no", "p_yes"]]))
        assert scores.nll < np.log(2)
    assert result.summary["methods"]["refits"]["kind"] == "block bootstrap"
    assert result.summary["methods"]["evidential"]["rows_without_evidence"] == 0


def test_agreement_table_compares_epistemic_sd_with_posterior(result):
    sd = result.predictions.pivot(columns="method", values="epistemic_sd")
    agreement = result.tables["agreement"].set_index(["method", "reference"]).loc["sensoy", "bayesian"]
    assert agreement["sd_ratio"] == pytest.approx((sd["sensoy"] / sd["bayesian"]).median(), rel=1e-3)
    assert agreement["rank_correlation"] == pytest.approx(spearmanr(sd["sensoy"], sd["bayesian"]).statistic)
    matches = result.verdicts.query("claim == 'matches_reference'").set_index("method")["verdict"]
    assert (matches["sensoy"], matches["distilled"]) == ("contradicted", "supported")
    assert (result.tables["agreement"].query("method == 'noise floor'")["factor"] < 1.4).sum() == 2


def test_same_seed_gives_same_result(result, loans):
    repeated = c.compare(loans, "default", **OPTIONS)
    for name, table in result.tables.items():
        assert_frame_equal(repeated.tables[name], table, check_exact=True)


def test_saved_result_round_trips(result, loans, tmp_path):
    assert result.save(tmp_path) == tmp_path / "report.html"
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert (summary["seed"], summary["settings"]["horizon"], summary["versions"]["numpy"]) == (0, 2, np.__version__)
    posterior = az.from_netcdf(tmp_path / "posterior.nc")["posterior"]
    expected = result.predictions.query("method == 'bayesian'")["p_yes"]
    np.testing.assert_allclose(posterior["probability"].sel({"class": "yes"}).mean(["chain", "draw"]), expected)
    loaded = c.load_result(tmp_path)
    for name, table in result.tables.items():
        assert_frame_equal(loaded.tables[name], table, check_dtype=False, check_index_type=False)
    assert repr(loaded) == repr(result)
    predictions = c.predict(tmp_path / "models" / "distilled.edl", loans[180:])
    np.testing.assert_allclose(predictions["p_yes"], result.predictions.query("method == 'distilled'")["p_yes"])


def test_failed_save_preserves_existing_output(result, tmp_path, monkeypatch):
    def read_output_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    result.save(tmp_path)
    before = read_output_files()
    monkeypatch.setattr("pyarrow.csv.write_csv", Mock(side_effect=OSError(28, "No space left on device")))
    with pytest.raises(c.InputError, match=r"Cannot write.*No space"):
        result.save(tmp_path)
    assert read_output_files() == before


def test_save_replaces_only_files_of_previous_result(result, loans, tmp_path):
    result.save(tmp_path)
    (tmp_path / "models" / "user.edl").touch()
    c.compare(loans, "default", methods="linear", drop="loss").save(tmp_path)
    assert sorted(path.name for path in (tmp_path / "models").iterdir()) == ["linear.edl", "user.edl"]
    assert not (tmp_path / "posterior.nc").exists()


def test_unconverged_posterior_is_marked_unreliable_in_every_output(loans, tmp_path):
    methods = {"evidential": "evidential", "bayesian": c.BayesianClassifier(max_steps=20)}
    result = c.compare(loans, "default", methods=methods, **OPTIONS)
    assert set(result.verdicts.query("claim == 'matches_reference'")["verdict"]) == {"inconclusive"}
    for table in (result.scores, result.predictions):
        assert table["reliable"].tolist() == (table["method"] != "bayesian").tolist()
    assert not result.tables["agreement"]["reliable"].any()
    for text in (repr(result), result._repr_html_(), result.save(tmp_path).read_text()):
        assert "bayesian (unreliable)" in text
    assert result.posterior["posterior"].attrs["status"].startswith("unreliable")
    assert not c.predict(result.models["bayesian"], loans)["reliable"].any()


def test_walk_forward_has_no_look_ahead_and_reuses_compilations(loans, compilations):
    options = {"time": "date", "horizon": 5, "folds": 10, "event_quantile": 0.6, "drop": "default"}
    methods = {"edl": c.EvidentialClassifier(hidden=(13,), steps=200)}  # no other test uses this width
    before = c.compare(loans, "loss", methods=methods, **options).predictions
    assert "jit(_take_steps)" in compilations  # positive control
    assert max(map(compilations.count, compilations)) <= 3
    loans.loc[1225:, ["income", "region"]] = [900.0, "east"]
    loans.loc[1220:, "loss"] += 30  # these labels were not yet known on the 225th day
    after = c.compare(loans, "loss", methods=methods, **options).predictions
    columns = ["p_True", "epistemic_sd"]
    assert_frame_equal(after.loc[:1224, columns], before.loc[:1224, columns], check_exact=True)
    assert (after.loc[1225:, "p_True"] != before.loc[1225:, "p_True"]).all()


def evaluate_sd_of_three(rng, chain_sds, refits_sd, *, is_tight=False, r_hat=1.0):
    """Return the verdict on a method whose sd is 3, in the units of the references' sds."""
    posterior, refits, shape = c.BayesianRegressor(), c.RefitRegressor(), rng.lognormal(size=(200, 1))
    network = MultilayerPerceptron(1, (), 2, "tanh")
    posterior.model_ = NetworkPosterior(
        model=BayesianNetwork(network, Gaussian()), parameters={}, likelihood=Gaussian(), prior_is_tight=is_tight
    )
    refits.model_ = NetworkDraws(network, {}, Gaussian(), resampling="bootstrap")
    results = {}
    for name, estimators, sds in [
        ("bayesian", [posterior], chain_sds),
        ("refits", [refits], [refits_sd]),
        ("subject", [], [3]),
    ]:
        draws = NormalDraws(shape * np.outer(sds, [-1, 1] * 80).ravel(), 1)
        evaluation = Evaluation(
            Forecasts.from_distribution(draws, np.zeros(200), None),
            EpistemicSummary.from_distribution(draws),
            half_samples=compute_half_sample_scales(draws),
            chains=compute_chain_scales(draws, len(sds)),
        )
        diagnostics = ConvergenceDiagnostics(r_hat, 500, 500, len(sds), draws.draws) if name == "bayesian" else None
        results[name] = MethodResult(estimators, evaluation, diagnostics)
    design = SamplingDesign.from_structure(200, RowStructure())
    compare_with_references(tables := TableBuilder(), results, ["bayesian", "refits"], design)
    return dict(tables.verdicts)["subject"]


@pytest.mark.parametrize(
    ("is_tight", "refits_sd", "verdict"),
    [(True, 3, "inconclusive"), (True, 1, "contradicted"), (False, 3, "contradicted")],
)
def test_tight_prior_contradicts_match_only_if_refits_agree(rng, is_tight, refits_sd, verdict):
    actual = evaluate_sd_of_three(rng, [1], refits_sd, is_tight=is_tight)
    assert (actual.estimate, actual.verdict) == (pytest.approx(3), verdict)


@pytest.mark.parametrize(
    ("chain_sds", "refits_sd", "verdict", "estimate"),
    [
        ([0.3, 0.6], 0.5, "contradicted", 5),
        ([2.5, 3.3], 3, "supported", 1.2),
        ([0.3, 3], 0.5, "inconclusive", None),
        ([0.3, 0.6], 3, "inconclusive", None),
    ],
)
def test_unmixed_posterior_decides_only_by_consensus(rng, chain_sds, refits_sd, verdict, estimate):
    actual = evaluate_sd_of_three(rng, chain_sds, refits_sd, r_hat=1.5)
    assert actual.verdict == verdict
    assert "has not mixed" in actual.note
    if estimate:
        assert actual.estimate == pytest.approx(estimate)
        assert "chain of the posterior" in actual.against


def test_overlapping_labels_inflate_posterior_variance(loans):
    smoothed = loans[["income", "loss"]].rolling(10).mean().assign(date=loans["date"]).dropna()
    result = c.compare(smoothed, "loss", time="date", horizon=10, methods="bayesian")
    assert result.models["bayesian"].variance_inflation_ > 3
    assert "rows as one" in repr(result).replace("\n", " ")


class ConstantRegressor:
    def fit(self, X, y):
        self.mean, self.variance = y.mean(), y.var()

    def predict_distribution(self, X):
        return NormalDraws(np.full((len(X), 2), self.mean) + np.array([-1, 1]), self.variance)


def test_optional_methods_custom_estimator_and_prior_check_run_together(loans, tmp_path):
    methods = ["bayesian", "ensemble", "svi", "laplace", "dropout", "conjugate", ConstantRegressor()]
    result = c.compare(loans, "loss", drop="default", methods=methods, check_prior=True)
    rmse = result.scores.set_index("method")["rmse"]
    assert (rmse.drop("ConstantRegressor") < 0.65 * rmse["ConstantRegressor"]).all()
    prior = result.tables["prior_sensitivity"].query("method == 'conjugate'")
    assert prior["prior_factor"].tolist() == [0.5, 1, 2]
    assert prior["sd_ratio"].is_monotonic_decreasing
    assert "Halving and doubling" in repr(result)
    result.save(tmp_path)
    assert list(c.load_result(tmp_path).summary["unsaved_models"]) == ["ConstantRegressor"]


def test_simulator_provides_refit_data_and_truth_coverage():
    simulator = c.Simulator(
        *[lambda row_count, rng, bound=bound: {"x": rng.uniform(-bound, bound, row_count)} for bound in (1, 3)],
        truth=lambda features: 0.5 * features["x"].to_numpy(),
        noise=lambda features, rng: rng.normal(size=len(features)),
    )
    methods = ["conjugate", "refits", "ensemble"]
    result = c.compare(
        simulator.table(200), "y", test=simulator.table(100, test=True), simulator=simulator, methods=methods, hidden=()
    )
    assert result.summary["methods"]["refits"]["kind"] == "fresh data"
    coverage = result.tables["truth"].groupby("method")["coverage"].min()
    assert coverage["refits"] == 1
    assert coverage["ensemble"] < coverage["conjugate"]


@pytest.mark.parametrize("name", c.SIMULATORS)
def test_simulated_targets_follow_the_stated_truth(name):
    simulator = c.SIMULATORS[name]
    table = simulator.table(40_000, test=True)
    truth = simulator.truth(table).reshape(len(table), -1)
    residual = (table[["y"]] if simulator.noise else pd.get_dummies(table["y"])).to_numpy(float) - truth
    for half in (truth[:, 0] > np.median(truth[:, 0]), truth[:, 0] <= np.median(truth[:, 0])):
        assert (abs(residual[half].mean(axis=0)) < 4 * residual[half].std(axis=0) / half.sum() ** 0.5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["bayes"]}, "must be one of bayesian, distilled"),
        ({"methods": [object()]}, "needs `fit` and `predict_distribution`"),
        ({"methods": ["linear"], "check_prior": True}, "needs the method bayesian"),
        ({"score": "vacuity"}, "`score` must be one of"),
        ({"score": "uncertainty_mass", "methods": ["conjugate"]}, "has no score"),
    ],
)
def test_invalid_options_raise(loans, options, message):
    with pytest.raises(c.InputError, match=message):
        c.compare(loans, "loss", **options)
