"""Reading a penalty file: `true, decided, penalty`."""

from collections.abc import Sequence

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
    """[true class][decided class]. Pairs left out cost 0."""
    table = read_table(source, "the penalty table", HEADINGS, encoding)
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
    if (matrix <= matrix.diagonal()[:, None]).all():
        raise InputError(
            f"{table.name}: no error costs more than the right decision, so no test could pay. "
            "Give each kind of error its penalty."
        )
    if notes is not None:
        notes += table.notes
        notes += [
            f"Penalty for deciding {quote(classes[pair[1]])} when {quote(classes[pair[0]])} is "
            f"true: {matrix[pair]:,.10g}"
            for pair in given_in
        ]
    return tuple(map(tuple, matrix.tolist()))


def _classes(table: RawTable, column: str, classes: Sequence[Label]) -> list[int]:
    found = indices(table.text(column), tuple(map(str, classes)))
    problem = f"is not a class of the label. The classes are {listing(classes)}."
    table.refuse_first(column, np.isnan(found), problem)
    return found.astype(int).tolist()
