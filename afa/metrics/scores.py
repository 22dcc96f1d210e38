"""Cases at many operating points, and the score of each point: what curves and choices need."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.core.stop_rules import Intervals
from afa.metrics.intervals import placements

ROUNDING = 1e-9  # scores and amounts this close are equal


@dataclass(frozen=True)
class Outcomes:
    """Cases at several points, such as budgets. Its size does not grow with the classes."""

    schema: Schema
    labels: np.ndarray  # [cases]: classes or numbers, like the decisions
    spent: np.ndarray  # [cases, points], in money
    decisions: np.ndarray  # [cases, points]
    # [cases, points]: the second class's probability for AUROC, else the decided class's; or a
    # number's spread
    beliefs: np.ndarray
    intervals: Intervals | None = None  # the method's

    @staticmethod
    def of(
        schema: Schema,
        labels: np.ndarray,
        spent: np.ndarray,
        probabilities: np.ndarray,
        decisions: np.ndarray | None = None,
    ) -> "Outcomes":
        """`probabilities` is [cases, points, classes]. By default the least penalty decides."""
        decisions = schema.task.decide(probabilities) if decisions is None else decisions
        if schema.numbers:
            return Outcomes(schema, labels, spent, decisions, schema.numbers.spread(probabilities))
        decisions = decisions.astype(np.int16)
        shown = np.ones_like(decisions) if schema.metric == "auroc" else decisions
        beliefs = np.take_along_axis(probabilities, shown[..., None], axis=-1)[..., 0]
        return Outcomes(schema, labels, spent, decisions, beliefs)

    @staticmethod
    def join(batches: list["Outcomes"]) -> "Outcomes":
        names = ("labels", "spent", "decisions", "beliefs")
        joined = {n: np.concatenate([getattr(batch, n) for batch in batches]) for n in names}
        return replace(batches[0], **joined)  # type: ignore[arg-type]

    def last(self) -> "Outcomes":
        """The last point alone."""
        spent, decisions, beliefs = (
            a[:, -1:].copy() for a in (self.spent, self.decisions, self.beliefs)
        )
        return replace(self, spent=spent, decisions=decisions, beliefs=beliefs)

    @property
    def widths(self) -> np.ndarray:  # [cases, points]: of a number's interval
        return np.diff(self._ends, axis=0)[0]

    @property
    def covered(self) -> np.ndarray:  # [cases, points]
        low, high = self._ends
        return (low <= self.labels[:, None]) & (self.labels[:, None] <= high)

    @property
    def _ends(self) -> np.ndarray:
        assert self.intervals is not None
        return self.intervals.around(self.decisions, self.beliefs)

    @property
    def costs(self) -> np.ndarray:  # [cases, points]: price plus penalty
        return self.spent + self.schema.task.penalties(self.labels[:, None], self.decisions)

    def shares(self) -> np.ndarray:
        """Each case's share in the score: [cases, points]. Their mean is the score."""
        if self.schema.metric == "accuracy":
            return (self.decisions == self.labels[:, None]).astype(np.float64)
        if self.schema.numbers:
            return r2_shares(self.labels, self.decisions, self.schema.numbers.deviation)
        positive = self.labels == 1
        if positive.all() or not positive.any():
            raise InputError(
                f"column {self.schema.label!r}: the validation or test cases hold no "
                f"{self.schema.classes[int(not positive.any())]!r}, so nothing can be scored; "
                "add more cases of that class"
            )
        return np.stack([_auroc_shares(beliefs, positive) for beliefs in self.beliefs.T], axis=1)

    def scores(self) -> np.ndarray:  # [points]
        return self.shares().mean(axis=0)


@dataclass(frozen=True)
class Measured:
    """One method at one operating point, on some cases."""

    # [cases]; or [draws, cases], where results are filled in
    quality: np.ndarray  # each one's share in what is maximised
    spent: np.ndarray


def r2_shares(truth: np.ndarray, predictions: np.ndarray, deviation: float) -> np.ndarray:
    """[cases] and [cases, points] → the latter. Resampling them gives the variance of R².

    Where the cases' labels are all equal, training's standard `deviation` is used.
    """
    spreads = np.square(truth - truth.mean())[:, None] if np.ptp(truth) else np.array(deviation**2)
    squares = np.square(predictions - truth[:, None]) / spreads.mean()
    unexplained = squares.mean(axis=0)
    return 1 - unexplained - (squares - unexplained * spreads / spreads.mean())


def _auroc_shares(beliefs: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """DeLong's placement values, weighted so that resampling them gives the AUROC's variance."""
    placed = placements(beliefs, positive)
    auroc = placed[positive].mean()
    return auroc + (placed - auroc) / np.where(positive, positive.mean(), 1 - positive.mean())
