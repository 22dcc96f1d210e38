"""`--compare`: turning a score that the hospital already has into decisions."""

from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases
from afa.core.layouts import Column
from afa.core.schema import Schema
from afa.metrics.measure import Decided


class ScoreRule(NamedTuple):
    """`offset + slope * score` is the predicted number or class; of two classes, it is at least 0
    for the positive one.
    """

    offset: float = 0.0
    slope: float = 1.0

    @property
    def threshold(self) -> float:
        """With two classes, in the score's own unit."""
        return -self.offset / self.slope + 0.0

    def described(self, schema: Schema, column: Column) -> str:
        if schema.numbers:
            return "It is scaled to the label by a line that was fitted in training."
        if not schema.is_binary:
            return "It gives the class."
        if column.kind != "numeric":
            return f"It flags “{(column.categories or ('no', 'yes'))[self.slope > 0]}”."
        return (
            f"It flags {self.threshold:,.15g} or {'more' if self.slope > 0 else 'less'}, which in "
            "training came nearest to the policy’s sensitivity."
        )


def fit_rule(
    schema: Schema, scores: np.ndarray, truth: np.ndarray, sensitivity: float | None
) -> ScoreRule:
    """From `scores` and `truth` [cases], without gaps. `sensitivity` is the one to match."""
    if schema.numbers:
        slope, offset = np.polyfit(scores, truth, 1)
        return ScoreRule(float(offset), float(slope))
    if sensitivity is None:  # among more classes, the score is the decision
        return ScoreRule()
    positive = truth == schema.positive_class
    ranks = _ranks(scores)
    slope = 1.0 if ranks[positive].mean() >= ranks[~positive].mean() else -1.0
    steps, of_positives = np.unique(slope * scores), np.sort(slope * scores[positive])
    # Flagging everyone is no use of a score, so a yes or no stays as it is.
    caught = 1 - of_positives.searchsorted(steps[1:]) / len(of_positives)
    misfit = np.abs(caught - sensitivity)
    best = np.flatnonzero(misfit == misfit.min())[-1]  # of equals, the fewest false alarms
    return ScoreRule(-_roundest(float(steps[best]), float(steps[best + 1])), slope)


def run_score(schema: Schema, rule: ScoreRule, scores: np.ndarray, cases: Cases) -> Decided:
    """Its probabilities only rank the cases, and its price is not known."""
    decisions = rule.offset + rule.slope * scores
    probabilities = np.full((len(cases), len(schema.classes)), 1 / len(schema.classes))
    if schema.is_binary:
        positive, ranks = schema.positive_class, _ranks(decisions)
        probabilities[:, positive], probabilities[:, 1 - positive] = ranks, 1 - ranks
        decisions = np.where(decisions >= 0, positive, 1 - positive)
    truth = schema.task.truth(cases)
    return Decided(
        schema,
        budget=0,
        threshold=None,
        labels=truth,
        decisions=decisions.astype(truth.dtype),
        probabilities=probabilities,
        spent=np.zeros(len(cases)),
        groups=cases.groups,
    )


def _ranks(scores: np.ndarray) -> np.ndarray:
    """[cases], between 0 and 1. Ties share theirs."""
    rising = np.sort(scores)
    return (rising.searchsorted(scores) + rising.searchsorted(scores, "right")) / (2 * len(scores))


def _roundest(above: float, up_to: float) -> float:
    """The number of fewest digits between these, which need not be any patient's own."""
    middle = (above + up_to) / 2
    rounded = (round(number, digits) for digits in range(16) for number in (middle, up_to))
    return next((number for number in rounded if above < number <= up_to), up_to)
