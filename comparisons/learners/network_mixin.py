"""What the estimators with a network share. Each lists its own parameters, which these methods read."""

from dataclasses import fields
from typing import Any

from comparisons.data.rows import EncodedDataset
from comparisons.errors import get_choice, validate_choice, validate_integer, validate_positive
from comparisons.inference.dependence import estimate_variance_inflation
from comparisons.inference.training import OptimizerConfig
from comparisons.learners.base import Learner
from comparisons.learners.parameters import RandomState
from comparisons.models.bayesian_network import NOISES, PRIORS, BayesianNetwork
from comparisons.models.likelihoods import NOISE_MODELS, Likelihood, Softmax
from comparisons.models.network_config import NetworkConfig
from comparisons.models.networks import Architecture


class NetworkMixin(Learner):
    hidden: tuple[int, ...]
    activation: str
    network: Any
    random_state: RandomState

    def get_reference_network(self) -> NetworkConfig | None:
        return self._get_network_config()

    def _get_network_config(self) -> NetworkConfig:
        return NetworkConfig(self.hidden, self.activation, self.network)

    def _build_optimizer_config(self) -> OptimizerConfig:
        """A parameter that the estimator lacks, such as a classifier's ``mean_warmup``, is off."""
        names = {field.name for field in fields(OptimizerConfig)}
        return OptimizerConfig(**{name: value for name, value in self.get_params(deep=False).items() if name in names})

    def _build_likelihood_network(self, input_count: int, noise: str | float) -> tuple[Architecture, Likelihood]:
        """Return the network, and the ``likelihood`` that reads its outputs. A known ``noise`` sd needs no floor."""
        likelihood = self.likelihood_
        if not isinstance(likelihood, Softmax):
            noise_model = get_choice(
                "likelihood", self.get_params(deep=False).get("likelihood", "gaussian"), NOISE_MODELS
            )
            self.likelihood_ = likelihood = noise_model(likelihood.floor if isinstance(noise, str) else None)
        constant_count = likelihood.constant_output_count + (noise != "input")
        network = self._get_network_config().build(
            input_count, likelihood.output_count, constant_output_count=constant_count
        )
        return network, likelihood

    def _build_bayesian_network(self, input_count: int, prior: str, scale: object) -> BayesianNetwork:
        validate_choice("prior", prior, PRIORS)
        if isinstance(noise := self.get_params(deep=False).get("noise", "input"), str):
            validate_choice("noise", noise, NOISES)
        else:
            noise = validate_positive("noise", noise) / self.target_sd_
        network, likelihood = self._build_likelihood_network(input_count, noise)
        return BayesianNetwork(network, likelihood, validate_positive("prior_scale", scale), prior, noise)


def discount_dependent_rows(rows: EncodedDataset, block_length: int | None) -> tuple[EncodedDataset, float]:
    """Return the rows with their weights divided by the variance inflation, and that factor."""
    inflation = estimate_variance_inflation(
        rows, None if block_length is None else validate_integer("block_length", block_length)
    )
    return rows._replace(weights=rows.weights / inflation), inflation
