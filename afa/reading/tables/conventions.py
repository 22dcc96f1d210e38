"""Settling what one cell cannot: a decimal mark, or the order of day and month."""

from collections.abc import Callable

import polars as pl

from afa.reading.tables.raw_table import RawTable


def settle(table: RawTable, text: pl.Series, evidence: Callable[[pl.Series], set[str]]) -> set[str]:
    """The conventions that `text` proves to be in use; failing that, those of the whole table."""
    if proven := evidence(text):
        return proven
    if evidence.__name__ not in table.conventions:
        names = (n for n in table.columns if table.stored[n].dtype == pl.String)
        found = [evidence(table.as_typed(n, table.text(n))) for n in names if table.is_usable(n)]
        table.conventions[evidence.__name__] = set().union(*found)
    return table.conventions[evidence.__name__]
