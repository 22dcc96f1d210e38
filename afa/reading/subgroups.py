"""`--by`: dividing a table's rows by the values of a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.layouts import Column, ColumnKind
from afa.core.privacy import FEWEST_SHOWN
from afa.core.schema import Schema, Subgroups
from afa.reading.cells.encoding import decode_value, encode_column
from afa.reading.cells.kinds import FEW_VALUES, categories_of, describe, indices
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote
from afa.reading.penalties import independent_positives, positives_needed

MAX_BY_COLUMNS = 20
MAX_SUBGROUPS = 100  # of one column
RANGES = 4
EMPTY, OTHERS = "(empty)", "(others)"
MOST_NAMED = 5  # subgroups, in a refusal


@dataclass(frozen=True)
class Division:
    column: str
    names: tuple[str, ...]
    members: np.ndarray  # [rows] int64: an index into `names`
    cuts: tuple[float, ...] = ()

    def shown(self, groups: np.ndarray | None) -> "Division":
        """Subgroups of so few patients that they would point at one are joined as `OTHERS`.

        If even those are too few, their rows belong to no subgroup, and have the index -1.
        """
        patients = np.arange(len(self.members)) if groups is None else groups
        placed = np.unique([self.members, patients], axis=1)[0]
        large = np.bincount(placed[placed >= 0], minlength=len(self.names)) >= FEWEST_SHOWN
        names = [name for name, kept in zip(self.names, large, strict=True) if kept]
        members = np.append(np.where(large, large.cumsum() - 1, -1), -1)[self.members]
        if len(np.unique(patients[members < 0])) >= FEWEST_SHOWN:
            members[members < 0] = len(names)
            names.append(_unused(OTHERS, names))
        return replace(self, names=tuple(names), members=members)

    def among(self, names: tuple[str, ...]) -> np.ndarray:
        """`members` as indices into other `names`, however they are spelt."""
        spelt = indices(pl.Series(self.names, dtype=pl.String), names)
        places = [
            names.index(n) if n in names else at for n, at in zip(self.names, spelt, strict=True)
        ]
        return np.nan_to_num([*places, -1], nan=-1).astype(np.int64)[self.members]


def divisions_of(schema: Schema, cases: Cases) -> list[Division]:
    """Those of `schema.by`. A subgroup may have none of these cases."""
    members = np.full((len(cases), len(schema.by)), -1)
    members = members if cases.subgroups is None else cases.subgroups
    return [Division(by.column.heading, by.names, members[:, i]) for i, by in enumerate(schema.by)]


def with_subgroups(
    dataset: Dataset,
    table: RawTable,
    by: Sequence[str],
    *,
    kinds: Mapping[str, ColumnKind],
    notes: list[str],
) -> Dataset:
    """A case's id is its row in `table`. Test rows have no say in where numbers are cut."""
    schema, learned = dataset.schema, table.keep(~np.isin(range(len(table)), dataset.test.ids))
    every = Cases.join([dataset.development, dataset.test])
    patients = None if every.groups is None else every.groups[every.ids.argsort()]
    counted = independent_positives(dataset.validation, schema.positive_class).ids
    needed = positives_needed(schema.sensitivity) if schema.sensitivity else 0
    found, members = [], []
    for name, column in _columns(table, schema, schema.label, by, kinds).items():
        division = _divide(table, name, column, _divide(learned, name, column).cuts)
        division = division if needed else division.shown(patients)  # or small ones are refused
        names, last = division.names, len(division.names) - 1
        if names[-1:] == (EMPTY,) and (division.members[counted] == last).sum() < needed:
            names = names[:-1]
            notes.append(f"Warning: too few rows lack {quote(name)} for a promise of their own.")
        found.append(Subgroups(replace(column, categories=()), names, division.cuts))
        members.append(division.among(names))
        notes.append(f"Subgroups by {quote(name)}: {len(names)}.")
    splits = (getattr(dataset, split) for split in SPLITS)
    train, validation, test = (replace(c, subgroups=np.transpose(members)[c.ids]) for c in splits)
    schema = replace(schema, by=tuple(found))
    _refuse_small_subgroups(schema, validation)
    return replace(dataset, schema=schema, train=train, validation=validation, test=test)


def _refuse_small_subgroups(schema: Schema, validation: Cases) -> None:
    """Unless these cases can set a threshold for each subgroup."""
    if (target := schema.sensitivity) is None:
        return
    needed, positive = positives_needed(target), schema.positive_class
    for division in divisions_of(schema, independent_positives(validation, positive)):
        counts = np.bincount(division.members + 1, minlength=len(division.names) + 1)[1:]
        small = [i for i in counts.argsort(kind="stable") if counts[i] < needed]
        if short := [f"{quote(division.names[i])} has {counts[i]}" for i in small]:
            more = f", and {len(short) - MOST_NAMED} more have too few" * (len(short) > MOST_NAMED)
            raise InputError(
                f"A sensitivity of {100 * target:g}% cannot be promised in each subgroup of "
                f"{quote(division.column)}. Each needs {needed:,} validation patients with "
                f"{quote(schema.classes[positive])}, or about {5 * needed:,} in the table: "
                f"{', '.join(short[:MOST_NAMED])}{more}. Merge subgroups, add rows, lower "
                "--sensitivity, or give --by only to `afa evaluate`, which promises nothing."
            )


def divide(table: RawTable, schema: Schema, label: str, by: Sequence[str]) -> list[Division]:
    """Numbers that training has cut are cut alike."""
    cuts = {table.find(own.column.heading): own.cuts for own in schema.by}
    columns = _columns(table, schema, label, by, kinds={})
    return [_divide(table, name, column, cuts.get(name, ())) for name, column in columns.items()]


def _columns(
    table: RawTable, schema: Schema, label: str, by: Sequence[str], kinds: Mapping[str, ColumnKind]
) -> dict[str, Column]:
    names = dict.fromkeys(table.require(name, "to make subgroups by") for name in by)
    if len(names) > MAX_BY_COLUMNS:
        raise InputError(
            f"Subgroups by {len(names):,} columns were asked for, and the limit is "
            f"{MAX_BY_COLUMNS}. Name fewer."
        )
    if label in names:
        raise table.error(label, "it is the label, so each subgroup would hold only one class.")
    # Of a pair such as 120/80, the first number counts.
    known = [*schema.columns, *(own.column for own in schema.by)]
    trained = {table.find(column.heading): column for column in reversed(known)}
    return {name: trained.get(name) or describe(table, name, kinds.get(name))[0] for name in names}


def _divide(table: RawTable, name: str, column: Column, cuts: tuple[float, ...] = ()) -> Division:
    table = table.with_missing(name, column.missing)
    if column.kind == "categorical":
        column = replace(column, categories=_categories(table, name))
    values = encode_column(table, name, column, " Correct it, or empty the cell.")
    filled = ~np.isnan(values)
    distinct = np.unique(values[filled])
    if not cuts and (column.kind == "categorical" or len(distinct) <= FEW_VALUES):
        members = distinct.searchsorted(values)
        names = [_name(table, name, column, values, value) for value in distinct]
    else:
        cuts = cuts or tuple(_cuts(values[filled], column).tolist())
        members = np.searchsorted(cuts, values, "right")
        names = _range_names([_written(column, cut) for cut in cuts], column)
    members[~filled] = len(names)
    names.append(_unused(EMPTY, names))
    present, members = np.unique(members, return_inverse=True)
    return Division(name, tuple(names[index] for index in present), members, cuts)


def _unused(name: str, names: list[str]) -> str:
    return _unused(f"({name})", names) if name in names else name


def _categories(table: RawTable, name: str) -> tuple[str, ...]:
    """This table's own: a ward or hospital that training never saw is still a subgroup."""
    cells = table.cells(name)
    # The first test spares a column of ids the slow merging of spellings.
    if cells.n_unique() <= 100 * MAX_SUBGROUPS:
        names = tuple(categories_of(cells))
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
