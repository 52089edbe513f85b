"""Bayesian networks: uncertainty over the weights, sampled by MCMC."""

from typing import Any

from comparisons.data.rows import EncodedDataset
from comparisons.inference.hierarchical_prior import resolve_prior
from comparisons.inference.mcmc.run import SamplingConfig
from comparisons.inference.posterior import sample_posterior, tune_prior_scale
from comparisons.learners.base import Classifier, Regressor, expose_fitted
from comparisons.learners.network_mixin import NetworkMixin
from comparisons.learners.parameters import RandomState, define_parameters, make_rng
from comparisons.learners.posterior_mixin import PosteriorMixin
from comparisons.models.posteriors import NetworkPosterior

_PRIOR_SCALE = (
    "The factor on the prior's sds. `auto`, which `compare` uses, widens them while the marginal likelihood rises "
    "and the chains mix. The `hierarchical` prior has chosen its own, so there `auto` is 1."
)


class _BayesianMixin(PosteriorMixin, NetworkMixin):
    prior: str
    prior_scale: float | str
    sampler: str
    prior_scale_ = expose_fitted("model.scale", "The factor on the prior's sds that was sampled.")
    prior_is_tight_ = expose_fitted("prior_is_tight", "Whether the rows clearly favour a wider prior.")

    def _sample(self, rows: EncodedDataset, config: SamplingConfig) -> NetworkPosterior:
        is_tuned = self.prior_scale == "auto"
        model = self._build_bayesian_network(rows.features.shape[1], self.prior, 1.0 if is_tuned else self.prior_scale)
        model, wide_layer = resolve_prior(model, rows)
        arguments = model, rows, make_rng(self.random_state), config, self.sampler
        if is_tuned and wide_layer is None:
            return tune_prior_scale(*arguments)
        return sample_posterior(*arguments, wide_layer).posterior

    def _get_sampler_name(self) -> str:
        return self.sampler


@define_parameters(prior_scale=_PRIOR_SCALE)
class BayesianClassifier(_BayesianMixin, Classifier):
    """A Bayesian network with one logit for each class. ``predict_distribution`` gives ``CategoricalDraws``.

    ``health_`` says whether the chains mixed. ``prior_scale_`` is the scale that was sampled, ``prior_is_tight_``
    whether the rows favour a wider one, and ``variance_inflation_`` how many dependent rows were counted as one.
    """

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    sampler: str = "langevin"
    chains: int = 4
    target_ess: float = 400
    max_steps: int | None = None
    progress: bool = True


@define_parameters(prior_scale=_PRIOR_SCALE)
class BayesianRegressor(_BayesianMixin, Regressor):
    """A Bayesian network for a numeric target. ``predict_distribution`` gives ``NormalDraws`` or ``StudentDraws``.

    The fitted attributes are those of ``BayesianClassifier``.
    """

    hidden: tuple[int, ...] = (50,)
    activation: str = "tanh"
    network: Any = None
    random_state: RandomState = None
    prior: str = "fan_in"
    prior_scale: float | str = 1.0
    block_length: int | None = None
    sampler: str = "langevin"
    chains: int = 4
    target_ess: float = 400
    max_steps: int | None = None
    progress: bool = True
    noise: str | float = "input"
    likelihood: str = "gaussian"

    def _get_target_scale(self) -> tuple[float, float]:
        return self.target_mean_, self.target_sd_
