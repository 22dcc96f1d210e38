"""The columns that a policy may buy: reading them, screening them, and learning categories."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from afa.core.errors import InputError
from afa.core.layouts import RARE, Column, ColumnKind
from afa.reading.cells.encoding import assumptions, doubts_on_kind, encode_column, summary
from afa.reading.cells.kinds import describe, merges_spellings, with_categories
from afa.reading.cells.missing_codes import with_far_codes
from afa.reading.cells.raw_table import MAX_CATEGORIES, RawTable
from afa.reading.cells.spelling import quote
from afa.reading.cells.suspects import Outcomes, count_groups, hides_groups, is_free_text, leak

FEWEST_PATIENTS, SMALL_TABLE = 3, 100  # who share a category; and patients in a table
_EMPTY = "it has no value to learn from"
_SINGLES_OUT = "like ids, names or free text, most of its values single out a patient"
_OVERRIDE = (
    " Correct it, name it with --missing if it stands for no value, ignore the column, or make "
    "that categorical under `columns`."
)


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
            column = with_categories(column, cells)
        values[:, position] = encode_column(table, column.heading, column, _OVERRIDE)
    return columns, values


@dataclass(frozen=True)
class Screening:
    """What decides whether a column is kept."""

    learnable: np.ndarray  # [rows] bool: all but the test rows
    outcomes: Outcomes  # of those rows
    declared: Collection[str]  # columns whose kind the user gave
    allow: Collection[str]
    grouped: bool  # whether a column tells whose each row is
    public: bool  # a preset, whose values stay as published and are no secret
    computed: Collection[str] = ()  # columns that afa has made, in which no number is a code


def learn_columns(
    table: RawTable, found: list[Column], values: np.ndarray, screening: Screening, notes: list[str]
) -> tuple[tuple[Column, ...], np.ndarray, list[str]]:
    """The usable columns, their values (in place), and a line on each."""
    columns: list[Column] = []
    summaries, left_out = [], []
    for position, column in enumerate(found):
        name, encoded = column.heading, values[:, position]
        reason = None
        if not (name in screening.allow or name in screening.computed or screening.public):
            column = with_far_codes(table, column, encoded, screening.learnable, notes)
        if column.kind == "categorical":
            cells = table.cells(name).filter(screening.learnable).drop_nulls()
            wanted = name in screening.declared or name in screening.allow
            if not wanted and is_free_text(cells.n_unique(), len(cells)):
                reason = _SINGLES_OUT
            else:
                column = with_categories(column, cells)
                encoded = encode_column(table, name, column)
        if reason := reason or _reason_to_leave_out(table, column, encoded, screening):
            way_out = "" if reason == _EMPTY else " To use it all the same, name it with --allow."
            left_out.append(f"{quote(column.name)} is left out: {reason}.{way_out}")
            continue
        if column.kind == "categorical":
            column, encoded = _with_rare_pooled(table, column, encoded, screening, notes)
        summaries.append(summary(column, encoded))
        notes += assumptions(table, name, column, encoded)
        if name not in screening.declared:
            notes += doubts_on_kind(table, column)
        values[:, len(columns)] = encoded
        columns.append(column)
    if not columns:
        raise InputError(
            " ".join([f"{table.name} has no usable column beside the label.", *left_out[:5]])
        )
    notes += [f"Warning: {note}" for note in left_out]
    return tuple(columns), values[:, : len(columns)], summaries


def _reason_to_leave_out(
    table: RawTable, column: Column, encoded: np.ndarray, screening: Screening
) -> str | None:
    name, own = column.heading, encoded[screening.learnable]
    if np.isnan(own).all():
        return _EMPTY
    if name in screening.allow:
        return None
    if column.kind == "categorical":
        codes = own[~np.isnan(own)].astype(np.int64)
        if _rare(own, screening)[codes].mean() > 0.5:
            return _SINGLES_OUT
    if not screening.grouped and hides_groups(column, own, screening.outcomes):
        raise table.error(
            name,
            "rows that agree in it also agree in the label, as if each of its values were one "
            "patient's. Name the column that tells whose each row is with --group (`groups` for "
            "an estimator). If it is not that, --ignore it, or keep it with --allow.",
        )
    return leak(column, own, screening.outcomes)


def _rare(own: np.ndarray, screening: Screening) -> np.ndarray:
    """[categories] bool: which too few patients have for a policy to name them."""
    filled, groups = ~np.isnan(own), screening.outcomes.groups
    holders = count_groups(own[filled].astype(np.int64), groups[filled])
    # In a small table, ordinary categories have few patients too.
    fewest = FEWEST_PATIENTS if len(np.unique(groups)) >= SMALL_TABLE else 2
    return (holders < fewest) & (not screening.public)


def _with_rare_pooled(
    table: RawTable, column: Column, encoded: np.ndarray, screening: Screening, notes: list[str]
) -> tuple[Column, np.ndarray]:
    name = column.name
    rare = _rare(encoded[screening.learnable], screening) & (name not in screening.allow)
    if (~rare).sum() > MAX_CATEGORIES:
        raise table.error(
            name,
            f"it has more than {MAX_CATEGORIES:,} categories, the limit. Merge some, or name it "
            "with --ignore or --group.",
        )
    cells = table.cells(name)
    if merges_spellings(cells.filter(screening.learnable), column.categories):
        notes.append(f"In {quote(name)}, spellings that differ in case or spacing are one.")
    if not rare.any():
        if unseen := np.isnan(encoded).sum() - cells.null_count():
            notes.append(
                f"In {quote(name)}, a category that only test rows have counts as an empty cell "
                f"({unseen:,} rows)."
            )
        return column, encoded
    notes.append(
        f"In {quote(name)}, the categories that very few patients have ({rare.sum():,}) are read "
        f"as one, {quote(RARE)}, so that no policy names them. --allow keeps them apart."
    )
    kept = [category for category, pool in zip(column.categories, rare, strict=True) if not pool]
    column = replace(column, categories=(*kept, RARE))
    return column, encode_column(table, name, column)  # as new cases will be
