"""The scores and claims that every method's forecasts are evaluated on, whichever study made them."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
lazy from sklearn.metrics import average_precision_score

from comparisons.data.holdout import Holdout
from comparisons.data.structure import RowStructure
from comparisons.data.times import format_time
from comparisons.evaluation import reliability, selection
from comparisons.evaluation.calibration import evaluate_calibration
from comparisons.evaluation.forecasts import Forecasts
from comparisons.evaluation.past_errors import compute_trailing_errors
from comparisons.evaluation.ranking import (
    estimate_auroc,
    evaluate_error_ranking,
    evaluate_marked_rows,
    evaluate_shifted_rows,
)
from comparisons.evaluation.sampling_design import SamplingDesign
from comparisons.evaluation.scores import compute_scores
from comparisons.evaluation.tails import compute_tail_tests
from comparisons.evaluation.verdicts import Verdict
from comparisons.studies.tables import TableBuilder

SHIFTED = "test rows moved three times as far from the centre"
GARCH = "garch-t"

_PERIOD_COUNT, _MAX_YEAR_COUNT = 5, 40
_TIME_POINT_COUNT = 60


@dataclass
class Evaluator:
    """The rows are in time order if they are dated."""

    target: pd.Series
    classes: np.ndarray | None
    structure: RowStructure
    unfamiliar: tuple[np.ndarray, str] | None
    seed: int
    garch: Forecasts | None = None
    holdout: Holdout | None = None
    tables: TableBuilder = field(default_factory=TableBuilder)

    @cached_property
    def design(self) -> SamplingDesign:
        return SamplingDesign.from_structure(len(self.target), self.structure, self.seed)

    def evaluate_forecasts(
        self, method: str, forecasts: Forecasts, *, reliable: bool = True, approximation: str | None = None
    ) -> None:
        """Add the scores, the predictions and the verdicts that need no reference.

        If the forecasts are only an ``approximation`` of the model's, its calibration is not decided.
        """
        add, class_names = self.tables.add, [] if self.classes is None else self.classes.tolist()
        calibration = reliability.summarize_calibration(forecasts)
        scores = compute_scores(forecasts) | {"calibration_error": reliability.compute_calibration_error(forecasts)}
        calibrated = evaluate_calibration(forecasts, self.design, class_names)
        verdicts = [calibrated.mark_inconclusive(approximation) if approximation else calibrated]
        add("calibration", method, [calibration])
        add("reliability", method, reliability.compute_reliability_curve(forecasts))
        if forecasts.is_regression:
            scores["coverage_95"] = calibration["coverage_95"]
            add(
                "tails",
                method,
                compute_tail_tests(forecasts.pit, self._times, self.structure.horizon, self.structure.groups),
            )
        if forecasts.has_score:
            scores |= self._evaluate_selection(method, forecasts, class_names)
            verdicts += evaluate_error_ranking(forecasts, self.design, self._compute_baselines(forecasts))
        self.tables.verdicts += [(method, verdict) for verdict in verdicts]
        effective_rows = self.design.count_effective_rows(forecasts.error)
        add("scores", method, [scores | {"effective_rows": effective_rows, "reliable": reliable}])

        columns: dict[str, Any] = {} if self._times is None else {"time": self._times}
        columns |= {"observed": self.target.to_numpy()} | forecasts.columns
        columns |= {"score": forecasts.score, "nll": forecasts.nll, "reliable": reliable}
        add("predictions", method, pd.DataFrame(columns, index=self.target.index))

    def evaluate_novelty(
        self, method: str, score: np.ndarray, other_score: np.ndarray | None = None, *, ignores_shift: bool = False
    ) -> None:
        """Evaluate on the test rows that were named unfamiliar, or else on the rows of ``other_score``.

        Those are the held-out classes' if there are any, and otherwise shifted copies of the test rows.
        """
        if self.unfamiliar is not None:
            is_marked, name = self.unfamiliar
            verdict = evaluate_marked_rows(score, is_marked, self.design, f"{name}, against the other rows")
            familiar, unfamiliar = score[~is_marked], score[is_marked]
        elif other_score is None:
            return
        elif self.holdout is not None:
            verdict, familiar, unfamiliar = (
                self._evaluate_holdout(method, self.holdout, score, other_score),
                score,
                other_score,
            )
        elif ignores_shift:
            reason = "Shifting the numeric features changed none of its outputs. Name rows with `unfamiliar`."
            self.tables.verdicts.append((method, Verdict.from_inapplicable_test("flags_unfamiliar", reason, SHIFTED)))
            return
        else:
            verdict = evaluate_shifted_rows(score, other_score, self.design, SHIFTED)
            familiar, unfamiliar = score, other_score
        self.tables.verdicts.append((method, verdict))
        thresholds = np.quantile(familiar, 1 - np.linspace(0, 1, 51), method="lower")
        rates = (np.mean(scores[:, None] > thresholds, axis=0) for scores in (familiar, unfamiliar))
        self.tables.add("novelty", method, dict(zip(("familiar", "unfamiliar"), rates, strict=True)))

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Evaluate any GARCH baseline after the other methods, and return the tables."""
        if self.garch is not None:
            self.evaluate_forecasts(GARCH, self.garch)
        return self.tables.build()

    @cached_property
    def _times(self) -> np.ndarray | None:
        return None if self.structure.times is None else self.structure.times.to_numpy()

    def _evaluate_holdout(self, method: str, holdout: Holdout, known_score: np.ndarray, score: np.ndarray) -> Verdict:
        rows = []
        for name, selected in [
            ("all", score),
            *((str(label), score[holdout.labels == label]) for label in np.unique(holdout.labels)),
        ]:
            ranks, is_positive = (
                rankdata([*known_score, *selected]),
                np.arange(len(known_score) + len(selected)) >= len(known_score),
            )
            auroc, precision = estimate_auroc(ranks, is_positive).value, average_precision_score(is_positive, ranks)
            rows.append({"class": name, "rows": len(selected), "auroc": auroc, "average_precision": precision})
        self.tables.add("holdout", method, rows)
        design = SamplingDesign.from_structure(len(holdout.is_held_out), holdout.structure, self.seed)
        against = f"the held-out classes {holdout.class_names}, against the known ones"
        return evaluate_marked_rows(holdout.merge(known_score, score), holdout.is_held_out, design, against)

    def _compute_baselines(self, forecasts: Forecasts) -> dict[str, list[np.ndarray]]:
        """Return the scores that a dated regression has without any epistemic uncertainty."""
        if (timeline := self.structure.timeline) is None or not forecasts.is_regression:
            return {}
        history = forecasts.error, timeline.forecast_index, timeline.available_index
        baselines = {"a trailing mean of its past errors": compute_trailing_errors(*history)}
        baselines["a trailing mean of each series' past errors"] = [
            scores for series in self.structure.series for scores in compute_trailing_errors(*history, series)
        ]
        if self.garch is not None:
            baselines["GARCH's volatility"] = [self.garch.confidence_score]
        return baselines

    def _evaluate_selection(self, method: str, forecasts: Forecasts, class_names: list[Any]) -> dict[str, float]:
        add = self.tables.add
        curve, areas = selection.compute_risk_coverage(forecasts.error, forecasts.score)
        confidence_curve, _ = selection.compute_risk_coverage(forecasts.error, forecasts.confidence_score)
        add("risk_coverage", method, curve | {"risk_by_confidence": confidence_curve["risk"]})
        add("error_by_score", method, selection.compute_error_by_score(forecasts))
        add("retention", method, selection.compute_retention(forecasts, class_names))
        if self._times is not None:
            add("rejection", method, selection.apply_rejection_rule(forecasts, self._periods, class_names))
            starts = self._find_period_starts(_TIME_POINT_COUNT)
            row_counts = np.diff(starts, append=len(self._times))
            series = {"score_rank": rankdata(forecasts.score) / len(self._times), "error": forecasts.error}
            series |= {} if self.unfamiliar is None else {"unfamiliar": self.unfamiliar[0] * 1.0}
            means = {name: np.add.reduceat(values, starts) / row_counts for name, values in series.items()}
            add("through_time", method, {"time": self._times[starts]} | means)
        return areas

    def _find_period_starts(self, period_count: int) -> np.ndarray:
        """Return the first rows of periods of about equal size, with no date split."""
        times = np.asarray(self._times)
        return np.unique(np.searchsorted(times, times[np.arange(period_count) * len(times) // period_count]))

    @cached_property
    def _periods(self) -> list[tuple[str, slice]]:
        """Calendar years if there are three or more, and otherwise five periods."""
        times = pd.Series(self._times)
        if times.dtype.kind == "M" and 3 <= times.dt.year.nunique() <= _MAX_YEAR_COUNT:
            years, starts = np.unique(times.dt.year, return_index=True)
            spans = pairwise([*starts, len(times)])
            return [(str(year), slice(*span)) for year, span in zip(years, spans, strict=True)]
        spans = pairwise([*self._find_period_starts(_PERIOD_COUNT), len(times)])
        return [(f"{format_time(times.iloc[a])} to {format_time(times.iloc[b - 1])}", slice(a, b)) for a, b in spans]
