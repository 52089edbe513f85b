"""The wording of each claim. Its threshold and direction are in ``comparisons.evaluation.verdicts.CLAIMS``."""

from typing import NamedTuple

from comparisons.evaluation.verdicts import CONTRADICTED, SUPPORTED


class ClaimText(NamedTuple):
    """Templates with the fields ``against``, ``estimate``, ``threshold``, ``relation`` and ``errors``."""

    question: str
    affirmation: str  # a clause, without a capital or a full stop
    negation: str
    evidence: str
    supported_advice: str
    contradicted_advice: str
    inconclusive_advice: str
    advice_needs_estimate: bool = False  # whether the advice is void if the test did not apply

    def get_answer(self, outcome: str) -> str:
        answers: dict[str, str] = {SUPPORTED: self.affirmation, CONTRADICTED: self.negation}
        return answers.get(outcome, f"it is not clear whether {self.affirmation}")

    def get_advice(self, outcome: str) -> str:
        advice: dict[str, str] = {SUPPORTED: self.supported_advice, CONTRADICTED: self.contradicted_advice}
        return advice.get(outcome, self.inconclusive_advice)


_MORE_ROWS = "Test on more rows, or a longer period, before relying on it."
_MORE_SEEDS = "Run more seeds."

CLAIM_TEXTS = {
    "calibrated": ClaimText(
        question="Calibrated?",
        affirmation="its stated probabilities match the observed frequencies",
        negation="its stated probabilities do not match the observed frequencies",
        evidence="The calibration gap is {estimate}; calibrated is {relation} {threshold}.",
        supported_advice="This concerns the averaged prediction, and says nothing about concentration.",
        contradicted_advice="Recalibrate or refit before using them as probabilities.",
        inconclusive_advice=_MORE_ROWS,
    ),
    "stable_to_penalty": ClaimText(
        question="Stable to the penalty?",
        affirmation="its epistemic sd is stable to the penalty's weight",
        negation="its epistemic sd is set by the penalty's weight",
        evidence="Over {against} it changes by a factor of {estimate}; stable is {relation} {threshold}.",
        supported_advice="The weight needs no tuning for this.",
        contradicted_advice="Read its size as a hyperparameter, and not as a property of the data.",
        inconclusive_advice=_MORE_SEEDS,
        advice_needs_estimate=True,
    ),
    "matches_reference": ClaimText(
        question="Matches the reference?",
        affirmation="its epistemic sd matches {against}",
        negation="its epistemic sd does not match {against}",
        evidence="On a typical row the two sds differ by a factor of {estimate}; a match is {relation} {threshold}.",
        supported_advice="It can replace that reference on rows like these.",
        contradicted_advice="Do not read it as epistemic uncertainty. For one forward pass, use a distilled model.",
        inconclusive_advice="Do not rely on the size of its epistemic sd yet.",
    ),
    "ranks_errors": ClaimText(
        question="Ranks errors?",
        affirmation="its score is higher where it is wrong",
        negation="its score does not identify its errors",
        evidence="The AUROC for {errors} is {estimate}; random is 0.5, and useful is {relation} {threshold}.",
        supported_advice="",  # it is computed from the tables of rejected rows
        contradicted_advice="Do not use it to choose which forecasts to trust.",
        inconclusive_advice=_MORE_ROWS,
    ),
    "shrinks_with_data": ClaimText(
        question="Shrinks with data?",
        affirmation="its epistemic sd shrinks as rows are added",
        negation="its epistemic sd does not shrink as rows are added",
        evidence="From {against}, the slope of log sd on log rows is {estimate}; shrinking is {relation} {threshold}.",
        supported_advice="That is how epistemic uncertainty behaves.",
        contradicted_advice="It is not a measure of how little data there is.",
        inconclusive_advice=_MORE_SEEDS,
        advice_needs_estimate=True,
    ),
    "flags_unfamiliar": ClaimText(
        question="Flags unfamiliar rows?",
        affirmation="its score rises on unfamiliar rows",
        negation="its score does not rise on unfamiliar rows",
        evidence="The AUROC for {against} is {estimate}; useful is {relation} {threshold}.",
        supported_advice="It can warn of this kind of change, which says nothing of other kinds.",
        contradicted_advice=(
            "A low score does not show that an input is familiar: monitor a distance from the training rows."
        ),
        inconclusive_advice="Monitor a distance from the training rows as well.",
    ),
    "beats_confidence": ClaimText(
        question="Beats plain confidence?",
        affirmation="its score ranks errors better than {against} does",
        negation="its score ranks errors no better than {against} does",
        evidence="The gain in AUROC is {estimate}; worthwhile is {relation} {threshold}.",
        supported_advice="If you rank forecasts, prefer it.",
        contradicted_advice="If you rank forecasts, use {against}.",
        inconclusive_advice="Use {against} for now.",
    ),
}
"""In order of how serious a failure of the claim is."""
