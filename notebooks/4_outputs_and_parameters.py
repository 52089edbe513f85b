# %% [markdown]
# # Is a distribution over outputs the same as one over parameters?
#
# An evidential network has one set of weights and outputs a distribution. A Bayesian network has a distribution
# over weights. Here both see the same 200 rows, with inputs from −3 to 3, and are asked about −4 to 4.

# %%
import arviz as az
import matplotlib.pyplot as plt

from comparisons import SIMULATORS, compare, plot_fit_bands, plot_row_distribution, plot_weight_uncertainty

task = SIMULATORS["varying_noise"]
train, test = task.table(200), task.table(300, test=True)
result = compare(train, "y", test=test, simulator=task, methods=["evidential", "bayesian", "refits"])
plot_fit_bands(result, methods=["evidential", "bayesian"]);

# %% [markdown]
# Take one row. The evidential network states a Student-t for its mean μ directly. The posterior's histogram comes
# from draws of the weights, and the refits' from new training sets. On the right are the weights behind the
# posterior's draws: each is nearly as uncertain as under the prior, because the data constrain only their combination.

# %%
row = result.select_row(abs(test["x"] - 1).idxmin())
_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot_row_distribution(row, axes[0], methods=["evidential", "bayesian", "refits"])
plot_weight_uncertainty(row, axes[1])
assert row.tables["weight_draws"].groupby("parameter")["value"].std().median() > 0.7

# %% [markdown]
# Before relying on the posterior, check that it has mixed. Its weights are not identified, so ask ArviZ about
# its predictions.

# %%
some_rows = result.posterior["posterior"].to_dataset()[["mean"]].isel(row=slice(5))
diagnostics = az.summary(some_rows, kind="diagnostics", round_to="none")
assert diagnostics["r_hat"].max() < 1.05
diagnostics

# %% [markdown]
# Now follow each epistemic sd along x. The noise grows to the right, and the data stop at ±3.

# %%
sd = result.predictions.pivot(columns="method", values="epistemic_sd").set_index(test["x"]).sort_index()
sd[["evidential", "bayesian"]].plot(logy=True, ylabel="epistemic sd", color=["#D55E00", "#0072B2"])
growth = sd.loc[:-3.8].mean() / sd.loc[-2.5:-2].mean()
assert growth["bayesian"] > 3
assert result.tables["agreement"].set_index(["method", "reference"])["factor"]["evidential", "bayesian"] > 1.5
growth

# %% [markdown]
# **Found:** they differ. The posterior's sd more than triples where the data end on the left, and the
# evidential sd is off from it by a factor of more than 1.5 on a typical row.
