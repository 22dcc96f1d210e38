"""The arithmetic of a sensitivity target, for a policy that stops early.

Under a `SensitivityRule`, each case has a critical threshold: it is caught at every threshold up to
that, and at none above. So the stopped policy is one score against one threshold, and an order
statistic of the positive cases' scores bounds its sensitivity (Tong, Feng and Li, 2018).
"""

import numpy as np
from scipy.special import betaincinv

RISK = 0.05  # the chance, over the cases that set the threshold, that the promise is too high
# The threshold is set this far below a case's own, so that rounding cannot lose the case.
CLEARANCE = 1e-3
# Specificity is averaged over the sensitivities that miss up to this many times the target's share.
MISS_RANGE = 3


def critical_thresholds(
    log_odds: np.ndarray, ends: np.ndarray, width: float, early_from: float
) -> np.ndarray:
    """`log_odds` [cases, steps + 1] are of runs that last `ends` [cases] steps: → [cases]."""
    steps = np.arange(log_odds.shape[1])
    early = np.where(log_odds >= early_from, log_odds - width, -np.inf)
    caught_up_to = np.where(steps < ends[:, None], early, log_odds)
    lowest_before = np.minimum.accumulate(log_odds, axis=1)[:, :-1]
    got_here_up_to = np.column_stack([np.full(len(ends), np.inf), lowest_before + width])
    reached = steps <= ends[:, None]
    return np.where(reached, np.minimum(caught_up_to, got_here_up_to), -np.inf).max(axis=1)


def bounded_threshold(critical: np.ndarray, target: float) -> tuple[float, float]:
    """From independent positive cases: a threshold, and the sensitivity that it can promise.

    With too few cases that is less than `target`, and the threshold catches them all.
    """
    count = len(critical)
    missed = np.arange(count)
    bounds = betaincinv(count - missed, missed + 1, RISK)
    allowed = max(0, int((bounds >= target).sum()) - 1)
    return float(np.sort(critical)[allowed] - CLEARANCE), float(min(target, bounds[allowed]))


def positives_needed(target: float) -> int:
    return int(np.ceil(np.log(RISK) / np.log(target)))


def specificity_shares(critical: np.ndarray, positive: np.ndarray, target: float) -> np.ndarray:
    """Each case's share [cases] in the mean specificity at sensitivities around `target`.

    That partial area under the ROC curve is far steadier than the specificity at one threshold.
    A negative case that ties with a positive one is a false alarm, as a threshold cannot part them.
    """
    placements = np.sort(critical[~positive]).searchsorted(critical[positive]) / (~positive).sum()
    count = int(np.ceil(min(1, MISS_RANGE * (1 - target)) * len(placements)))
    hardest = np.sort(critical[positive])[:count]
    capped = np.minimum(placements, np.sort(placements)[count - 1])
    cleared = 1 - hardest.searchsorted(critical[~positive], "right") / count
    shares = np.full(len(critical), cleared.mean())
    shares[positive] += (capped - capped.mean()) * len(critical) / count
    shares[~positive] += (cleared - cleared.mean()) / (1 - positive.mean())
    return shares
