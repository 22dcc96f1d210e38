"""Cells of columns that are not categories, and results beyond what a test can measure."""

import numpy as np
import polars as pl

from afa.core.columns import Notation
from afa.reading.tables.missing import NO_RESULT, blank, without, without_matches
from afa.reading.tables.numbers import plain_numbers, read_numbers, with_ascii_digits
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import MISSING_UNLESS_CATEGORY

_BELOW, _ABOVE = r"^(?:<=?|=<|[≤≦])\s*", r"^(?:>=?|=>|[≥≧])\s*"
_INFINITE = r"(?i)^[+−-]?(?:inf|infinity|∞|1\.#inf)$"


def measured_cells(table: RawTable, name: str, format_1: bool = False) -> pl.Series:
    """`table.cells`, also null where a word says that there is no result."""
    cells = table.cells(name)
    if not has_words(cells):
        return cells
    cells = without(with_ascii_digits(cells), MISSING_UNLESS_CATEGORY | {"-"})
    return cells if format_1 else without_matches(cells, NO_RESULT)


def has_words(cells: pl.Series) -> bool:
    """Whether any cell is more than a plain number. Most long columns need no closer look."""
    return cells.dtype == pl.String and plain_numbers(cells) is None


def is_infinite(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.contains(_INFINITE)
    return cells.cast(pl.Float64).is_infinite()


def is_limit(text: pl.Series) -> pl.Series:
    return text.str.contains(f"{_BELOW}|{_ABOVE}")


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Without infinite values, and with 5 in place of <5."""
    cells = blank(cells, is_infinite(cells))
    return cells.str.replace(f"{_BELOW}|{_ABOVE}", "") if has_words(cells) else cells


def read_measurements(
    table: RawTable, name: str, cells: pl.Series, notation: Notation, fix: str
) -> np.ndarray:
    """[rows] float64. Below a limit is half of it, as is usual, and above one is the limit."""
    values = read_numbers(table, name, bare_numbers(cells), fix, notation)
    if not has_words(cells):
        return values
    below = cells.str.contains(_BELOW).fill_null(False).to_numpy()
    return np.where(below & (values > 0), values / 2, values)
