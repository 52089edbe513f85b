"""A fitted posterior as ArviZ data."""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
from xarray import DataTree

from comparisons.data.encoding import Table
from comparisons.data.rows import EncodedDataset
from comparisons.models.diagnostics import ConvergenceDiagnostics
from comparisons.models.posteriors import Posterior

_PRIOR_DRAW_COUNT = 256


class PosteriorExport:
    """A network's weights act on standardised inputs. Predictions and targets are in the user's units."""

    def __init__(self, posterior: Posterior, diagnostics: ConvergenceDiagnostics, classes: np.ndarray | None) -> None:
        self._posterior, self._diagnostics, self._classes = posterior, diagnostics, classes
        self._groups = {"posterior": self._split_chains(posterior.parameters)}
        self._dimensions = posterior.parameter_dimensions | {"target": ["training_row"]}
        self._coordinates: dict[str, Any] = {} if classes is None else {"class": np.asarray(classes, str)}

    def add_predictions(self, draws: Any, table: Table) -> None:
        """A latent site that has a prediction's name, such as a constant ``noise_sd``, is kept as it is."""
        is_regression = self._classes is None
        predictions = (
            {"mean": draws.mu, "noise_sd": draws.variance**0.5} if is_regression else {"probability": draws.probs}
        )
        for name, values in predictions.items():
            if name not in self._posterior.parameters:
                self._groups["posterior"] |= self._split_chains({name: values.swapaxes(0, 1)})
                self._dimensions[name] = ["row"] if is_regression else ["row", "class"]
        if isinstance(table, pd.DataFrame) and table.index.dtype.kind in "iu":
            self._coordinates["row"] = table.index.to_numpy()

    def add_checks(self, rows: EncodedDataset, shift: float, scale: float) -> None:
        def restore_units(targets: np.ndarray) -> dict[str, np.ndarray]:
            return {"target": shift + scale * targets.astype(np.float64 if self._classes is None else np.int64)}

        prior = self._posterior.sample_prior(_PRIOR_DRAW_COUNT)
        checks = self._posterior.simulate_checks(rows, prior)
        self._groups |= {
            "observed_data": restore_units(rows.targets),
            "posterior_predictive": self._split_chains(restore_units(checks.posterior_predictive)),
        }
        if checks.log_likelihood.ndim == 2:  # a joint density of all the rows has no value for each
            log_likelihood = rows.weights * (checks.log_likelihood.astype(np.float64) - np.log(scale))
            self._groups["log_likelihood"] = self._split_chains({"target": log_likelihood})
        if prior:
            self._groups["prior"] = self._split_chains(prior, 1)
            self._groups["prior_predictive"] = self._split_chains(restore_units(checks.prior_predictive), 1)

    def build(self, sampler: str) -> DataTree:
        data, problem = (
            az.from_dict(self._groups, coords=self._coordinates, dims=self._dimensions),
            self._diagnostics.problem,
        )
        data["posterior"].attrs |= {
            "inference_library": "edlcheck",
            "sampler": sampler,
            "status": f"unreliable: {problem}" if problem else "reliable",
            "note": "A network's weights are not identified, so their R-hat means nothing. Diagnose the predictions.",
        }
        return data

    def _split_chains(self, values: dict[str, np.ndarray], chain_count: int | None = None) -> dict[str, np.ndarray]:
        """netCDF allows no slash in a name."""
        chain_count = chain_count or self._diagnostics.chains
        return {
            name.replace("/", "."): draws.reshape(chain_count, -1, *draws.shape[1:]) for name, draws in values.items()
        }
