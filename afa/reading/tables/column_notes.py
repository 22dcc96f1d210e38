"""Telling the user how a column was read, and what was assumed on the way."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from afa.core.columns import Column
from afa.reading.tables.dates import has_short_year
from afa.reading.tables.kinds import ZERO_PADDED
from afa.reading.tables.measurements import has_words, is_infinite, is_limit, measured_cells
from afa.reading.tables.missing import NO_RESULT
from afa.reading.tables.numbers import is_number
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote

_FORMS = {
    "plain": "",
    "hours": " (times, in hours)",
    "first_of_pair": " (the first of two numbers, which are bought as one)",
    "second_of_pair": "",
}
_NOT_DETECTED = r"(?i)^n[./]? ?[dr]\.?$"


def summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    order = column.notation and column.notation.date_order
    missing = np.isnan(values).sum()
    details = [f", {order}" if order else "", f", {missing:,} missing" if missing else ""]
    kind = f"{column.kind}{_FORMS[column.form]}{categories}"
    return f"Column {quote(column.name)}: {kind}{''.join(details)}"


def assumptions(table: RawTable, name: str, column: Column, values: np.ndarray) -> Iterator[str]:
    """For training rows and new cases alike."""
    if column.kind == "categorical" or column.notation is None or column.form == "second_of_pair":
        return
    cells = table.cells(name)
    if column.kind == "numeric" and (infinite := is_infinite(cells)).any():
        yield (
            f"Warning: in {quote(name)}, infinite values are read as missing: {infinite.sum():,}, "
            f"first in row {table.rows[infinite.arg_true()[0]]}."
        )
    if not has_words(cells):
        return
    if len(codes := cells.filter(cells.str.contains(NO_RESULT)).unique(maintain_order=True)):
        note = f"in {quote(name)}, {listing(codes)} are read as missing."
        if len(doubtful := codes.filter(codes.str.contains(_NOT_DETECTED))):
            yield (
                f"Warning: {note} If {quote(doubtful[0])} means that none was detected, write the "
                "limit instead, as in <0.5. If it is missing, say so with --missing."
            )
        else:
            yield note[0].upper() + note[1:]
    cells = measured_cells(table, name)
    if column.kind == "numeric" and (limits := is_limit(cells).fill_null(False)).any():
        read_as = dict(zip(cells.filter(limits), values[limits.to_numpy()], strict=True))
        shown = ", ".join(f"{quote(cell)} as {read_as[cell]:g}" for cell in list(read_as)[:6])
        yield (
            f"In {quote(name)}, results beyond a detection limit ({limits.sum():,}) are read as "
            f"half a lower limit or as an upper one: {shown}."
        )
    if column.kind == "date" and (short := has_short_year(cells).fill_null(False)).any():
        days = values[short.to_numpy()]
        first, last = (str(np.datetime64(int(day), "D"))[:4] for day in (days.min(), days.max()))
        yield (
            f"In {quote(name)}, the century of two-digit years is assumed: they are read as "
            f"{first} to {last}."
        )


def doubts_on_kind(table: RawTable, column: Column) -> Iterator[str]:
    """For a column whose kind was guessed from cells that allow another reading."""
    name, cells = column.heading, table.cells(column.heading)
    if cells.dtype != pl.String or column.form != "plain":
        return
    padded = cells.filter(cells.str.starts_with("0"))
    if len(padded := padded.filter(padded.str.contains(ZERO_PADDED))):
        read_as, other = ("numbers", "categorical")
        if column.kind == "categorical":
            read_as, other = ("codes", "numeric")
        yield (
            f"In {quote(name)}, values with leading zeros such as {quote(padded[0])} are read as "
            f"{read_as}. If they are not, make the column {other} under `columns`."
        )
    elif column.kind == "categorical" and name not in table.categorical:
        numbers = is_number(cells).fill_null(False)
        words = cells.filter(~numbers).drop_nulls().unique(maintain_order=True)
        graded = (words == "-").any()
        if len(words) and numbers.sum() > cells.count() / 2 and not graded:
            yield (
                f"Warning: {quote(name)} is read as categories, as it has {listing(words, 6)} "
                "among its numbers. If that stands for a missing value, name it with --missing."
            )
