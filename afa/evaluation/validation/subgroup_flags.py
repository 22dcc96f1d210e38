"""Subgroups that are too small to judge, or that fare clearly worse than the other cases."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from afa.core.tasks import decimals_for
from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.flags import Flag, named, named_class
from afa.evaluation.validation.numbers import absolute_error
from afa.evaluation.validation.performance import class_auroc, rate_counts
from afa.evaluation.validation.significance import figure_is_lower, holm, share_is_lower
from afa.evaluation.validation.subgroups import Division

FEWEST_CASES = 30
FEWEST_ON_A_SIDE = 10  # positive cases, and others
SMALLEST_GAP = 0.02  # a very large table makes any gap significant


@dataclass(frozen=True)
class _Comparison:
    figure: str
    inside: float
    outside: float
    p_value: float
    scale: float = 1.0  # of `SMALLEST_GAP`
    form: str = ".1%"


def subgroup_flags(decided: Decided, divisions: list[Division]) -> list[Flag]:
    """The comparisons of all columns are corrected together for their number."""
    small, compared = [], []
    for division in divisions:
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
            gap = f"{found.figure} {found.inside:{found.form}} against {found.outside:{found.form}}"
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
    cases = len(decided)
    size = f"{cases:,} case{'s' * (cases != 1)}"
    if cases < FEWEST_CASES:
        return size
    if decided.positive is None:
        return None
    positives = np.count_nonzero(decided.labels == decided.positive)
    if min(positives, cases - positives) >= FEWEST_ON_A_SIDE:
        return None
    return f"{size}, {positives:,} with {named_class(decided.schema, decided.positive)}"


def _comparisons(inside: Decided, outside: Decided) -> Iterator[_Comparison]:
    """Rates are tested exactly, so even a small subgroup can be shown to be worse."""
    ours, theirs = _rates(inside), _rates(outside)
    for name, (hits, cases) in ours.items():
        other_hits, other_cases = theirs[name]
        if cases and other_cases:
            p_value = share_is_lower(hits, cases, other_hits, other_cases)
            yield _Comparison(name, hits / cases, other_hits / other_cases, p_value)
    if inside.positive is not None and not (_shortage(inside) or _shortage(outside)):
        area, other = (class_auroc(side, inside.positive) for side in (inside, outside))
        assert area and other  # both sides have both classes
        yield _Comparison(
            "AUROC", area.value, other.value, figure_is_lower(area, other), form=".3f"
        )
    if (numbers := inside.schema.numbers) and not (_shortage(inside) or _shortage(outside)):
        error, other = absolute_error(inside), absolute_error(outside)
        assert error and other
        form, p_value = f",.{decimals_for(numbers.deviation)}f", figure_is_lower(other, error)
        yield _Comparison("MAE", error.value, other.value, p_value, numbers.deviation, form)


def _rates(decided: Decided) -> dict[str, tuple[int, int]]:
    """Not predictive values, nor the accuracy of two classes: those move with prevalence alone."""
    if decided.schema.numbers:
        return {"coverage": (int(decided.covered.sum()), len(decided))}
    if decided.positive is None:
        return {"accuracy": (int(decided.confusion.trace()), len(decided))}
    counts = rate_counts(decided.confusion, decided.positive)
    return {name: counts[name] for name in ("sensitivity", "specificity")}
