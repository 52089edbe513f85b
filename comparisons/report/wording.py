"""The summary of a result: its headline, its warnings, and the whole as text for a terminal."""

import textwrap

import pandas as pd

from comparisons.report.findings import list_findings, list_reference_disagreements
from comparisons.report.formatting import format_number, format_sentence
from comparisons.report.results import ResultLike, format_method, format_method_columns, is_sweep, select_subjects

_TEXT_WIDTH = 100
_INDENT = " " * 6
_HEALTH_COLUMNS = ["method", "worst_r_hat", "median_ess", "lowest_ess", "divergences"]


def format_headline(result: ResultLike) -> str:
    """Return the most serious finding about any subject."""
    findings = {method: list_findings(result, method)[0] for method in select_subjects(result)}
    method = min(findings, key=lambda name: findings[name].sort_key)
    name = "evidential network" if method == "evidential" else format_method(result, method)
    return format_sentence(f"{name}: {findings[method].clause}")


def list_warnings(result: ResultLike) -> list[str]:
    health = result.tables.get("health", pd.DataFrame())
    unmixed = [
        f"The posterior ({row.method}) is unreliable. {row.problem}" for row in health.itertuples() if row.problem
    ]
    return [*unmixed, *result.summary["data"].get("leaks", []), *list_reference_disagreements(result)]


def describe_prior_sensitivity(result: ResultLike) -> str | None:
    if (table := result.tables.get("prior_sensitivity")) is None:
        return None
    changed = [method for method, rows in table.groupby("method", sort=False) if rows["verdict"].nunique() > 1]
    outcome = f"changes the verdict for {', '.join(changed)}" if changed else "changes no verdict on the match"
    return f"Halving and doubling the prior's sds {outcome}."


def format_text(result: ResultLike) -> str:
    """Return the summary for a terminal."""
    notes = " ".join(result.summary["data"]["notes"])
    paragraphs = [format_headline(result), *list_warnings(result), notes, describe_prior_sensitivity(result)]
    blocks = [textwrap.fill(paragraph, _TEXT_WIDTH) for paragraph in paragraphs if paragraph]
    blocks += [_format_findings(result, method) for method in select_subjects(result)]
    tables = [] if is_sweep(result) else [result.tables.get("scores"), result.tables.get("agreement")]
    if "health" in result.tables:
        tables.append(result.tables["health"][_HEALTH_COLUMNS])
    blocks += [_format_table(result, table) for table in tables if table is not None]
    return "\n\n".join(blocks)


def _format_findings(result: ResultLike, method: str) -> str:
    lines = [format_method(result, method)]
    for finding in list_findings(result, method):
        text = f"{finding.answer} {finding.evidence} {finding.advice}"
        lines.append(f"  {finding.claim}: {finding.verdict}")
        lines += textwrap.wrap(text, _TEXT_WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return "\n".join(lines)


def _format_table(result: ResultLike, table: pd.DataFrame) -> str:
    return format_method_columns(result, table).map(format_number).to_string(index=False)
