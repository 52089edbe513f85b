"""The mathematics of evidential models: distributions in closed form, and their proof by simulation."""

from hierarchy.distributions.base import Distribution
from hierarchy.distributions.classification import ClassDistribution
from hierarchy.distributions.dirichlet import DirichletCategorical
from hierarchy.distributions.draws import CategoricalDraws, NormalDraws, StudentDraws
from hierarchy.distributions.normal_inverse_gamma import NormalInverseGamma
from hierarchy.distributions.regression import RealDistribution
lazy from hierarchy.distributions.dirichlet_mixture import DirichletMixture
lazy from hierarchy.models import dirichlet_categorical, normal_inverse_gamma_gaussian
lazy from hierarchy.plots import plot_beta_densities, plot_convergence, plot_simplex_density
lazy from hierarchy.simulation.handler import quasi_random
lazy from hierarchy.tables import dirichlet_table
lazy from hierarchy.verification.catalogue import verify
lazy from hierarchy.verification.check import verify_formula
lazy from hierarchy.verification.verdicts import Verification

__all__ = [
    "CategoricalDraws",
    "ClassDistribution",
    "DirichletCategorical",
    "DirichletMixture",
    "Distribution",
    "NormalDraws",
    "NormalInverseGamma",
    "RealDistribution",
    "StudentDraws",
    "Verification",
    "dirichlet_categorical",
    "dirichlet_table",
    "normal_inverse_gamma_gaussian",
    "plot_beta_densities",
    "plot_convergence",
    "plot_simplex_density",
    "quasi_random",
    "verify",
    "verify_formula",
]
