"""The claims ``matches_reference`` and ``stable_to_penalty``."""

import numpy as np
import pandas as pd
import pytest

from comparisons import distances
from comparisons.data.structure import RowStructure
from comparisons.evaluation.agreement import EpistemicSummary, compute_half_sample_scales
from comparisons.evaluation.matching import Reference, evaluate_match
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.sensitivity import evaluate_penalty_stability
from hierarchy import CategoricalDraws, DirichletCategorical, NormalDraws, NormalInverseGamma


def evaluate_against_draws(distribution, draws):
    scale, reference_scale = (EpistemicSummary.from_distribution(each).scale for each in (distribution, draws))
    reference = Reference("", reference_scale, compute_half_sample_scales(draws))
    return evaluate_match([scale], reference, SamplingDesign.from_structure(len(draws), RowStructure()))


def draw_probabilities(rng, concentration, draw_count):
    return CategoricalDraws([rng.dirichlet(row, draw_count) for row in concentration])


def test_match_that_probability_alone_explains_is_contradicted(rng):
    mean, strength = rng.dirichlet([0.4, 0.4], 600).clip(0.002, 0.998), rng.lognormal(6, 0.6, (600, 1))
    draws, constant = draw_probabilities(rng, mean * strength, 400), DirichletCategorical(mean * np.exp(6))
    agreement = distances(constant, draws)
    assert agreement["factor"] < 1.3 < 1 + agreement["rank_correlation"] / 2
    assert agreement["concentration_rank_correlation"] == 0
    assert evaluate_against_draws(constant, draws).verdict == "contradicted"
    assert evaluate_against_draws(DirichletCategorical(mean * strength), draws).verdict == "supported"


@pytest.mark.parametrize("draw_count", [16, 48, 400])
def test_constant_strength_is_not_contradicted_where_reference_has_one(rng, draw_count):
    concentration = 200 * rng.dirichlet([3, 3], 600)
    draws = draw_probabilities(rng, concentration, draw_count)
    assert evaluate_against_draws(DirichletCategorical(concentration), draws).verdict == "supported"


def test_interval_includes_sampling_error_of_reference(rng):
    """One parameter moves every row's draws together, so more test rows cannot average the error away."""
    sd, verdicts = rng.lognormal(size=500), []
    for _ in range(100):
        draws = NormalDraws(sd[:, None] * rng.normal(size=24), 1)
        verdicts.append(evaluate_against_draws(NormalInverseGamma(0, 1 / (1.45 * sd) ** 2, 2, 1), draws))
    table = pd.DataFrame(verdicts)
    assert (table["estimate"] > 1.5).mean() > 0.3
    assert (table["verdict"] == "contradicted").mean() <= 0.05


def test_reference_with_few_draws_is_inconclusive(rng):
    verdict = evaluate_against_draws(
        NormalInverseGamma(np.zeros(100), 1e-4, 2, 1), NormalDraws(rng.normal(size=(100, 4)), 1)
    )
    assert (verdict.verdict, verdict.note) == ("inconclusive", "The reference needs at least 8 draws.")


def test_seed_noise_is_not_an_effect_of_penalty_weight(rng):
    tables = (pd.DataFrame(0.5 * rng.normal(size=(4, 8)), [0.001, 0.01, 0.1, 1]) for _ in range(100))
    assert [evaluate_penalty_stability(table).verdict for table in tables].count("contradicted") <= 5


def test_rows_are_ranked_within_folds(rng):
    """Both methods' sds double in the second fold, but they order each fold's rows independently."""
    reference_sd, sd = np.exp(0.2 * rng.normal(size=(2, 1000))) * np.repeat([1, 2], 500)
    draws = NormalDraws(reference_sd[:, None] * rng.normal(size=(1000, 400)), 1)
    scale = EpistemicSummary.from_distribution(draws).scale
    design, fits = SamplingDesign.from_structure(1000, RowStructure()), [scale._replace(sd=sd)]
    verdicts = [
        evaluate_match(fits, Reference("", scale, compute_half_sample_scales(draws), starts), design).verdict
        for starts in ([], [500])
    ]
    assert verdicts == ["supported", "contradicted"]
