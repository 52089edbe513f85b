"""What the estimators that sample a posterior share: diagnostics, and the export to ArviZ."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
lazy from xarray import DataTree

from comparisons.data.encoding import Table
from comparisons.data.resampling import get_thinning_slice
from comparisons.data.rows import EncodedDataset
from comparisons.inference.mcmc.run import SamplingConfig
from comparisons.learners.base import Learner, TrainingData, expose_fitted
from comparisons.learners.interface import ReferenceRole
from comparisons.learners.network_mixin import discount_dependent_rows
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.posteriors import Posterior
from comparisons.progress import track_progress
lazy from comparisons.learners.export import PosteriorExport

_DIAGNOSED_ROW_COUNT = 200


class UnreliablePosteriorWarning(ConvergenceWarning):
    """The chains have not mixed."""


class PosteriorMixin(Learner):
    reference_role = ReferenceRole.POSTERIOR
    block_length: int | None
    chains: int
    target_ess: float
    max_steps: int | None
    progress: bool
    model_: Posterior
    rows_: EncodedDataset | None = None  # not saved
    health_ = expose_fitted("diagnostics", "The run's ``ConvergenceDiagnostics``.")
    variance_inflation_ = expose_fitted("variance_inflation", "How many dependent rows were counted as one.")

    def diagnose(self, X: Any) -> ConvergenceDiagnostics:
        """Return ``health_``, with R-hat and ESS also taken on predictions for up to 200 of these rows."""
        table = self._conform_table(X)
        inputs = self._encode_inputs(table[get_thinning_slice(len(table), _DIAGNOSED_ROW_COUNT)])
        return self.health_.include_predictions(self.model_.compute_monitored_predictions(inputs))

    def to_arviz(self, X: Any = None, *, checks: bool = True, health: ConvergenceDiagnostics | None = None) -> DataTree:
        """Return the posterior as ArviZ data: the parameters, and the predictions for any rows ``X``.

        ``checks`` adds, for the training rows, what ``az.loo`` and predictive checks read: the observed
        targets, the log likelihood, and prior and posterior predictive draws. It costs rows × draws of memory,
        and a loaded model does without it, since no training rows are saved.
        The attribute ``status`` says whether the posterior is reliable, by ``health`` or else by ``health_``.
        """
        check_is_fitted(self)
        export = PosteriorExport(self.model_, health or self.health_, self.get_input_spec().classes)
        if X is not None:
            export.add_predictions(self.predict_distribution(X), self._conform_table(X))
        if checks and self.rows_ is not None:
            export.add_checks(self.rows_.take(self.rows_.weights > 0), *self._get_target_scale())
        return export.build(self._get_sampler_name())

    def compute_diagnostics(self, X: Any) -> ConvergenceDiagnostics:
        return self.diagnose(X)

    def _fit_model(self, data: TrainingData) -> Posterior:
        discounted, inflation = discount_dependent_rows(data.rows, self.block_length)
        self.rows_ = self._select_rows(data)
        with track_progress("Sampling the posterior", unit="step", show=self.progress) as report_progress:
            config = SamplingConfig(self.chains, self.target_ess, self.max_steps, report_progress)
            posterior = self._sample(self.rows_._replace(weights=discounted.weights), config)
        if posterior.diagnostics and (problem := posterior.diagnostics.problem):
            warnings.warn(f"The posterior is unreliable. {problem}", UnreliablePosteriorWarning, stacklevel=3)
        return replace(posterior, variance_inflation=inflation)

    def _select_rows(self, data: TrainingData) -> EncodedDataset:
        return data.rows

    def _encode_inputs(self, table: Table) -> np.ndarray:
        return self.encoder_.transform(table)

    def _get_target_scale(self) -> tuple[float, float]:
        """Return the shift and the scale from the posterior's target to the user's."""
        return 0, 1

    @abstractmethod
    def _sample(self, rows: EncodedDataset, config: SamplingConfig) -> Posterior: ...

    @abstractmethod
    def _get_sampler_name(self) -> str: ...
