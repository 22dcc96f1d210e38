"""What a reader must know before trusting the figures."""

from collections import ChainMap, Counter
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from afa.core.schema import Schema
from afa.core.stop_rules import COVERAGE
from afa.core.training_profile import TrainingProfile
from afa.metrics.intervals import Interval
from afa.metrics.measure import Decided, Figures, Performance
from afa.metrics.support import Support

FEWEST_OF_A_CLASS = 100  # the usual floor for validating a clinical prediction model
# Miscalibration is flagged from these factors, either way.
CLEAR_RATIO = 1.1
CLEAR_SLOPE = 1.25

# In the order in which they are shown.
Kind = Literal[
    "no_outcomes",
    "unsupported",
    "misses_target",
    "trained_on",
    "not_checked",
    "absent_class",
    "few_cases",
    "miscalibrated",
    "over_mean_budget",
    "worse_subgroup",
    "may_miss_target",
    "moved_range",
    "moved_categories",
    "moved_empty",
    "small_subgroup",
]


@dataclass(frozen=True)
class Flag:
    kind: Kind
    message: str
    column: str | None = None
    subgroup: str | None = None


def gravest_first(flags: list[Flag]) -> list[Flag]:
    return sorted(flags, key=lambda flag: get_args(Kind).index(flag.kind))


def in_most_draws(draws: list[list[Flag]]) -> list[Flag]:
    """Those that most draws of the filled-in results raise, in the words of the first."""
    places = [{(f.kind, f.column, f.subgroup): f for f in flags} for flags in draws]
    counts = Counter(place for found in places for place in found)
    return [flag for place, flag in ChainMap(*places).items() if 2 * counts[place] > len(draws)]


def support_flags(support: Support | None) -> list[Flag]:
    return [Flag("unsupported", support.withheld)] if support and support.withheld else []


def named(name: object) -> str:
    return f"“{name}”"


def named_class(schema: Schema, index: int) -> str:
    """With its column, as a bare 1 or yes says nothing."""
    return named(f"{schema.label} = {schema.classes[index]}")


def named_subgroup(column: str, name: str) -> str:
    return f"Subgroup {named(name)} of {named(column)}"


def overlap_flags(profile: TrainingProfile | None, seen: np.ndarray) -> list[Flag]:
    """`seen` [cases] marks training rows, and the other rows of their patients."""
    if profile is None:
        message = (
            "This policy was saved without a profile of its training table, so training rows and "
            "columns that have moved cannot be checked. Train it again to have both checked; "
            "a study's policy never has one, so keep the study's patients out of this table."
        )
        return [Flag("not_checked", message)]
    flags = []
    if seen.any():
        message = (
            f"Rows of patients that the policy trained on: {seen.sum():,} of {len(seen):,}. They "
            "make figures look better than on new patients."
        )
        flags.append(Flag("trained_on", message))
    if (plain := 1 - profile.recognisable / profile.cases) > 0.05:
        message = (
            f"Training rows cannot be fully checked: {plain:.0%} of them are so plain that another "
            "case could equal them by chance, and would not be recognised here."
        )
        flags.append(Flag("not_checked", message))
    return flags


def size_flags(decided: Decided) -> list[Flag]:
    unit = "cases" if decided.groups is None else "patients"
    if decided.schema.numbers:
        message = f"There are few {unit}: {decided.group_count}. Go by the intervals."
        return [Flag("few_cases", message)] * (decided.group_count < FEWEST_OF_A_CLASS)
    counts = {
        name: decided[decided.labels == index].group_count
        for index, name in enumerate(decided.schema.classes)
    }
    flags = []
    if absent := [named(name) for name, count in counts.items() if count == 0]:
        message = (
            f"No case here is {_some(absent, ' or ')}, so the figures that need such cases are "
            "left out."
        )
        flags.append(Flag("absent_class", message))
    if few := [f"{n} of {named(name)}" for name, n in counts.items() if 0 < n < FEWEST_OF_A_CLASS]:
        message = (
            f"There are few {unit}: {_some(few, ', ')}. Firm figures need about "
            f"{FEWEST_OF_A_CLASS} of each class, so go by the intervals."
        )
        flags.append(Flag("few_cases", message))
    return flags


def spend_flags(schema: Schema, performance: Performance) -> list[Flag]:
    spend, most = performance.figures["mean_spend"], schema.mean_budget
    if not (most and spend and spend.low > most):
        return []
    message = f"Cases cost {spend.value:,.4g} on average, over the mean budget of {most:,.15g}."
    return [Flag("over_mean_budget", message)]


def calibration_flags(decided: Decided, performance: Performance) -> list[Flag]:
    numbers = decided.schema.numbers
    messages = _number_warnings(decided, performance.figures) if numbers else []
    if ratio := _clearly_not_one(performance.figures.get("observed_to_expected"), CLEAR_RATIO):
        positive = decided.positive
        event = "a right decision" if positive is None else named_class(decided.schema, positive)
        messages.append(
            f"The stated probabilities are too {'low' if ratio.value > 1 else 'high'}: {event} "
            f"occurred {ratio.value:.2f} times as often as they said."
        )
    if slope := _clearly_not_one(performance.figures["calibration_slope"], CLEAR_SLOPE):
        what = "predictions" if numbers else "stated probabilities"
        messages.append(
            f"The {what} are too {'cautious' if slope.value > 1 else 'extreme'}: "
            f"the calibration slope is {slope.value:.2f}, where 1 is ideal."
        )
    return [Flag("miscalibrated", message) for message in messages]


def _number_warnings(decided: Decided, figures: Figures) -> list[str]:
    """What is off beyond doubt, and by enough to matter."""
    numbers, coverage, bias = decided.schema.numbers, figures["coverage"], figures["bias"]
    assert numbers is not None and coverage is not None
    messages = []
    if coverage.high < COVERAGE and coverage.value < COVERAGE - 0.02:
        messages.append(
            f"The 90% intervals are too narrow: they held {coverage.value:.1%} of cases."
        )
    if bias and bias.low * bias.high > 0 and abs(bias.value) > 0.1 * numbers.deviation:
        side, size = "high" if bias.value > 0 else "low", numbers.written(abs(bias.value))
        messages.append(f"The predictions are too {side}, by {size} on average.")
    return messages


def _clearly_not_one(found: Interval | None, factor: float) -> Interval | None:
    if found is None or found.low <= 1 <= found.high or 1 / factor < found.value < factor:
        return None
    return found


def _some(items: list[str], joiner: str, most: int = 6) -> str:
    more = [f"{len(items) - most} more classes"] if len(items) > most + 1 else items[most:]
    return joiner.join(items[:most] + more)
