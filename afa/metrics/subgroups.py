"""Finding subgroups that fare worse than the rest, or than a sensitivity target."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from afa.core.dataset import Cases
from afa.core.privacy import FEWEST_SHOWN
from afa.metrics.flags import Flag, Kind, TargetCheck, in_most_draws, named, named_class
from afa.metrics.formats import PERCENT, SCORE, Format, formats_for
from afa.metrics.intervals import effective_counts, figure_is_lower, holm, share, share_is_lower
from afa.metrics.measure import Decided, Figures, absolute_error, class_auroc, figures_of, rates
from afa.metrics.pooling import pooled
from afa.reading.subgroups import Division, divisions_of

FEWEST_PATIENTS = 30
FEWEST_ON_A_SIDE = 10  # positive patients, and others
SMALLEST_GAP = 0.02  # a very large table makes any gap significant


@dataclass(frozen=True)
class Subgroup:
    """The saved policy on the test cases of one subgroup."""

    cases: int
    figures: Figures
    flags: list[Flag]


def subgroup_results(draws: list[Decided], cases: Cases) -> dict[str, dict[str, Subgroup]]:
    """By each column of `Schema.by`, then by name. `draws` are of `cases`."""
    divisions = [one.shown(cases.groups) for one in divisions_of(draws[0].schema, cases)]
    flags = target_flags(draws, divisions)
    flags += in_most_draws([subgroup_flags(one, divisions) for one in draws])

    def result(division: Division, index: int) -> Subgroup:
        rows, place = division.members == index, (division.column, division.names[index])
        own = [flag for flag in flags if (flag.column, flag.subgroup) == place]
        return Subgroup(int(rows.sum()), pooled([figures_of(one[rows]) for one in draws]), own)

    return {d.column: {name: result(d, i) for i, name in enumerate(d.names)} for d in divisions}


def target_flags(draws: list[Decided], divisions: list[Division]) -> list[Flag]:
    """For each subgroup in which the policy caught less than its target."""
    target, positive, flags = draws[0].schema.sensitivity, draws[0].positive, []
    if target is None or positive is None:
        return []
    for division in divisions:
        for index, name in enumerate(division.names):
            hits = [rates(one[division.members == index], positive)["sensitivity"] for one in draws]
            found = pooled([share(caught, groups) for caught, groups in hits])
            if found and found.value < target:
                clear = found.high < target
                message = (
                    f"{_title(division.column, name)} {'misses' if clear else 'may miss'} the "
                    f"target, with a sensitivity of {PERCENT.full(found)}."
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


@dataclass(frozen=True)
class _Comparison:
    figure: str
    inside: float
    outside: float
    p_value: float
    scale: float = 1.0  # of `SMALLEST_GAP`
    form: Format = PERCENT


def subgroup_flags(decided: Decided, divisions: list[Division]) -> list[Flag]:
    """The comparisons of all columns are corrected together for their number."""
    small, compared = [], []
    for division in divisions:
        if hidden := np.count_nonzero(division.members < 0):
            message = (
                f"Subgroups of {named(division.column)} with under {FEWEST_SHOWN} patients are "
                f"not shown, as they could point at one. Cases in them: {hidden:,}."
            )
            small.append(Flag("small_subgroup", message, division.column))
        for index, name in enumerate(division.names):
            rows, place = division.members == index, (division.column, name)
            inside = decided[rows]
            if shortage := _shortage(inside):
                message = f"{_title(*place)} is too small to judge: {shortage}."
                small.append(Flag("small_subgroup", message, *place))
            compared += [(place, found) for found in _comparisons(inside, decided[~rows])]

    gaps: dict[tuple[str, str], list[str]] = {}
    held = holm([found.p_value for _, found in compared])
    for (place, found), significant in zip(compared, held, strict=True):
        if significant and abs(found.outside - found.inside) >= SMALLEST_GAP * found.scale:
            gap = f"{found.figure} {found.form(found.inside)} against {found.form(found.outside)}"
            gaps.setdefault(place, []).append(gap)
    worse = [
        Flag(
            "worse_subgroup",
            f"{_title(*place)} fares clearly worse than the other cases: {'; '.join(found)}.",
            *place,
        )
        for place, found in gaps.items()
    ]
    return worse + small


def _title(column: str, name: str) -> str:
    return f"Subgroup {named(name)} of {named(column)}"


def _shortage(decided: Decided) -> str | None:
    count, unit = decided.group_count, "cases" if decided.groups is None else "patients"
    if count < FEWEST_PATIENTS:
        return f"{count} {unit}"
    if decided.positive is None:
        return None
    positive = decided.labels == decided.positive
    positives, others = decided[positive].group_count, decided[~positive].group_count
    if min(positives, others) >= FEWEST_ON_A_SIDE:
        return None
    return f"{count:,} {unit}, {positives:,} with {named_class(decided.schema, decided.positive)}"


def _comparisons(inside: Decided, outside: Decided) -> Iterator[_Comparison]:
    """Rates are tested exactly, so even a small subgroup can be shown to be worse."""
    ours, theirs = _rates(inside), _rates(outside)
    for name, (hits, cases) in ours.items():
        other_hits, other_cases = theirs[name]
        if cases and other_cases:
            p_value = share_is_lower(hits, cases, other_hits, other_cases)
            yield _Comparison(name, hits / cases, other_hits / other_cases, p_value)
    if _shortage(inside) or _shortage(outside):
        return
    if inside.positive is not None:
        area, other = (class_auroc(side, inside.positive) for side in (inside, outside))
        assert area and other  # both sides have both classes
        p_value = figure_is_lower(area, other)
        yield _Comparison("AUROC", area.value, other.value, p_value, form=SCORE)
    if numbers := inside.schema.numbers:
        error, other = absolute_error(inside), absolute_error(outside)
        assert error and other
        form, p_value = formats_for(inside.budget, numbers)["mae"], figure_is_lower(other, error)
        yield _Comparison("MAE", error.value, other.value, p_value, numbers.deviation, form)


def _rates(decided: Decided) -> dict[str, tuple[float, float]]:
    """Not predictive values, nor the accuracy of two classes: those move with prevalence alone."""
    if decided.schema.numbers:
        return {"coverage": effective_counts(decided.covered, decided.groups)}
    if decided.positive is None:
        return {"accuracy": effective_counts(decided.labels == decided.decisions, decided.groups)}
    found, about = rates(decided, decided.positive), named_class(decided.schema, decided.positive)
    return {
        f"sensitivity for {about}": effective_counts(*found["sensitivity"]),
        "specificity": effective_counts(*found["specificity"]),
    }
