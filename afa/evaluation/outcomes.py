"""Where cases ended up, and what that scores."""

from dataclasses import dataclass

import numpy as np

from afa.core.errors import InputError
from afa.core.method import least_penalty
from afa.core.schema import Schema


@dataclass(frozen=True)
class Outcomes:
    """Cases at several points, such as budgets. Its size does not grow with the classes."""

    schema: Schema
    labels: np.ndarray  # [cases]
    spent: np.ndarray  # [cases, points], in money
    decisions: np.ndarray  # [cases, points]
    # [cases, points]: the second class's probability for AUROC, else the decided class's
    beliefs: np.ndarray

    @staticmethod
    def of(
        schema: Schema,
        labels: np.ndarray,
        spent: np.ndarray,
        probabilities: np.ndarray,
        decisions: np.ndarray | None = None,
    ) -> "Outcomes":
        """`probabilities` is [cases, points, classes]. By default the least penalty decides."""
        decisions = least_penalty(schema, probabilities) if decisions is None else decisions
        decisions = decisions.astype(np.int16)
        shown = np.ones_like(decisions) if schema.metric == "auroc" else decisions
        beliefs = np.take_along_axis(probabilities, shown[..., None], axis=-1)[..., 0]
        return Outcomes(schema, labels, spent, decisions, beliefs)

    @staticmethod
    def join(batches: list["Outcomes"]) -> "Outcomes":
        names = ("labels", "spent", "decisions", "beliefs")
        joined = (np.concatenate([getattr(batch, name) for batch in batches]) for name in names)
        return Outcomes(batches[0].schema, *joined)

    def last(self) -> "Outcomes":
        """The last point alone."""
        arrays = (self.spent, self.decisions, self.beliefs)
        return Outcomes(self.schema, self.labels, *(array[:, -1:].copy() for array in arrays))

    @property
    def correct(self) -> np.ndarray:  # [cases, points]
        return self.decisions == self.labels[:, None]

    @property
    def penalties(self) -> np.ndarray:  # [cases, points]
        return self.schema.penalty_matrix[self.labels[:, None], self.decisions]

    @property
    def costs(self) -> np.ndarray:  # [cases, points]: price plus penalty
        return self.spent + self.penalties

    def shares(self) -> np.ndarray:
        """Each case's share in the score: [cases, points]. Their mean is the score."""
        if self.schema.metric == "accuracy":
            return self.correct.astype(np.float64)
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


def _auroc_shares(beliefs: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """DeLong's placement values, weighted so that resampling them gives the AUROC's variance."""
    placements = np.empty(len(beliefs))
    placements[positive] = _share_below(beliefs[~positive], beliefs[positive])
    placements[~positive] = 1 - _share_below(beliefs[positive], beliefs[~positive])
    auroc = placements[positive].mean()
    class_share = np.where(positive, positive.mean(), 1 - positive.mean())
    return auroc + (placements - auroc) / class_share


def _share_below(others: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of `others` below each value; ties count half."""
    others = np.sort(others)
    below = others.searchsorted(values, "left") + others.searchsorted(values, "right")
    return below / (2 * len(others))
