# %% [markdown]
# # Can one pass have the posterior's epistemic sd?
#
# Train a small network on the posterior's mean and epistemic sd, on the diabetes data that scikit-learn ships.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from comparisons import BayesianRegressor, DistilledRegressor, EvidentialRegressor, distances, load_model, predict

X, X_new, y, _ = train_test_split(*load_diabetes(return_X_y=True, as_frame=True), random_state=0)
student = DistilledRegressor(teacher=BayesianRegressor(), random_state=0).fit(X, y)
evidential = EvidentialRegressor(random_state=0).fit(X, y)

# %%
posterior, factor = student.teacher_.predict_distribution(X_new), {}
for name, model, color in [("distilled", student, "#CC79A7"), ("evidential", evidential, "#D55E00")]:
    distribution = model.predict_distribution(X_new)
    factor[name] = distances(distribution, posterior)["factor"]
    plt.loglog(posterior.epistemic_variance**0.5, distribution.epistemic_variance**0.5, ".", color=color, label=name)
plt.axline((10, 10), (20, 20), color="black", linewidth=0.8)
plt.gca().set(xlabel="the posterior's epistemic sd", ylabel="the one-pass model's")
plt.legend(frameon=False)
assert factor["distilled"] < 1.1 < 2 < factor["evidential"]

# %% [markdown]
# The student is a true normal-inverse-gamma network. Save it, load it and score new rows, one of which is absurd.

# %%
with TemporaryDirectory() as directory:
    served = load_model(student.save(Path(directory, "student.edl")))
rows = X_new[:4].assign(bmi=[*X_new["bmi"][:3], 5.0])
scored = predict(served, rows)
assert scored["out_of_range"].tolist() == [False, False, False, True]
scored

# %% [markdown]
# **Found:** yes. The student's sd is within 10% of the posterior's on a typical new row, where the evidential
# loss is off by a factor of more than 2. Outside its distillation domain, it raises a flag.
