"""Every formula passes, and every planted mistake fails."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hierarchy import DirichletCategorical, NormalDraws, NormalInverseGamma, verify
from hierarchy.verification.catalogue import EXAMPLES, check_formulas, get_formulas
from hierarchy.verification.check import VerificationOptions

parametrize_families = pytest.mark.parametrize("case", ["Dirichlet(3, 2)", "NIG(1, 2, 3, 4)"])


def test_verify_agrees_on_all_examples():
    table = verify()
    assert set(table["verdict"]) == {"agrees"}
    for case in ("Dirichlet(3, 2)", "NIG(1, 2, 3, 4)"):
        assert list(table.query("case == @case")["formula"]) == [f.name for f in get_formulas(EXAMPLES[case])]
    heavy_tailed = set(table.query("case == 'NIG(1, 0.5, 1.2, 2)'")["formula"])
    assert {"variance_quantile", "mu_cdf"} <= heavy_tailed
    assert "aleatoric_variance" not in heavy_tailed
    assert max(map(len, table.to_string(index=False).splitlines())) <= 110


@parametrize_families
def test_every_mutant_formula_disagrees(case):
    wrong = [replace(formula, value=formula.mutant) for formula in get_formulas(EXAMPLES[case])]
    results = check_formulas(EXAMPLES[case], wrong, VerificationOptions())
    assert {name: result for name, result in results.items() if result.verdict != "disagrees"} == {}


def test_extreme_dirichlets_raise_no_false_alarm():
    rng = np.random.default_rng(0)
    rows = np.concatenate([10 ** rng.uniform(-3, 12, (8, 3)), 10 ** rng.uniform(-3, 1, (6, 3))])
    rows = np.concatenate([rows, [[1, 1, 1], [1e12, 1, 1], [1e7, 1e7, 1e-3], [1, 1, 1e7]]])
    table = verify(DirichletCategorical(rows), draws=2**13)
    assert "disagrees" not in set(table["verdict"]), table.to_string()
    assert ((table["reason"] == "") == (table["verdict"] == "agrees")).all()


def test_extreme_nigs_raise_no_false_alarm():
    rng = np.random.default_rng(0)
    alpha = [0.01, 0.3, 0.5, 1, 1.0001, 2, 2.01, *10 ** rng.uniform(0, 8, 13)]
    n = NormalInverseGamma(rng.normal(size=20), 10 ** rng.uniform(-8, 8, 20), alpha, 10 ** rng.uniform(-8, 8, 20))
    table = verify(n, draws=2**13).set_index("formula")
    assert "disagrees" not in set(table["verdict"]), table.to_string()
    assert table.loc["aleatoric_variance", "verdict"] == "not checkable"


def test_heavy_tail_is_reported_in_reason():
    table = verify(NormalInverseGamma(1, 2, 2, 4), draws=2**16).set_index("formula")
    assert "no finite variance for α ≤ 2" in table.loc["aleatoric_variance", "reason"]
    assert table.loc["variance_quantile", "verdict"] == "agrees"


def test_verify_rejects_family_without_model():
    with pytest.raises(TypeError, match="got NormalDraws"):
        verify(NormalDraws([0, 1], 1))


@parametrize_families
def test_docs_list_every_formula(case):
    manual = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    for f in get_formulas(EXAMPLES[case]):
        assert hasattr(EXAMPLES[case], f.name)
        assert f"| `{f.name}` | {f.expression} | {f.conditions} | {f.source} |" in manual
