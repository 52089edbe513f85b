# %% [markdown]
# # Is my formula right?
#
# Write it as the mean of a statistic, and let the generative model judge. Is Var(p) equal to p̂(1 − p̂)/S, or to
# p̂(1 − p̂)/(S + 1)?

# %%
import matplotlib.pyplot as plt

from hierarchy import DirichletCategorical, NormalInverseGamma, plot_convergence, verify_formula

d = DirichletCategorical([3, 2])


def squared_deviation(draws):
    return (draws["probs"][..., 0] - 0.6) ** 2


wrong, right = (verify_formula(d, squared_deviation, claimed=0.24 / divisor) for divisor in (5, 6))
assert (wrong.verdict, right.verdict) == ("disagrees", "agrees")
wrong, right

# %%
_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_convergence(wrong, axes[0])
plot_convergence(right, axes[1]);

# %% [markdown]
# "Agrees" comes with the smallest error that would have been caught: here, under a thousandth of the claim.
#
# Some claims are beyond simulation. For α ≤ 2 the draws of σ² have no finite variance, so their mean has no
# standard error. The verifier says so, and a CDF can be checked in its place.

# %%
assert right.detectable_error < 0.04 / 1000
heavy = NormalInverseGamma(0, 1, 1.5, 1)
mean = verify_formula(heavy, lambda draws: draws["variance"], heavy.aleatoric_variance)
cdf = verify_formula(heavy, lambda draws: draws["variance"] <= 2, heavy.variance_cdf(2))
assert (mean.verdict, cdf.verdict) == ("not checkable", "agrees")
mean.reason

# %% [markdown]
# **Found:** the divisor is S + 1. A plausible slip is rejected at once, and a right formula is never blamed for
# a heavy tail.
