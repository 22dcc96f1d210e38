"""The columns that a policy may buy: reading them, then learning their categories."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afa.core.columns import Column, ColumnKind
from afa.core.errors import InputError
from afa.reading.tables.categories import Categories
from afa.reading.tables.encoding import encode_column, unseen_warning
from afa.reading.tables.kinds import guess_kind
from afa.reading.tables.limits import MAX_CATEGORIES
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote
from afa.reading.tables.suspects import is_free_text, numbers_the_rows, suspicion

_OVERRIDE = " Correct it, ignore the column, or make it categorical under `columns`."


def read_columns(
    table: RawTable, names: list[str], kinds: Mapping[str, ColumnKind]
) -> tuple[list[Column], np.ndarray]:
    """Before the split: the columns, as yet without categories, and values [rows, columns].

    Text is only numbered, so that rows can be compared. Free text counts as missing.
    """
    columns = [Column(name, kinds.get(name) or guess_kind(table, name)) for name in names]
    values = np.full((len(table), len(columns)), np.nan, dtype=np.float32, order="F")
    for position, column in enumerate(columns):
        if column.kind == "categorical":
            cells = table.cells(column.name).drop_nulls()
            if is_free_text(cells.n_unique(), len(cells)):
                continue
            column = replace(column, categories=Categories.of(cells).names)
        values[:, position] = encode_column(table, column.name, column, _OVERRIDE)
    return columns, values


def comparable(columns: list[Column], values: np.ndarray) -> np.ndarray:
    """The values in which the copies of a row agree."""
    wanted = [not numbers_the_rows(c, values[:, position]) for position, c in enumerate(columns)]
    return values if all(wanted) else values[:, wanted]


def learn_columns(
    table: RawTable,
    found: list[Column],
    values: np.ndarray,
    kinds: Mapping[str, ColumnKind],
    labels: np.ndarray,
    learnable: np.ndarray,
    notes: list[str],
) -> tuple[tuple[Column, ...], np.ndarray]:
    """The usable columns and their values, in place. `learnable` marks all but test rows."""
    columns: list[Column] = []
    for position, column in enumerate(found):
        name, encoded = column.name, values[:, position]
        if column.kind == "categorical":
            categories = _categories(table, name, name in kinds, learnable, notes)
            if categories is None:
                continue
            column = replace(column, categories=categories)
            encoded = encode_column(table, name, column)
        if np.isnan(encoded[learnable]).all():
            notes.append(f"Warning: {quote(name)} is left out: it has no value to learn from.")
            continue
        notes.append(_summary(column, encoded))
        doubts = (
            suspicion(column, encoded[learnable], labels[learnable]),
            unseen_warning(table, name, column, encoded),
        )
        notes += filter(None, doubts)
        values[:, len(columns)] = encoded
        columns.append(column)
    if not columns:
        raise InputError(f"{table.name} has no usable column beside the label.")
    return tuple(columns), values[:, : len(columns)]


def _categories(
    table: RawTable, name: str, declared: bool, learnable: np.ndarray, notes: list[str]
) -> tuple[str, ...] | None:
    cells = table.cells(name).filter(learnable).drop_nulls()
    if not declared and is_free_text(cells.n_unique(), len(cells)):
        notes.append(f"Warning: {quote(name)} looks like an id or free text, and is left out.")
        return None
    categories = Categories.of(cells)
    if len(categories.spellings) > MAX_CATEGORIES:
        raise table.error(
            name,
            f"it has more than {MAX_CATEGORIES:,} categories, the limit. Merge some, or name it "
            "with --ignore or --group.",
        )
    if categories.merged:
        notes.append(f"In {quote(name)}, spellings such as {listing(categories.merged)} are one.")
    return categories.names


def _summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    missing = np.isnan(values).sum()
    gaps = f", {missing:,} missing" if missing else ""
    return f"Column {quote(column.name)}: {column.kind}{categories}{gaps}"
