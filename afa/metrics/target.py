"""Whether cases bear out a sensitivity target, overall and in each subgroup."""

from dataclasses import dataclass, replace
from typing import Literal

from afa.core.method import Method, broken_promise
from afa.metrics.flags import Flag, Kind, named, named_class, named_subgroup
from afa.metrics.formats import PERCENT
from afa.metrics.intervals import Interval, share
from afa.metrics.measure import Decided, rates
from afa.metrics.pooling import pooled
from afa.metrics.support import Support
from afa.reading.subgroups import Division

Verdict = Literal["met", "unclear", "not_met"]


@dataclass(frozen=True)
class TargetCheck:
    target: float
    verdict: Verdict
    sensitivity: Interval | None  # on the rows that the policy did not train on
    message: str


def check_target(
    method: Method, draws: list[Decided], some_trained_on: bool, support: Support | None
) -> TargetCheck | None:
    """`draws` are of the rows that the policy did not train on: others can bear out nothing."""
    decided, schema = draws[0], method.schema
    if (target := schema.sensitivity) is None:
        return None
    goal = f"The target of {100 * target:g}% sensitivity"
    cases = f"cases with {named_class(schema, schema.positive_class)}"
    cases += " that it did not train on" if some_trained_on else ""
    if (found := _sensitivity(draws)) is None:
        message = f"{goal} cannot be checked: the policy met no {cases}."
        return TargetCheck(target, "unclear", None, message)

    verdict: Verdict = "unclear"
    finding = "is neither confirmed nor ruled out"
    if support and support.withheld:
        finding = "cannot be checked on these records"
    elif found.low >= target:
        verdict, finding = "met", "is borne out"
    elif found.high < target:
        verdict, finding = "not_met", "is not met"
    count = (decided.labels == decided.positive).sum()
    message = (
        f"{goal} {finding}: the policy caught {found.value * count:,.0f} of {count:,} {cases}, or "
        f"{PERCENT.full(found)}."
    )
    if caveat := broken_promise(method, decided.budget, None):
        message += f" {caveat}"
    elif (rule := method.stop.sensitivity) and rule.promised < target:
        message += f" Training had too few such cases to promise more than {rule.promised:.1%}."
    return TargetCheck(target, verdict, found, message)


def target_flags(draws: list[Decided], divisions: list[Division]) -> list[Flag]:
    """For each subgroup in which the policy caught less than its target."""
    if (target := draws[0].schema.sensitivity) is None:
        return []
    flags = []
    for division in divisions:
        for index, name in enumerate(division.names):
            found = _sensitivity([one[division.members == index] for one in draws])
            if found and found.value < target:
                clear = found.high < target
                message = (
                    f"{named_subgroup(division.column, name)} {'misses' if clear else 'may miss'} "
                    f"the target, with a sensitivity of {PERCENT.full(found)}."
                )
                kind: Kind = "misses_target" if clear else "may_miss_target"
                flags.append(Flag(kind, message, division.column, name))
    return flags


def in_every_subgroup(check: TargetCheck, flags: list[Flag], unchecked: list[str]) -> TargetCheck:
    """No better than in the worst subgroup. `flags` are `target_flags`; `unchecked` are columns
    of `Schema.by` that the table lacks.
    """
    doubts = [flag.message for flag in flags if flag.kind == "misses_target"]
    failed = bool(doubts) or check.verdict == "not_met"
    doubts = doubts or [flag.message for flag in flags]
    doubts += [
        f"The table lacks {named(c)}, whose subgroups were promised it too." for c in unchecked
    ]
    if not doubts:
        return check
    message = f"{' '.join(doubts[:3])} Over all cases: {check.message}"
    return replace(check, verdict="not_met" if failed else "unclear", message=message)


def _sensitivity(draws: list[Decided]) -> Interval | None:
    return pooled([share(*rates(one, one.schema.positive_class)["sensitivity"]) for one in draws])
