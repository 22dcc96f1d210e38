"""A policy's figures by subgroup, and the subgroups that fare worse than the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from afa.core.dataset import Cases
from afa.core.privacy import FEWEST_SHOWN
from afa.metrics.flags import Flag, in_most_draws, named, named_class, named_subgroup
from afa.metrics.formats import PERCENT, SCORE, Format, formats_for
from afa.metrics.intervals import effective_counts, figure_is_lower, holm, share_is_lower
from afa.metrics.measure import Decided, Figures, absolute_error, class_auroc, figures_of, rates
from afa.metrics.pooling import pooled
from afa.metrics.target import target_flags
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
                message = f"{named_subgroup(*place)} is too small to judge: {shortage}."
                small.append(Flag("small_subgroup", message, *place))
            compared += [(place, *gap) for gap in _gaps(inside, decided[~rows])]

    gaps: dict[tuple[str, str], list[str]] = {}
    held = holm([p_value for _, p_value, _ in compared])
    for place, _, gap in compress(compared, held):
        if gap:
            gaps.setdefault(place, []).append(gap)
    worse = []
    for place, found in gaps.items():
        start = f"{named_subgroup(*place)} fares clearly worse than the other cases"
        worse.append(Flag("worse_subgroup", f"{start}: {'; '.join(found)}.", *place))
    return worse + small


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


def _gaps(inside: Decided, outside: Decided) -> Iterator[tuple[float, str | None]]:
    """For each figure, the p-value of its being worse inside, and the gap in words.

    Rates are tested exactly, so even a small subgroup can be shown to be worse.
    """
    ours, theirs = _rates(inside), _rates(outside)
    for name, (hits, cases) in ours.items():
        other_hits, other_cases = theirs[name]
        if cases and other_cases:
            p_value = share_is_lower(hits, cases, other_hits, other_cases)
            yield p_value, _gap(name, hits / cases, other_hits / other_cases, PERCENT)
    if _shortage(inside) or _shortage(outside):
        return
    if inside.positive is not None:
        own, other = (class_auroc(side, inside.positive) for side in (inside, outside))
        assert own and other  # both sides have both classes
        yield figure_is_lower(own, other), _gap("AUROC", own.value, other.value, SCORE)
    if numbers := inside.schema.numbers:
        own, other = absolute_error(inside), absolute_error(outside)
        assert own and other
        form, scale = formats_for(inside.budget, numbers)["mae"], numbers.deviation
        yield figure_is_lower(other, own), _gap("MAE", own.value, other.value, form, scale)


def _gap(name: str, inside: float, outside: float, form: Format, scale: float = 1) -> str | None:
    """None if it is too small to matter."""
    matters = abs(outside - inside) >= SMALLEST_GAP * scale
    return f"{name} {form(inside)} against {form(outside)}" if matters else None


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
