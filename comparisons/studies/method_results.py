"""One method on one fold: fit it, and keep what evaluation needs. Draws are released block by block."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.problem import Fold
from comparisons.errors import InputError
from comparisons.evaluation.agreement import (
    EpistemicScale,
    EpistemicSummary,
    compute_chain_scales,
    compute_half_sample_scales,
    split_draws,
)
from comparisons.evaluation.forecasts import Forecasts, compute_score
from comparisons.learners.interface import Estimator, iterate_row_blocks
from comparisons.models.diagnostics import ConvergenceDiagnostics
from hierarchy import CategoricalDraws, ClassDistribution, Distribution


@dataclass(frozen=True)
class Evaluation:
    """A fitted model's outputs on some test rows."""

    forecasts: Forecasts
    summary: EpistemicSummary
    halves: Sequence[EpistemicSummary] = ()  # of a reference's draws, as are the half-samples
    half_samples: Sequence[EpistemicScale] = ()
    has_draws: bool = True
    unfamiliar_score: np.ndarray | None = None  # on the fold's unfamiliar rows
    ignores_shift: bool = False
    chains: Sequence[Sequence[EpistemicScale]] = ()  # of a sampled reference: see `compute_chain_scales`

    @classmethod
    def concatenate(cls, parts: Sequence[Evaluation]) -> Evaluation:
        unfamiliar_scores = [part.unfamiliar_score for part in parts if part.unfamiliar_score is not None]
        return cls(
            Forecasts.concatenate([part.forecasts for part in parts]),
            EpistemicSummary.concatenate([part.summary for part in parts]),
            list(map(EpistemicSummary.concatenate, zip(*(part.halves for part in parts), strict=False))),
            _concatenate_scales([part.half_samples for part in parts]),
            any(part.has_draws for part in parts),
            np.concatenate(unfamiliar_scores) if len(unfamiliar_scores) == len(parts) else None,
            all(part.ignores_shift for part in parts),
            list(map(_concatenate_scales, zip(*(part.chains for part in parts), strict=False))),
        )


def _concatenate_scales(parts: Sequence[Sequence[EpistemicScale]]) -> list[EpistemicScale]:
    return [EpistemicScale(*np.concatenate(scales, axis=1)) for scales in zip(*parts, strict=False)]


@dataclass(frozen=True)
class MethodResult:
    estimators: list[Estimator]  # one for each fold; none for stored outputs
    evaluation: Evaluation
    diagnostics: ConvergenceDiagnostics | None = None
    fit_seconds: float = 0
    fold_starts: Sequence[int] = ()

    @classmethod
    def concatenate(cls, folds: Sequence[MethodResult]) -> MethodResult:
        """Return the folds' rows in order, with the worst diagnostics."""
        diagnostics = [fold.diagnostics for fold in folds if fold.diagnostics]
        return cls(
            [fold.estimator for fold in folds],
            Evaluation.concatenate([fold.evaluation for fold in folds]),
            max(diagnostics, key=lambda each: (not each.reliable, each.worst_r_hat), default=None),
            sum(fold.fit_seconds for fold in folds),
            np.cumsum([len(fold.summary.sd) for fold in folds[:-1]]).tolist(),
        )

    @property
    def estimator(self) -> Estimator:
        return self.estimators[-1]

    @property
    def architecture(self) -> str | None:
        return self.estimator.model_.architecture if self.estimators else None

    @property
    def summary(self) -> EpistemicSummary:
        return self.evaluation.summary

    @property
    def reliable(self) -> bool:
        return self.diagnostics is None or self.diagnostics.reliable


def predict_in_class_order(
    estimator: Estimator, features: pd.DataFrame, classes: np.ndarray | None
) -> tuple[Distribution, dict[str, np.ndarray]]:
    """Return ``predict_with_flags``, with the classes in the study's order."""
    distribution, flags = estimator.predict_with_flags(features)
    if classes is None or not isinstance(distribution, ClassDistribution):
        return distribution, flags
    own_classes = estimator.get_input_spec().classes
    order = pd.Index(np.sort(classes) if own_classes is None else own_classes).get_indexer(classes)
    is_complete = distribution.classes == len(classes) and order.min() >= 0
    if is_complete and (order == np.arange(len(classes))).all():
        return distribution, flags
    if is_complete and (draws := distribution.epistemic_draws) is not None:
        return CategoricalDraws(draws[..., order]), flags
    own = f"{distribution.classes} classes" if own_classes is None else f"the classes {own_classes.tolist()}"
    raise InputError(f"{type(estimator.unwrap()).__name__} predicts {own}, and the study needs {classes.tolist()}.")


def evaluate_estimator(
    estimator: Estimator, fold: Fold, *, score: str | None = None, is_reference: bool = False
) -> Evaluation:
    features, observed, diagnostics, parts = fold.test.features, fold.observed, estimator.model_.diagnostics, []
    for rows in iterate_row_blocks(len(features), estimator):
        distribution, flags = predict_in_class_order(estimator, features.iloc[rows], fold.classes)
        forecasts = Forecasts.from_distribution(distribution, observed[rows], fold.classes, score)
        part = Evaluation(
            replace(forecasts, columns=forecasts.columns | flags), EpistemicSummary.from_distribution(distribution)
        )
        if is_reference:
            part = replace(
                part,
                halves=list(map(EpistemicSummary.from_distribution, split_draws(distribution))),
                half_samples=compute_half_sample_scales(distribution),
                has_draws=distribution.epistemic_draws is not None,
                chains=compute_chain_scales(distribution, diagnostics.chains) if diagnostics else (),
            )
        parts.append(part)
    evaluation = Evaluation.concatenate(parts)
    return evaluation if fold.unfamiliar is None else _score_unfamiliar_rows(estimator, fold, evaluation, score)


def _score_unfamiliar_rows(estimator: Estimator, fold: Fold, evaluation: Evaluation, score: str | None) -> Evaluation:
    features, forecasts = pd.DataFrame(fold.unfamiliar), evaluation.forecasts
    scores, has_same_means = np.empty(len(features)), True
    for rows in iterate_row_blocks(len(features), estimator):
        distribution = predict_in_class_order(estimator, features.iloc[rows], fold.classes)[0]
        scores[rows] = compute_score(distribution, score)
        has_same_means = has_same_means and np.array_equal(distribution.mean, forecasts.mean[rows], equal_nan=True)
    return replace(
        evaluation, unfamiliar_score=scores, ignores_shift=has_same_means and np.array_equal(scores, forecasts.score)
    )


def evaluate_method(
    estimator: Estimator, fold: Fold, *, score: str | None = None, is_reference: bool = False
) -> MethodResult:
    """Fit ``estimator`` on the fold's training rows, and evaluate it on its test rows."""
    start = time.perf_counter()
    estimator.fit(fold.train.features, fold.train.target, groups=fold.train.groups)
    fit_seconds = time.perf_counter() - start
    evaluation = evaluate_estimator(estimator, fold, score=score, is_reference=is_reference)
    return MethodResult([estimator], evaluation, estimator.compute_diagnostics(fold.test.features), fit_seconds)


def fit_dependent_methods(
    estimators: dict[str, Estimator],
    attachments: dict[str, Callable[[Estimator, Estimator], Any]],
    fold: Fold,
    reference_names: list[str],
    score: str | None,
) -> dict[str, MethodResult]:
    """Fit in order. A method in ``attachments`` first takes what it needs from the first, which is a posterior."""
    results: dict[str, MethodResult] = {}
    for name, estimator in estimators.items():
        posterior = next(iter(results.values()), None)
        if posterior:
            attachments[name](estimator, posterior.estimator)
        result = evaluate_method(estimator, fold, score=score, is_reference=name in reference_names)
        # A student is as reliable as its teacher was found to be on the test rows.
        results[name] = (
            replace(result, diagnostics=posterior.diagnostics) if posterior and result.diagnostics else result
        )
    return results
