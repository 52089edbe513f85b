"""scikit-learn's `check_estimator` on every estimator that needs no user-supplied model, with small parameters.

python benchmarks/estimator_checks.py [NAME ...]
"""

import sys
import warnings

from sklearn.utils.estimator_checks import check_estimator

import comparisons

ESTIMATOR_NAMES = [
    name
    for name in comparisons.__all__
    if name.endswith(("Classifier", "Regressor")) and not name.startswith("NumPyro")
]
SMALL_PARAMETERS = {
    "hidden": (8,),
    "steps": 200,
    "learning_rate": 0.03,
    "draws": 4,
    "inputs": 500,
    "rounds": 1,
    "chains": 2,
    "progress": False,
    "max_steps": 1,
}


def build_small_estimator(name):
    estimator = getattr(comparisons, name)()
    parameters = SMALL_PARAMETERS | (
        {"teacher": build_small_estimator(name.replace("Distilled", "Refit"))} if "Distilled" in name else {}
    )
    return estimator.set_params(**{key: value for key, value in parameters.items() if key in estimator.get_params()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ESTIMATOR_NAMES:
        results = check_estimator(build_small_estimator(name), on_fail=None)
        failed = {r["check_name"]: str(r["exception"])[:300] for r in results if r["status"] == "failed"}
        print(name, sum(r["status"] == "passed" for r in results), "passed; failed:", failed or "none", flush=True)
