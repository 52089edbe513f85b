"""Methods and their references, fitted on the same rows. ``compare`` and ``audit`` both evaluate one."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from comparisons.data.problem import Problem
from comparisons.errors import InputError
from comparisons.evaluation.agreement import EpistemicSummary
from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.novelty import compute_mahalanobis
from comparisons.learners.interface import ReferenceRole
from comparisons.learners.posterior_mixin import PosteriorMixin
from comparisons.models.posteriors import NetworkPosterior
from comparisons.studies import references
from comparisons.studies.evaluator import Evaluator
from comparisons.studies.method_results import (
    Evaluation,
    MethodResult,
    evaluate_method,
    fit_dependent_methods,
    predict_in_class_order,
)
from comparisons.studies.methods import MethodSpec, StudyConfig
from comparisons.studies.result import Result, build_summary
from comparisons.studies.row_tables import build_row_tables
from comparisons.studies.tasks import TaskRunner
from hierarchy import Distribution
from hierarchy.epistemic_sd import compute_log_ratio

_PRIOR_FACTORS = (0.5, 2.0)
_MAX_EXPORTED_ROWS, _MAX_CHECKED_ROWS = 1000, 3000
_NO_REFERENCE = "There is no reference, so `matches_reference` was not tested: name one of the methods as `reference`."


@dataclass
class Comparison:
    problem: Problem
    results: dict[str, MethodResult]
    reference_names: list[str]  # verdicts are against the first
    stored: dict[str, Distribution] = field(default_factory=dict)  # outputs that came with no estimator

    @classmethod
    def fit(
        cls,
        problem: Problem,
        specs: dict[str, MethodSpec],
        config: StudyConfig,
        runner: TaskRunner,
        *,
        reference: str | None = None,
        score: str | None = None,
        check_prior: bool = False,
    ) -> Comparison:
        """With ``check_prior``, refuse before any fit if there is no posterior whose prior can be rescaled."""
        estimators = [
            {name: spec.build(config.bind_rows(fold.train, problem.horizon)) for name, spec in specs.items()}
            for fold in problem.folds
        ]
        reference_names = references.select_reference_names(estimators[0], reference)
        roles = {estimators[0][name].reference_role: name for name in reversed(reference_names)}
        posterior = roles.get(ReferenceRole.POSTERIOR)
        if check_prior and not (posterior and "prior_scale" in estimators[0][posterior].get_params(deep=False)):
            raise InputError("`check_prior` needs the method bayesian.")
        attachments = {
            name: spec.attach_posterior for name, spec in specs.items() if posterior and spec.attach_posterior
        }
        sequences = [[name, *(attachments if name == posterior else ())] for name in specs if name not in attachments]
        tasks = {
            (index, *names): partial(
                fit_dependent_methods,
                {name: estimators[index][name] for name in names},
                attachments,
                fold,
                reference_names,
                score,
            )
            for index, fold in enumerate(problem.folds)
            for names in sequences
        }
        outcomes = runner.run(tasks, "Comparing").values()
        results = {name: MethodResult.concatenate([each[name] for each in outcomes if name in each]) for name in specs}
        for name, result in results.items():
            if result.estimator.model_.indexes_columns:
                problem.validate_column_positions(name)
        if reference is not None and not results[reference].summary.sd.any():
            raise InputError(f"`reference` must have an epistemic sd, and that of {reference!r} is 0.")
        return cls(problem, results, reference_names)

    @property
    def posterior_name(self) -> str | None:
        names = (name for name in self.reference_names if isinstance(self.results[name].estimator, PosteriorMixin))
        return next(names, None)

    def add_stored_outputs(self, name: str, distribution: Distribution, forecasts: Forecasts) -> None:
        """Make these the first method. They are evaluated against the references only."""
        evaluation = Evaluation(forecasts, EpistemicSummary.from_distribution(distribution))
        self.results, self.stored[name] = {name: MethodResult([], evaluation)} | self.results, distribution

    def evaluate(self, evaluator: Evaluator) -> list[str]:
        """Add the methods' scores and verdicts, and return notes for the user."""
        for name, result in self._fitted_results.items():
            forecasts, evaluation = result.evaluation.forecasts, result.evaluation
            evaluator.evaluate_forecasts(
                name, forecasts, reliable=result.reliable, approximation=result.estimator.model_.approximation
            )
            if forecasts.has_score:
                evaluator.evaluate_novelty(
                    name, forecasts.score, evaluation.unfamiliar_score, ignores_shift=evaluation.ignores_shift
                )
            if result.diagnostics and name in self.reference_names:
                evaluator.tables.add(
                    "health", name, [asdict(result.diagnostics) | {"problem": result.diagnostics.problem or ""}]
                )
        distances = (
            compute_mahalanobis(
                fold.train.features, fold.test.features, *[fold.unfamiliar] * (fold.unfamiliar is not None)
            )
            for fold in self.problem.folds
        )
        evaluator.evaluate_novelty("mahalanobis", *map(np.concatenate, zip(*distances, strict=False)))
        references.compare_with_references(evaluator.tables, self.results, self.reference_names, evaluator.design)
        notes = [
            f"{name!r}: {note}"
            for name, each in self._fitted_results.items()
            if (note := each.estimator.model_.approximation)
        ]
        if not self.reference_names:
            return notes + [_NO_REFERENCE] * bool(sum(result.summary.sd.any() for result in self.results.values()) > 1)
        notes += references.describe_architectures(self.results, self.reference_names[0])
        return notes + (
            []
            if self.posterior_name is None
            else references.describe_posteriors(self.results[self.posterior_name].estimators)
        )

    def evaluate_prior_sensitivity(self, evaluator: Evaluator, runner: TaskRunner) -> None:
        name, folds = str(self.posterior_name), self.problem.folds
        tasks = {
            (factor, index): partial(
                evaluate_method,
                clone(estimator).set_params(prior_scale=factor * estimator.model_.model.scale),
                fold,
                is_reference=True,
            )
            for factor in _PRIOR_FACTORS
            for index, (estimator, fold) in enumerate(zip(self.results[name].estimators, folds, strict=True))
            if isinstance(estimator.model_, NetworkPosterior)
        }
        results = runner.run(tasks, "Trying other priors")
        rescaled = {
            factor: MethodResult.concatenate([results[factor, index] for index in range(len(folds))])
            for factor in _PRIOR_FACTORS
        }
        references.evaluate_prior_sensitivity(evaluator.tables, self.results, name, rescaled, evaluator.design)

    def build_result(self, call: dict[str, Any], data: dict[str, Any], tables: dict[str, pd.DataFrame]) -> Result:
        """Add the fitted models, their descriptions, the posterior's export, and the tables of a typical row."""
        fitted = self._fitted_results
        for result in fitted.values():
            result.estimator.apply_schema(self.problem.schema)
        return Result(
            build_summary(call, data=data, methods={name: _describe_method(result) for name, result in fitted.items()}),
            tables | (self._tabulate_row(self._find_typical_row()) if self.reference_names else {}),
            {name: result.estimator.unwrap() for name, result in fitted.items()},
            self._export_posterior if self.posterior_name else None,
            self._tabulate_labeled_row if self.reference_names else None,
        )

    @property
    def _fitted_results(self) -> dict[str, MethodResult]:
        return {name: result for name, result in self.results.items() if name not in self.stored}

    def _export_posterior(self) -> Any:
        result, fold = self.results[str(self.posterior_name)], self.problem.folds[-1]
        estimator: Any = result.estimator
        checks = len(fold.train.target) <= _MAX_CHECKED_ROWS
        return estimator.to_arviz(
            fold.test.features.iloc[:_MAX_EXPORTED_ROWS], checks=checks, health=result.diagnostics
        )

    def _find_typical_row(self) -> int:
        """Return the test row whose sd factor is the median, and among several the one of the most typical sd."""
        reference_sd = self.results[self.reference_names[0]].summary.sd
        others = (result.summary.sd for name, result in self.results.items() if name != self.reference_names[0])
        factors = abs(compute_log_ratio(next((sd for sd in others if sd.any()), reference_sd), reference_sd))
        factor_ranks, sd_ranks = (pd.Series(values).rank(pct=True).to_numpy() for values in (factors, reference_sd))
        return int(np.argmin(4 * abs(factor_ranks - 0.5) + abs(sd_ranks - 0.5)))

    def _tabulate_labeled_row(self, label: Hashable) -> dict[str, pd.DataFrame]:
        labels = [each for fold in self.problem.folds for each in fold.test.target.index]
        indices = pd.Series(range(len(labels)), pd.Index(labels)).get(label, [])
        if np.size(indices) != 1:
            raise InputError(f"Exactly one test row must have the label {label!r}; {np.size(indices)} do.")
        return self._tabulate_row(int(np.ravel(indices)[0]))

    def _tabulate_row(self, index: int) -> dict[str, pd.DataFrame]:
        starts = [0, *self.results[self.reference_names[0]].fold_starts]
        fold_index = int(np.searchsorted(starts, index, side="right")) - 1
        fold = self.problem.folds[fold_index]
        features = fold.test.features.iloc[[index - starts[fold_index]]]
        distributions = {name: outputs[index : index + 1] for name, outputs in self.stored.items()}
        for name, result in self._fitted_results.items():
            distributions[name] = predict_in_class_order(result.estimators[fold_index], features, fold.classes)[0]
        posterior: Any = self.posterior_name and (
            self.posterior_name,
            self.results[self.posterior_name].estimators[fold_index].model_,
        )
        return build_row_tables(
            distributions, self.reference_names[0], posterior, features.index[0], fold.test.target.name, fold.classes
        )


def _describe_method(result: MethodResult) -> dict[str, Any]:
    description = {
        "estimator": type(result.estimator.unwrap()).__name__,
        "settings": result.estimator.get_params(deep=False),
        "seconds": round(result.fit_seconds, 2),
        **result.estimator.model_.describe(),
    }
    if (mass := result.evaluation.forecasts.columns.get("uncertainty_mass")) is not None:
        description["rows_without_evidence"] = np.mean(abs(mass - 1) < 1e-5)
    return description
