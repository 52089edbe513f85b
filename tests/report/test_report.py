"""The HTML report is self-contained, escaped and responsive. Plots fit one panel of a small figure."""

import base64
import os
import re
import shutil
import subprocess
from functools import partial
from html import escape
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import comparisons as c
from comparisons.evaluation.verdicts import CLAIMS
from comparisons.report.page import render_page

NAME, LABEL, TARGET = "_<b>net</b> $x^$ 模型", "=SUM(A1) $\\oops{$", "<script>alert(1)</script>"


def decode_figures(html):
    return [base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]*)", html)]


@pytest.fixture(scope="module")
def results(_loans):
    table = _loans.assign(**{TARGET: _loans["default"].map({"yes": LABEL, "no": "-"})})
    compared = c.compare(
        table,
        TARGET,
        time="date",
        test_size=0.5,
        drop=["loss", "default"],
        methods={NAME: "sensoy", "refits": "refits"},
    )
    outputs = compared.predictions.query("method == @NAME")
    audited = c.audit(
        outputs, "observed", concentration="concentration_*", time="time", name=NAME, unfamiliar="2020-10..2020-11"
    )
    return {"compare": compared, "audit": audited, "sweep": c.sweep(_loans, "loss", method="conjugate")}


@pytest.fixture(scope="module")
def pages(results, tmp_path_factory):
    return {name: result.save(tmp_path_factory.mktemp(name)) for name, result in results.items()}


def test_page_loads_no_resource_and_starts_with_findings(pages):
    for page in pages.values():
        html = page.read_text()
        sources = re.findall(r'(?:src|href)="([^"]*)"', html)
        assert len(sources) >= 2
        assert all(source.startswith("data:image/svg+xml") for source in sources)
        assert not re.search(r"<script|<link|url\(|@import", html)
        assert html.index("<h1>") < html.index('class="findings"') < html.index("<img") < html.index("To reproduce")


def test_user_text_is_escaped(pages):
    html = pages["compare"].read_text()
    assert escape(TARGET) in html
    assert "<b>net" not in html
    figures = "".join(decode_figures(html))
    assert escape(NAME) in figures
    assert escape(LABEL) in figures
    assert set(pd.read_csv(pages["compare"].with_name("predictions.csv"))["observed"]) == {f"'{LABEL}", "'-"}
    assert set(c.load_result(pages["compare"].parent).predictions["observed"]) == {LABEL, "-"}


def test_plots_take_and_return_axes_and_keep_each_methods_colour(results):
    colours = set()
    for plot in (
        c.plot_reliability,
        c.plot_risk_coverage,
        c.plot_error_by_score,
        c.plot_novelty,
        c.plot_score_through_time,
    ):
        ax = Figure().subplots()
        assert plot(results["compare"], ax) is ax
        colours |= {line.get_color() for line in ax.lines if line.get_label() == "refits"}
    assert len(colours) == 1
    with pytest.raises(c.InputError, match="no table 'bands'"):
        c.plot_fit_bands(results["compare"], Figure().subplots())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_browser_shows_every_figure_without_horizontal_scroll(pages, tmp_path):
    frames = [
        f'<iframe width="{width}" srcdoc="{escape(page.read_text())}"></iframe>'
        for page in pages.values()
        for width in (360, 1200)
    ]
    script = """onload = () => document.title = [...document.querySelectorAll("iframe")].map(frame => {
        const page = frame.contentDocument, root = page.documentElement;
        return root.scrollWidth <= root.clientWidth && page.images.length > 1
            && [...page.images].every(image => image.naturalWidth > 0 && image.width > 280);
    })"""
    (frames_path := tmp_path / "frames.html").write_text(
        f"<meta charset=utf-8><script>{script}</script>{''.join(frames)}"
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        frames_path.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search("<title>(.*?)</title>", dom)[1] == ",".join(["true"] * 6)


def test_subject_is_first_method_that_has_a_score(loans, tmp_path):
    result = c.compare(loans, "default", drop="loss", methods=["linear", "evidential"])
    assert repr(result).startswith("Evidential network:")
    assert "The score beside plain confidence" in result.save(tmp_path).read_text()


def build_row_density(curves, draws, quantity="probability of class 'yes'"):
    """``curves`` maps methods to SciPy distributions, and ``draws`` maps methods to samples."""
    bins = {}
    for method, distribution in curves.items():
        edges = np.linspace(*distribution.ppf([1e-4, 1 - 1e-4]), 201)
        bins[method] = "density", np.diff(distribution.cdf(edges)) / np.diff(edges), edges
    bins |= {method: ("draws", *np.histogram(sample, 30, density=True)) for method, sample in draws.items()}
    parts = [
        pd.DataFrame({"method": method, "kind": kind, "low": edges[:-1], "high": edges[1:], "density": density})
        for method, (kind, density, edges) in bins.items()
    ]
    return pd.concat(parts, ignore_index=True).assign(row="1042", quantity=quantity)


def build_weight_draws(rng, name="weights_0", quantity="probability of class 'yes'"):
    values = rng.normal(0.3, 0.7, (8, 100))
    columns = {
        "method": "bayesian",
        "parameter": np.repeat([f"{name}[{index}, {7 * index}]" for index in range(8)], 100),
        "value": values.ravel(),
        "prediction": np.tile(stats.logistic.cdf(values.mean(axis=0)), 8),
    }
    return pd.DataFrame(columns).assign(row="1042", quantity=quantity)


def add_tables(result, **tables):
    return c.Result(result.summary, result.tables | tables)


def copy_methods(result, names):
    """Return ``result`` with the rows of its first method repeated under each of ``names``."""
    first = result.verdicts["method"].iloc[0]
    tables = {
        key: pd.concat([table[table["method"] == first].assign(method=name) for name in names], ignore_index=True)
        for key, table in result.tables.items()
        if table["method"].eq(first).any()
    }
    return add_tables(result, **tables)


def test_page_starts_reference_section_with_row_figures_of_subject_and_references(results, rng):
    curves = {NAME: stats.beta(3, 2), "other": stats.beta(5, 2)}
    result = add_tables(
        results["compare"],
        row_density=build_row_density(curves, {"refits": rng.beta(8, 5, 50)}, LABEL),
        weight_draws=build_weight_draws(rng, "$w^$", LABEL),
    )
    densities, weights, sds, *_ = decode_figures(render_page(result))
    assert all(escape(text) in densities for text in (NAME, "refits", LABEL))
    assert ">other<" not in densities
    assert all(escape(text) in weights for text in ("$w^$[1, 7]", LABEL))
    assert "epistemic sd of refits" in sds


def test_page_shows_holdout_table_with_classes_as_labels(results):
    holdout = pd.DataFrame({"method": NAME, "class": [2024, TARGET, "all"], "rows": [5, 6, 11]})
    html = render_page(add_tables(results["audit"], holdout=holdout.assign(auroc=0.8123, average_precision=0.5)))
    section = html.partition("Does the score detect unfamiliar rows?")[2].partition("<h2>")[0]
    for cell in ("AUROC", "average precision", "2024", escape(TARGET), "0.812"):
        assert f">{cell}<" in section


def test_page_omits_figure_for_which_subject_has_no_rows(results):
    risk_coverage = results["audit"].tables["risk_coverage"].assign(method="refits")
    assert "beside plain confidence" in render_page(results["audit"])
    assert "beside plain confidence" not in render_page(add_tables(results["audit"], risk_coverage=risk_coverage))


def test_plot_raises_if_no_method_is_selected(results):
    with pytest.raises(c.InputError, match=r"`methods` must include .* got 'refit'"):
        c.plot_reliability(results["compare"], Figure().subplots(), methods="refit")


def test_match_band_uses_threshold_of_claim(results, monkeypatch):
    monkeypatch.setitem(CLAIMS, "matches_reference", CLAIMS["matches_reference"]._replace(threshold=3))
    x, y = c.plot_sd_against_sd(results["compare"], Figure().subplots()).collections[-1].get_paths()[0].vertices.T
    np.testing.assert_allclose([min(y / x), max(y / x)], [1 / 3, 3])


@pytest.mark.parametrize(
    ("curve", "clipped_peak_count"),
    [(stats.beta(8, 6), 0), (stats.beta(0.2, 3), 1), (stats.beta(0.2, 0.2), 2), (stats.beta(6e4, 4e4), 1)],
    ids=["similar", "one pole", "two poles", "narrow"],
)
def test_row_distribution_keeps_histograms_legible(results, rng, curve, clipped_peak_count):
    table = build_row_density({NAME: curve}, {"refits": rng.beta(12, 8, 1000)})
    ax = c.plot_row_distribution(add_tables(results["compare"], row_density=table), Figure().subplots())
    [histogram] = ax.patches
    assert 0.4 < histogram.get_data().values.max() / ax.get_ylim()[1] < 1
    assert sum(line.get_marker() == "^" and len(line.get_xdata()) == 1 for line in ax.lines) == clipped_peak_count
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), table.query("kind == 'density'")["density"])


def test_row_distribution_accepts_infinite_density(results, rng):
    table = build_row_density({NAME: stats.beta(0.5, 3)}, {"refits": rng.beta(12, 8, 1000)})
    table.loc[0, "density"] = np.inf
    ax = c.plot_row_distribution(add_tables(results["compare"], row_density=table), Figure().subplots())
    assert ax.get_ylim()[1] < ax.lines[0].get_ydata()[0] < np.inf


def test_row_distribution_merges_bins_of_few_draws_and_keeps_their_counts(results, rng):
    table = build_row_density({}, {"refits": (draws := rng.beta(12, 8, 32))})
    ax = c.plot_row_distribution(add_tables(results["compare"], row_density=table), Figure().subplots())
    values, edges, _ = ax.patches[0].get_data()
    assert len(values) <= 15
    np.testing.assert_allclose(values, np.histogram(draws, edges, density=True)[0])


def test_weight_plot_shows_each_draw_in_its_strip_over_prior_range(results, rng):
    table = build_weight_draws(rng)
    ax = c.plot_weight_uncertainty(add_tables(results["compare"], weight_draws=table), Figure().subplots())
    [dots], [band] = ax.collections, ax.patches
    x, y = np.asarray(dots.get_offsets()).T
    np.testing.assert_array_equal(x, table["value"])
    np.testing.assert_array_equal(dots.get_array(), table["prediction"])
    assert [ax.yaxis.get_major_formatter()(position) for position in y] == table["parameter"].tolist()
    np.testing.assert_allclose([band.get_x(), band.get_width()], [-1.96, 3.92], atol=1e-3)


@pytest.fixture(scope="module")
def panel_plots(_loans):
    """Every public plot, with as many methods as a default study has."""
    rng, simulator = np.random.default_rng(0), c.SIMULATORS["cubic"]
    methods = {"evidential": "evidential", "refits": "refits"}
    dated = c.compare(
        _loans, "default", drop="loss", time="date", test_size=0.6, unfamiliar="2020-10..2020-11", methods=methods
    )
    simulated = c.compare(
        simulator.table(100), "y", test=simulator.table(100, test=True), simulator=simulator, methods=methods
    )
    dated, simulated = (
        copy_methods(result, ["evidential", "sensoy", "bayesian", "refits", "distilled"])
        for result in (dated, simulated)
    )
    draws = {"bayesian": rng.normal(3.4e7, 1e6, 1000), "refits": rng.normal(3.6e7, 2e6, 32)}
    dated = add_tables(
        dated,
        row_density=build_row_density({"evidential": stats.t(3, 3.5e7, 1e5)}, draws, "mean of 'compressive_strength'"),
        weight_draws=build_weight_draws(rng, "params/hidden_layers/Dense_0/kernel"),
    )
    swept = c.sweep(_loans, "default", drop="loss", sizes=[60, 240], weights=[0.001, 1], seeds=1)
    others = {"plot_fit_bands": simulated, "plot_spread_by_size": swept, "plot_spread_by_penalty": swept}
    names = [name for name in c.__all__ if name.startswith("plot_")]
    return [
        *(partial(getattr(c, name), others.get(name, dated)) for name in names),
        partial(c.plot_risk_coverage, simulated, confidence=True),
        partial(c.plot_reliability, simulated),
        partial(c.plot_sd_against_sd, simulated),
        partial(c.plot_novelty, copy_methods(dated, ["a_very_long_name_of_a_method_without_spaces", "refits"])),
        partial(c.plot_error_by_score, copy_methods(dated, ["bayesian (unreliable)", "distilled (unreliable)", "svi"])),
    ]


def list_decorations(ax):
    """Return the legend and the visible texts of ``ax`` and of its colour bar."""
    artists = [ax.get_legend()] if ax.get_legend() else []
    for axis in (axis for axes in (ax, *ax.child_axes) for axis in (axes.xaxis, axes.yaxis)):
        texts = [axis.label, axis.get_offset_text(), *axis.get_majorticklabels()]
        artists += [text for text in texts if text.get_visible() and text.get_text()]
    return artists


@pytest.mark.parametrize(("size", "font_size"), [((3.5, 2.625), 7), ((3.5, 3.5), 7), ((7, 5.25), 10)], ids=str)
def test_plots_fit_panels_of_small_figure(panel_plots, size, font_size):
    for first_index in range(0, len(panel_plots), 4):
        assert_panels_fit(np.take(panel_plots, range(first_index, first_index + 4), mode="wrap"), size, font_size)


def assert_panels_fit(plots, size, font_size):
    with mpl.rc_context({"font.size": font_size}):
        figure = Figure(figsize=size, dpi=200, layout="constrained")
        axes = [plot(ax) for plot, ax in zip(plots, figure.subplots(2, 2).flat, strict=True)]
        figure.draw_without_rendering()  # a layout warning would be an error
        for ax in axes:
            assert ax.get_position().width > 0.25
            assert ax.get_position().height > 0.12
            assert min(len(ax.get_xticks()), len(ax.get_yticks())) >= 2
        artists = [artist for ax in axes for artist in (ax.patch, *list_decorations(ax))]
        boxes = {artist: artist.get_window_extent() for artist in artists}
    for artist, box in boxes.items():
        assert figure.bbox.count_contains(box.corners()) == 4, artist
    for first, second in combinations(boxes, 2):
        assert not boxes[first].fully_overlaps(boxes[second]), (first, second)
