"""The variation across seeds of the refits' median epistemic sd on held-out rows.

python benchmarks/refit_stability.py --shared ../shared
"""

import time

import numpy as np
import pandas as pd
import problems
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.model_selection import train_test_split

from comparisons import RefitClassifier, RefitRegressor, read_table
from hierarchy.epistemic_sd import compute_epistemic_sd

SEED_COUNT = 10


def measure_seeds(estimator_class, features, target):
    train_features, test_features, train_target, _ = train_test_split(features, target, random_state=0)
    start = time.perf_counter()
    models = [
        estimator_class(random_state=seed, progress=False).fit(train_features, train_target)
        for seed in range(SEED_COUNT)
    ]
    seconds = (time.perf_counter() - start) / SEED_COUNT
    sds = [np.median(compute_epistemic_sd(model.predict_distribution(test_features))) for model in models]
    draw_count = np.median([model.model_.draw_count for model in models])
    return {
        "largest_over_smallest": max(sds) / min(sds),
        "steps": models[0].steps_,
        "draws": draw_count,
        "seconds": seconds,
    }


if __name__ == "__main__":
    shared = problems.build_parser(__doc__).parse_args().shared
    credit = read_table(shared / "data" / "finance" / "german_credit.csv")
    tables = {
        "cancer": (RefitClassifier, *load_breast_cancer(return_X_y=True)),
        "iris": (RefitClassifier, *load_iris(return_X_y=True)),
        "cultivars": (RefitClassifier, *load_wine(return_X_y=True)),
        "german_credit": (RefitClassifier, credit.drop(columns="default"), credit["default"]),
        "diabetes": (RefitRegressor, *load_diabetes(return_X_y=True)),
        "concrete": (RefitRegressor, *problems.load_uci_table("concrete", shared)),
        "yacht": (RefitRegressor, *problems.load_uci_table("yacht", shared)),
    }
    problems.print_table(
        f"{SEED_COUNT} seeds", pd.DataFrame({name: measure_seeds(*each) for name, each in tables.items()}).T
    )
