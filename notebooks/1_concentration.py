# %% [markdown]
# # What does a 60% forecast leave unsaid?
#
# An evidential classifier outputs a Dirichlet over the class probabilities. Two outputs can give the same
# forecast with very different concentrations. These two are stipulated, not fitted.

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

from comparisons import compare, plot_sd_against_sd
from hierarchy import DirichletCategorical, dirichlet_table, plot_beta_densities, plot_simplex_density

pair = DirichletCategorical.from_evidence([[2, 1], [29, 19]])
dirichlet_table(pair)

# %%
plot_beta_densities(pair);

# %% [markdown]
# Both say 60%. The uncertainty mass u = K/S is 0.4 for one and 0.04 for the other, and belief takes up the rest.
#
# The law of total variance splits Var(Y) into Var(p) and E[p(1 − p)]. The total is 0.24 for both: concentration
# only moves variance from one part to the other. So no single outcome can tell the two apart.

# %%
assert np.allclose(pair.mean[:, 0], 0.6)
assert np.allclose(pair.uncertainty_mass, [0.4, 0.04])
assert np.allclose(pair.belief.sum(axis=1) + pair.uncertainty_mass, 1)
assert np.allclose(pair.epistemic_variance + pair.aleatoric_variance, 0.24)

# %% [markdown]
# The same holds for more classes.

# %%
_, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for ax, strength in zip(axes, (1, 10), strict=True):
    plot_simplex_density(DirichletCategorical(strength * np.array([4, 2, 2])), ax)

# %% [markdown]
# ## A first comparison
#
# If outcomes cannot set the concentration, is a trained network's any good? Fit one beside a Bayesian network,
# on the Wisconsin breast cancer data that scikit-learn ships.

# %%
table = load_breast_cancer(as_frame=True).frame.filter(regex="texture|smoothness|mean radius|target")
result = compare(table, "target", methods=["evidential", "bayesian"], test_size=0.4)
plot_sd_against_sd(result)
result.verdicts.query("claim == 'matches_reference'")

# %%
nll = result.scores.set_index("method")["nll"]
factor = result.tables["agreement"].set_index("method")["factor"]
assert nll["evidential"] < nll["bayesian"]
assert min(factor["evidential"], factor["sensoy"]) > 1.5

# %% [markdown]
# **Found:** here the evidential network forecasts better than the posterior does, and the two epistemic sds differ by
# a factor of more than 1.5. The scores cannot say which sd to believe. The posterior's at least follows from
# a stated prior; the fifth notebook shows what the other one follows from.
