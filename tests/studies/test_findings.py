"""Verdicts of whole studies: their baselines, tests that do not apply, and the summary at the top of the report."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import comparisons as c
from comparisons.evaluation.intervals import Interval
from comparisons.evaluation.verdicts import CLAIMS, Verdict, build_verdict_table, evaluate_claim
from comparisons.report.claim_texts import CLAIM_TEXTS
from comparisons.report.findings import Severity, list_findings, list_reference_disagreements
from comparisons.report.results import select_subjects
from hierarchy import NormalDraws


def get_verdict(result, claim):
    return result.verdicts.query("claim == @claim").iloc[0]


def get_headline(result):
    return " ".join(repr(result).split("\n\n")[0].split())


def audit_returns(table, **options):
    return c.audit(
        table.assign(mu=0.0, sd=1.0), "y", draws=["mu"], noise_sd="sd", score="u", time="date", horizon=1, **options
    )


def test_auroc_interval_covers_under_long_memory(rng, simulate_autoregression):
    noncoverage_count = 0
    for _ in range(100):
        log_volatility, score = (simulate_autoregression(rng, 1000, 0.998) for _ in range(2))
        table = pd.DataFrame(
            {"y": np.exp(0.6 * log_volatility) * rng.normal(size=1000), "u": score, "date": range(1000)}
        )
        verdict = get_verdict(audit_returns(table), "ranks_errors")
        noncoverage_count += not verdict["low"] < 0.5 < verdict["high"]
    assert noncoverage_count <= 10


def test_score_must_beat_trailing_errors(rng, simulate_autoregression):
    log_volatility = 0.5 * simulate_autoregression(rng, 6000, 0.98)
    table = pd.DataFrame({"y": np.exp(log_volatility) * rng.normal(size=6000), "date": range(6000)})
    result = audit_returns(table.assign(u=table["y"].abs().rolling(30, min_periods=1).mean().shift().fillna(1)))
    gain = get_verdict(result, "beats_confidence")
    assert get_verdict(result, "ranks_errors")["verdict"] == "supported"
    assert (gain["verdict"], gain["against"]) == ("contradicted", "a trailing mean of its past errors")
    assert get_verdict(audit_returns(table.assign(u=log_volatility)), "beats_confidence")["verdict"] == "supported"


def test_score_must_beat_past_errors_of_each_series_in_any_row_order(rng):
    table = pd.DataFrame({"date": np.arange(4000) // 4, "pair": list("abcd") * 1000, "u": [1, 2, 3, 4] * 1000})
    table["y"] = table["u"] * rng.normal(size=4000)
    table.insert(0, "trades", rng.integers(100, 600, 4000))  # also nearly unique within each date
    result = audit_returns(table)
    assert get_verdict(result, "beats_confidence")["verdict"] == "contradicted"
    pd.testing.assert_frame_equal(audit_returns(table.sample(frac=1, random_state=0)).verdicts, result.verdicts)


def test_garch_is_scored_on_same_rows_as_model(rng, simulate_autoregression):
    y = np.exp(0.6 * simulate_autoregression(rng, 2000, 0.98)) * rng.normal(size=2000)
    table = pd.DataFrame({"y": y, "u": rng.normal(size=2000), "date": range(2000)})[::-1]
    for result in (
        audit_returns(table, returns=True),
        c.compare(table, "y", time="date", horizon=1, test_size=0.5, methods="conjugate", returns=True),
    ):
        model, garch = (rows for _, rows in result.predictions.groupby("method", sort=False))
        assert garch["observed"].equals(model["observed"])
        assert result.scores["method"][1] == "garch-t"
        assert (result.scores.loc[1, ["nll", "crps"]] < result.scores.loc[0, ["nll", "crps"]]).all()
        assert "calibrated" in set(result.verdicts.query("method == 'garch-t'")["claim"])


def simulate_defaults(rng, shift):
    log_odds = rng.normal(-1.5, 1.2, 3000)
    probability = expit(log_odds)
    strength = 1 / np.minimum(probability, 1 - probability)
    columns = {"a0": strength * (1 - probability), "a1": strength * probability}
    return pd.DataFrame({"date": range(3000), "y": rng.binomial(1, expit(log_odds + shift))} | columns)


@pytest.mark.parametrize("shift", [0.9, np.where(np.arange(3000) < 1500, 0, 1.8)], ids=["throughout", "second half"])
def test_miscalibration_is_reported_before_useful_ranking(rng, shift):
    result = c.audit(simulate_defaults(rng, shift), "y", concentration=["a0", "a1"], time="date")
    assert get_verdict(result, "ranks_errors")["estimate"] > 0.55
    assert get_headline(result).startswith("Model: its stated probabilities")
    assert "On average it gave class 1 a probability of 2" in list_findings(result, "model")[0].evidence


def test_advice_reports_forward_rejection_test(rng):
    table = simulate_defaults(rng, 0)
    result = c.audit(table, "y", concentration=["a0", "a1"], time="date")
    [advice] = (finding.advice for finding in list_findings(result, "model") if finding.claim == "ranks_errors")
    assert advice.startswith("A threshold set on earlier rows")
    assert "of the retained rows of class 1" in advice
    result.tables["rejection"]["retained_error"] = result.tables["rejection"]["error"]
    assert "Do not reject forecasts by it." in " ".join(repr(result).split())


def test_disagreeing_references_are_reported_after_headline(loans):
    methods = {
        "distilled": "distilled",
        "bayesian": "bayesian",
        "refits": c.RefitClassifier(resampling="none", hidden=()),
    }
    result = c.compare(loans, "default", drop="loss", test_size=0.4, methods=methods)
    [match] = (finding for finding in list_findings(result, "distilled") if finding.claim == "matches_reference")
    assert match.answer == "Its epistemic sd matches the posterior, but the references disagree."
    assert repr(result).split("\n\n")[1].startswith("The two references bayesian and refits disagree")
    baseline = result.tables["agreement"].query("method == 'constant strength'").iloc[0]
    assert baseline["concentration_rank_correlation"] == 0 < baseline["rank_correlation"]


class InputIgnoringRegressor:
    def fit(self, X, y):
        self.mean, self.variance = y.mean(), y.var()

    def predict_distribution(self, X):
        return NormalDraws(np.full((len(X), 2), self.mean) + np.array([-1, 1]), self.variance)


def test_shift_that_changes_no_output_gives_no_verdict(loans):
    verdict = get_verdict(c.compare(loans, "loss", methods=[InputIgnoringRegressor()]), "flags_unfamiliar")
    assert verdict["verdict"] == "inconclusive"
    assert "changed none of its outputs" in verdict["note"]


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        (InputIgnoringRegressor(), {}, "a network of 50 hidden tanh units"),
        (InputIgnoringRegressor(), {"hidden": (4,)}, "a network of 4 hidden tanh units"),
        ("conjugate", {"hidden": (4,)}, "a network of 4 hidden tanh units"),
        ("conjugate", {}, "a linear model"),
    ],
)
def test_sweep_uses_requested_reference(loans, method, options, expected):
    result = c.sweep(loans, "loss", method=method, sizes=[240], seeds=3, **options)
    assert get_verdict(result, "matches_reference")["against"] == f"refits (bootstrap) of {expected}"


def test_sweep_gives_no_verdict_on_model_without_epistemic_sd(loans):
    assert set(c.sweep(loans, "loss", method="linear", hidden=(), seeds=3).verdicts["verdict"]) == {"inconclusive"}


@pytest.mark.parametrize("seed", range(4))
def test_sweep_does_not_contradict_exact_posterior(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
    verdict = get_verdict(
        c.sweep(table.assign(y=table["a"] + rng.normal(size=500)), "y", method="conjugate", sizes=[400]),
        "matches_reference",
    )
    assert verdict["verdict"] == "supported"
    assert verdict["low"] < verdict["estimate"] < verdict["high"]


def test_sweep_gives_conjugate_model_a_reference_with_constant_noise(rng):
    table = pd.DataFrame(rng.uniform(-1, 1, (400, 2)), columns=["a", "b"])
    table["y"] = np.exp(4 * table["a"]) + rng.normal(size=400)
    with pytest.warns(c.LeakWarning, match="'a' alone explains"):
        result = c.sweep(table, "y", method="conjugate", sizes=[320])
    assert get_verdict(result, "matches_reference")["estimate"] < 1.5


def test_score_column_takes_precedence_over_built_in_name(rng):
    table = simulate_defaults(rng, 0).assign(mutual_information=rng.random(3000))
    result = c.audit(table, "y", concentration=["a0", "a1"], score="mutual_information")
    np.testing.assert_array_equal(result.predictions["score"], table["mutual_information"])


def test_sweep_of_model_without_epistemic_sd_does_not_ask_for_more_seeds(loans, tmp_path):
    result = c.sweep(loans, "default", method="linear", drop="loss", sizes=[80, 160], seeds=3)
    assert set(result.verdicts["note"]) == {"It has no epistemic sd."}
    assert "more seeds" not in result.save(tmp_path).read_text()


def build_result(verdicts, references=(), study="compare", unreliable=()):
    """Return a result with only these verdicts, given as (method, verdict) pairs."""
    tables = {"verdicts": build_verdict_table(verdicts), "scores": pd.DataFrame({"method": list(dict(verdicts))})}
    if references:
        is_reliable = [name not in unreliable for name in references]
        tables["agreement"] = pd.DataFrame({"method": "noise floor", "reference": references, "reliable": is_reliable})
    return c.Result({"study": study, "data": {"task": "regression", "test_rows": 1000, "notes": []}}, tables)


def build_match(factor):
    return evaluate_claim("matches_reference", Interval(factor, factor - 0.1, factor + 0.1), against="custom")


def test_every_claim_has_text():
    assert set(CLAIM_TEXTS) == set(CLAIMS)


def test_verdict_table_holds_plain_strings():
    [outcome] = build_verdict_table([("model", build_match(3))])["verdict"]
    assert (type(outcome), outcome) == (str, "contradicted")


@pytest.mark.parametrize("holds_above", [True, False])
def test_finding_takes_threshold_and_direction_from_claim(monkeypatch, holds_above):
    claim = CLAIMS["flags_unfamiliar"]._replace(threshold=0.7, holds_above=holds_above)
    monkeypatch.setitem(CLAIMS, "flags_unfamiliar", claim)
    verdict = evaluate_claim("flags_unfamiliar", Interval(0.6, 0.4, 0.8))
    [finding] = list_findings(build_result([("model", verdict)]), "model")
    assert finding.evidence.endswith("above 0.7." if holds_above else "below 0.7.")
    assert finding.severity == (Severity.PROBABLY_FAILED if holds_above else Severity.UNDECIDED)


def test_disagreement_is_reported_for_each_reliable_reference_under_its_name():
    verdicts = [("gp", build_match(1.1)), ("forest", build_match(3)), ("chains", build_match(4))]
    references = ["custom", "gp", "forest", "chains"]
    [warning] = list_reference_disagreements(build_result(verdicts, references, unreliable=["chains"]))
    assert warning.startswith("The two references custom and forest disagree")
    assert warning.endswith("holds for custom only.")
    assert list_reference_disagreements(build_result(verdicts, references, unreliable=["custom"])) == []


def test_subject_of_comparison_is_not_a_secondary_reference():
    verdicts = [("forest", build_match(1.1)), ("network", build_match(3))]
    assert select_subjects(build_result(verdicts, ["custom", "forest"])) == ["network"]
    assert select_subjects(build_result(verdicts[:1], ["custom", "forest"])) == ["forest"]


def test_subject_of_audit_is_first_method_even_without_epistemic_sd():
    verdicts = [("model", Verdict.from_inapplicable_test("calibrated", "Too few rows.")), ("refits", build_match(3))]
    assert get_headline(build_result(verdicts, ["bayesian", "refits"], study="audit")).startswith("Model:")
