"""One self-contained HTML page for any result."""

import base64
import warnings
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib as mpl
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from comparisons.evaluation.verdicts import CLAIMS
from comparisons.report import wording
from comparisons.report.claim_texts import CLAIM_TEXTS
from comparisons.report.findings import list_findings
from comparisons.report.formatting import format_interval, format_number
from comparisons.report.results import (
    ResultLike,
    format_method,
    format_method_columns,
    get_colour,
    list_methods,
    select_subjects,
)
from comparisons.report.sections import FigureSpec, Section, list_sections

_TEMPLATES = Environment(
    loader=PackageLoader("comparisons.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_HEADER_WORDS = {name: name.upper() for name in ("nll", "rmse", "crps", "aurc", "augrc", "auroc", "ess")}
_HEADER_WORDS |= {name: name.title() for name in ("brier", "wasserstein", "kupiec", "christoffersen")}
# The browser draws the text, so it has the glyphs of every script.
_SVG_SETTINGS: Any = {"svg.fonttype": "none", "svg.hashsalt": "edlcheck", "font.size": 10.5}
_FIGURE_SIZE = (5.2, 3.9)
_EMBEDDED_SECTION_COUNT = 2


class _FormattedTable(NamedTuple):
    headers: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]


def render_page(result: ResultLike, *, embedded: bool = False) -> str:
    """Return the whole document; or, if ``embedded`` in a notebook, the verdicts and the first sections."""
    sections = list_sections(result)[: _EMBEDDED_SECTION_COUNT if embedded else None]
    verdicts, folds = result.tables["verdicts"], result.summary["data"].get("folds")
    return _TEMPLATES.get_template("body.html" if embedded else "page.html").render(
        summary=result.summary,
        embedded=embedded,
        headline=wording.format_headline(result),
        warnings=wording.list_warnings(result),
        prior_sensitivity=wording.describe_prior_sensitivity(result),
        findings={format_method(result, method): list_findings(result, method) for method in select_subjects(result)},
        questions={claim: CLAIM_TEXTS[claim].question for claim in CLAIMS if verdicts["claim"].eq(claim).any()},
        methods=[(name, format_method(result, name), get_colour(result, name)) for name in list_methods(result)],
        verdicts={(row.method, row.claim): row for row in verdicts.itertuples()},
        sections={section.title: _render_section(result, section, embedded=embedded) for section in sections},
        folds=folds and _format_table(result, pd.DataFrame(folds)),
        format_interval=format_interval,
        format_number=format_number,
    )


def _render_section(result: ResultLike, section: Section, *, embedded: bool) -> dict[str, Any]:
    tables = [spec for spec in section.tables if not (embedded and spec.is_collapsed)]
    return {
        "figures": [(spec.caption, _render_figure(result, spec)) for spec in section.figures],
        "tables": [(spec, _format_table(result, result.tables[spec.table])) for spec in tables],
    }


def _render_figure(result: ResultLike, spec: FigureSpec) -> str:
    """Return the figure as an SVG data URL."""
    with mpl.rc_context(_SVG_SETTINGS):
        figure = Figure(figsize=_FIGURE_SIZE, layout="constrained")
        spec.plot(result, figure.subplots(), **({} if spec.methods is None else {"methods": spec.methods}))
        with warnings.catch_warnings():
            # Matplotlib attributes its warning of a missing glyph, which the browser supplies, to the caller.
            warnings.filterwarnings("ignore", category=UserWarning, module=r"comparisons\.report\.")
            metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
            figure.savefig(content := BytesIO(), format="svg", metadata=metadata)
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"


def _format_table(result: ResultLike, table: pd.DataFrame) -> _FormattedTable:
    table = format_method_columns(result, table.dropna(axis=1, how="all"))
    table = table.drop(columns=[name for name, column in table.items() if (column == "").all()])
    if "class" in table:  # a class is a label, even if it is a number or a boolean
        table = table.astype({"class": str})
    headers = [str(name).replace("r_hat", "R-hat").split("_") for name in table.columns]
    return _FormattedTable(
        [" ".join(_HEADER_WORDS.get(word, word) for word in words) for words in headers],
        [column.dtype.kind in "fiu" for _, column in table.items()],
        table.map(format_number).to_numpy().tolist(),
    )
