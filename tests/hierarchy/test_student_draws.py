"""A mixture of Student-t distributions, against SciPy and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hierarchy import StudentDraws


@pytest.fixture(params=[(1, 0), (5, 0.1), (300, 0.5), (40, 30)], ids=["single", "narrow", "many", "separated"])
def mixture(request, rng):
    count, spread = request.param
    mu, sd, degrees = spread * rng.normal(size=count), rng.lognormal(0, 0.3, count), 2.2 + rng.lognormal(1, 1, count)
    return StudentDraws(mu, sd**2, degrees), stats.t(degrees, mu, sd * np.sqrt((degrees - 2) / degrees))


def test_density_cdf_and_variance_match_scipy(mixture):
    draws, components = mixture
    y = np.array([-1e4, -2, 0.3, 50])
    assert_allclose(draws.predictive_log_density(y), np.log(components.pdf(y[:, None]).mean(axis=1)))
    assert_allclose(draws.predictive_cdf(y), components.cdf(y[:, None]).mean(axis=1))
    assert_allclose(draws.total_variance, components.var().mean() + components.mean().var())


def test_quantile_inverts_cdf(mixture):
    draws, components = mixture
    levels = np.array([1e-9, 0.025, 0.5, 0.8, 0.999])
    assert_allclose(components.cdf(draws.predictive_quantile(levels)[:, None]).mean(axis=1), levels, rtol=1e-6)
    assert draws.predictive_quantile([0, 1]).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("y", [0.2, -7.0])
def test_crps_matches_quadrature(mixture, y):
    draws, components = mixture
    offsets = np.sinh(np.linspace(0, 12, 6001))
    below, above = components.cdf(y - offsets[:, None]).mean(axis=1), components.sf(y + offsets[:, None]).mean(axis=1)
    assert draws.crps(y) == pytest.approx(integrate.simpson(below**2 + above**2, x=offsets), rel=2e-3)


def test_rescaling_and_selection_keep_degrees_of_freedom():
    draws = StudentDraws([[0, 1], [2, 3]], 1, [3, 9]).rescaled(5, 2).select_draws([1])[1]
    assert (draws.mu, draws.variance, draws.degrees_of_freedom) == (11, 4, 9)


def test_infinite_variance_is_refused():
    with pytest.raises(ValueError, match="`degrees_of_freedom` must be finite and above 2"):
        StudentDraws([0], 1, 2)
