"""Setting the hierarchical prior's scales from the training rows, by marginal likelihood (empirical Bayes).

A Gaussian process gives each input a length scale. Groups of fixed random units, from smooth to sharp, then get one
amplitude each. Sampling these scales as well predicts better on some tables, but its chains do not mix.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from comparisons.data.resampling import get_thinning_slice
from comparisons.data.rows import EncodedDataset
from comparisons.inference.kernel_selection import select_amplitudes, select_kernel
from comparisons.models.bayesian_network import BayesianNetwork
from comparisons.models.forward import pad_rows
from comparisons.models.gaussian_process import MaternKernel
from comparisons.models.likelihoods import Softmax
from comparisons.models.wide_network import FixedUnits, WideLayer, WideNetwork
from comparisons.runtime.threads import single_threaded_blas

_UNIT_COUNT = 128  # in each group
_MAX_BASIS_COUNT, _BASIS_COUNT_STEP = 256, 128
_MIN_SIGNAL_TO_NOISE = 1e-3  # of a basis function, summed over the rows; the rows say nothing of weaker ones
_MAX_PROJECTION_ROWS = 1280
_SHARPNESS = (1, 3, 8)  # the sd of a unit's input over the rows
_MAX_ADDITIVE_SHARPNESS = 12
_MEDIAN_AMPLITUDE = 0.3  # of a group, in sds of the target
_NETWORK_AMPLITUDE, _NETWORK_GAIN = 0.3, 1.5  # relative to the kernel's sd, and to its inverse length scales
_LOG_NOISE_SD, _NETWORK_LOG_NOISE_SD = 0.5, 0.2  # how much the log noise sd varies with the input


def _draw_spectral_units(kernel: MaternKernel, rng: np.random.Generator) -> FixedUnits:
    """Random Fourier features: a Matérn-5/2 kernel's spectrum is a Student-t with 5 degrees of freedom."""
    count = 4 * _UNIT_COUNT
    frequencies = rng.standard_normal((len(kernel.length_scales), count)) / np.sqrt(rng.chisquare(5, count) / 5)
    return FixedUnits("sine", frequencies / kernel.length_scales[:, None], rng.uniform(0, 2 * np.pi, count))


def _draw_unit_groups(kernel: MaternKernel, features: np.ndarray, rng: np.random.Generator) -> list[FixedUnits]:
    """Each unit changes most near some training row, along inputs in proportion to their relevance."""
    relevance = (np.ptp(features, axis=0) > 0) / kernel.length_scales + 1e-12

    def place_units(activation: Any, weights: np.ndarray) -> FixedUnits:
        centers = features[rng.integers(len(features), size=_UNIT_COUNT)]
        sharpness = np.linalg.norm(weights, axis=0)
        return FixedUnits(
            activation, weights, 0.3 * sharpness * rng.standard_normal(_UNIT_COUNT) - np.vecdot(centers, weights.T)
        )

    def draw_directions() -> np.ndarray:
        return rng.standard_normal((len(relevance), _UNIT_COUNT)) * (relevance / np.linalg.norm(relevance))[:, None]

    def draw_single_inputs() -> np.ndarray:
        inputs = rng.choice(len(relevance), _UNIT_COUNT, p=relevance / relevance.sum())
        sharpness = rng.choice([-1, 1], _UNIT_COUNT) * _MAX_ADDITIVE_SHARPNESS ** rng.random(_UNIT_COUNT)
        return (np.arange(len(relevance))[:, None] == inputs) * sharpness

    return [
        _draw_spectral_units(kernel, rng),
        *(place_units(name, sharpness * draw_directions()) for name in ("tanh", "ramp") for sharpness in _SHARPNESS),
        place_units("sine", 2 * draw_directions()),
        *(place_units(name, draw_single_inputs()) for name in ("tanh", "ramp")),
    ]


def _find_basis(values: np.ndarray, min_variance: float) -> tuple[np.ndarray, float]:
    """Return the leading principal directions of the units' ``values``, and the values' total variance."""
    centered = (values - values.mean(axis=0)) / len(values) ** 0.5
    variances, scores = np.linalg.eigh(centered @ centered.T)  # there are fewer rows than units
    count = min(
        _MAX_BASIS_COUNT, _BASIS_COUNT_STEP * max(1, math.ceil(np.sum(variances > min_variance) / _BASIS_COUNT_STEP))
    )
    return np.linalg.qr(pad_rows(scores.T[: -count - 1 : -1] @ centered, count).T)[0], float(variances.sum())


@single_threaded_blas
def resolve_prior(model: BayesianNetwork, rows: EncodedDataset) -> tuple[BayesianNetwork, WideLayer | None]:
    """Under the hierarchical prior, return ``model`` with a ``WideNetwork``, and the layer that gives its inputs.

    Both depend on the rows alone, and on no seed. Any other model is returned as it is.
    """
    if model.prior != "hierarchical":
        return model, None
    rows, likelihood, rng = rows._replace(groups=None).deduplicate(), model.likelihood, np.random.default_rng(0)
    kernel, noise_variance = select_kernel(rows, likelihood)
    sample = rows.features[get_thinning_slice(rows.size, _MAX_PROJECTION_ROWS)]
    groups = _draw_unit_groups(kernel, sample, rng)
    values = [group(sample) for group in groups]
    # Each group's amplitude is its sd over the rows, and starts at the median of its prior.
    medians = np.array([each.var(axis=0).sum() for each in values]).clip(1e-6) ** -0.5 * _MEDIAN_AMPLITUDE
    medians *= 2 if noise_variance is None else 1
    medians[0] = (kernel.variance / len(groups[0].biases)) ** 0.5
    amplitudes, noise_variance = select_amplitudes(rows, likelihood, groups, medians, noise_variance)
    unit_amplitudes = np.repeat(amplitudes, [len(group.biases) for group in groups])
    min_variance = _MIN_SIGNAL_TO_NOISE * (noise_variance or 4) / rows.weights.sum()
    directions, variance = _find_basis(np.hstack(values) * unit_amplitudes, min_variance)
    input_scales = _NETWORK_GAIN * len(kernel.length_scales) ** 0.5 / kernel.length_scales
    layer = WideLayer(input_scales, groups, (unit_amplitudes[:, None] * directions).astype(np.float32))

    output_count = likelihood.output_count
    offsets, network_scales, basis_scales = np.zeros((3, output_count), np.float32)
    if isinstance(likelihood, Softmax):
        log_counts = np.log(np.bincount(rows.targets, rows.weights, output_count) + 1)
        offsets += log_counts - log_counts.mean()
        basis_scales += 0.5**0.5 if output_count == 2 else 1  # two logits share the variance of their difference
        network_scales += basis_scales * _NETWORK_AMPLITUDE * kernel.variance**0.5
    else:
        network_scales[:2], basis_scales[0] = (_NETWORK_AMPLITUDE * kernel.variance**0.5, _NETWORK_LOG_NOISE_SD), 1
        offsets[1] = math.log(noise_variance or 1) / 2 if isinstance(model.noise, str) else 0
        basis_scales[1] = _LOG_NOISE_SD / max(variance, 1e-4) ** 0.5 if model.noise == "input" else 0
    network = WideNetwork(model.network, offsets, network_scales, basis_scales, directions.shape[1])
    return replace(model, network=network), layer
