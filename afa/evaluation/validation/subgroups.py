"""Dividing a table's rows by the values of a column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from afa.core.columns import Column
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.tables.categories import Categories
from afa.reading.tables.encoding import decode_value, encode_column
from afa.reading.tables.feature_columns import describe
from afa.reading.tables.kinds import FEW_VALUES
from afa.reading.tables.raw_table import RawTable

MAX_BY_COLUMNS = 20
MAX_SUBGROUPS = 100  # of one column
RANGES = 4
EMPTY = "(empty)"


@dataclass(frozen=True)
class Division:
    column: str
    names: tuple[str, ...]
    members: np.ndarray  # [rows] int64: an index into `names`, each of which has a row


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
    empty = EMPTY
    while empty in names:
        empty = f"({empty})"
    names.append(empty)
    present, members = np.unique(members, return_inverse=True)
    return Division(name, tuple(names[index] for index in present), members)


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
