"""Reading a penalty file: `true, decided, penalty`."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Label
from afa.reading.tables.categories import indices
from afa.reading.tables.money import read_amounts
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import heading_key, listing, quote

HEADINGS = ("true", "decided", "penalty")


def read_penalties(
    source: TableSource,
    classes: Sequence[Label],
    notes: list[str] | None = None,
    encoding: str | None = None,
) -> tuple[tuple[float, ...], ...]:
    """[true class][decided class]. Every error needs a penalty; a right decision may have one."""
    table = read_table(source, "the penalty table", HEADINGS, encoding, ragged=True)
    written = {heading_key(name): name for name in reversed(table.columns)}
    role = "a penalty file has true,decided,penalty"
    true, decided, penalty = (table.require(written.get(name, name), role) for name in HEADINGS)
    amounts = read_amounts(table, penalty)
    table.refuse_first(penalty, np.isnan(amounts), "is no penalty. Write a number, or 0.")

    matrix = np.zeros((len(classes), len(classes)))
    given_in: dict[tuple[int, int], int] = {}
    pairs = zip(_classes(table, true, classes), _classes(table, decided, classes), strict=True)
    for row, pair in enumerate(pairs):
        if (first := given_in.setdefault(pair, row)) != row:
            problem = f"this pair already has a penalty in row {table.rows[first]}. Remove one."
            raise table.error(penalty, problem, row)
        matrix[pair] = amounts[row]
    errors = permutations(range(len(classes)), 2)
    if unpriced := [f"{classes[t]},{classes[d]}" for t, d in errors if (t, d) not in given_in]:
        raise InputError(
            f"{table.name} has no penalty for these pairs of true,decided: {listing(unpriced)}. "
            "Add a row for each; write 0 for an error that costs nothing."
        )
    _refuse_pointless(table, matrix, classes)
    if notes is not None:
        notes += table.notes
        notes += [
            f"Penalty for deciding {quote(classes[pair[1]])} when {quote(classes[pair[0]])} is "
            f"true: {matrix[pair]:,.10g}"
            for pair in given_in
        ]
    return tuple(map(tuple, matrix.tolist()))


def _refuse_pointless(table: RawTable, matrix: np.ndarray, classes: Sequence[Label]) -> None:
    if (matrix <= matrix.diagonal()[:, None]).all():
        raise InputError(
            f"{table.name}: no error costs more than the right decision, so no test could pay. "
            "Give each kind of error its penalty."
        )
    never_worse = (matrix == matrix.min(axis=1, keepdims=True)).all(axis=0)
    if never_worse.any():
        decision = quote(classes[never_worse.argmax()])
        raise InputError(
            f"{table.name}: deciding {decision} never costs more than another decision, so every "
            f"case would get it untested. Raise the penalty for deciding {decision} wrongly."
        )


def _classes(table: RawTable, column: str, classes: Sequence[Label]) -> list[int]:
    found = indices(table.text(column), tuple(map(str, classes)))
    problem = f"is not a class of the label. The classes are {listing(classes)}."
    table.refuse_first(column, np.isnan(found), problem)
    return found.astype(int).tolist()
