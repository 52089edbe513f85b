# %% [markdown]
# # What changes in regression?
#
# The hierarchy does: σ² ~ InverseGamma(α, β), μ ~ Normal(γ, σ²/ν) and y ~ Normal(μ, σ²).

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

from hierarchy import NormalInverseGamma

n = NormalInverseGamma(gamma=0, nu=2, alpha=3, beta=4)
assert (n.aleatoric_variance, n.epistemic_variance, n.total_variance) == (2, 1, 3)

# %% [markdown]
# The noise has the variance 2, the mean has 1, and y has their sum. But y is a Student-t with 2α degrees of
# freedom, and its tails are far heavier than a Gaussian's of the same variance.

# %%
y = np.linspace(-10, 10, 401)
plt.semilogy(y, np.exp(n.predictive_log_density(y)), label="the Student-t predictive")
plt.semilogy(y, norm(0, 3**0.5).pdf(y), "--", label="a Gaussian of the same variance")
plt.gca().set(xlabel="y", ylabel="density", ylim=(1e-6, 1))
plt.legend(frameon=False);

# %% [markdown]
# The variances exist only for α > 1, and near that edge they say little. Here the sd is 141, while 95% of
# outcomes lie within ±6.1. Take intervals from quantiles.

# %%
edge = NormalInverseGamma(0, 1, [1.0001, 1], 1)
assert np.allclose(edge.total_variance**0.5, [141.4, np.inf], atol=0.05)
assert np.allclose(edge.predictive_quantile(0.975), 6.08, atol=0.01)

# %% [markdown]
# There is no K/S here: that counts classes against one strength, and a NIG has no classes and two strengths,
# ν for the mean and α for the noise. The likelihood cannot even identify ν. These two give every outcome the
# same density, and yet one claims an epistemic variance of 1 and the other 1.5.

# %%
twins = NormalInverseGamma(0, nu=[1, 1 / 3], alpha=2, beta=[1, 0.5])
assert np.allclose(twins[0].predictive_log_density(y), twins[1].predictive_log_density(y))
assert np.allclose(twins.epistemic_variance, [1, 1.5])

# %% [markdown]
# **Found:** the prediction is a Student-t, its variances can be huge or infinite while its intervals are modest,
# and the data alone cannot say how much of the variance is epistemic.
