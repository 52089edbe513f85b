"""``audit``: verdicts on misleading uncertainty scores, and input formats."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from comparisons import InputError, audit
from hierarchy import DirichletCategorical


def simulate_history(rng, row_count=3000, strength=None, sharpness=1.0):
    """Return dated binary forecasts, which are calibrated if ``sharpness`` is 1."""
    log_odds = rng.normal(-1, 1.5, row_count)
    probability, strength = (
        expit(sharpness * log_odds),
        rng.lognormal(3, 1, row_count) if strength is None else strength(log_odds),
    )
    columns = {
        "y": (rng.random(row_count) < expit(log_odds)) * 1,
        "a0": strength * (1 - probability),
        "a1": strength * probability,
    }
    return pd.DataFrame(
        {"date": pd.date_range("2001-01-01", periods=row_count, freq="D" if row_count < 9000 else "h")} | columns
    )


def run_audit(frame, **options):
    return audit(frame, "y", **{"concentration": ["a0", "a1"], "time": "date"} | options)


def get_verdicts(result, method="model"):
    return result.verdicts.query("method == @method").set_index("claim")["verdict"].to_dict()


def test_score_determined_by_probability_does_not_beat_confidence(rng):
    actual = get_verdicts(
        run_audit(simulate_history(rng, strength=lambda log_odds: 1 / expit(-abs(log_odds))))
    )  # u = 2(1 − max p)
    assert (actual["ranks_errors"], actual["beats_confidence"]) == ("supported", "contradicted")


def test_informative_score_beats_confidence(rng):
    frame, is_noisy = simulate_history(rng), rng.random(3000) < 0.4
    frame.loc[is_noisy, "y"] = rng.integers(2, size=is_noisy.sum())
    assert get_verdicts(
        run_audit(frame.assign(custom_score=is_noisy * 3 - abs(np.log(frame.a1 / frame.a0))), score="custom_score")
    ) == {
        "calibrated": "contradicted",
        "ranks_errors": "supported",
        "beats_confidence": "supported",
    }


def test_error_ranking_does_not_imply_novelty_detection(rng):
    frame = simulate_history(rng, strength=lambda log_odds: 1 / expit(-abs(log_odds))).assign(x=rng.normal(size=3000))
    is_crisis = frame["date"].between("2008-09-01", "2008-12-31")
    frame.loc[is_crisis, ["a0", "a1"]] *= 50
    frame.loc[is_crisis, "x"] += 6
    result = run_audit(frame, unfamiliar="2008-09..2008-12", features=["x"])
    assert (get_verdicts(result)["ranks_errors"], get_verdicts(result)["flags_unfamiliar"]) == (
        "supported",
        "contradicted",
    )
    assert get_verdicts(result, "mahalanobis") == {"flags_unfamiliar": "supported"}
    assert "2008-09 to 2008-12" in repr(result)
    column_verdicts = run_audit(frame.assign(crisis=is_crisis), unfamiliar="crisis").verdicts
    assert column_verdicts["estimate"].tolist() == result.verdicts["estimate"].tolist()[:-1]


def test_retention_by_class_reveals_rejected_events(rng):
    frame = simulate_history(rng, strength=lambda log_odds: 10 * np.exp(-log_odds))
    retention = run_audit(frame).tables["retention"].query("aim == 0.8").set_index("among")
    assert retention.loc["all", "coverage"] == pytest.approx(0.8)
    assert retention.loc["all", "retained_error"] < retention.loc["all", "error"]
    assert retention.loc["class 1", "retained_error"] > 0.85
    assert retention.loc["class 1", "coverage"] < 0.6


def test_rejection_threshold_uses_only_earlier_rows(rng):
    frame = simulate_history(rng, strength=lambda log_odds: rng.lognormal(3 - np.arange(3000) / 1000, 0.5))
    rejection = run_audit(frame).tables["rejection"].query("among == 'all'").set_index("period")
    score, year = 2 / (frame["a0"] + frame["a1"]), frame["date"].dt.year
    threshold = np.quantile(score[year < 2005], 0.8, method="inverted_cdf")
    assert rejection.loc["2005", ["threshold", "coverage"]].tolist() == pytest.approx(
        [threshold, np.mean(score[year == 2005] < threshold)]
    )
    assert "2001" not in rejection.index
    assert rejection["coverage"].max() < 0.7


def test_constant_scores_are_not_ordered_by_date(rng):
    frame = simulate_history(rng, strength=lambda _: 8.0).sort_values("y").assign(date=np.arange(3000), same=1.0)
    result = run_audit(frame, score="same")
    assert np.ptp(result.tables["risk_coverage"]["risk"]) < 1e-12
    assert result.verdicts.set_index("claim").loc["ranks_errors", "estimate"] == 0.5


def test_repeated_labels_do_not_narrow_the_intervals(rng):
    frame = simulate_history(rng, 300)
    repeated = frame.loc[frame.index.repeat(10)].assign(date=np.arange(3000))
    widths = [
        (verdict := result.verdicts.set_index("claim").loc["ranks_errors"])["high"] - verdict["low"]
        for result in (
            run_audit(frame, time=None),
            run_audit(repeated, horizon=10),
            run_audit(repeated, time=None, group=False),
        )
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.25)
    assert widths[2] < 0.45 * widths[0]


def test_negligible_miscalibration_is_supported_at_large_row_count(rng):
    assert (
        get_verdicts(run_audit(simulate_history(rng, 100_000, sharpness=1.05), time=None))["calibrated"] == "supported"
    )
    assert get_verdicts(run_audit(simulate_history(rng, sharpness=2.5)))["calibrated"] == "contradicted"


def test_small_sample_is_inconclusive(rng):
    assert set(run_audit(simulate_history(rng, 100, sharpness=3), horizon=10).verdicts["verdict"]) == {"inconclusive"}


def test_gaussian_fails_tail_test_on_fat_tailed_returns_and_garch_passes(rng):
    frame = pd.DataFrame(
        {"y": rng.standard_t(3, 4000), "gamma": 0, "nu": 1e3, "alpha": 1e3, "beta": 1e3, "t": np.arange(4000)}
    )
    tails = (
        audit(frame, "y", nig="beta,alpha,nu,gamma", time="t", returns=True)
        .tables["tails"]
        .set_index(["method", "tail"])
    )
    assert tails.loc[("model", "lower 1%"), "kupiec_p"] < 1e-6
    assert tails.loc[("garch-t", "lower 1%"), "observed"] == pytest.approx(0.01, abs=0.005)


class TensorStub:
    """A stub of a PyTorch tensor with ``requires_grad=True``."""

    def __init__(self, values, attached=True):
        self.values, self.attached = values, attached

    def detach(self):
        return TensorStub(self.values, attached=False)

    def cpu(self):
        return self

    double = cpu

    def __array__(self, dtype=None, copy=None):
        assert not self.attached
        return np.asarray(self.values, dtype)


def test_equivalent_output_formats_give_equal_scores(rng):
    frame = simulate_history(rng, 400).eval("a0 = a0 + 1\na1 = a1 + 1\ne0 = a0 - 1\ne1 = a1 - 1")
    frame.loc[:4, "y"] = np.nan
    alpha, expected = frame[["a0", "a1"]].to_numpy(), run_audit(frame).scores
    named = frame.rename(columns={"a0": "alpha_safe", "a1": "alpha_toxic"}).assign(
        y=frame["y"].map({0: "safe", 1: "toxic"})
    )
    for result in [
        run_audit(frame, concentration=None, evidence="e*"),
        run_audit(frame, concentration=TensorStub(alpha)),
        run_audit(frame, concentration=(TensorStub(alpha[:, :1]), TensorStub(alpha[:, 1:]))),
        run_audit(frame, concentration=alpha.tolist()),
        run_audit(frame, concentration=DirichletCategorical(alpha)),
        run_audit(frame, concentration=alpha[:, ::-1], classes=[1, 0]),
        run_audit(named, concentration=["alpha_toxic", "alpha_safe"]),
        run_audit(frame[::-1]),
        run_audit(pl.from_pandas(frame)),
    ]:
        pd.testing.assert_frame_equal(result.scores[["nll", "brier", "aurc"]], expected[["nll", "brier", "aurc"]])
    assert list(run_audit(frame[::-1]).predictions.index) == list(range(399, 4, -1))


def test_draws_are_read_from_columns(rng):
    draws = pd.DataFrame(rng.beta(2, 3, (100, 5))).add_prefix("d").assign(y=rng.integers(2, size=100), sd=2.0)
    values = draws.filter(regex=r"d\d")
    np.testing.assert_allclose(audit(draws, "y", draws="d*").predictions["p_1"], values.mean(axis=1))
    predictions = audit(draws, "y", draws="d*", noise_sd="sd").predictions
    np.testing.assert_allclose(predictions["total_sd"] ** 2, 4 + values.var(axis=1, ddof=0))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"concentration": None}, "exactly one of"),
        ({}, {"evidence": ["a0", "a1"]}, "exactly one of"),
        ({}, {"concentration": ["a0", "b1"]}, "no column 'b1'"),
        ({}, {"concentration": np.ones((7, 2))}, "each of the 100 rows"),
        ({}, {"concentration": None, "nig": ["a0", "a1"]}, "four columns"),
        ({"a1": -1.0}, {}, "must be positive.*row 0"),
        ({"a1": np.nan}, {}, "'a1' is empty in row 0"),
        ({"a1": "high"}, {}, "'a1' must hold numbers"),
        ({"y": list("abcd") * 25}, {}, "2 classes, but 'y' has 4"),
        ({}, {"score": "nothing"}, "no column 'nothing'"),
        ({}, {"returns": True}, "numeric target"),
        ({}, {"unfamiliar": "1990..1991"}, "marks 0 of"),
    ],
)
def test_invalid_input_error_names_cause(rng, columns, options, message):
    with pytest.raises(InputError, match=message):
        run_audit(simulate_history(rng, 100).assign(**columns), **options)
