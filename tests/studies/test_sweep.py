"""Each claim of ``sweep`` can be supported, contradicted or inconclusive."""

import pytest

import comparisons as c

CLAIMS = ("matches_reference", "shrinks_with_data", "stable_to_penalty")


def get_verdicts(result):
    return dict(zip(result.verdicts["claim"], result.verdicts["verdict"], strict=True))


def test_conjugate_model_supports_every_claim(loans):
    result = c.sweep(loans, "loss", drop="default", method="conjugate")
    assert get_verdicts(result) == dict.fromkeys(CLAIMS, "supported")
    assert result.verdicts.set_index("claim").loc["shrinks_with_data", "estimate"] == pytest.approx(-0.5, abs=0.15)


def test_outer_loss_with_unmasked_penalty_contradicts_every_claim(tmp_path):
    """Its optimum has the strength K + 1/λ, independent of the data."""
    method = c.EvidentialClassifier(
        loss="cross_entropy", penalty="unmasked_kl", penalty_weight=0.1, early_stopping="off", steps=1500
    )
    result = c.sweep(
        c.SIMULATORS["sine"].table(2000), "y", method=method, weights=[0.01, 1], sizes=[200, 1600], seeds=4
    )
    assert get_verdicts(result) == dict.fromkeys(CLAIMS, "contradicted")
    assert len(result.scores) == 3 * 2 * 4
    assert result.predictions["uncertainty_mass"].median() == pytest.approx(2 / 12, rel=0.05)
    assert "set by the penalty" in result.save(tmp_path).read_text()


def test_two_seeds_are_inconclusive(loans):
    assert set(get_verdicts(c.sweep(loans, "loss", method="conjugate", seeds=2)).values()) == {"inconclusive"}


def test_size_above_training_row_count_raises(loans):
    with pytest.raises(c.InputError, match="up to the 240 training rows"):
        c.sweep(loans, "loss", sizes=[100, 1000])
