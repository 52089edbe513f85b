"""For one test row: each method's distribution of p or μ, and the parameter draws behind the posterior's."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import iqr, rankdata, zscore

from comparisons.data.resampling import get_thinning_slice
from comparisons.data.times import format_time
from comparisons.models.networks import Parameters
from comparisons.models.posteriors import Posterior
from comparisons.studies.tables import TableBuilder
from hierarchy import ClassDistribution, Distribution

_TAIL_PROBABILITY = 0.0025
_DENSITY_BIN_COUNT, _MAX_HISTOGRAM_BIN_COUNT = 200, 30
_PARAMETER_COUNT, _PLOTTED_DRAW_COUNT, _PRIOR_DRAW_COUNT = 8, 100, 256


def build_row_tables(
    distributions: dict[str, Distribution],
    reference_name: str,
    posterior: tuple[str, Posterior] | None,
    row_label: Hashable,
    target_name: Hashable,
    classes: np.ndarray | None,
) -> dict[str, pd.DataFrame]:
    """Each distribution has one row. The class is the second of two, or else the reference's likeliest."""
    index, quantity = 0, f"mean of {str(target_name)!r}"
    if classes is not None:
        index = 1 if len(classes) == 2 else int(distributions[reference_name].mean.argmax())
        quantity = f"probability of class {classes.tolist()[index]!r}"
    tables, labels = TableBuilder(), {"row": format_time(row_label), "quantity": quantity}
    for name, distribution in distributions.items():
        if bins := _compute_bins(distribution, index):
            tables.add("row_density", name, labels | bins)
    if posterior:
        name, model = posterior
        predictions = np.asarray(distributions[name].epistemic_draws)[0, :, index]
        for rows in _select_parameter_draws(model, predictions):
            tables.add("weight_draws", name, labels | rows)
    return tables.build_parts()


def _compute_bins(distribution: Any, class_index: int) -> dict[str, Any]:
    """Return the mean density in each bin, or nothing for a point mass."""
    selection = [[class_index]] if isinstance(distribution, ClassDistribution) else []
    low, high = np.ravel(distribution.epistemic_quantile([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY], *selection))
    draws, bin_count = distribution.epistemic_draws, _DENSITY_BIN_COUNT
    if draws is not None:
        bin_count = min(_MAX_HISTOGRAM_BIN_COUNT, round(1.5 * draws.shape[1] ** 0.5))
    edges = np.linspace(low, high, bin_count + 1) if np.isfinite([low, high]).all() else np.zeros(2)
    if not (np.diff(edges) > 0).all():
        return {}
    cdf = np.ravel(distribution.epistemic_cdf([np.nextafter(low, 0 if selection else -np.inf), *edges[1:]], *selection))
    kind = "density" if draws is None else "draws"
    return {"kind": kind, "low": edges[:-1], "high": edges[1:], "density": np.diff(cdf) / np.diff(edges)}


def _flatten_parameters(parameters: Parameters, names: list[str]) -> np.ndarray:
    return np.hstack([np.reshape(parameters[name], (len(parameters[name]), -1)) for name in names])


def _select_parameter_draws(posterior: Posterior, predictions: np.ndarray) -> list[dict[str, Any]]:
    """Return the parameters that correlate most with ``predictions``, in prior sds from the prior's center."""
    if not (prior := posterior.sample_prior(_PRIOR_DRAW_COUNT)) or not np.ptp(predictions):
        return []
    names = list(posterior.parameters)
    values, prior_values = _flatten_parameters(posterior.parameters, names), _flatten_parameters(prior, names)
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    correlations = abs(zscore(rankdata(predictions)) @ zscore(values[:, varying].astype(float)))
    labels = [
        f"{name}{list(index) if index else ''}"
        for name in names
        for index in np.ndindex(posterior.parameters[name].shape[1:])
    ]
    draws = get_thinning_slice(len(predictions), _PLOTTED_DRAW_COUNT)
    return [
        {
            "parameter": labels[index],
            "value": (values[draws, index] - np.median(prior_values[:, index]))
            / iqr(prior_values[:, index], scale="normal"),
            "prediction": predictions[draws],
        }
        for index in varying[np.argsort(-correlations)[:_PARAMETER_COUNT]]
    ]
