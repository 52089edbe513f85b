# %% [markdown]
# # Does u mark bad forecasts?
#
# Walk forward through the S&P 500 from 2006 to 2012, training only on labels that were known at the time.
# First, market states: will the next week be up or down by 2%, or flat?

# %%
import matplotlib.pyplot as plt

import comparisons as c

prices = c.sp500_prices()[:"2012"]
forward = {"time": "date", "folds": 4, "unfamiliar": "2008-09..2008-12"}
states = c.compare(c.market_state_task(prices), "target", horizon=5, methods="sensoy", **forward)
_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
c.plot_score_through_time(states, axes[0])
c.plot_risk_coverage(states, axes[1], confidence=True)
states.verdicts.drop(columns=["against", "note"])

# %%
verdicts = states.verdicts.set_index(["method", "claim"])
assert verdicts.loc[("sensoy", "ranks_errors"), "verdict"] == "supported"
assert verdicts.loc[("sensoy", "beats_confidence"), "verdict"] != "supported"
novelty = verdicts.xs("flags_unfamiliar", level="claim")["estimate"]
assert novelty["mahalanobis"] > novelty["sensoy"]

# %% [markdown]
# Setting aside the least certain fifth lowers the error. But see which weeks are still got wrong.

# %%
kept = states.tables["retention"].query("aim == 0.8").set_index("among")
assert kept.loc["all", "retained_error"] < kept.loc["all", "error"]
assert kept.loc["class down", "retained_error"] > 0.8
kept

# %% [markdown]
# Second, the next day's return. How often does it fall below the predicted 1% quantile?

# %%
returns = c.compare(c.return_task(prices), "target", horizon=1, methods="amini", returns=True, **forward)
tails = returns.tables["tails"].query("tail == 'lower 1%'").set_index("method")
assert tails.loc["amini", "observed"] > tails.loc["garch-t", "observed"] > 0.01
tails

# %% [markdown]
# **Found:** u does rank the errors, but it does not beat the largest class probability, and plain distance
# flags the autumn of 2008 better. The forecasts that it keeps still miss most falls. For returns, the evidential
# tail is breached more often than GARCH's, which itself is breached too often.
