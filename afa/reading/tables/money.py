"""Columns of amounts, in price lists and penalty files."""

import numpy as np
import polars as pl

from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY
from afa.reading.tables.numbers import read_numbers
from afa.reading.tables.raw_table import RawTable


def read_amounts(table: RawTable, column: str) -> np.ndarray:
    """[rows] float64, with NaN for a missing amount."""
    cells = table.cells(column)
    if cells.dtype == pl.String:
        cells = cells.str.replace(r"([0-9][.,])[-–—]{1,2}", "${1}00")  # 12,- is 12,00
    amounts = read_numbers(table, column, cells, money=True)
    table.refuse_first(column, amounts < 0, "is negative. Amounts are 0 or more.")
    table.refuse_first(column, amounts > MAX_MONEY, f"is above the limit of {MAX_MONEY:,.0f}.")
    tiny = (amounts > 0) & (amounts < 1 / UNITS_PER_MONEY)
    table.refuse_first(column, tiny, "is below a millionth. Use 0, or a smaller unit of money.")
    return amounts
