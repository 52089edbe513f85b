"""Each verdict as text: the answer, the evidence and the advice. The most serious finding is first."""

import math
from enum import IntEnum, auto
from typing import Any, NamedTuple

import pandas as pd

from comparisons.evaluation.selection import RULE_COVERAGE
from comparisons.evaluation.verdicts import CLAIMS, CONTRADICTED, INCONCLUSIVE, SUPPORTED
from comparisons.report.claim_texts import CLAIM_TEXTS
from comparisons.report.formatting import format_interval, format_number, format_sentence
from comparisons.report.results import ResultLike, is_regression, list_references

_MAX_RANDOM_GAP = 4  # over √rows: a calibration gap that independent rows would rarely reach through sampling error
_MIN_ERROR_REDUCTION = 0.02
_MISSED_CLASS_ERROR = 0.75

_FAILURE_ORDER = tuple(CLAIM_TEXTS)
_SUCCESS_ORDER = ("matches_reference", "ranks_errors", *CLAIMS)


class Severity(IntEnum):
    """In order of display."""

    FAILED = auto()
    PROBABLY_FAILED = auto()
    PASSED = auto()
    UNDECIDED = auto()


class Finding(NamedTuple):
    severity: Severity
    claim: str
    verdict: str
    clause: str  # the answer, without a capital or a full stop
    evidence: str
    advice: str

    @property
    def answer(self) -> str:
        return format_sentence(self.clause)

    @property
    def sort_key(self) -> tuple[int, int]:
        order = _FAILURE_ORDER if self.severity < Severity.PASSED else _SUCCESS_ORDER
        return self.severity, order.index(self.claim)


def list_findings(result: ResultLike, method: str) -> list[Finding]:
    verdicts = result.tables["verdicts"]
    findings = [_describe_verdict(result, row) for row in verdicts[verdicts["method"] == method].itertuples()]
    return sorted(findings, key=lambda finding: finding.sort_key)


def _describe_verdict(result: ResultLike, row: Any) -> Finding:
    """``row`` is a row of the table ``verdicts``."""
    text, has_estimate = CLAIM_TEXTS[row.claim], pd.notna(row.estimate)
    fields = {
        "against": row.against,
        "estimate": format_interval(row),
        "threshold": format_number(row.line),
        "relation": "above" if CLAIMS[row.claim].holds_above else "below",
        "errors": "the worst fifth of its errors" if is_regression(result) else "its wrong forecasts",
    }
    evidence = [text.evidence.format(**fields) if has_estimate else "", _describe_baseline(result, row), row.note]
    finding = Finding(
        _get_severity(row),
        row.claim,
        row.verdict,
        text.get_answer(row.verdict).format(**fields),
        " ".join(filter(None, evidence)),
        text.get_advice(row.verdict).format(**fields) if has_estimate or not text.advice_needs_estimate else "",
    )
    if row.claim == "calibrated" and row.verdict == INCONCLUSIVE:
        return _qualify_inconclusive_calibration(result, row, finding)
    if row.claim == "ranks_errors" and row.verdict == SUPPORTED:
        return finding._replace(advice=_advise_on_rejection(result, row.method))
    if row.claim == "matches_reference" and row.verdict == SUPPORTED and list_reference_disagreements(result):
        return finding._replace(
            clause=f"{finding.clause}, but the references disagree",
            advice="It reproduces that reference. These rows do not show which reference is right.",
        )
    return finding


def _get_severity(row: Any) -> Severity:
    if row.verdict == CONTRADICTED:
        return Severity.FAILED
    if row.verdict == SUPPORTED:
        return Severity.PASSED
    return Severity.PROBABLY_FAILED if _is_estimate_violating(row) else Severity.UNDECIDED


def _is_estimate_violating(row: Any) -> bool:
    """The threshold is the row's own: that of ``calibrated`` depends on the event's rate."""
    return CLAIMS[row.claim]._replace(threshold=row.line).is_violated_by(row.estimate)


def _describe_baseline(result: ResultLike, row: Any) -> str:
    if row.claim != "matches_reference" or not (references := list_references(result)):
        return ""
    agreement = result.tables["agreement"]
    baseline = agreement[(agreement["method"] == "constant strength") & (agreement["reference"] == references[0])]
    if baseline.empty:
        return ""
    factor = format_number(baseline["factor"].iloc[0])
    return f"The reference's own probabilities with a constant strength give {factor}."


def _qualify_inconclusive_calibration(result: ResultLike, row: Any, finding: Finding) -> Finding:
    """Sampling error inflates the gap, so an estimate above the threshold is serious only if it is far above."""
    margin = max(row.line, _MAX_RANDOM_GAP / math.sqrt(result.summary["data"]["test_rows"]))
    if row.estimate > row.line + margin:
        return finding._replace(
            severity=Severity.FAILED,
            clause="its stated probabilities were far off in this test, though that may not persist",
            advice="Do not use them as probabilities until a longer test supports them.",
        )
    return finding._replace(severity=Severity.UNDECIDED)


def _advise_on_rejection(result: ResultLike, method: str) -> str:
    """Describe the effect of rejecting the highest scores: with thresholds from earlier rows, if rows are dated."""
    is_forward = "rejection" in result.tables
    table = result.tables["rejection" if is_forward else "retention"]
    table = table[(table["method"] == method) & (is_forward or table["aim"] == RULE_COVERAGE)]
    retained_counts = table["rows"] * table["coverage"]
    error_sums = (table["retained_error"] * retained_counts).groupby(table["among"]).sum()
    errors = error_sums / retained_counts.groupby(table["among"]).sum()
    overall = table[table["among"] == "all"]
    retained_error, full_error = errors["all"], overall["error"] @ overall["rows"] / overall["rows"].sum()

    change = f"changed the error from {format_number(full_error)} to {format_number(retained_error)}"
    if is_forward:
        coverages = dict.fromkeys(f"{value:.0%}" for value in overall["coverage"].agg(["min", "max"]))
        advice = (
            f"A threshold set on earlier rows to keep {RULE_COVERAGE:.0%} kept {' to '.join(coverages)} of later "
            f"periods, and {change}."
        )
    else:
        advice = (
            f"With hindsight, rejecting the highest {1 - RULE_COVERAGE:.0%} of scores {change}; "
            "no forward test was run."
        )
    if not retained_error < (1 - _MIN_ERROR_REDUCTION) * full_error:
        return f"{advice} Do not reject forecasts by it."
    missed = errors.index[errors >= _MISSED_CLASS_ERROR].drop("all", errors="ignore")
    if len(missed):
        return f"{advice} But it still missed {errors[missed[0]]:.0%} of the retained rows of {missed[0]}."
    return advice


def list_reference_disagreements(result: ResultLike) -> list[str]:
    """Return a warning for each reliable secondary reference that does not match a reliable primary one."""
    if not (references := list_references(result)):
        return []
    agreement, verdicts = result.tables["agreement"], result.tables["verdicts"]
    unreliable = set(agreement.loc[~agreement["reliable"], "reference"])
    primary, *secondary = references
    if primary in unreliable:
        return []
    matches = verdicts[verdicts["method"].isin(set(secondary) - unreliable) & verdicts["claim"].eq("matches_reference")]
    warnings = []
    for row in matches.itertuples():
        if _is_estimate_violating(row):
            difference = f"their sds differ by a factor of {format_interval(row)} on a typical row"
        elif row.verdict == CONTRADICTED:
            difference = "they order the rows differently"
        else:
            continue
        warnings.append(
            f"The two references {primary} and {row.method} disagree: {difference}. "
            f"A verdict on the match holds for {primary} only."
        )
    return warnings
