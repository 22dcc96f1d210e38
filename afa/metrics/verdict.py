"""Whether stopping pays, and whether adapting does. Test cases answer; nothing is chosen on them.

Each question sets a method against a baseline that lacks only what is asked about. The limits of
both come from held-out cases: once for equal spend, and once for equal quality.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from afa.metrics.intervals import Groups, Interval, bootstrap, count_groups
from afa.metrics.pooling import pooled
from afa.metrics.scores import ROUNDING, Measured

FEWEST_DIFFERING = 0.05  # of the cases: fewer do not make a method another than its baseline
# A gain under twice the tolerance, or under this share of price plus penalty, is not worth having.
WORTHWHILE_COST = 0.05
# An interval's half-width must be this share of a gain, to show the gain four times in five.
WIDTH_FOR_POWER = 0.7
SAME_SPEND = 0.05  # spends that were matched on validation cases may differ by this share
FEWEST_CASES = 20  # under this a bootstrap interval means little
FEWEST_TO_RULE_OUT = 100  # in a smaller table, finding no gain may be for want of cases

Verdict = Literal["pays", "unclear", "does_not_pay"]
Reason = Literal[
    "better", "cheaper", "few_cases", "chance", "same", "dearer", "worse", "no_gain", "unsupported"
]


class Gap(BaseModel):
    """A baseline's figures, and the paired differences of a method from them."""

    baseline_quality: float
    baseline_spent: float
    quality: Interval
    spent: Interval


class Comparison(BaseModel):
    """Quality is the score, minus price plus penalty, or specificity near a sensitivity target."""

    verdict: Verdict
    reason: Reason
    spent: float
    equal_spend: Gap
    equal_quality: Gap
    cases_needed: int | None  # test cases, where the verdict is unclear

    def withheld(self) -> "Comparison":
        update = {"verdict": "unclear", "reason": "unsupported", "cases_needed": None}
        return self.model_copy(update=update)


@dataclass(frozen=True)
class Comparer:
    """What all comparisons on one set of cases share."""

    no_purchase: Measured
    by_cost: bool
    chance: float | None  # the quality of guessing, where deciding with no purchase may fall below
    tolerance: float
    groups: Groups
    draws: int

    def compare(
        self,
        own: Measured,
        equal_spend: list[Measured],  # the baseline's, to be mixed in these `shares`
        shares: list[float],
        equal_quality: Measured,
        differing: float,  # the share of cases that stop early, or that leave a single order
    ) -> Comparison:
        quality = np.tensordot(shares, [one.quality for one in equal_spend], 1)
        spent = np.tensordot(shares, [one.spent for one in equal_spend], 1)
        at_spend = self._gap(own, Measured(quality, spent))
        at_quality = self._gap(own, equal_quality)
        worthwhile = max(2 * self.tolerance, 0.002)
        if self.by_cost:
            worthwhile = WORTHWHILE_COST * -at_spend.baseline_quality
        above_chance = self.gain_over_nothing(own).low > ROUNDING
        if self.chance is not None:
            above_chance = above_chance and self._interval(own.quality).low > self.chance
        cases = own.quality.shape[-1]
        count = count_groups(self.groups, cases)
        verdict, reason = judge(
            at_spend,
            None if self.by_cost else at_quality,
            tolerance=self.tolerance,
            worthwhile=worthwhile,
            differs=differing >= FEWEST_DIFFERING,
            above_chance=above_chance,
            cases=count,
        )
        needed = cases_needed(at_spend.quality, worthwhile, count) if reason != "same" else 0
        needed = round(max(needed, FEWEST_TO_RULE_OUT) * cases / count)  # groups → cases
        return Comparison(
            verdict=verdict,
            reason=reason,
            spent=own.spent.mean(),
            equal_spend=at_spend,
            equal_quality=at_quality,
            cases_needed=needed if verdict == "unclear" else None,
        )

    def gain_over_nothing(self, own: Measured) -> Interval:
        return self._interval(own.quality - self.no_purchase.quality)

    def _gap(self, own: Measured, baseline: Measured) -> Gap:
        return Gap(
            baseline_quality=baseline.quality.mean(),
            baseline_spent=baseline.spent.mean(),
            quality=self._interval(own.quality - baseline.quality),
            spent=self._interval(own.spent - baseline.spent),
        )

    def _interval(self, values: np.ndarray) -> Interval:
        found = [bootstrap(own, self.draws, self.groups) for own in np.atleast_2d(values)]
        return pooled(found, signed=True)


def judge(
    equal_spend: Gap,
    equal_quality: Gap | None,  # None where quality is price plus penalty, which holds the spend
    *,
    tolerance: float,
    worthwhile: float,
    differs: bool,
    above_chance: bool,
    cases: int,
) -> tuple[Verdict, Reason]:
    if cases < FEWEST_CASES:
        return "unclear", "few_cases"
    no: Verdict = "does_not_pay" if cases >= FEWEST_TO_RULE_OUT else "unclear"
    if not differs:
        return no, "same"
    gain = equal_spend.quality
    no_dearer = equal_spend.spent.low <= SAME_SPEND * equal_spend.baseline_spent + ROUNDING
    better = gain.low > ROUNDING and (equal_quality is None or no_dearer)
    cheaper = (
        equal_quality is not None
        and equal_quality.spent.high < -ROUNDING
        and equal_quality.quality.low >= -tolerance - ROUNDING
        and gain.value > tolerance  # else the baseline could save as much with tighter limits
    )
    if (better or cheaper) and not above_chance:
        return "unclear", "chance"
    if better or cheaper:
        return "pays", "better" if better else "cheaper"
    if gain.low > ROUNDING:
        return "does_not_pay", "dearer"
    if gain.high < -ROUNDING:
        return "does_not_pay", "worse"
    if gain.high < worthwhile and no == "does_not_pay":
        return no, "no_gain"
    return "unclear", "few_cases" if above_chance else "chance"


def cases_needed(gain: Interval, worthwhile: float, cases: int) -> int:
    """Test cases that would show the gain seen, or a worthwhile one; to two digits."""
    width, size = (gain.high - gain.low) / 2, max(gain.value, worthwhile, ROUNDING)
    needed = max(cases * max((width / (WIDTH_FOR_POWER * size)) ** 2, 2), 10)
    step = 10 ** (int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
