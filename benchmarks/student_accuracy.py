"""How closely a student follows the hierarchical posterior: the factor between their sds, for the typical class.

python benchmarks/student_accuracy.py --shared ../shared [NAME ...]
"""

import time
import warnings

import numpy as np
import pandas as pd
import problems
from distillation_targets import load_digits_problem
from sklearn.frozen import FrozenEstimator

import comparisons as c


def measure_students(name, shared):
    problem = load_digits_problem() if name == "digits" else problems.load_problem(name, shared)
    suffix, is_near = (
        "Classifier" if problem.class_count else "Regressor",
        np.arange(len(problem.query)) < len(problem.query_targets),
    )
    teacher = getattr(c, f"Bayesian{suffix}")(prior="hierarchical", random_state=0, progress=False)
    expected = teacher.fit(problem.features, problem.targets).predict_distribution(problem.query)
    records = {}
    for options in [{}, {"family": "mixture"}][: 1 + (problem.class_count > 3)]:
        student, start = (
            getattr(c, f"Distilled{suffix}")(teacher=FrozenEstimator(teacher), random_state=0, **options),
            time.perf_counter(),
        )
        actual = student.fit(problem.features, problem.targets).predict_distribution(problem.query)
        log_factors = abs(np.log(actual.epistemic_variance / expected.epistemic_variance)) / 2
        teacher_nll, nll = (
            -each[is_near].predictive_log_density(problem.query_targets).mean() for each in (expected, actual)
        )
        records[name, type(actual).__name__] = {
            "near": np.exp(np.median(log_factors[is_near])),
            "far": np.exp(np.median(log_factors[~is_near])),
            "teacher_nll": teacher_nll,
            "nll_above_teacher": nll - teacher_nll,
            "teacher_r_hat": teacher.health_.worst_r_hat,
            "seconds": time.perf_counter() - start,
        }
    return records


if __name__ == "__main__":
    parser = problems.build_parser(__doc__)
    parser.add_argument("names", nargs="*", default=[*problems.SHARED_PROBLEMS, *problems.LOCAL_PROBLEMS, "digits"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = (pd.DataFrame(measure_students(name, arguments.shared)).T for name in arguments.names)
    problems.print_table("Students", pd.concat(tables))
