"""The column to predict: classes, or a number."""

import re

import numpy as np
import polars as pl

from afa.core.layouts import Column
from afa.core.schema import Label
from afa.core.tasks import TaskName
from afa.reading.cells.encoding import assumptions, encode_column
from afa.reading.cells.kinds import categories_of, describe, guess_kind, indices, merges_spellings
from afa.reading.cells.missing_codes import looks_like_code, refuse_codes
from afa.reading.cells.raw_table import MAX_CLASSES, RawTable
from afa.reading.cells.spelling import close_match, quote

RARE_ROWS = 10
FEWEST_TO_SPLIT = 3  # a row each to train, validate and test on
FEWEST_ROWS = 10
MANY_CLASSES = 10  # with more, numbers were probably not meant as classes


def labelled_rows(table: RawTable, name: str, notes: list[str]) -> np.ndarray:
    """[rows] bool."""
    labelled = table.cells(name).is_not_null().to_numpy()
    if not labelled.all():
        notes.append(
            f"Rows without a label are left out: {(~labelled).sum():,} of {len(table):,}, "
            f"first row {table.rows[labelled.argmin()]}."
        )
    return labelled


def settle_task(table: RawTable, name: str, task: TaskName | None, notes: list[str]) -> TaskName:
    task = task or ("regression" if _is_quantity(table, name) else "classification")
    notes.append(f"Task: {task}.")
    return task


def _is_quantity(table: RawTable, name: str) -> bool:
    """A few numbers are classes, and so are many whole ones if each is common."""
    cells = table.cells(name)
    counts = cells.unique_counts()
    if len(counts) <= 2 or guess_kind(table, name) != "numeric":
        return False
    # Training, validation and test rows must each hold two classes.
    if (counts >= FEWEST_TO_SPLIT).sum() < 2 or len(counts) > MAX_CLASSES:
        return True
    if len(counts) <= MANY_CLASSES:
        return False
    whole = cells.cast(pl.String).str.contains(r"^-?[0-9]+([.,]0+)?$").all()
    if whole and (counts < RARE_ROWS).any():
        raise table.error(
            name,
            f"its {len(counts)} whole numbers may be a quantity or classes. Give --task "
            "regression or --task classification.",
        )
    return not whole


def read_labels(
    table: RawTable, name: str, notes: list[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted classes, and each row's index among them. Every row must have a label."""
    cells = table.cells(name)
    categories = tuple(categories_of(cells))
    if len(categories) < 2:
        only = f"every row has {quote(categories[0])}" if len(cells) else "it is empty"
        raise table.error(name, f"{only}, and a label needs at least two classes.")
    if len(categories) > MAX_CLASSES:
        raise table.error(
            name,
            f"it has {len(categories):,} different values, and the limit is {MAX_CLASSES} "
            "classes. Name another label, merge some values, or give --task regression.",
        )
    typed = _as_in_the_data(categories, table.verbatim(name), table.typed)
    names = tuple(sorted(typed, key=lambda n: n.casefold() if typed[n] == n else typed[n]))
    labels = indices(cells, names).astype(np.int64)

    counts = np.bincount(labels)
    sizes = ", ".join(f"{quote(n)} ({count:,})" for n, count in zip(names, counts, strict=True))
    notes.append(f"Label {quote(name)}: {sizes}")
    if merges_spellings(cells, categories):
        notes.append(f"In {quote(name)}, spellings of one word are one class.")
    notes += [
        f"Warning: the class {quote(names[index])} has very few cases: {counts[index]} of "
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
        alike = [label for label in common if abs(len(str(label)) - len(word)) <= 2]
        if word.isalpha() and (meant := close_match(word, alike)):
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


def read_numeric_label(
    table: RawTable, name: str, notes: list[str], allowed: bool = False
) -> tuple[Column, np.ndarray]:
    """[rows] float64, with NaN where there is no number."""
    column = describe(table, name, "numeric")[0]
    fix = " A label for regression must be a number: correct it, or use --task classification."
    numbers = encode_column(table, name, column, fix)
    if column.form not in ("plain", "hours"):
        raise table.error(name, "it holds pairs of numbers. Put the one to predict in a column.")
    notes += assumptions(table, name, column, numbers)
    if not allowed:
        refuse_codes(table, name, numbers)
    if (count := np.count_nonzero(~np.isnan(numbers))) < FEWEST_ROWS:
        raise table.error(name, f"it has {count} numbers, and regression needs {FEWEST_ROWS}.")
    return column, numbers
