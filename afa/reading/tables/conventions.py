"""Settling what one cell cannot: a decimal mark, or the order of day and month."""

from collections.abc import Callable

import polars as pl

from afa.reading.tables.raw_table import RawTable


def settle(table: RawTable, text: pl.Series, evidence: Callable[[pl.Series], set[str]]) -> set[str]:
    """The conventions that `text` proves to be in use; failing that, those of the whole table."""
    if proven := evidence(text):
        return proven
    if evidence.__name__ not in table.conventions:
        texts = (name for name in table.columns if table.verbatim(name).dtype == pl.String)
        found = [evidence(table.text(name)) for name in texts]
        table.conventions[evidence.__name__] = set().union(*found)
    return table.conventions[evidence.__name__]
