"""Evidential networks: one forward pass gives a Dirichlet, a normal-inverse-gamma, or a user's family."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax.tree_util import Partial

from comparisons.data.rows import EncodedDataset
from comparisons.errors import InputError, get_choice, validate_positive
from comparisons.inference.evidential import EvidentialVariant, Objective, fit_evidential
from comparisons.inference.training import OptimizerConfig
from comparisons.learners import objectives
from comparisons.learners.base import Classifier, Regressor, TrainingData, expose_fitted
from comparisons.learners.interface import Variant
from comparisons.learners.network_mixin import NetworkMixin
from comparisons.learners.objectives import Term
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.models.fitted import EvidentialModel
from comparisons.models.heads import LINKS, NIG_OUTPUT_COUNT, Link, build_dirichlet, build_nig
from hierarchy import ClassDistribution, Distribution, RealDistribution


def _resolve_function(name: str, value: Any, named: Mapping[str, Any]) -> Partial:
    """A user's function is wrapped anew, so that each fit compiles it with the values that its globals have then."""
    if not callable(value):
        return Partial(get_choice(name, value, named))
    return Partial(value if value in named.values() else partial(value))


class _EvidentialMixin(NetworkMixin):
    loss: str | Term
    penalty: str | Term | None
    penalty_weight: float
    anneal_epochs: float
    link: str | Link
    family: type[Distribution] | None
    steps_ = expose_fitted("step_count", "The number of steps that were taken.")

    PRESETS: ClassVar[dict[str, dict[str, Any]]]
    _FAMILY_BASE: ClassVar[type]

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> Self:
        """Return an estimator with a paper's objective, on this library's network."""
        return cls(**get_choice("preset", name, cls.PRESETS) | overrides)

    @property
    def objective(self) -> Objective:
        """The loss as a function of raw outputs and targets, for a training loop of your own."""
        return Objective(
            *(self._build_terms() if self.family is None else self._build_family_terms(self.family)),
            validate_positive("penalty_weight", self.penalty_weight, or_zero=True),
            validate_positive("anneal_epochs", self.anneal_epochs, or_zero=True),
        )

    def fit_variants(self, X: Any, y: Any, variants: Sequence[Variant], groups: Any = None) -> list[Self]:
        """Train variants of ``penalty_weight`` and ``random_state`` together, under one encoding of all the rows."""
        shared = copy(self)
        rows = shared._fit_encoding(X, y, None, groups).rows
        copies = [copy(shared).set_params(**parameters) for parameters, _ in variants]
        with jax.enable_x64(False):
            models = shared._fit_together(copies, [rows.take(indices) for _, indices in variants])
        for estimator, model in zip(copies, models, strict=True):
            estimator.model_ = model
        return copies

    def get_penalty_weight(self) -> float | None:
        return None if self.objective.penalty is None else self.penalty_weight

    def _fit_model(self, data: TrainingData) -> EvidentialModel:
        return self._fit_together([self], [data.rows])[0]

    def _fit_together(self, estimators: Sequence[Self], datasets: list[EncodedDataset]) -> list[EvidentialModel]:
        objective = self.objective
        network = self._get_network_config().build(datasets[0].features.shape[1], self._count_outputs())
        variants = [
            EvidentialVariant(rows, each.objective.weight, make_rng(each.random_state))
            for each, rows in zip(estimators, datasets, strict=True)
        ]
        return fit_evidential(network, objective, variants, self._build_optimizer_config())

    def _build_family_terms(self, family: type[Distribution]) -> tuple[Partial, Partial, Partial | None]:
        if not (isinstance(family, type) and issubclass(family, self._FAMILY_BASE)):
            raise InputError(f"`family` must be a subclass of {self._FAMILY_BASE.__name__}; got {family!r}.")
        penalty = None
        if self.penalty not in (None, "auto"):
            penalty = _resolve_function("penalty", self.penalty, objectives.GENERAL_PENALTIES)
        return Partial(family.from_outputs), _resolve_function("loss", self.loss, objectives.GENERAL_LOSSES), penalty

    @abstractmethod
    def _build_terms(self) -> tuple[Partial, Partial, Partial | None]:
        """Return the head, the fit term and the penalty of the built-in family."""

    @abstractmethod
    def _count_outputs(self) -> int: ...


@define_parameters(
    penalty="A name, a function like `loss`, or None. `auto` is `masked_kl`, or None for your own `family`.",
    base_concentration="The concentration is `link(output) + base_concentration`.",
)
class EvidentialClassifier(_EvidentialMixin, Classifier):
    """A network whose outputs are evidence for each class. ``predict_distribution`` gives a Dirichlet.

    The defaults are Sensoy's type-II likelihood with a light, annealed masked KL, because they leave the probabilities
    unbiased. ``preset("sensoy")`` has that paper's own choice, the expected squared error with a KL of weight 1, which
    predicts a 2% event at nearly 6%.
    """

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 3e-3
    early_stopping: str = "random"
    loss: str | Term = "inner"
    penalty: str | Term | None = "auto"
    penalty_weight: float = 0.01
    anneal_epochs: float = 10
    link: str | Link = "exp"
    base_concentration: float = 1.0
    family: type[Distribution] | None = None

    _FAMILY_BASE = ClassDistribution
    PRESETS: ClassVar = {
        name: {"loss": loss, "penalty": penalty, "penalty_weight": weight, "anneal_epochs": anneal}
        | {"link": link, "base_concentration": base}
        for name, loss, penalty, weight, anneal, link, base in [
            ("sensoy", "squared_error", "masked_kl", 1.0, 10, "softplus", 1.0),
            ("r_edl", "squared_error_of_mean", "masked_kl", 1.0, 10, "softplus", 0.1),
            ("re_edl", "squared_error_of_mean", None, 0.0, 0, "softplus", 0.8),
            ("i_edl", "fisher", "masked_kl", 1.0, 10, "softplus", 1.0),
            ("juergens", "cross_entropy", "entropy", 0.01, 0, "exp", 0.0),
        ]
    }

    def _build_terms(self) -> tuple[Partial, Partial, Partial | None]:
        base, penalty = validate_positive("base_concentration", self.base_concentration, or_zero=True), None
        if self.penalty is not None:
            name = "masked_kl" if self.penalty == "auto" else self.penalty
            penalty = _resolve_function("penalty", name, objectives.DIRICHLET_PENALTIES)
            if penalty.func in (objectives.masked_kl, objectives.unmasked_kl):
                penalty = Partial(penalty.func, base=validate_positive("base_concentration", base))
        head = Partial(build_dirichlet, _resolve_function("link", self.link, LINKS), base)
        return head, _resolve_function("loss", self.loss, objectives.DIRICHLET_LOSSES), penalty

    def _count_outputs(self) -> int:
        if self.family is None:
            return len(self.classes_)
        count = self.family.count_outputs(len(self.classes_))
        if (shape := np.shape(self.family.from_outputs(np.zeros((1, count))).mean)) != (1, len(self.classes_)):
            raise InputError(
                f"The target has {len(self.classes_)} classes, but for one row `family` has a mean of shape {shape}."
            )
        return count


@define_parameters(penalty="A name, a function like `loss`, or None. `auto` is `amini`, or None for your own `family`.")
class EvidentialRegressor(_EvidentialMixin, Regressor):
    """A network whose outputs are (γ, ν, α, β). ``predict_distribution`` gives a normal-inverse-gamma.

    The default objective is Amini's, on the standardised target, so that the target's units change nothing.
    The presets, and your own loss or family, do without ``mean_warmup``. ``preset("amini")`` also has that paper's
    fixed 5,000 steps in place of early stopping.
    """

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    steps: int = 10_000
    batch_size: int = 128
    learning_rate: float = 0.01
    early_stopping: str = "random"
    mean_warmup: float = 30.0
    loss: str | Term = "inner"
    penalty: str | Term | None = "auto"
    penalty_weight: float = 0.01
    anneal_epochs: float = 0
    link: str | Link = "softplus"
    family: type[Distribution] | None = None

    _FAMILY_BASE = RealDistribution
    PRESETS: ClassVar = {
        "amini": {"penalty": "amini", "steps": 5000, "learning_rate": 5e-3, "early_stopping": "off", "mean_warmup": 0},
        "meinert": {"penalty": "meinert_squared", "mean_warmup": 0},
        "juergens": {"loss": "outer", "penalty": "entropy", "mean_warmup": 0},
    }

    def _build_optimizer_config(self) -> OptimizerConfig:
        config = super()._build_optimizer_config()
        return replace(config, mean_warmup=0) if callable(self.loss) or self.family is not None else config

    def _build_terms(self) -> tuple[Partial, Partial, Partial | None]:
        name = "amini" if self.penalty == "auto" else self.penalty
        return (
            Partial(build_nig, _resolve_function("link", self.link, LINKS)),
            _resolve_function("loss", self.loss, objectives.NIG_LOSSES),
            None if name is None else _resolve_function("penalty", name, objectives.NIG_PENALTIES),
        )

    def _count_outputs(self) -> int:
        return NIG_OUTPUT_COUNT if self.family is None else self.family.count_outputs(None)
