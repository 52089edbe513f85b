"""Values computed elsewhere at 60 digits, if their directory is beside the checkout."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from hierarchy import DirichletCategorical, NormalInverseGamma

REFERENCE = Path(__file__).resolve().parents[3] / "shared" / "reference" / "formulas.json"

pytestmark = pytest.mark.skipif(not REFERENCE.exists(), reason="no reference values beside the checkout")


def test_dirichlet():
    renamed = {"variance": "epistemic_variance", "vacuity": "uncertainty_mass"}
    for case in json.loads(REFERENCE.read_text())["dirichlet"]:
        d = DirichletCategorical(case["concentration"])
        for name in case.keys() - {"tag"}:
            assert_allclose(getattr(d, renamed.get(name, name)), case[name], 1e-9, err_msg=f"{name} of {d}")


def test_normal_inverse_gamma():
    for case in json.loads(REFERENCE.read_text())["nig"]:
        n = NormalInverseGamma(*(case.pop(name) for name in ("gamma", "nu", "alpha", "beta")))
        y = case.pop("y")
        implementation = {
            "df": n.degrees_of_freedom,
            "scale": n.predictive_scale,
            "log_density": n.predictive_log_density(y),
            "cdf": n.predictive_cdf(y),
            "log_cdf": n.predictive_log_cdf(y),
            "log_sf": n.predictive_log_sf(y),
            "expected_sigma2": n.aleatoric_variance,
            "var_mu": n.epistemic_variance,
            "total_variance": n.total_variance,
        }
        for name in case.keys() - {"tag"}:
            expected = float("inf") if case[name] is None else case[name]
            assert_allclose(implementation[name], expected, 1e-9, err_msg=f"{name} of {n}")
