"""The claims of a sweep, from the log median epistemic sd of fits with independent seeds."""

from itertools import permutations

import numpy as np
import pandas as pd

from comparisons.evaluation.intervals import LEVEL, Interval
from comparisons.evaluation.verdicts import Verdict, evaluate_claim


def evaluate_shrinkage(log_sds: pd.DataFrame) -> Verdict:
    """``log_sds`` has a row for each training size and a column for each seed."""
    slopes = np.polyfit(np.log(log_sds.index), log_sds, 1)[0]
    sizes = f"{log_sds.index[0]:,} to {log_sds.index[-1]:,} rows"
    return evaluate_claim("shrinks_with_data", Interval.from_sample(slopes), against=sizes)


def evaluate_penalty_stability(log_sds: pd.DataFrame) -> Verdict:
    """``log_sds`` has a row for each penalty weight and a column for each seed.

    Differences are averaged over seeds before the largest is taken: each seed's own range would count its noise as an
    effect of the weight. The lower limit allows for the number of pairs.
    """
    differences = [first - second for first, second in permutations(log_sds.to_numpy(), 2)]
    simultaneous_level = 1 - 2 * (1 - LEVEL) / len(differences)
    pointwise, simultaneous = (
        Interval(*np.max([Interval.from_sample(values, level) for values in differences], axis=0))
        for level in (LEVEL, simultaneous_level)
    )
    factor = pointwise._replace(low=simultaneous.low).clip(0, np.inf).exp()
    return evaluate_claim(
        "stable_to_penalty", factor, against=f"weights from {log_sds.index[0]:g} to {log_sds.index[-1]:g}"
    )
