"""Keeping to an average spend: of a method's limits, the best that new cases can afford."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from afa.choosing.frontier import Ceilings, Limits
from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.significance import standard_errors
from afa.metrics.scores import ROUNDING
from afa.stopping.rounds import LearnedRounds, TwoSteps
from afa.stopping.sensitivity import SomeMethod, UnstoppedRun

CAUTION = 1.645  # standard errors: a one-sided 95% bound
RESERVE = 0.92  # of the amount: to fall back on, if the refit spends more than its folds


@dataclass(frozen=True)
class Affordable(Limits):
    """Limits that keep the mean budget out of fold. They lead `ceilings`, which all do."""

    ceilings: Ceilings = field(kw_only=True, compare=False, repr=False)


def ceiling(spent: np.ndarray, cases: Cases) -> np.ndarray:
    """An upper bound on the mean spend: [cases, …] → […]."""
    return np.asarray(spent.mean(axis=0) + CAUTION * standard_errors(spent, cases.groups))


def affordable(ceilings: Ceilings, amount: float, preferred: Limits | None = None) -> Affordable:
    """`preferred`, unless that spends over `amount`: then the best limits that do not."""
    ordered = ceilings if preferred is None else {preferred: ceilings[preferred]} | ceilings
    if not (kept := {at: most for at, most in ordered.items() if most <= amount + ROUNDING}):
        raise _cannot_keep(amount, min(ceilings.values()))
    best = next(iter(kept))
    return Affordable(best.budget, best.stop, ceilings=kept)


def refitted_within(
    limits: Affordable, limited: Callable[[Limits], SomeMethod], cases: Cases, amount: float
) -> SomeMethod:
    """The refit on all rows may buy other features than its folds did, so it is measured too."""
    excess, cheapest = 1.0, min(limits.ceilings, key=limits.ceilings.__getitem__)
    for at, expected in [*limits.ceilings.items(), (cheapest, 0)]:
        if expected * excess <= amount + ROUNDING:
            method = limited(at)
            found = float(ceiling(method.run(cases, ends_only=True).spent[:, -1], cases))
            if found <= amount + ROUNDING:
                return method
            excess = found / expected if expected else excess
    raise _cannot_keep(amount, found)


def _cannot_keep(amount: float, least: float) -> InputError:
    return InputError(
        f"A mean budget of {amount:,.10g} cannot be kept: what must be ordered may cost "
        f"{least:,.4g} a case. Raise it, or change `always` in the price list."
    )


def marked_up(method: SomeMethod, markup: float) -> SomeMethod:
    """Weighing each price as `1 + markup` times itself: the mean budget's Lagrange multiplier."""
    rounds = method.stop.rounds
    if isinstance(rounds, LearnedRounds):
        return method.stopping(rounds=replace(rounds, markup=markup))
    if isinstance(rounds, TwoSteps):
        return method.stopping(
            rounds=replace(rounds, least_penalty=rounds.least_penalty * (1 + markup))
        )
    return method.stopping(markup=markup) if method.stop.price and not rounds else method


def loosest(keeps: Callable[[float], bool], tight: float, loose: float, steps: int = 14) -> float:
    """By bisection: the value nearest to `loose` that `keeps` the mean budget."""
    for _ in range(steps):
        middle = float(f"{(tight + loose) / 2:.4g}")
        tight, loose = (middle, loose) if keeps(middle) else (tight, middle)
    return tight


def levels_spending(
    amount: float,
    runs: list[UnstoppedRun],
    spent_at: Callable[[UnstoppedRun, float], np.ndarray],
    cases: Cases,
    ends: tuple[float, float],  # the tightest level, and the loosest
) -> set[float]:
    """Stop levels that use up `amount` under the budgets of `runs`, as no fixed few would."""

    def keeps(run: UnstoppedRun, most: float, level: float) -> bool:
        return bool(ceiling(spent_at(run, level), cases) <= most)

    return {
        loosest(partial(keeps, run, most), *ends)
        for run in runs[::-2]
        for most in (amount, RESERVE * amount)
        if not keeps(run, most, ends[1])
    }
