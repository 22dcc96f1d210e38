"""Whom each row is about. A patient's rows share a split, and keep it when the table changes."""

import numpy as np

from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import value_key
from afa.reading.tables.suspects import is_free_text, is_named_as_id


def find_id_column(table: RawTable, label: str) -> str | None:
    """The first column that is named like an id and hardly ever repeats."""
    named = (n for n in table.columns if n != label and is_named_as_id(n) and table.is_usable(n))
    return next((n for n in named if is_free_text(table.text(n).n_unique(), len(table))), None)


def read_groups(table: RawTable, column: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the groups, and their names. A row without one is its own group."""
    cells = table.cells(column)
    keys = {cell: value_key(cell) for cell in cells.drop_nulls().unique()}
    blanks = cells.is_null().cum_sum()
    numbers: dict[str, int] = {}
    groups = [
        numbers.setdefault(f"\0{blank}" if cell is None else keys[cell], len(numbers))
        for cell, blank in zip(cells, blanks, strict=True)
    ]
    return np.array(groups), list(numbers)
