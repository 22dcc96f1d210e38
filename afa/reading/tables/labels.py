"""The column to predict."""

import re

import numpy as np
import polars as pl

from afa.core.schema import Label
from afa.reading.tables.categories import Categories, indices
from afa.reading.tables.limits import MAX_CLASSES
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote

RARE_ROWS = 10


def labelled_rows(table: RawTable, name: str, notes: list[str]) -> np.ndarray:
    """[rows] bool."""
    labelled = table.cells(name).is_not_null().to_numpy()
    if not labelled.all():
        notes.append(
            f"Warning: rows without a label are left out: {(~labelled).sum():,} of {len(table):,}, "
            f"first row {table.rows[labelled.argmin()]}."
        )
    return labelled


def read_labels(
    table: RawTable, name: str, notes: list[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted classes, and each row's index among them. Every row must have a label."""
    cells = table.cells(name)
    categories = Categories.of(cells)
    if len(categories.names) < 2:
        only = f"every row has {quote(categories.names[0])}" if len(cells) else "it is empty"
        raise table.error(name, f"{only}, and a label needs at least two classes.")
    if len(categories.names) > MAX_CLASSES:
        raise table.error(
            name,
            f"it has {len(categories.names):,} different values, and the limit is {MAX_CLASSES} "
            "classes. Name another label, merge some values, or give --task regression.",
        )
    typed = _as_in_the_data(categories.names, table.verbatim(name), table.typed)
    names = tuple(sorted(typed, key=lambda n: n.casefold() if typed[n] == n else typed[n]))
    labels = indices(cells, names).astype(np.int64)

    counts = np.bincount(labels)
    sizes = ", ".join(f"{quote(n)} ({count:,})" for n, count in zip(names, counts, strict=True))
    notes.append(f"Label {quote(name)}: {sizes}")
    if categories.merged:
        notes.append(f"The labels {listing(categories.merged)} are read as one class.")
    notes += [
        f"Warning: the class {quote(names[index])} is very rare: {counts[index]} of "
        f"{len(labels):,} rows, first in row {table.rows[np.argmax(labels == index)]}. Check its "
        "spelling, or merge it with another."
        for index in np.flatnonzero(counts < RARE_ROWS)
    ]
    return tuple(typed[n] for n in names), labels


def _as_in_the_data(names: tuple[str, ...], cells: pl.Series, typed: bool) -> dict[str, Label]:
    dtype = cells.dtype
    if dtype == pl.Boolean:
        return {name: name == "true" for name in names}
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    if whole and (dtype.is_numeric() or not typed):
        return {name: int(name) for name in names}
    if dtype.is_float() and all(np.isfinite(float(name)) for name in names):
        return {name: float(name) for name in names}
    return {name: name for name in names}
