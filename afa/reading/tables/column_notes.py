"""Telling the user how a column was read, and what was assumed on the way.

Notes go into reports, so they quote no cell.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from afa.core.columns import Column
from afa.reading.tables.dates import has_short_year
from afa.reading.tables.measurements import has_words, is_infinite, is_limit, measured_cells
from afa.reading.tables.numbers import is_number
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote

_FORMS = {
    "plain": "",
    "hours": " (times, in hours)",
    "first_of_pair": " (the first of two numbers, which are bought as one)",
    "second_of_pair": "",
}


def summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    order = column.notation and column.notation.date_order
    missing = np.isnan(values).sum()
    details = [f", {order}" if order else "", f", {missing:,} missing" if missing else ""]
    unit = f", in {column.unit}" if column.unit else ""
    kind = f"{column.kind}{_FORMS[column.form]}{categories}{unit}"
    return f"Column {quote(column.name)}: {kind}{''.join(details)}"


def assumptions(table: RawTable, name: str, column: Column, values: np.ndarray) -> Iterator[str]:
    """For training rows and new cases alike."""
    if column.kind == "categorical" or column.notation is None or column.form == "second_of_pair":
        return
    written, cells = table.cells(name), measured_cells(table, name)
    if count := written.count() - cells.count() + is_infinite(cells).sum():
        yield f"In {quote(name)}, words for no result and infinite values are missing: {count:,}."
    if not has_words(cells):
        return
    if column.kind == "numeric" and (count := is_limit(cells).sum()):
        yield (
            f"In {quote(name)}, results beyond a detection limit ({count:,}) are read as half a "
            "lower limit, or as an upper one."
        )
    if column.kind == "date" and (short := has_short_year(cells).fill_null(False)).any():
        days = values[short.to_numpy()]
        first, last = (str(np.datetime64(int(day), "D"))[:3] for day in (days.min(), days.max()))
        yield f"In {quote(name)}, two-digit years are read as from the {first}0s to the {last}0s."


def doubts_on_kind(table: RawTable, column: Column) -> Iterator[str]:
    """For a column whose kind was guessed from cells that allow another reading."""
    if column.kind != "categorical" or column.name in table.categorical:
        return
    cells = table.cells(column.name).cast(pl.String)
    if is_number(cells).sum() > cells.count() / 2 and not (cells == "-").any():
        yield (
            f"{quote(column.name)} holds codes, or words among numbers, and is read as categories. "
            "If it is a measurement, make it numeric under `columns`, or name the words with "
            "--missing."
        )
