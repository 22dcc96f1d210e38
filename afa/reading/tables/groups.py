"""Whom each row is about. A patient's rows share a split, and keep it when the table changes."""

import numpy as np

from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import value_key
from afa.reading.tables.suspects import is_free_text, is_named_as_id, is_named_as_person

# Fewer values than this are a code, such as a site's, and too few to split by.
FEWEST_IDS = 10
FEWEST_PEOPLE = 4  # a column `patient` may also say inpatient or outpatient
_NO_ID = "\0"  # starts the name of a row without an id; no cell can


def id_columns(table: RawTable, label: str) -> dict[str, int]:
    """The columns that are named like an id and have enough values, with how many they have."""
    named = (n for n in table.columns if n != label and is_named_as_id(n) and table.is_usable(n))
    counts = {name: table.cells(name).drop_nulls().n_unique() for name in named}
    return {
        name: count
        for name, count in counts.items()
        if count >= (FEWEST_PEOPLE if is_named_as_person(name) else FEWEST_IDS)
    }


def choose_id_column(table: RawTable, ids: dict[str, int]) -> str | None:
    """A patient's id that repeats; else the first id that hardly ever does."""
    ids = {name: count for name, count in ids.items() if count >= FEWEST_IDS}
    people = [n for n in ids if is_named_as_person(n) and ids[n] < table.cells(n).count()]
    if people:
        # A bare `id` may number something smaller than a patient, such as a stay.
        return min(people, key=lambda name: (name.casefold() == "id", ids[name]))
    return next((name for name in ids if is_free_text(ids[name], len(table))), None)


def read_groups(table: RawTable, column: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the groups, and their names. A row without one is its own group."""
    cells = table.cells(column)
    keys = {cell: value_key(cell) for cell in cells.drop_nulls().unique()}
    blanks = cells.is_null().cum_sum()
    numbers: dict[str, int] = {}
    groups = [
        numbers.setdefault(f"{_NO_ID}{blank}" if cell is None else keys[cell], len(numbers))
        for cell, blank in zip(cells, blanks, strict=True)
    ]
    return np.array(groups), list(numbers)


def join_groups(
    groups: np.ndarray, names: list[str], originals: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Groups that share a copied row become one, under the least of their names."""
    parents = list(range(len(names)))

    def root(group: int) -> int:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    def precedence(group: int) -> tuple[bool, str]:
        return names[group].startswith(_NO_ID), names[group]

    crossing = np.flatnonzero(groups != groups[originals])
    if len(crossing) == 0:
        return groups, names
    for pair in zip(groups[crossing].tolist(), groups[originals[crossing]].tolist(), strict=True):
        kept, joined = sorted(map(root, pair), key=precedence)
        parents[joined] = kept
    roots, numbers = np.unique([root(group) for group in range(len(names))], return_inverse=True)
    return numbers[groups], [names[index] for index in roots]
