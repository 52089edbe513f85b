"""The sections of the page below the verdicts. A figure or table appears if the result has rows for it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from comparisons.evaluation.selection import RULE_COVERAGE
from comparisons.evaluation.verdicts import CLAIMS
from comparisons.report import plots
from comparisons.report.results import ResultLike, is_sweep, list_references, select_subjects


class FigureSpec(NamedTuple):
    table: str
    plot: Callable[..., Any]
    caption: str
    methods: Sequence[str] | None = None  # by default, every method in the table


class TableSpec(NamedTuple):
    table: str
    caption: str
    is_collapsed: bool = False


class Section(NamedTuple):
    title: str
    figures: list[FigureSpec]
    tables: list[TableSpec]


def list_sections(result: ResultLike) -> list[Section]:
    """Return the sections that ``result`` has content for."""
    if is_sweep(result):
        sections = [_build_sweep_section(result)]
    else:
        subjects, references = select_subjects(result), list_references(result)
        sections = [
            _build_reference_section(subjects, references),
            _build_calibration_section(),
            _build_error_section(subjects, has_several_methods=len(result.tables["scores"]) > 1),
            _build_novelty_section([*subjects, *references[:1]]),
            _build_convergence_section(),
        ]
    available = [
        Section(
            section.title,
            [figure for figure in section.figures if _has_rows(result, figure.table, figure.methods)],
            [table for table in section.tables if _has_rows(result, table.table)],
        )
        for section in sections
    ]
    return [section for section in available if section.figures or section.tables]


def _has_rows(result: ResultLike, name: str, methods: Sequence[str] | None = None) -> bool:
    table = result.tables.get(name)
    return table is not None and not table.empty and (methods is None or table["method"].isin(methods).any())


def _build_sweep_section(result: ResultLike) -> Section:
    by_size = "Epistemic uncertainty should fall as rows are added. Bands span the seeds."
    figures = [FigureSpec("scores", plots.plot_spread_by_size, by_size)]
    if result.tables["scores"]["penalty_weight"].nunique() > 1:
        by_penalty = "Epistemic uncertainty should not depend on the penalty's weight."
        figures.append(FigureSpec("scores", plots.plot_spread_by_penalty, by_penalty))
    tables = [
        TableSpec("reference", "The refits' median sd, and the distances between their two halves: the noise floor."),
        TableSpec("scores", "Every fit, with its distances from the refits.", is_collapsed=True),
    ]
    return Section("What determines the epistemic sd", figures, tables)


def _build_reference_section(subjects: list[str], references: list[str]) -> Section:
    figures = [
        FigureSpec(
            "row_density",
            plots.plot_row_distribution,
            "Uncertainty about the prediction for one test row. A curve is a density that a network outputs directly. "
            "A histogram counts the predictions of posterior draws or of refits.",
            [*subjects, *references],
        ),
        FigureSpec(
            "weight_draws",
            plots.plot_weight_uncertainty,
            "The posterior's uncertainty about the parameters most correlated with that prediction. Each dot is one "
            "draw, coloured by what that draw predicts. The grey band is the prior's 95% range.",
        ),
        FigureSpec(
            "sd_pairs",
            plots.plot_sd_against_sd,
            "One point for each test row. A match lies in the grey band: within a factor of "
            f"{CLAIMS['matches_reference'].threshold:g}.",
        ),
        FigureSpec(
            "bands",
            plots.plot_fit_bands,
            "95% intervals for the truth. Dots mark the training inputs.",
            [*subjects, *references[:1]],
        ),
    ]
    tables = [
        TableSpec(
            "agreement",
            "A match has a ratio and a factor of 1, a rank correlation of 1, a Wasserstein distance of 0 and a "
            "coverage of 0.95. The noise floor compares one half of a reference with the other. For classes, "
            "constant strength is the reference's own probabilities with one concentration for every row: it "
            "shows how much of the agreement p alone explains.",
        ),
        TableSpec("truth", "How often the 95% interval covers the true p(x) or μ(x)."),
        TableSpec("prior_sensitivity", "The match again, with the prior's sds halved and doubled."),
    ]
    return Section("Epistemic sd against the references", figures, tables)


def _build_calibration_section() -> Section:
    caption = "Calibration concerns the averaged prediction. It says nothing about concentration."
    tables = [
        TableSpec(
            "scores", "On test rows. Lower is better, except for coverage. Effective rows allow for dates and groups."
        ),
        TableSpec(
            "calibration",
            "More on calibration. The ideal is the stated coverage, or a slope of 1 and an intercept of 0.",
            is_collapsed=True,
        ),
        TableSpec(
            "tails",
            "Outcomes in the tails. A small p means the wrong rate (Kupiec) or clustering (Christoffersen).",
            is_collapsed=True,
        ),
    ]
    return Section("Accuracy and calibration", [FigureSpec("reliability", plots.plot_reliability, caption)], tables)


def _build_error_section(subjects: list[str], *, has_several_methods: bool) -> Section:
    figures = [FigureSpec("error_by_score", plots.plot_error_by_score, "A useful score gives a rising curve.")]
    if has_several_methods:
        figures.append(FigureSpec("risk_coverage", plots.plot_risk_coverage, "Risk against coverage. Lower is better."))
    figures.append(
        FigureSpec(
            "risk_coverage",
            partial(plots.plot_risk_coverage, confidence=True),
            "The score beside plain confidence, which any network gives.",
            subjects,
        )
    )
    tables = [
        TableSpec(
            "retention", "The retained rows and their error. Rejection can remove a whole class.", is_collapsed=True
        ),
        TableSpec(
            "rejection",
            f"A threshold that kept {RULE_COVERAGE:.0%} of all earlier rows, applied to each later period.",
            is_collapsed=True,
        ),
    ]
    return Section("Does the score rank errors?", figures, tables)


def _build_novelty_section(methods: list[str]) -> Section:
    figures = [
        FigureSpec("novelty", plots.plot_novelty, "Above the diagonal, the score rises on unfamiliar rows."),
        FigureSpec("through_time", plots.plot_score_through_time, "The score through time.", methods),
    ]
    caption = (
        "Each class that was left out of training, and all of them together, against the rows of the known classes. "
        "A random score has an AUROC of 0.5."
    )
    return Section("Does the score detect unfamiliar rows?", figures, [TableSpec("holdout", caption)])


def _build_convergence_section() -> Section:
    caption = (
        "R-hat and ESS are computed on predictions. A posterior that fails a convergence check is marked unreliable, "
        "and a warning at the top of the page gives the cause."
    )
    return Section("Convergence of the sampler", [], [TableSpec("health", caption)])
