"""Whether stopping pays, and whether adapting does. Test cases answer; nothing is chosen on them.

Each question sets a method against a baseline that lacks only what is asked about. The limits of
both come from validation cases: once for equal spend, and once for equal quality.
"""

import math
from functools import cache

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.evaluation.aims import Measured
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import Choice
from afa.evaluation.frontier import Limits
from afa.evaluation.results import STOPPED_LIST, Comparison, Gap, Reason, Verdict
from afa.evaluation.scoring import ROUNDING, sample_cases
from afa.methods.rounds.fixed import AllAtOnce
from afa.methods.stopped_list.consensus import departures

FEWEST_DIFFERING = 0.05  # of the cases: fewer do not make a method another than its baseline
# A gain under twice the tolerance, or under this share of price plus penalty, is not worth having.
WORTHWHILE_COST = 0.05
# An interval's half-width must be this share of a gain, to show the gain four times in five.
WIDTH_FOR_POWER = 0.7
SAME_SPEND = 0.05  # spends that were matched on validation cases may differ by this share
FEWEST_CASES = 20  # under this a bootstrap interval means little
FEWEST_TO_RULE_OUT = 100  # in a smaller table, finding no gain may be for want of cases


def compare(choice: Choice, name: str, baseline: str, nothing: Measured) -> Comparison:
    """`nothing` is deciding with no purchase, on the test cases.

    It asks where the method's curve levels off. A flat curve does so before a case could stop or
    leave the order, so it then asks again under the limits that the report recommends.
    """
    limits, level = choice.frontier(name).levelling_off(choice.aim.tolerance)
    first = _compare_at(choice, name, baseline, nothing, limits, level)
    if first.verdict == "pays" or choice.limits(name) == limits:
        return first
    second = _compare_at(
        choice, name, baseline, nothing, choice.limits(name), choice.target(choice.chosen)
    )
    return second if second.verdict == "pays" or first.reason == "same" else first


def _compare_at(
    choice: Choice, name: str, baseline: str, nothing: Measured, limits: Limits, level: float
) -> Comparison:
    """`level` is the validation quality that `limits` were picked for."""
    aim, test = choice.aim, choice.dataset.test
    own, other = choice.frontier(name), choice.frontier(baseline).without_margins()
    measured = aim.measure(choice.method(name), limits, test)

    def interval(values: np.ndarray) -> Estimate:
        return estimate(values, choice.settings.draws, test.groups)

    @cache
    def baseline_at(at: Limits) -> np.ndarray:  # [2, cases]: quality and spend
        theirs = aim.measure(choice.method(baseline), at, test)
        return np.stack([theirs.quality, theirs.spent])

    def gap(mix: dict[Limits, float]) -> Gap:
        quality, spent = np.sum([share * baseline_at(at) for at, share in mix.items()], axis=0)
        return Gap(
            baseline_quality=quality.mean(),
            baseline_spent=spent.mean(),
            quality=interval(measured.quality - quality),
            spent=interval(measured.spent - spent),
        )

    equal_spend = gap(other.best_for(own.spend_at(limits)))
    equal_quality = gap({other.cheapest(level): 1.0})
    by_cost = aim.name == "cost"
    cost = -equal_spend.baseline_quality
    worthwhile = WORTHWHILE_COST * cost if by_cost else max(2 * aim.tolerance, 0.002)
    differing = _differing(choice, name, limits, sample_cases(test, choice.settings.max_cases))
    above_chance = choice.dataset.schema.metric != "auroc" or aim.name != "score"
    above_chance = above_chance or interval(measured.quality).low > 0.5
    above_chance = above_chance and interval(measured.quality - nothing.quality).low > ROUNDING
    count = len(test) if test.groups is None else len(np.unique(test.groups))
    verdict, reason = judge(
        equal_spend,
        None if by_cost else equal_quality,
        tolerance=aim.tolerance,
        worthwhile=worthwhile,
        differs=differing >= FEWEST_DIFFERING,
        above_chance=above_chance,
        cases=count,
    )
    needed = cases_needed(equal_spend.quality, worthwhile, count) if reason != "same" else 0
    needed = round(max(needed, FEWEST_TO_RULE_OUT) * len(test) / count)  # groups → cases
    return Comparison(
        method=name,
        baseline=baseline,
        verdict=verdict,
        reason=reason,
        quality=measured.quality.mean(),
        spent=measured.spent.mean(),
        equal_spend=equal_spend,
        equal_quality=equal_quality,
        differing=differing,
        cases_needed=needed if verdict == "unclear" else None,
    )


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
        and gain.mean > tolerance  # else the baseline could save as much with tighter limits
    )
    if better or cheaper:
        return (
            ("pays", "better" if better else "cheaper") if above_chance else ("unclear", "chance")
        )
    if gain.low > ROUNDING:
        return "does_not_pay", "dearer"
    if gain.high < -ROUNDING:
        return "does_not_pay", "worse"
    if gain.high < worthwhile and no == "does_not_pay":
        return no, "no_gain"
    return "unclear", "few_cases" if above_chance else "chance"


def cases_needed(gain: Estimate, worthwhile: float, cases: int) -> int:
    """Test cases that would show the gain seen, or a worthwhile one; to two digits."""
    width, size = (gain.high - gain.low) / 2, max(gain.mean, worthwhile, ROUNDING)
    needed = max(cases * max((width / (WIDTH_FOR_POWER * size)) ** 2, 2), 10)
    step = 10 ** (int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)


def _differing(choice: Choice, name: str, limits: Limits, cases: Cases) -> float:
    """The share of cases that stop early, for the stopped list; else that leave a single order."""
    method = choice.aim.limited(choice.method(name), limits)
    trace = method.run(cases, limits.budget)
    if name != STOPPED_LIST:
        return departures(method.schema, cases, trace, limits.budget)
    rounds = method.rounds and AllAtOnce(method.schema, method.rounds.count)
    unstopped = Method(method.schema, method.selector, method.predictor, rounds=rounds)
    lengths = unstopped.run(cases, limits.budget).lengths
    return float((trace.lengths < lengths).mean())
