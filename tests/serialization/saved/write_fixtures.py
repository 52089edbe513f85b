"""Writes the fixtures of the installed version's format: python write_fixtures.py OUTPUT_DIRECTORY [MODEL ...]

Named models are written alone, for a directory of additions to a format.
"""

import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

import comparisons as c

warnings.simplefilter("ignore")
output_directory, rng = Path(sys.argv[1]), np.random.default_rng(0)
table = pd.DataFrame({"size": rng.normal(10, 2, 120), "kind": rng.choice(["01", "02", "NA"], 120)})
level = 100 + 2 * table["size"] + 5 * (table["kind"] == "NA") + rng.normal(size=120)
label = np.where(level + rng.normal(0, 3, 120) > 122, "high", "low")
table.loc[::17, "size"] = np.nan
rows = pd.DataFrame({"size": [8.5, np.nan, 90.0], "kind": ["01", "02", "new"]})
rows.to_csv(output_directory / "rows.csv", index=False)


def build_small_estimator(estimator_class, **overrides):
    small_parameters = {"hidden": (3,), "steps": 200, "draws": 4, "random_state": 0, "inputs": 200, "rounds": 1}
    small_parameters |= {"max_steps": 300, "chains": 2, "progress": False}
    parameters = estimator_class().get_params(deep=False)
    return estimator_class(
        **{name: value for name, value in small_parameters.items() if name in parameters} | overrides
    )


def compute_custom_loss(distribution, y):
    return -distribution.predictive_log_density(y)


models = {}
for name in (name for name in c.__all__ if name.endswith(("Classifier", "Regressor"))):
    if name.startswith("NumPyro"):  # a user's model function cannot be saved
        continue
    suffix = "Classifier" if name.endswith("Classifier") else "Regressor"
    teacher = (
        {"teacher": build_small_estimator(getattr(c, f"Bayesian{suffix}"))} if name.startswith("Distilled") else {}
    )
    models[name] = build_small_estimator(getattr(c, name), **teacher).fit(
        table, label if suffix == "Classifier" else level
    )
models |= {
    "r_edl": build_small_estimator(c.EvidentialClassifier, **c.EvidentialClassifier.PRESETS["r_edl"]).fit(
        table, label == "high"
    ),
    "own_loss": build_small_estimator(c.EvidentialRegressor, loss=compute_custom_loss, hidden=np.array([3, 2])).fit(
        table, level
    ),
    "learned_prior": build_small_estimator(c.BayesianRegressor, prior="learned", noise=1.5, block_length=5).fit(
        table, level
    ),
    "noise_floor": build_small_estimator(c.RefitRegressor, resampling="block").fit(table, (level // 5).to_numpy()),
    "frozen_teacher": build_small_estimator(c.DistilledRegressor, teacher=FrozenEstimator(models["BayesianRegressor"])),
    "hierarchical_prior": build_small_estimator(
        c.BayesianRegressor, prior="hierarchical", likelihood="student_t", max_steps=50
    ).fit(table, level),
    "mixture": build_small_estimator(
        c.DistilledClassifier, teacher=FrozenEstimator(models["BayesianClassifier"]), family="mixture"
    ).fit(table, label),
    "unnamed_columns": c.LinearClassifier().fit(table.set_axis([0, 1], axis=1), (level // 10).astype(int)),
}
models["frozen_teacher"].fit(table, level)
models = {name: models[name] for name in sys.argv[2:] or models}
for name, model in models.items():
    model.save(output_directory / f"{name}.edl")
predictions = pd.concat({name: c.predict(model, rows) for name, model in models.items()}, names=["model", "row"])
predictions.to_csv(output_directory / "predictions.csv")
if sys.argv[2:]:
    sys.exit()

dated = table.assign(y=label, date=pd.bdate_range("2020-01-01", periods=120))
methods = {
    "evidential": build_small_estimator(c.EvidentialClassifier),
    "My posterior": build_small_estimator(c.BayesianClassifier),
}
certain = pd.DataFrame({"p0": [1.0, 0.0] * 20, "p1": [1.0, 0.0] * 20, "y": [1, 1, 0, 0] * 10})
results = {
    "compare": c.compare(dated, "y", time="date", horizon=1, test_size=0.1, methods=methods),
    "audit": c.audit(certain, "y", draws=["p0", "p1"]),
    "sweep": c.sweep(table.assign(y=level), "y", method="conjugate", sizes=[40, 90], weights=[1], seeds=3),
}
for name, result in results.items():
    with patch("comparisons.studies.result.render_page", return_value="The report is not read back.\n"):
        result.save(output_directory / name)
    result.scores.to_csv(output_directory / f"{name}-scores.csv", index=False)
