"""Telling a gain from noise, and picking a winner. Cases of one group count as one observation."""

import numpy as np

from afa.core.dataset import FEWEST_GROUPS


def group_totals(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """[cases, …] → [groups, …]; without groups each case is its own."""
    if groups is None:
        return values
    order = groups.argsort(kind="stable")
    return np.add.reduceat(values[order], np.unique(groups[order], return_index=True)[1])


def standard_errors(values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Of the mean over cases: [cases, …] → […]."""
    return np.linalg.norm(group_totals(values - values.mean(axis=0), groups), axis=0) / len(values)


def clearly_positive(differences: np.ndarray, margin: float, groups: np.ndarray | None) -> bool:
    """Whether the mean of paired differences [cases] is `margin` standard errors above 0.

    Few groups give a poor standard error, so the margin is then widened as Student's t is.
    """
    if groups is not None and margin > 0:
        from scipy.special import ndtr, stdtrit

        if (count := len(np.unique(groups))) < FEWEST_GROUPS:
            return False
        margin = float(stdtrit(count - 1, ndtr(margin)))
    return bool(differences.mean() > margin * standard_errors(differences, groups) + 1e-12)


def winner(losses: np.ndarray, margin: float, groups: np.ndarray | None) -> int:
    """The first of `losses` [candidates, cases], unless the best beats it by `margin` errors."""
    best = int(losses.mean(axis=1).argmin())
    return best if clearly_positive(losses[0] - losses[best], margin, groups) else 0
