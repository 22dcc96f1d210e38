"""How format 1 read cells, as its studies and policies (whose columns have no `notation`) do.

It knew no detection limits, infinite values, times, pairs, units, codes or words such as NASK.
"""

from dataclasses import replace

import polars as pl

from afa.core.layouts import Column
from afa.reading.cells.dates import is_clock, is_date
from afa.reading.cells.kinds import are_yes_or_no, mostly, with_categories
from afa.reading.cells.measurements import has_words, is_infinite, is_limit
from afa.reading.cells.missing import DASHES, NO_RESULT, NOT_MEASURED, without
from afa.reading.cells.numbers import is_number, with_ascii_digits
from afa.reading.cells.raw_table import RawTable


def measured_cells(table: RawTable, name: str) -> pl.Series:
    cells = table.cells(name)
    return without(with_ascii_digits(cells), NOT_MEASURED) if has_words(cells) else cells


def describe(table: RawTable, name: str) -> Column:
    """A study tells each column's kind and categories anew whenever it is opened."""
    if name not in table.categorical:
        cells = measured_cells(table, name).drop_nulls()
        if has_words(cells) and are_yes_or_no(cells):
            return Column(name, "yes_no")
        if not has_words(cells) or mostly(cells, is_number(cells)):
            return Column(name, "numeric")
        if is_date(cells).sum() > len(cells) / 2:
            return Column(name, "date")
    cells = table.cells(name)
    if not (cells.cast(pl.String) == "+").any():  # only beside that was "-" a result
        cells = without(cells, {"-"})
    return with_categories(Column(name, "categorical"), cells)


def as_it_was_read(table: RawTable, name: str, column: Column) -> RawTable:
    """`table`, changed so that today's rules read its column `name` as format 1 did."""
    if column.kind == "categorical":
        return table.with_missing(name, (*column.missing, *DASHES[1:]))
    if table.workbook:  # "None" among typed cells was empty, and every time of day was one date
        table = table.with_missing(name, (*column.missing, "none"))
        if column.kind == "date" and (cells := table.stored[name]).dtype == pl.String:
            cells = cells.set(is_clock(cells).fill_null(False), "1899-12-31")
            table = replace(table, stored={**table.stored, name: cells})
    cells = measured_cells(table, name).cast(pl.String)
    unknown = cells.str.contains(NO_RESULT) | is_limit(cells) | is_infinite(cells)
    table.refuse_first(name, unknown, "is not read by format 1. Write a value, or empty the cell.")
    return table
