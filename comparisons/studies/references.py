"""Each method's epistemic sd beside the references', and beside the truth where a simulator knows it."""

import numpy as np
import pandas as pd

from comparisons.data.resampling import get_thinning_slice
from comparisons.datasets.simulators import Simulator
from comparisons.evaluation.agreement import (
    LEVELS,
    EpistemicSummary,
    build_constant_strength_baseline,
    compute_summary_distances,
    select_monitored_classes,
)
from comparisons.evaluation.matching import Reference, evaluate_match
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.verdicts import CONTRADICTED, SUPPORTED, Verdict
from comparisons.learners.interface import Estimator, ReferenceRole
from comparisons.models.posteriors import NetworkPosterior, Posterior
from comparisons.studies.method_results import MethodResult
from comparisons.studies.tables import TableBuilder

UNMIXED = "The posterior has not mixed, so it is unreliable as a reference."
CONSENSUS = "The posterior has not mixed, but the verdict is the same against each; the figures are the least decisive."
DISPUTED = "But the rows favour a wider prior, and the refits do not rule a match out."

_PLOTTED_ROW_COUNT = 400

type Results = dict[str, MethodResult]


def select_reference_names(estimators: dict[str, Estimator], reference: str | None) -> list[str]:
    """Return ``reference``, and the first method in each role that it does not fill. Verdicts are against the first."""
    names = [] if reference is None else [reference]
    for role in ReferenceRole:
        names += [name for name in (*names, *estimators) if estimators[name].reference_role is role][:1]
    return list(dict.fromkeys(names))


def as_reference(name: str, result: MethodResult) -> Reference:
    descriptions: dict[ReferenceRole | None, str] = {
        ReferenceRole.POSTERIOR: "the posterior",
        ReferenceRole.GAUSSIAN_PROCESS: "the Gaussian process",
        ReferenceRole.REFITS: f"refits ({result.estimator.model_.resampling})",
    }
    description, evaluation = descriptions.get(result.estimator.reference_role, f"that of {name!r}"), result.evaluation
    return Reference(
        description, result.summary.scale, evaluation.half_samples, result.fold_starts, not evaluation.has_draws
    )


def _select_subjects(results: Results, reference_name: str) -> Results:
    return {name: result for name, result in results.items() if name != reference_name and result.summary.sd.any()}


def describe_architecture_difference(name: str, own: str | None, reference: str | None) -> str:
    if own is not None and own == reference:
        return ""
    unknown = "of an architecture that is not known"
    return f"{name!r} is {own or unknown}, and the reference is {reference or unknown}, which may explain a mismatch."


def describe_architectures(results: Results, reference_name: str) -> list[str]:
    reference, subjects = results[reference_name].architecture, _select_subjects(results, reference_name)
    return list(
        filter(
            None,
            (describe_architecture_difference(name, each.architecture, reference) for name, each in subjects.items()),
        )
    )


def _evaluate_against(result: MethodResult, name: str, reference: MethodResult, design: SamplingDesign) -> Verdict:
    verdict = evaluate_match([result.summary.scale], as_reference(name, reference), design)
    return verdict if reference.reliable else verdict.mark_inconclusive(UNMIXED)


def _evaluate_by_consensus(result: MethodResult, references: Results, design: SamplingDesign) -> Verdict | None:
    """Return the verdict that every chain of an unmixed reference and every reliable reference give, if they agree.

    Its figures are those against the one that comes nearest to another verdict.
    """
    (name, unmixed), *others = references.items()
    whole = as_reference(name, unmixed)
    chains = [whole._replace(scale=scale, half_samples=halves) for scale, *halves in unmixed.evaluation.chains]
    reliable = [as_reference(name, other) for name, other in others if other.reliable]
    if not (chains and reliable):
        return None
    verdicts = [evaluate_match([result.summary.scale], reference, design) for reference in chains + reliable]
    if {verdict.verdict for verdict in verdicts} not in ({SUPPORTED}, {CONTRADICTED}):
        return None
    nearest = (max if verdicts[0].verdict == SUPPORTED else min)(verdicts, key=lambda verdict: verdict.estimate)
    *first, last = f"any chain of {whole.description}", *(reference.description for reference in reliable)
    against = f"{', '.join(first)} or {last}"
    if nearest.verdict == SUPPORTED:
        against = f"{', '.join(first)} and {last}".replace("any", "every", 1)
    return nearest._replace(against=against).add_note(CONSENSUS)


def _list_posteriors(estimators: list[Estimator]) -> list[Posterior]:
    return [estimator.model_ for estimator in estimators if isinstance(estimator.model_, Posterior)]


def _evaluate_against_references(
    method: str, results: Results, reference_names: list[str], design: SamplingDesign
) -> Verdict:
    """A posterior whose prior is too tight cannot count against a method unless the refits do too."""
    result, (primary, *others) = results[method], (name for name in reference_names if name != method)
    verdict = _evaluate_against(result, primary, results[primary], design)
    if not results[primary].reliable:
        verdict = (
            _evaluate_by_consensus(result, {name: results[name] for name in (primary, *others)}, design) or verdict
        )
    is_disputed = (
        verdict.verdict == CONTRADICTED
        and any(posterior.prior_is_tight for posterior in _list_posteriors(results[primary].estimators))
        and any(_evaluate_against(result, name, results[name], design).verdict != CONTRADICTED for name in others)
    )
    verdict = verdict.mark_inconclusive(DISPUTED) if is_disputed else verdict
    if verdict.verdict == SUPPORTED:
        return verdict
    return verdict.add_note(
        describe_architecture_difference(method, result.architecture, results[primary].architecture)
    )


def describe_posteriors(estimators: list[Estimator]) -> list[str]:
    """Return sentences on what the training rows decided about the posterior of each fold."""

    def format_range(values: list[float]) -> str:
        return " to ".join(f"{value:g}" for value in sorted({min(values), max(values)}))

    posteriors, notes = _list_posteriors(estimators), []
    models = [posterior.model for posterior in posteriors if isinstance(posterior, NetworkPosterior)]
    scales = [model.scale for model in models]
    if any(model.prior == "hierarchical" for model in models):
        notes.append("The posterior's prior adds a wide layer of fixed units, and the training rows set its scales.")
    if max(scales, default=1) > 1 and estimators[0].get_params(deep=False)["prior_scale"] == "auto":
        notes.append(f"The prior's sds were multiplied by {format_range(scales)}, which the training rows favour.")
    if any(posterior.prior_is_tight for posterior in posteriors):
        notes.append("The training rows favour a wider prior than was sampled, so the posterior's sd may be too small.")
    if max(inflations := [posterior.variance_inflation for posterior in posteriors]) > 1:
        notes.append(
            f"The training rows depend on each other, so the posterior counts {format_range(inflations)} rows as one."
        )
    return notes


def compare_with_references(
    tables: TableBuilder, results: Results, reference_names: list[str], design: SamplingDesign
) -> None:
    for name in reference_names:
        reference = results[name]
        subjects = _select_subjects(results, name)
        pairs = [(method, (result.summary, reference.summary)) for method, result in subjects.items()]
        if not (forecasts := reference.evaluation.forecasts).is_regression:
            baseline = build_constant_strength_baseline(forecasts.mean, reference.summary)
            pairs.append(("constant strength", (baseline, reference.summary)))
        if halves := reference.evaluation.halves:
            pairs.append(("noise floor", (halves[0], halves[1])))
        for method, summaries in pairs:
            distances = compute_summary_distances(*summaries)
            tables.add("agreement", method, [{"reference": name, **distances, "reliable": reference.reliable}])
        if name != reference_names[0]:
            continue
        rows = get_thinning_slice(len(reference.summary.sd), _PLOTTED_ROW_COUNT)
        for method, result in subjects.items():
            tables.verdicts.append((method, _evaluate_against_references(method, results, reference_names, design)))
            sds = {"reference_sd": reference.summary.sd[rows], "sd": result.summary.sd[rows]}
            tables.add("sd_pairs", method, {"reference": name} | sds)


def evaluate_prior_sensitivity(
    tables: TableBuilder, results: Results, posterior: str, rescaled: dict[float, MethodResult], design: SamplingDesign
) -> None:
    """Repeat each match against the posteriors whose prior sds were multiplied by the keys of ``rescaled``."""
    posteriors = sorted((rescaled | {1.0: results[posterior]}).items())
    for name, result in _select_subjects(results, posterior).items():
        rows = [
            {"prior_factor": factor, "verdict": _evaluate_against(result, posterior, reference, design).verdict}
            | compute_summary_distances(result.summary, reference.summary)
            | {"posterior_nll": reference.evaluation.forecasts.nll.mean(), "reliable": reference.reliable}
            for factor, reference in posteriors
        ]
        tables.add("prior_sensitivity", name, rows)


def evaluate_truth_coverage(
    tables: TableBuilder, results: Results, simulator: Simulator, train: pd.DataFrame, test: pd.DataFrame
) -> None:
    """Add how often each 95% interval covers the true p(x) or μ(x), among and beyond the training inputs."""
    truth = simulator.truth(test)
    truth = truth[:, None] if truth.ndim == 1 else truth[:, select_monitored_classes(truth.shape[1])]
    is_beyond = np.zeros(len(test), bool)
    for name, column in test.items():
        known = np.sort(train[name].to_numpy())
        below, above = known[(np.searchsorted(known, column) + np.array([[-1], [0]])).clip(0, len(known) - 1)]
        is_beyond |= np.minimum(abs(column - below), abs(above - column)).to_numpy() > 0.05 * np.ptp(known)
    for method, result in results.items():
        if not result.summary.sd.any():
            continue
        for region, rows in {"among training inputs": ~is_beyond, "beyond them": is_beyond}.items():
            if rows.any():
                coverage = EpistemicSummary(*(part[rows] for part in result.summary)).compute_coverage(
                    truth[rows, :, None]
                )
                tables.add("truth", method, [{"region": region, "rows": rows.sum(), "coverage": coverage}])
        if test.shape[1] == 1:
            order = np.argsort(x := test.iloc[:, 0].to_numpy())[get_thinning_slice(len(test), _PLOTTED_ROW_COUNT)]
            quantiles = result.summary.quantiles[order, -1]
            median = quantiles[:, [len(LEVELS) // 2 - 1, len(LEVELS) // 2]].mean(axis=1)
            band = {"low": quantiles[:, 0], "median": median, "high": quantiles[:, -1]}
            tables.add("bands", method, {"x": x[order], "truth": truth[order, -1], "beyond": is_beyond[order]} | band)
