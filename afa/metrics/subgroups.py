"""Dividing a table's rows by the values of a column, and finding subgroups that fare worse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.schema import Schema
from afa.metrics.flags import Flag, named, named_class
from afa.metrics.formats import PERCENT, SCORE, Format, formats_for
from afa.metrics.intervals import Groups, effective_counts, figure_is_lower, holm, share_is_lower
from afa.metrics.measure import FEWEST_SHOWN, Decided, absolute_error, class_auroc, rates
from afa.reading.cells.encoding import decode_value, encode_column
from afa.reading.cells.kinds import FEW_VALUES, Categories, describe
from afa.reading.cells.raw_table import RawTable

MAX_BY_COLUMNS = 20
MAX_SUBGROUPS = 100  # of one column
RANGES = 4
EMPTY, OTHERS = "(empty)", "(others)"
FEWEST_PATIENTS = 30
FEWEST_ON_A_SIDE = 10  # positive patients, and others
SMALLEST_GAP = 0.02  # a very large table makes any gap significant


@dataclass(frozen=True)
class Division:
    column: str
    names: tuple[str, ...]
    members: np.ndarray  # [rows] int64: an index into `names`, each of which has a row

    def shown(self, groups: Groups) -> "Division":
        """Subgroups of so few patients that they would point at one are joined as `OTHERS`.

        If even those are too few, their rows belong to no subgroup, and have the index -1.
        """
        patients = np.arange(len(self.members)) if groups is None else groups
        counts = np.bincount(np.unique([self.members, patients], axis=1)[0])
        large = counts >= FEWEST_SHOWN
        names = [name for name, kept in zip(self.names, large, strict=True) if kept]
        members = np.where(large, large.cumsum() - 1, -1)[self.members]
        if len(np.unique(patients[members < 0])) >= FEWEST_SHOWN:
            members[members < 0] = len(names)
            names.append(_unused(OTHERS, names))
        return Division(self.column, tuple(names), members)


def divide(table: RawTable, schema: Schema, label: str, by: Sequence[str]) -> list[Division]:
    names = dict.fromkeys(table.require(name, "to make subgroups by") for name in by)
    if len(names) > MAX_BY_COLUMNS:
        raise InputError(
            f"Subgroups by {len(names):,} columns were asked for, and the limit is "
            f"{MAX_BY_COLUMNS}. Name fewer."
        )
    if label in names:
        raise table.error(label, "it is the label, so each subgroup would hold only one class.")
    # Of a pair such as 120/80, the first number counts.
    trained = {table.find(column.heading): column for column in reversed(schema.columns)}
    return [
        _divide(table, name, trained.get(name) or describe(table, name, None)[0]) for name in names
    ]


def _divide(table: RawTable, name: str, column: Column) -> Division:
    table = table.with_missing(name, column.missing)
    if column.kind == "categorical":
        column = replace(column, categories=_categories(table, name))
    values = encode_column(table, name, column, " Correct it, or empty the cell.")
    filled = ~np.isnan(values)
    distinct = np.unique(values[filled])
    if column.kind == "categorical" or len(distinct) <= FEW_VALUES:
        members = distinct.searchsorted(values)
        names = [_name(table, name, column, values, value) for value in distinct]
    else:
        cuts = _cuts(values[filled], column)
        members = cuts.searchsorted(values, "right")
        names = _range_names([_written(column, cut) for cut in cuts], column)
    members[~filled] = len(names)
    names.append(_unused(EMPTY, names))
    present, members = np.unique(members, return_inverse=True)
    return Division(name, tuple(names[index] for index in present), members)


def _unused(name: str, names: list[str]) -> str:
    return _unused(f"({name})", names) if name in names else name


def _categories(table: RawTable, name: str) -> tuple[str, ...]:
    """This table's own: a ward or hospital that training never saw is still a subgroup."""
    cells = table.cells(name)
    # The first test spares a column of ids the slow merging of spellings.
    if cells.n_unique() <= 100 * MAX_SUBGROUPS:
        names = Categories.of(cells).names
        if len(names) <= MAX_SUBGROUPS:
            return names
    raise table.error(
        name,
        f"it has more than {MAX_SUBGROUPS} different values, the limit for subgroups. Merge some, "
        "or name another column.",
    )


def _name(table: RawTable, name: str, column: Column, values: np.ndarray, value: float) -> str:
    if column.kind == "yes_no":  # in the table's own word
        return str(table.text(name).filter(values == value).mode().min())
    return _written(column, value)


def _written(column: Column, value: float) -> str:
    if column.kind == "numeric":  # not as float32, in which two long codes could be one
        return np.format_float_positional(value + 0.0, 12, fractional=False, trim="-")
    return decode_value(column, value)


def _cuts(values: np.ndarray, column: Column) -> np.ndarray:
    """Round numbers near the quartiles, each with some value below it."""
    levels = np.arange(1, RANGES) / RANGES
    above = values[values > values.min()]
    cuts = np.quantile(values, levels, method="higher")
    if cuts[-1] == values.min():  # mostly one value, such as 0: set it apart, and halve the rest
        cuts = np.quantile(above, [0, 0.5], method="higher")
    cuts = np.unique(np.maximum(cuts, above.min()))
    if column.kind == "numeric":
        gap = np.diff(cuts, prepend=values.min()).min()
        cuts = np.round(cuts, -int(np.floor(np.log10(gap / 4))))
    return cuts


def _range_names(cuts: list[str], column: Column) -> list[str]:
    under, onwards = ("before", "or later") if column.kind == "date" else ("under", "or more")
    between = [f"{start} to {under} {end}" for start, end in pairwise(cuts)]
    return [f"{under} {cuts[0]}", *between, f"{cuts[-1]} {onwards}"]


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
