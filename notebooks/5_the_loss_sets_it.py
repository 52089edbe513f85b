# %% [markdown]
# # What sets the concentration?
#
# An inner loss scores the averaged prediction, so it has a flat ridge: scale the concentration and nothing
# changes. An outer loss averages the score, so it always gains from more concentration, and collapses to a point.

# %%
import matplotlib.pyplot as plt
import numpy as np

from comparisons import SIMULATORS, plot_spread_by_penalty, plot_spread_by_size, sweep
from hierarchy import DirichletCategorical

strength, rates = np.geomspace(1, 1000, 50), np.array([0.6, 0.4])
d = DirichletCategorical(strength[:, None] * rates)
inner = -sum(rate * d.predictive_log_density(label) for label, rate in enumerate(rates))
outer = sum(rate * d.expected_cross_entropy(label) for label, rate in enumerate(rates))
assert np.ptp(inner) < 1e-12
assert (np.diff(outer) < 0).all()

plt.semilogx(strength, inner, label="inner loss")
plt.semilogx(strength, outer, label="outer loss")
plt.gca().set(xlabel="strength S, with the mean held at the true 60%", ylabel="expected loss")
plt.legend(frameon=False);

# %% [markdown]
# That leaves the penalty. Sweep its weight and the number of rows, beside the refit reference: how much an
# ordinary network's forecast really moves when the data are drawn again.

# %%
task = SIMULATORS["sine"]
result = sweep(task.table(2000), "y", simulator=task, method="sensoy", sizes=[100, 400, 1600], seeds=4)
_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_spread_by_size(result, axes[0])
plot_spread_by_penalty(result, axes[1])
result.verdicts.drop(columns=["against", "note"])

# %%
refits = result.tables["reference"]["spread"]
assert refits.iloc[-1] < refits.iloc[0] / 2
verdicts = result.verdicts.set_index("claim")
assert verdicts.loc["shrinks_with_data", "verdict"] == "contradicted"
assert verdicts.loc["matches_reference", "estimate"] > 5
assert verdicts.loc["stable_to_penalty", "estimate"] > 1.3

# %% [markdown]
# **Found:** sixteen times the rows more than halve the refits' sd, and do not shrink the evidential one, which
# ends up over five times too wide. The penalty's weight moves it by more than 30%.
