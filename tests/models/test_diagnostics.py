"""``ConvergenceDiagnostics`` matches ArviZ, and detects chains that have not mixed."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose

from comparisons import ConvergenceDiagnostics


def diagnose_chains(draws):
    """``draws`` is shaped (quantities, chains, draws)."""
    return ConvergenceDiagnostics.from_predictions(draws.reshape(len(draws), -1, 1), draws.shape[1])


def test_constant_or_shifted_chain_is_unreliable(rng):
    draws = rng.normal(size=(3, 4, 300))
    assert diagnose_chains(draws).reliable
    assert "did not move" in diagnose_chains(draws * [[1], [1], [1], [0]]).problem
    assert "disagree" in diagnose_chains(draws + np.array([[0], [0], [0], [2]])).problem


def test_r_hat_and_ess_match_arviz(rng):
    draws = rng.normal(size=(1, 4, 300)).cumsum(axis=-1) / 20 + rng.normal(size=(1, 4, 300))
    diagnostics, data = diagnose_chains(draws), az.from_dict({"posterior": {"x": draws[0]}})
    bulk, tail = float(az.ess(data)["x"]), float(az.ess(data, method="tail", prob=(0.05, 0.95))["x"])
    assert_allclose([diagnostics.worst_r_hat, diagnostics.median_ess], [float(az.rhat(data)["x"]), bulk])
    assert diagnostics.lowest_ess == pytest.approx(min(bulk, tail))
