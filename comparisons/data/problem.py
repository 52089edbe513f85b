"""From a user's table and options to training and test rows, with a record of what was done to get there."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from comparisons.data.copies import hash_rows
from comparisons.data.groups import resolve_groups
from comparisons.data.holdout import Holdout, mark_holdout_rows
from comparisons.data.labeled_table import LabeledTable
from comparisons.data.resampling import Split, separate_groups
from comparisons.data.screening import count_repeated_test_rows, find_leaking_features, select_features
from comparisons.data.split_config import SplitConfig
from comparisons.data.splits import Timeline, split_at_random
from comparisons.data.structure import RowStructure
from comparisons.data.study_input import load_study_input
from comparisons.data.targets import Target, as_target
from comparisons.data.times import format_time
from comparisons.errors import InputError, LeakWarning, validate_row_count
from comparisons.io.names import find_columns
from comparisons.io.schema import TableSchema, is_number
from comparisons.io.tables import Source

MIN_TRAINING_ROWS = 20
MIN_TEST_ROWS = 5


class DataPartition(NamedTuple):
    """Rows under the caller's own index, in time order if they have times."""

    features: pd.DataFrame
    target: pd.Series
    times: pd.Series | None
    groups: pd.Series | None

    def take(self, rows: np.ndarray | slice) -> DataPartition:
        return DataPartition._make(column if column is None else column.iloc[rows] for column in self)


class Fold(NamedTuple):
    train: DataPartition
    test: DataPartition
    classes: np.ndarray | None
    unfamiliar: pd.DataFrame | None = None  # features of further rows: held-out classes, or shifted test rows

    @property
    def observed(self) -> np.ndarray:
        """The test targets as distributions take them: numbers, or indices into ``classes``."""
        values = self.test.target.to_numpy()
        return values if self.classes is None else pd.Index(self.classes).get_indexer(values)

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {}
        for name, part in {"training": self.train, "test": self.test}.items():
            described[f"{name}_rows"] = len(part.target)
            if part.times is not None:
                described[f"{name}_period"] = " to ".join(map(format_time, part.times.iloc[[0, -1]]))
        return described


@dataclass(frozen=True)
class Problem:
    folds: list[Fold]
    test_structure: RowStructure  # of the test rows of all folds
    unfamiliar: tuple[np.ndarray, str] | None  # among the test rows of all folds
    notes: list[str]  # sentences for the user
    leaks: list[str]
    schema: TableSchema
    holdout: Holdout | None = None
    displaced: Sequence[str] = ()  # columns that were left out or converted without being asked

    def validate_column_positions(self, method: str) -> None:
        if self.displaced:
            raise InputError(
                f"{method!r} selects columns by position, but the study left out or converted {self.displaced[0]!r}, "
                "which moves the others: list the model's columns in `features`, or `drop` that one."
            )

    @property
    def horizon(self) -> int:
        return self.test_structure.horizon

    @property
    def classes(self) -> np.ndarray | None:
        return self.folds[0].classes

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    def describe(self) -> dict[str, Any]:
        last = self.folds[-1].train
        return {
            "target": str(last.target.name),
            "task": self.task,
            "classes": None if self.classes is None else self.classes.tolist(),
            "features": list(last.features.columns),
            "test_rows": sum(len(fold.test.target) for fold in self.folds),
            "folds": [fold.describe() for fold in self.folds],
            "notes": self.notes,
            "leaks": self.leaks,
            "schema": self.schema.describe(),
        }


def prepare_problem(source: Source, target: Hashable, config: SplitConfig) -> Problem:
    table, training_row_count, dropped, excluded = load_study_input(source, target, config)
    rows = LabeledTable.from_table(table, target, config.time, config.horizon, config.label_end)
    values, task, reason = _resolve_target(rows.target, config)
    candidates, timeline = rows.others.drop(columns=[*dropped, *excluded], errors="ignore"), rows.timeline
    grouping = resolve_groups(rows.others, candidates, values, config.group, is_dated=timeline is not None)
    if config.features is None:
        excluded |= {name: "a group" for name in grouping.columns if name in candidates}
        candidates = candidates.drop(columns=grouping.columns, errors="ignore")
    else:
        candidates = candidates[find_columns(candidates, config.features, "features")]
    notes = [f"The task is {task}, {reason}.", *rows.notes, *grouping.notes]
    strata = values.to_numpy() if task == "classification" and not config.event_quantile else np.zeros(len(values))
    splits = _split_rows(rows.positions >= training_row_count, timeline, strata, grouping.codes, config, notes)

    is_held_out, folds = mark_holdout_rows(values, config.holdout_classes), []
    groups = None if grouping.codes is None else pd.Series(grouping.codes, values.index)
    for train_rows, test_rows in splits:
        train_rows, known_rows = train_rows[~is_held_out[train_rows]], test_rows[~is_held_out[test_rows]]
        validate_row_count(len(train_rows), MIN_TRAINING_ROWS, "training rows")
        validate_row_count(len(known_rows), MIN_TEST_ROWS, "test rows")
        features, feature_notes = select_features(
            candidates, train_rows, excluded, keeps_all=config.features is not None
        )
        notes += [note for note in feature_notes if note not in notes]
        labels = (
            values
            if config.event_quantile is None
            else values > values.iloc[train_rows].quantile(config.event_quantile)
        )
        whole = DataPartition(features, labels, timeline and timeline.times, groups)
        held_out = features.iloc[test_rows[is_held_out[test_rows]]] if is_held_out.any() else None
        folds.append(Fold(_sort_within_dates(whole.take(train_rows)), whole.take(known_rows), None, held_out))
    classes = _collect_classes(folds) if task == "classification" else None
    folds = [fold._replace(classes=classes) for fold in folds]
    leaks = _find_leaks(folds, task, grouping.columns, notes)

    tested, structure = np.concatenate([test_rows for _, test_rows in splits]), rows.build_structure(grouping.codes)
    marked = None if config.unfamiliar is None else rows.mark_unfamiliar(config.unfamiliar, tested)
    holdout = None
    if is_held_out.any():
        holdout = Holdout.from_test_rows(values.iloc[tested], is_held_out[tested], structure.take(tested))
        notes.append(holdout.describe())
    given = rows.others.drop(columns=dropped, errors="ignore")
    displaced = [] if config.features is not None else _find_displaced_columns(given.rename(columns=str), folds)
    return Problem(
        folds, structure.take(tested[~is_held_out[tested]]), marked, notes, leaks, table.schema, holdout, displaced
    )


def _find_displaced_columns(given: pd.DataFrame, folds: list[Fold]) -> list[str]:
    return [
        name
        for features in (fold.train.features for fold in folds)
        for name in given
        if name not in features or is_number(given[name]) != is_number(features[name])
    ]


def _resolve_target(column: pd.Series, config: SplitConfig) -> Target:
    if config.event_quantile is None:
        return as_target(column, config.task if config.holdout_classes is None else "classification")
    reason = f"of whether the target passes its {config.event_quantile:g} quantile on the training rows"
    return Target(as_target(column, "regression").values, "classification", reason)


def _split_rows(
    is_given_test: np.ndarray,
    timeline: Timeline | None,
    strata: np.ndarray,
    groups: np.ndarray | None,
    config: SplitConfig,
    notes: list[str],
) -> list[Split]:
    rng, has_test_table = np.random.default_rng(config.seed), config.test is not None
    if timeline is not None:
        splits = _split_by_time(timeline, is_given_test if has_test_table else None, config, notes)
    elif has_test_table:
        splits = [(np.flatnonzero(~is_given_test), np.flatnonzero(is_given_test))]
    else:
        splits = [split_at_random(strata, config.test_fraction, rng, groups)]
        notes.append(
            f"Test {'rows' if groups is None else 'groups'} were drawn at random. If the rows are dated, give `time`."
        )
    if groups is None or config.group is None:
        return splits
    return _separate_groups(splits, groups, rng, notes, keeps_test_rows=has_test_table)


def _find_leaks(folds: list[Fold], task: str, group_columns: list[Hashable], notes: list[str]) -> list[str]:
    """Warn of each leak, and return them. An overlap that may be chance goes to ``notes``."""
    last = folds[-1].train
    leaks = list(find_leaking_features(last.features, last.target, task, last.groups))
    overlap, is_leak = _describe_overlap(folds, group_columns)
    (leaks if is_leak else notes).extend(overlap)
    for leak in leaks:
        warnings.warn(leak, LeakWarning, stacklevel=4)
    return leaks


def _sort_within_dates(partition: DataPartition) -> DataPartition:
    """Order each date's rows by their contents, so that the table's row order cannot change a fit."""
    if partition.times is None or partition.times.is_unique:
        return partition
    keys = hash_rows(partition.features) ^ hash_rows(partition.target)
    return partition.take(np.lexsort((keys, partition.times.to_numpy())))


def _separate_groups(
    splits: list[Split], groups: np.ndarray, rng: np.random.Generator, notes: list[str], *, keeps_test_rows: bool
) -> list[Split]:
    """A group that spans a split keeps its test rows if those were given, and otherwise with probability one half."""
    is_held_out = (rng.permutation(groups.max() + 1) % 2 == 0) | keeps_test_rows
    separated = [separate_groups(split, groups, is_held_out) for split in splits]
    train_count, test_count = (len(old) - len(new) for old, new in zip(splits[-1], separated[-1], strict=True))
    if train_count and len(separated[-1][0]) < MIN_TRAINING_ROWS:
        raise InputError(
            f"`group` leaves {len(separated[-1][0])} training rows, since the other {train_count:,} belong to groups "
            "that also have test rows."
        )
    if train_count or test_count:
        notes.append(
            f"To keep each group on one side, {train_count:,} training rows and {test_count:,} test rows were left out"
            f"{' of the last fold' * (len(splits) > 1)}."
        )
    return separated


def _describe_overlap(folds: list[Fold], group_columns: list[Hashable]) -> tuple[list[str], bool]:
    """Return sentences on test rows that repeat a training row or group, and whether that inflates the scores."""
    repeated_count, shared_count, is_leak = 0, 0, False
    for train, test, *_ in folds:
        features, target = pd.concat([train.features, test.features]), pd.concat([train.target, test.target])
        count, has_copies = count_repeated_test_rows(features, target, len(train.target))
        repeated_count, is_leak = repeated_count + count, is_leak or has_copies
        if group_columns and train.groups is not None and test.groups is not None:
            shared_count += test.groups.isin(train.groups).sum()
    test_count, sentences = sum(len(fold.test.target) for fold in folds), []
    if repeated_count:
        effect = "so the scores are too good" if is_leak else "which may be chance"
        sentences.append(f"{repeated_count:,} of the {test_count:,} test rows repeat a training row, {effect}.")
    if shared_count:
        sentences.append(
            f"{shared_count:,} of the {test_count:,} test rows have a {' or '.join(map(repr, group_columns))} that is "
            "among the training rows, so the scores may be too good for new ones. Give it as `group` to separate them."
        )
    return sentences, is_leak or shared_count > 0


def _split_by_time(
    timeline: Timeline, is_test: np.ndarray | None, config: SplitConfig, notes: list[str]
) -> list[Split]:
    if is_test is None:
        periods = timeline.split_test_periods(config.folds, config.test_fraction)
    else:
        periods = [timeline.sort_rows(is_test)]
        validate_row_count(is_test.sum(), MIN_TEST_ROWS, "test rows")
        if (start := timeline.times[is_test].min()) <= (last := timeline.times[~is_test].max()):
            raise InputError(
                f"Test rows must come after training rows, but they start at {format_time(start)} "
                f"and training ends at {format_time(last)}."
            )
    first = periods[0]
    earlier_count = (timeline.forecast_index < timeline.forecast_index[first[0]]).sum()
    if late := earlier_count - len(timeline.select_training_rows(first, config.embargo)):
        start = format_time(timeline.times.iloc[first[0]])
        notes.append(f"Earlier rows whose labels came too late to train for {start}: {late:,}.")
    return [(timeline.select_training_rows(period, config.embargo, config.window), period) for period in periods]


def _collect_classes(folds: list[Fold]) -> np.ndarray:
    classes = np.unique(pd.concat([part.target for fold in folds for part in (fold.train, fold.test)]))
    for fold in folds:
        if len(seen := np.unique(fold.train.target)) < 2:
            raise InputError(f"The training rows have a single class, {seen.tolist()[0]!r}.")
        if unseen := np.setdiff1d(classes, seen).tolist():
            raise InputError(
                f"Class {unseen[0]!r} is among the later or test rows, but not the training rows. "
                "To test it as unfamiliar, give `holdout_classes`."
            )
    return classes
