"""A study's columns, from the cells of its table and the results that came on worksheets."""

from dataclasses import replace

import numpy as np
import polars as pl

from afa.core.columns import Column, Notation
from afa.reading.tables.categories import Categories
from afa.reading.tables.column_notes import assumptions
from afa.reading.tables.encoding import encode_column
from afa.reading.tables.feature_columns import describe
from afa.reading.tables.kinds import guess_form, guess_kind
from afa.reading.tables.limits import MAX_CATEGORIES
from afa.reading.tables.measurements import measured_cells
from afa.reading.tables.missing import without
from afa.reading.tables.numbers import is_number
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import quote


def read_heading(
    table: RawTable, name: str, results: list[str | None], format_1: bool, notes: list[str]
) -> list[tuple[Column, np.ndarray]]:
    """The columns under a heading, with their values [cases]. `results` fill its empty cells."""
    sheets = pl.Series(results, dtype=pl.String)
    from_sheets = RawTable(f"The results for {table.name}", {name: sheets}, table.rows)
    typed_in, merged = measured_cells(table, name, format_1).is_not_null(), table
    if sheets.count():
        cells = table.text(name).zip_with(typed_in | sheets.is_null(), sheets)
        merged = RawTable(table.name, {name: cells}, table.rows, categorical=table.categorical)
    read, both = [], (typed_in & sheets.is_not_null()).to_numpy()
    for column in _describe(merged, name, format_1, notes):
        # Each is read by its own decimal mark and order of day and month.
        own = _encode(table, column)
        others = _encode(from_sheets, column) if sheets.count() else own
        values = np.where((typed_in | sheets.is_null()).to_numpy(), own, others)
        for row in np.flatnonzero(both & (own != others))[:1].tolist():
            notes.append(
                f"Warning: {table.place(name, row)}: the table has {quote(table.text(name)[row])} "
                f"and a worksheet gave {quote(results[row])}. The table's is used."
            )
        notes += assumptions(merged, name, column, values)
        read.append((column, values))
    return read


def _encode(table: RawTable, column: Column) -> np.ndarray:
    return encode_column(table, column.heading, column, " Correct it.").astype(np.float32)


def _describe(table: RawTable, name: str, format_1: bool, notes: list[str]) -> list[Column]:
    kind = guess_kind(table, name, format_1)
    if format_1:
        columns = [Column(name, kind)]
    elif kind == "numeric" and guess_form(measured_cells(table, name)) == "plain":
        # The marks of the table and of the sheets may differ, so neither speaks for the column.
        columns = [Column(name, notation=Notation())]
    else:
        columns = describe(table, name, kind)
    if kind != "categorical":
        return columns
    cells = table.cells(name)
    if format_1 and not (cells.cast(pl.String) == "+").any():  # only beside that was "-" a result
        cells = without(cells, {"-"})
    categories = Categories.of(cells).names
    if len(categories) > MAX_CATEGORIES:
        raise table.error(name, f"it has more than {MAX_CATEGORIES:,} categories. Use --ignore.")
    numbers = is_number(cells).fill_null(False)
    if numbers.any() and (words := (~numbers & cells.is_not_null()).arg_true()).len():
        notes.append(
            f"Warning: {table.place(name, words[0])}: {quote(cells[words[0]])} is not a number, so "
            "the column is read as categories. If that is a typo, correct it."
        )
    return [replace(columns[0], categories=categories)]
