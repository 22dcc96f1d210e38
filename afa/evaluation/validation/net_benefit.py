"""Net benefit: cases caught, less false alarms weighed by the odds of a threshold, per case."""

from dataclasses import dataclass

import numpy as np

from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.intervals import Interval, bounded_mean

THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class CurvePoint:
    """Flagging no one has a net benefit of 0."""

    threshold: float
    policy: Interval  # flagging those whose stated probability reaches the threshold
    everyone: Interval


def net_benefit(flagged: np.ndarray, positive: np.ndarray, threshold: float) -> Interval:
    """`flagged` and `positive` are [cases] bool."""
    odds = threshold / (1 - threshold)
    counts = [
        np.count_nonzero(rows) for rows in (flagged & positive, flagged & ~positive, ~flagged)
    ]
    return bounded_mean(np.array([1, -odds, 0]), -odds, 1, np.array(counts))


def decision_curve(decided: Decided) -> list[CurvePoint]:
    """Empty without a positive class."""
    if decided.positive is None:
        return []
    stated, positive = (
        decided.probabilities[:, decided.positive],
        decided.labels == decided.positive,
    )
    everyone = np.ones(len(decided), dtype=bool)
    return [
        CurvePoint(
            threshold,
            net_benefit(stated >= threshold, positive, threshold),
            net_benefit(everyone, positive, threshold),
        )
        for threshold in THRESHOLDS.tolist()
    ]
