# %% [markdown]
# # Can I trust a model that was trained elsewhere?
#
# An audit needs only outputs and outcomes. Here the other model is a random forest, whose trees serve as draws.
# It is trained on simulated loans in calm times, and then unemployment jumps.

# %%
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from comparisons import SIMULATORS, audit, plot_novelty

credit = SIMULATORS["credit"]
train = credit.table(4000, seed=0)
inputs = list(train.columns.drop("y"))
forest = RandomForestClassifier(50, min_samples_leaf=50, random_state=0).fit(train[inputs], train["y"])

calm, crisis = credit.table(3000, seed=1), credit.table(1500, seed=2, test=True)
later = pd.concat([calm.assign(crisis=False), crisis.assign(crisis=True)], ignore_index=True)
draws = np.transpose([tree.predict_proba(later[inputs].to_numpy())[:, 1] for tree in forest])

# %% [markdown]
# For an evidential network, pass `concentration=`, `evidence=` or `nig=` in place of `draws=`. Columns, arrays
# and PyTorch tensors all serve.

# %%
result = audit(later, "y", draws=draws, unfamiliar="crisis", features=inputs, name="forest")
result

# %%
plot_novelty(result)
verdicts = result.verdicts.set_index(["method", "claim"])
assert verdicts.loc[("forest", "calibrated"), "verdict"] == "contradicted"
novelty = verdicts.xs("flags_unfamiliar", level="claim")["estimate"]
assert novelty["forest"] < 0.75 < 0.99 < novelty["mahalanobis"]

# %% [markdown]
# **Found:** the crisis breaks the forest's calibration, and its trees give little warning, since they all
# extrapolate alike. A plain distance from the calm rows flags it almost perfectly.
