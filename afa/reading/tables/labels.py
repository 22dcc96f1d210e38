"""The column to predict."""

import re

import numpy as np
import polars as pl

from afa.core.schema import Label
from afa.reading.tables.categories import Categories, indices
from afa.reading.tables.limits import MAX_CLASSES
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import close_match, quote
from afa.reading.tables.suspect_codes import looks_like_code, refuse_codes

RARE_ROWS = 10
FEWEST_TO_SPLIT = 3  # a row each to train, validate and test on


def labelled_rows(table: RawTable, name: str, notes: list[str]) -> np.ndarray:
    """[rows] bool."""
    labelled = table.cells(name).is_not_null().to_numpy()
    if not labelled.all():
        notes.append(
            f"Rows without a label are left out: {(~labelled).sum():,} of {len(table):,}, "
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
        notes.append(f"In {quote(name)}, spellings of one word are one class.")
    notes += [
        f"Warning: the class {quote(names[index])} is very rare: {counts[index]} of "
        f"{len(labels):,} rows, so little can be learned or measured of it."
        for index in np.flatnonzero(counts < RARE_ROWS)
    ]
    return tuple(typed[n] for n in names), labels


def refuse_stray_classes(
    table: RawTable, name: str, classes: tuple[Label, ...], labels: np.ndarray
) -> None:
    """A code for no label, or a slip of the pen, would turn two classes into three."""
    numbers = [label for label in classes if not isinstance(label, str)]
    if any(map(looks_like_code, numbers)):
        refuse_codes(table, name, np.array(numbers, dtype=float)[labels])
    counts = np.bincount(labels)
    common = [label for label, count in zip(classes, counts, strict=True) if count >= RARE_ROWS]
    for index in np.flatnonzero(counts < FEWEST_TO_SPLIT):
        word = str(classes[index])
        if word.isalpha() and (meant := close_match(word, common)):
            problem = (
                f"may be a slip for {quote(meant)}. Correct it, or name the label with --allow."
            )
            table.refuse_first(name, labels == index, problem)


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
