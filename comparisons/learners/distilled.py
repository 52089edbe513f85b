"""One-pass networks that learn a posterior's moments, and output a Dirichlet or a normal-inverse-gamma."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.frozen import FrozenEstimator

from comparisons.data.encoding import Table
from comparisons.data.rows import EncodedDataset
from comparisons.data.synthetic import sample_synthetic_inputs
from comparisons.errors import InputError, OutOfRangeWarning, validate_choice, validate_integer
from comparisons.inference.distillation import (
    compute_class_moments,
    compute_real_moments,
    fit_student,
    select_class_family,
)
from comparisons.learners.base import Classifier, Regressor, TrainingData, expose_fitted
from comparisons.learners.bayesian import BayesianClassifier, BayesianRegressor
from comparisons.learners.external import as_estimator
from comparisons.learners.interface import Estimator, clone_with_defaults
from comparisons.learners.network_mixin import NetworkMixin
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.fitted import DistilledModel
from comparisons.models.heads import StudentFamily
from comparisons.models.network_config import NetworkConfig
from comparisons.runtime.threads import map_in_threads
from hierarchy import CategoricalDraws, NormalDraws

_BLOCK_ROWS = 512  # that the teacher predicts at a time
_VALIDATION_ROW_COUNT = 512
_DESCRIPTIONS = {
    "teacher": "Any estimator that returns draws, by default the Bayesian network. It is fitted on the same rows, "
    "unless it is wrapped in scikit-learn's `FrozenEstimator`.",
    "family": "`dirichlet`; `mixture`, a `DirichletMixture` with each class's own variance; or `auto`, which is the "
    "mixture if there are four or more classes and one Dirichlet would miss the typical class's sd by over 10%.",
    "inputs": "The number of synthetic rows in the first round, near the training rows and far from them.",
    "steps": "The number of Adam steps in the first round.",
    "rounds": "The most rounds. Each has four times the rows and steps of the last, until the student's epistemic sd "
    "is within 6% of the teacher's.",
}


class _DistilledMixin(NetworkMixin):
    teacher: Any
    inputs: int
    rounds: int
    agreement_ = expose_fitted(
        "agreement", "The distances from the teacher's epistemic sd, on held-out synthetic rows."
    )
    health_ = expose_fitted("diagnostics", "The teacher's ``ConvergenceDiagnostics``, if it has any.")

    _DEFAULT_TEACHER: ClassVar[type]
    _DRAWS: ClassVar[type[CategoricalDraws | NormalDraws]]

    def predict_distribution(self, X: Any, *, return_out_of_range: bool = False) -> Any:
        """The epistemic sd of a row that is ``out_of_range`` may be too small: flag it, or else warn."""
        distribution, is_outside = super().predict_distribution(X, return_out_of_range=True)
        if return_out_of_range:
            return distribution, is_outside
        if is_outside.any():
            message = (
                f"{is_outside.sum()} of {len(is_outside)} rows lie outside the distillation domain: see `out_of_range`."
            )
            warnings.warn(message, OutOfRangeWarning, stacklevel=2)
        return distribution

    def get_reference_network(self) -> NetworkConfig | None:
        return None if self.teacher is None else as_estimator(self.teacher).get_reference_network()

    def _fit_model(self, data: TrainingData) -> DistilledModel:
        teacher, rng = self._fit_teacher(data), make_rng(self.random_state)
        indices, weights = data.rows.find_distinct()
        table = data.table.take(indices, axis=0)

        def sample_rows(count: int) -> EncodedDataset:
            return self._label_rows(teacher, sample_synthetic_inputs(table, weights, self.encoder_, count, rng))

        real_rows = table.take(rng.permutation(len(table))[:_VALIDATION_ROW_COUNT], axis=0)
        validation_sets = [sample_rows(_VALIDATION_ROW_COUNT), self._label_rows(teacher, real_rows)]
        model, inputs = fit_student(
            self._get_network_config(),
            sample_rows,
            validation_sets,
            rng,
            self._build_optimizer_config(),
            family=self._select_family(validation_sets[-1].targets),
            input_count=validate_integer("inputs", self.inputs),
            round_count=validate_integer("rounds", self.rounds),
        )
        self.domain_ = self.domain_.extend(inputs)
        return replace(model, diagnostics=teacher.model_.diagnostics, teacher_architecture=teacher.model_.architecture)

    def _fit_teacher(self, data: TrainingData) -> Estimator:
        if isinstance(self.teacher, FrozenEstimator):
            self.teacher_, teacher = self.teacher, as_estimator(self.teacher)
        else:
            template = self._DEFAULT_TEACHER() if self.teacher is None else self.teacher
            teacher = as_estimator(clone_with_defaults(template, random_state=self.random_state))
            self.teacher_ = teacher.fit(data.table, data.target, data.sample_weight, data.rows.groups).unwrap()
        classes, own_classes = teacher.get_input_spec().classes, self.get_input_spec().classes
        if classes is not None and own_classes is not None and not np.array_equal(classes, own_classes):
            raise InputError(f"The teacher has the classes {classes}, and the rows {own_classes}.")
        return teacher

    def _label_rows(self, teacher: Estimator, table: Table) -> EncodedDataset:
        def compute_block_targets(start: int) -> np.ndarray:
            draws = teacher.predict_with_flags(table[start : start + _BLOCK_ROWS])[0]
            if not isinstance(draws, self._DRAWS) or draws.draws < 2:
                raise InputError(f"The teacher must return {self._DRAWS.__name__} with several draws; got {draws!r}.")
            return self._compute_moments(draws)

        targets = np.concatenate(map_in_threads(compute_block_targets, range(0, len(table), _BLOCK_ROWS)))
        targets = targets.round(10).astype(np.float32)  # so that a change of units cannot change float32's rounding
        return EncodedDataset(self.encoder_.transform(table), targets, np.ones(len(table)))

    @abstractmethod
    def _compute_moments(self, draws: Any) -> np.ndarray: ...

    @abstractmethod
    def _select_family(self, targets: np.ndarray) -> StudentFamily: ...


@define_parameters(**_DESCRIPTIONS)
class DistilledClassifier(_DistilledMixin, Classifier):
    """A network whose Dirichlet, or mixture of them, has the teacher's moments. A concentration may be below 1.

    ``agreement_`` compares the two epistemic sds on synthetic rows that the student did not train on, and
    ``out_of_range`` flags inputs outside the distillation domain. ``teacher_`` is the fitted teacher.
    """

    teacher: Any = None
    hidden: tuple[int, ...] = (48, 48, 48)
    activation: str = "silu"
    network: Any = None
    random_state: RandomState = None
    steps: int = 5000
    batch_size: int = 128
    learning_rate: float = 0.01
    inputs: int = 4096
    rounds: int = 3
    family: Literal["auto", "dirichlet", "mixture"] = "dirichlet"

    _DEFAULT_TEACHER, _DRAWS = BayesianClassifier, CategoricalDraws

    def _compute_moments(self, draws: CategoricalDraws) -> np.ndarray:
        return compute_class_moments(draws)

    def _select_family(self, targets: np.ndarray) -> StudentFamily:
        validate_choice("family", self.family, ("auto", "dirichlet", "mixture"))
        return select_class_family(targets) if self.family == "auto" else self.family


@define_parameters(**_DESCRIPTIONS)
class DistilledRegressor(_DistilledMixin, Regressor):
    """A network whose normal-inverse-gamma has the teacher's E[μ], Var(μ) and E[σ²]. See ``DistilledClassifier``.

    α follows from how much the teacher's σ² varies.
    """

    teacher: Any = None
    hidden: tuple[int, ...] = (48, 48, 48)
    activation: str = "silu"
    network: Any = None
    random_state: RandomState = None
    steps: int = 5000
    batch_size: int = 128
    learning_rate: float = 0.01
    inputs: int = 4096
    rounds: int = 3

    _DEFAULT_TEACHER, _DRAWS = BayesianRegressor, NormalDraws

    def _compute_moments(self, draws: NormalDraws) -> np.ndarray:
        return compute_real_moments(draws, self.target_mean_, self.target_sd_)

    def _select_family(self, targets: np.ndarray) -> StudentFamily:
        return "nig"
