"""Which class each of a model's outputs stands for, and which of the target's classes the model lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from comparisons.data.holdout import make_class_keys, mark_holdout_rows
from comparisons.data.split_config import SplitConfig
from comparisons.data.targets import as_target
from comparisons.errors import InputError
from comparisons.evaluation.mismatch import find_better_class_order, find_misassigned_output
from comparisons.io.names import find_column
from comparisons.io.schema import is_number
from comparisons.io.tables import Source, load_table
from comparisons.studies.output_names import match_classes, resolve_given_classes, select_known_classes
from hierarchy import ClassDistribution


def find_untrained_classes(target: pd.Series, train: Source, config: SplitConfig) -> list[Any] | None:
    """Return the labels of ``target`` that the training table lacks, if there are any."""
    options: dict[str, Any] = {"date_format": config.date_format, "missing_values": config.missing_values}
    table = load_table(train, select=lambda header: [find_column(header, target.name, "target")], **options)
    labels = target.drop_duplicates()
    return (
        labels[~make_class_keys(labels).isin(make_class_keys(table.frame.iloc[:, 0].drop_duplicates()))].tolist()
        or None
    )


def resolve_classes(
    target: pd.Series,
    distribution: ClassDistribution,
    columns: list[str],
    given: Sequence[Any] | None,
    holdout_classes: Sequence[Any] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the class of each output, and each row's index among them, which is −1 for a class that they lack."""
    labels = as_target(target, "classification", allows_constant=True).values
    present, count = np.unique(labels[~mark_holdout_rows(labels, holdout_classes)]), distribution.classes
    if given is not None:
        classes = resolve_given_classes(given, present, count)
    else:
        classes = match_classes(select_known_classes(present, columns, count), columns, count, target.name)
    distinct, codes = np.unique(labels, return_inverse=True)
    indices = {value: index for index, value in enumerate(classes.tolist()) if value in present.tolist()}
    observed = np.array([indices.get(value, -1) for value in distinct.tolist()])[codes]
    if given is None:
        probabilities, is_known = distribution.mean, observed >= 0
        if (order := find_better_class_order(probabilities[is_known], observed[is_known])) is not None:
            raise InputError(
                f"Taken for the classes {classes.tolist()}, the outputs are no better than chance, but they fit well "
                f"as {classes[order].tolist()}: give `classes` to say which is meant."
            )
        is_assumed = holdout_classes is None and is_number(labels)  # output numbers may be labels or positions
        if is_assumed and (pair := find_misassigned_output(probabilities, observed, codes)):
            raise InputError(
                f"The output taken for the class {classes.tolist()[pair[0]]!r} may fit {distinct.tolist()[pair[1]]!r}, "
                "which was taken to be held out: give `classes` or `holdout_classes`."
            )
    return classes, observed
