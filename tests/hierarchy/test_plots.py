"""The values and the layout of tables and plots."""

import itertools
from unittest.mock import patch

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

from hierarchy import (
    DirichletCategorical,
    dirichlet_table,
    plot_beta_densities,
    plot_convergence,
    plot_simplex_density,
    verify_formula,
)

DIRICHLET = DirichletCategorical.from_evidence([[2, 1], [29, 19]])


def test_dirichlet_table_values():
    table = dirichlet_table(DIRICHLET)
    assert_allclose(list(table["concentration"]), [(3, 2), (30, 20)])
    assert_allclose(list(table["belief"]), [(0.4, 0.2), (0.58, 0.38)])
    assert_allclose(
        table.select_dtypes(float),
        [[0.6, 0.4, 0.04, 0.2, 0.24], [0.6, 0.04, 0.004706, 0.235294, 0.24]],
        atol=5e-7,
    )
    assert_allclose(dirichlet_table(DIRICHLET[0], label=1)["mean"], [0.4])


@pytest.mark.parametrize("batch_shape", [(), (1,), (1, 1)])
def test_dirichlet_table_and_legend_use_base_concentration(batch_shape):
    distribution = DirichletCategorical(np.broadcast_to([3.5, 1.5], (*batch_shape, 2)), base_concentration=0.5)
    [row] = dirichlet_table(distribution).itertuples()
    assert_allclose([*row.evidence, *row.belief, row.uncertainty_mass], [3, 1, 0.6, 0.2, 0.2])
    assert "u = 0.2," in plot_beta_densities(distribution).lines[0].get_label()


def test_beta_curves_integrate_to_one_with_expected_mean():
    ax = Figure().subplots()
    assert plot_beta_densities(DirichletCategorical([[3, 2], [30, 20], [3e7, 2e7]]), ax) is ax
    assert len(ax.lines) == 3
    for p, density in (line.get_data() for line in ax.lines):
        assert_allclose([np.trapezoid(density, p), np.trapezoid(p * density, p)], [1, 0.6], 5e-3)


def test_too_many_curves_raise():
    with pytest.raises(ValueError, match="got 500"):
        plot_beta_densities(DirichletCategorical(np.ones((500, 2))))


def test_convergence_is_drawn_at_each_doubling():
    result = verify_formula(DIRICHLET[0], lambda draws: draws["probs"], [0.6, 0.41])
    ax = plot_convergence(result, Figure().subplots())
    draws, residual = ax.lines[0].get_data()
    assert list(draws) == [2**power for power in range(8, 19)]
    assert residual[-1] == pytest.approx(-0.01, abs=1e-5)
    assert "disagrees" in ax.get_title()
    assert "disagrees" not in plot_convergence(result, Figure().subplots(), index=0).get_title()
    band = ax.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == draws[-1], 1]) < np.ptp(band[band[:, 0] == draws[0], 1]) / 100


@pytest.mark.parametrize("row_count", [2, 10])
@pytest.mark.parametrize("height", [2.8, 3.5])
def test_text_does_not_overlap_or_clip_in_small_panels(row_count, height, rng, tmp_path):
    result = verify_formula(DIRICHLET[0], lambda draws: draws["probs"], [0.6, 0.41])
    rows = DIRICHLET if row_count == 2 else DirichletCategorical(rng.uniform(1, 30, (row_count, 3)))
    with rc_context({"font.size": 7}):
        figure = Figure((3.5, height), dpi=200, layout="constrained")
        axes = figure.subplots(2, 2).ravel()
        plot_beta_densities(rows, axes[0])
        plot_simplex_density(DirichletCategorical([4, 2, 2] if row_count == 2 else rows.concentration[0]), axes[1])
        plot_convergence(result, axes[2], index=0)
        plot_convergence(result, axes[3], index=1)
        with patch.object(Text, "draw", autospec=True, side_effect=Text.draw) as draw:
            figure.savefig(tmp_path / "panels.png")
            draw.reset_mock()
            figure.set_layout_engine("none")
            figure.savefig(tmp_path / "panels.png")
        texts = {call.args[0] for call in draw.call_args_list}
        boxes = [
            (text.get_text(), text.get_window_extent()) for text in texts if text.get_text() and text.get_visible()
        ]
    assert len(boxes) > 25
    assert [name for name, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(a[0], b[0]) for a, b in itertools.combinations(boxes, 2) if a[1].overlaps(b[1])] == []
