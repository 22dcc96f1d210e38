"""The columns that a policy may buy: reading them, then learning their categories."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afa.core.columns import SECOND_OF_PAIR, Column, ColumnKind, Notation
from afa.core.errors import InputError
from afa.reading.tables.categories import Categories
from afa.reading.tables.column_notes import assumptions, doubts_on_kind, summary
from afa.reading.tables.dates import date_notation
from afa.reading.tables.encoding import encode_column, unseen_warning
from afa.reading.tables.kinds import guess_form, guess_kind
from afa.reading.tables.limits import MAX_CATEGORIES
from afa.reading.tables.measurements import bare_numbers, measured_cells
from afa.reading.tables.numbers import number_notation
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote
from afa.reading.tables.suspect_codes import undeclared_code_warning
from afa.reading.tables.suspects import is_free_text, numbers_the_rows, suspicion

_OVERRIDE = (
    " Correct it, name it with --missing if it stands for no value, ignore the column, or make "
    "that categorical under `columns`."
)


def describe(table: RawTable, name: str, given: ColumnKind | None) -> list[Column]:
    """The column that a heading makes, or the two of a pair; as yet without categories."""
    kind = given or guess_kind(table, name)
    column = Column(name, kind, missing=table.missing.get(name, ()), notation=Notation())
    if kind in ("categorical", "yes_no"):
        return [column]
    cells = measured_cells(table, name)
    if kind == "date":
        return [replace(column, notation=date_notation(table, name, cells))]
    form = guess_form(cells)
    if form == "plain":
        return [replace(column, notation=number_notation(table, name, bare_numbers(cells)))]
    if form == "hours":
        return [replace(column, form=form)]
    if table.find(second := name + SECOND_OF_PAIR) != name:
        raise table.error(second, f"that name is needed for {quote(name)}. Rename this column.")
    return [replace(column, form=form), replace(column, name=second, form="second_of_pair")]


def read_columns(
    table: RawTable, names: list[str], kinds: Mapping[str, ColumnKind]
) -> tuple[list[Column], np.ndarray]:
    """Before the split: the columns, as yet without categories, and values [rows, columns].

    Text is only numbered, so that rows can be compared. Free text counts as missing.
    """
    columns = [column for name in names for column in describe(table, name, kinds.get(name))]
    values = np.full((len(table), len(columns)), np.nan, dtype=np.float32, order="F")
    for position, column in enumerate(columns):
        if column.kind == "categorical":
            cells = table.cells(column.name).drop_nulls()
            if is_free_text(cells.n_unique(), len(cells)):
                continue
            column = replace(column, categories=Categories.of(cells).names)
        values[:, position] = encode_column(table, column.heading, column, _OVERRIDE)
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
        name, encoded = column.heading, values[:, position]
        if column.kind == "categorical":
            categories = _categories(table, name, name in kinds, learnable, notes)
            if categories is None:
                continue
            column = replace(column, categories=categories)
            encoded = encode_column(table, name, column)
        if np.isnan(encoded[learnable]).all():
            notes.append(
                f"Warning: {quote(column.name)} is left out: it has no value to learn from."
            )
            continue
        notes.append(summary(column, encoded))
        notes += assumptions(table, name, column, encoded)
        if name not in kinds:
            notes += doubts_on_kind(table, column)
        if column.kind == "numeric" and column.form == "plain":
            notes += filter(None, [undeclared_code_warning(name, encoded)])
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
