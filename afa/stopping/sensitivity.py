"""A sensitivity target as a stop rule: its threshold, and what a method achieves near it.

Under a `SensitivityRule`, each case has a critical threshold: it is caught at every threshold up to
that, and at none above. So the stopped policy is one score against one threshold, and an order
statistic of the positive cases' scores bounds its sensitivity (Tong, Feng and Li, 2018).
"""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import betaincinv

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.stop_rules import ProbabilityRule, SensitivityRule, log_odds
from afa.metrics.pooling import between_draws
from afa.metrics.support import support_of
from afa.metrics.sweeps import sweeps
from afa.reading.penalties import RISK

SomeMethod = TypeVar("SomeMethod", bound=Method)

# The threshold is set this far below a case's own, so that rounding cannot lose the case.
CLEARANCE = 1e-3
# Specificity is averaged over the sensitivities that miss up to this many times the target's share.
MISS_RANGE = 3
LOWER_TAIL = np.linspace(0.02, 0.3, 15)  # shares of misses, over which draws are compared


class UnstoppedRun(NamedTuple):
    probabilities: np.ndarray  # [cases, steps + 1, classes]
    spent: np.ndarray  # [cases, steps + 1]
    ends: np.ndarray  # [cases]: the last step

    def critical_thresholds(self, rule: SensitivityRule) -> np.ndarray:
        """[cases]. The rule's own threshold is not read."""
        odds = log_odds(self.probabilities, rule.positive)
        return critical_thresholds(odds, self.ends, rule.width, rule.early_from)

    def spent_under(self, rule: ProbabilityRule) -> np.ndarray:  # [cases]
        over = np.arange(self.spent.shape[1]) >= self.ends[:, None]
        last = (rule.reached(self.probabilities) | over).argmax(axis=1)
        return self.spent[np.arange(len(last)), last]


def unstopped_runs(method: Method, cases: Cases, budgets: list[float]) -> list[UnstoppedRun]:
    """One for each budget."""
    batches = list(sweeps(method.stopping(price=None, sensitivity=None), cases, budgets))
    longest = max(sweep.trace.by_ask.order.shape[1] for sweep in batches)
    by_budget: list[list[tuple[np.ndarray, ...]]] = [[] for _ in budgets]
    for sweep in batches:
        trace = sweep.stoppable.padded(longest)
        for parts, rows, ends in zip(by_budget, sweep.rows.T, sweep.steps.T, strict=True):
            parts.append((trace.probabilities[rows], trace.spent[rows], ends))
    return [UnstoppedRun(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_budget]


def critical_thresholds_of(method: Method, cases: Cases) -> np.ndarray:
    """[cases], under the method's own rule and budget."""
    assert method.stop.sensitivity is not None
    (run,) = unstopped_runs(method, cases, [method.budget])
    return run.critical_thresholds(method.stop.sensitivity)


def with_threshold(method: SomeMethod, rule: SensitivityRule, positives: Cases) -> SomeMethod:
    """Stopped by `rule`, at the highest threshold that these independent cases can vouch for."""
    method = method.stopping(budget=rule.budget, price=None, sensitivity=rule)
    assert method.schema.sensitivity is not None
    critical = np.array([critical_thresholds_of(method, draw) for draw in positives.draws])
    threshold, promised = bounded_threshold(
        critical, method.schema.sensitivity, positives.subgroups
    )
    rule = replace(rule, threshold=threshold, positives=len(positives), promised=promised)
    return method.stopping(sensitivity=rule)


def require_kept_promise(method: Method, cases: Cases, others: Cases) -> None:
    """The positive ones of `cases` have been counted, but not how many results they recorded."""
    rule, target = method.stop.sensitivity, method.schema.sensitivity
    support = support_of(method, cases, others) if rule else None
    if rule is None or target is None or support is None:
        return
    where = " in every subgroup of --by" * bool(method.schema.by)
    problem = f"A sensitivity of {100 * target:g}% cannot be promised{where}."
    if support.seldom_taken:
        raise InputError(f"{problem} {support.withheld}")
    if rule.promised < target:
        raise InputError(
            f"{problem} The records hold {support.held:.0%} of the policy's orders, which supports "
            f"{int(1000 * rule.promised) / 10:g}%. Add rows, or train for that."
        )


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


def all_and_each(count: int, subgroups: np.ndarray | None) -> list[np.ndarray]:
    """The rows of all `count` cases, and of each subgroup that has any: see `Cases.subgroups`."""
    columns = () if subgroups is None else subgroups.T
    each = [np.flatnonzero(c == index) for c in columns for index in np.unique(c[c >= 0])]
    return [np.arange(count), *each]


def bounded_threshold(
    critical: np.ndarray, target: float, subgroups: np.ndarray | None = None
) -> tuple[float, float]:
    """From independent positive cases: a threshold, and the sensitivity that it can promise.

    `critical` is [cases], or [draws, cases] where results are filled in. With too few cases the
    promise is less than `target`, and the threshold catches them all.

    The lowest of the subgroups' thresholds fails only if that of the truly hardest one does. So it
    holds in all of them at once, with no correction for their number.
    """
    critical = np.atleast_2d(critical)
    parts = all_and_each(critical.shape[1], subgroups)
    threshold, promised = np.min([_bound(critical[:, rows], target) for rows in parts], axis=0)
    return float(threshold), float(promised)


def _bound(critical: np.ndarray, target: float) -> tuple[float, float]:
    count, ordered = _effective_cases(critical), np.sort(critical, axis=None)
    missed = np.arange(critical.size) * count / critical.size
    bounds = betaincinv(count - missed, missed + 1, RISK)
    allowed = max(0, int((bounds >= target).sum()) - 1)
    return float(ordered[allowed] - CLEARANCE), float(min(target, bounds[allowed]))


def _effective_cases(critical: np.ndarray) -> float:
    """How many cases with all their results would tell as much as these [draws, cases]."""
    count, thresholds = critical.shape[1], np.quantile(critical, LOWER_TAIL)
    missed = (critical[..., None] <= thresholds).mean(axis=1)  # [draws, thresholds]
    within = missed.mean(axis=0) * (1 - missed.mean(axis=0)) / count
    return float(count / (1 + np.mean(between_draws(missed) / within.clip(1e-12))))


def specificity_shares(critical: np.ndarray, positive: np.ndarray, target: float) -> np.ndarray:
    """Each case's share [cases] in the mean specificity at sensitivities around `target`.

    That partial area under the ROC curve is far steadier than the specificity at one threshold.
    A negative case that ties with a positive one is a false alarm, as no threshold separates them.
    """
    if positive.all() or not positive.any():
        raise InputError("there are too few cases of a class to aim at a sensitivity; add more")
    placements = np.sort(critical[~positive]).searchsorted(critical[positive]) / (~positive).sum()
    count = int(np.ceil(min(1, MISS_RANGE * (1 - target)) * len(placements)))
    hardest = np.sort(critical[positive])[:count]
    capped = np.minimum(placements, np.sort(placements)[count - 1])
    cleared = 1 - hardest.searchsorted(critical[~positive], "right") / count
    shares = np.full(len(critical), cleared.mean())
    shares[positive] += (capped - capped.mean()) * len(critical) / count
    shares[~positive] += (cleared - cleared.mean()) / (1 - positive.mean())
    return shares
