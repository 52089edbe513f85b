"""Distances between two distributions over p or μ. Like is compared with like, row by row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import hadamard

from comparisons.errors import InputError
from hierarchy import ClassDistribution, DirichletCategorical, Distribution
from hierarchy.epistemic_sd import average_classes, compute_epistemic_sd, compute_rank_correlation, compute_sd_distances

LEVELS = (np.arange(20) + 0.5) / 20
"""Quantile levels. The outermost two bound a 95% interval."""

DRAW_BATCH_COUNT = 8

_MAX_MONITORED_CLASSES = 8
_LOG_DECIMALS = 5  # coarser than float32's rounding, which must not order rows of equal concentration


def select_monitored_classes(class_count: int) -> np.ndarray:
    if class_count == 2:
        return np.array([1])
    return np.unique(np.linspace(0, class_count - 1, _MAX_MONITORED_CLASSES).astype(int))


class EpistemicScale(NamedTuple):
    """Each row's epistemic sd, and the sd by which it is divided before rows are ranked.

    Var(p) = p(1 − p)/(S + 1) follows p whatever the concentration S is, so for classes ``outcome_sd`` is √(p(1 − p)),
    and ranking by the quotient is ranking by the implied concentration. For regression it is 1.
    """

    sd: np.ndarray
    outcome_sd: np.ndarray

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> EpistemicScale:
        sd = compute_epistemic_sd(distribution)
        is_classification = isinstance(distribution, ClassDistribution)
        return cls(sd, np.sqrt(average_classes(distribution.total_variance)) if is_classification else np.ones(len(sd)))

    @property
    def log_relative_sd(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.nan_to_num(np.log(self.sd / self.outcome_sd), nan=-100, posinf=100, neginf=-100)
        centered = values - np.median(values)
        return centered.round(_LOG_DECIMALS)


class EpistemicSummary(NamedTuple):
    """Each row's distribution of μ, or of the monitored classes' probabilities."""

    sd: np.ndarray  # (rows,)
    outcome_sd: np.ndarray  # (rows,)
    quantiles: np.ndarray  # (rows, monitored, levels)

    @classmethod
    def from_distribution(cls, distribution: Distribution) -> EpistemicSummary:
        return cls(
            *EpistemicScale.from_distribution(distribution), np.moveaxis(_compute_quantiles(distribution), 0, -1)
        )

    @classmethod
    def concatenate(cls, parts: Sequence[EpistemicSummary]) -> EpistemicSummary:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def scale(self) -> EpistemicScale:
        return EpistemicScale(self.sd, self.outcome_sd)

    def compute_coverage(self, values: np.ndarray) -> float:
        """Return the fraction of ``values``, shaped (rows, monitored, any), inside the 95% interval."""
        return float(np.mean((self.quantiles[..., :1] <= values) & (values <= self.quantiles[..., -1:])))


def _compute_quantiles(distribution: Any) -> np.ndarray:
    """Return quantiles shaped (levels, rows, monitored)."""
    if isinstance(distribution, ClassDistribution):
        return distribution.epistemic_quantile(LEVELS, select_monitored_classes(distribution.classes))
    return distribution.epistemic_quantile(LEVELS)[..., None]


def split_draws(distribution: Distribution) -> list[Distribution]:
    """Return two independent references, each from half the chains or refits. Their distance is the noise floor."""
    if (draws := distribution.epistemic_draws) is None or (count := draws.shape[1]) < 2:
        return []
    return [distribution.select_draws(half) for half in (slice((count + 1) // 2), slice((count + 1) // 2, None))]


def compute_half_sample_scales(distribution: Distribution) -> list[EpistemicScale]:
    """Return the scale under balanced halves of the draws, or none if there are under ``DRAW_BATCH_COUNT`` draws.

    A statistic of a half differs from that of all the draws by about the latter's own sampling error. Halves are made
    of contiguous batches, so that autocorrelation within a chain counts.
    """
    if (draws := distribution.epistemic_draws) is None or (count := draws.shape[1]) < DRAW_BATCH_COUNT:
        return []
    is_regression, draws = not isinstance(distribution, ClassDistribution), np.asarray(draws, float)
    masks = hadamard(DRAW_BATCH_COUNT)[1:, np.arange(count) * DRAW_BATCH_COUNT // count] > 0
    sizes = masks.sum(axis=1, keepdims=True)
    mean = draws.mean(axis=1, keepdims=True)
    shifts, squares = (masks / sizes @ (draws - mean) ** power for power in (1, 2))
    bessel_ratio = sizes / (sizes - 1) * (count - 1) / count
    sds = np.sqrt((bessel_ratio * (squares - shifts**2)).clip(0).mean(axis=-1))
    means = (mean + shifts).clip(0, 1)
    outcome_sds = np.ones_like(sds) if is_regression else np.sqrt((means * (1 - means)).mean(axis=-1))
    return list(map(EpistemicScale, sds.T, outcome_sds.T, strict=True))


def compute_chain_scales(distribution: Distribution, chain_count: int) -> list[list[EpistemicScale]]:
    """Return, for each chain, its own scale followed by those of its half-samples."""
    if (draws := distribution.epistemic_draws) is None:
        return []
    length = draws.shape[1] // chain_count
    chains = (distribution.select_draws(slice(index * length, (index + 1) * length)) for index in range(chain_count))
    return [[EpistemicScale.from_distribution(chain), *compute_half_sample_scales(chain)] for chain in chains]


def compute_summary_distances(summary: EpistemicSummary, reference: EpistemicSummary) -> dict[str, float]:
    distances = compute_sd_distances(summary.sd, reference.sd)
    if (reference.outcome_sd != 1).any():
        correlation = compute_rank_correlation(summary.scale.log_relative_sd, reference.scale.log_relative_sd)
        distances["concentration_rank_correlation"] = correlation
    return distances | {
        "wasserstein": float(abs(summary.quantiles - reference.quantiles).mean()),
        "coverage": summary.compute_coverage(reference.quantiles),
    }


def build_constant_strength_baseline(mean: np.ndarray, reference: EpistemicSummary) -> EpistemicSummary:
    """Return Dirichlets with the probabilities ``mean`` and one strength, the reference's median for these rows."""
    with np.errstate(divide="ignore", invalid="ignore"):
        strengths = np.nan_to_num((reference.outcome_sd / reference.sd) ** 2 - 1, nan=np.inf)
    strength = np.median(strengths.clip(1e-3, 1e12))
    return EpistemicSummary.from_distribution(DirichletCategorical(strength * np.maximum(mean, 1e-100)))


def distances(distribution: Distribution, reference: Distribution) -> dict[str, float]:
    """Compare two batches of distributions of any kinds, on the same rows.

    ``sd_ratio`` is the median ratio of the epistemic sds, and ``factor`` the median of that ratio or its
    inverse, whichever is larger. ``rank_correlation`` is Spearman's, between the sds. For classes, the sds follow
    p(1 − p), so ``concentration_rank_correlation`` is Spearman's between the implied concentrations,
    p(1 − p)/Var(p) − 1. ``wasserstein`` is the mean Wasserstein-1 distance, taken on 20 quantiles, in the units of μ
    or p. ``coverage`` is the fraction of the reference inside the first one's 95% interval, which is 0.95 for a match.

    >>> from hierarchy import NormalInverseGamma
    >>> actual = distances(NormalInverseGamma([0, 0], [1, 4], 3, 2), NormalInverseGamma([0, 0], [4, 16], 3, 2))
    >>> round(actual["sd_ratio"], 6), round(actual["rank_correlation"], 6)
    (2.0, 1.0)
    """
    if (shape := np.shape(distribution.mean)) != np.shape(reference.mean):
        raise InputError(f"Both need the same rows and classes; got means of {shape} and {np.shape(reference.mean)}.")
    return compute_summary_distances(*map(EpistemicSummary.from_distribution, (distribution, reference)))
