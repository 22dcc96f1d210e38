"""Splitting a table so that no patient and no copied row stands on both sides, and saying how."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.tables.groups import join_groups, read_groups
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import quote
from afa.reading.tables.splitting import (
    TEST,
    TRAIN,
    VALIDATION,
    follow_first_rows,
    split_by_class,
    split_by_group,
    split_with_official_test,
)

BY_POSITION = (
    "Rows are split by position, so add new ones at the end. To sort or insert rows, name an id "
    "column with --group."
)


@dataclass(frozen=True)
class SplitRule:
    """By position, unless one of the fields after `seed` is set."""

    seed: int
    column: str | None = None  # rows that agree in it share a split
    published: np.ndarray | None = None  # [rows]: splits that must stay as they are
    test_rows: int = 0  # so many rows at the end are an official test file


def split_rows(
    table: RawTable, labels: np.ndarray, originals: np.ndarray, rule: SplitRule, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's split; and its group, if any rows share one. `originals` is `find_copies`'s."""
    groups = originals
    if rule.published is not None:
        splits = rule.published
    elif rule.test_rows:
        own = len(labels) - rule.test_rows
        splits = split_with_official_test(labels[:own], rule.test_rows, rule.seed)
        splits[:own] = splits[originals[:own]]
    elif rule.column is None:
        notes.append(BY_POSITION)
        splits = follow_first_rows(split_by_class(labels, rule.seed), labels, originals)
    else:
        groups, names = read_groups(table, rule.column)
        notes.append(_by_column_note(table, rule.column, len(names)))
        groups, names = join_groups(groups, names, originals)
        splits = split_by_group(labels, groups, names, rule.seed)
    notes += _copy_notes(table, originals, splits)
    _check_splits(table, labels, splits, rule.column, originals)
    return splits, groups if np.bincount(groups).max() > 1 else None


def straddling_warning(table: RawTable, column: str, splits: np.ndarray) -> str | None:
    frame = pl.DataFrame({"id": table.cells(column), "split": splits}).drop_nulls()
    shared = frame.unique()["id"].value_counts().filter(pl.col("count") > 1).height
    if shared == 0:
        return None
    return (
        f"Warning: {quote(column)} repeats across splits: {shared:,} of its values are in more "
        "than one. If it names a patient, scores will flatter: split by it with --group."
    )


def _by_column_note(table: RawTable, column: str, groups: int) -> str:
    note = f"Rows are split by {quote(column)}, so they may be sorted, added and edited."
    if groups < len(table):
        note += f" It repeats: the rows of each of its {groups:,} values share a split."
    return note


def _copy_notes(table: RawTable, originals: np.ndarray, splits: np.ndarray) -> list[str]:
    copies = np.flatnonzero(originals != np.arange(len(table)))
    if len(copies) == 0:
        return []
    found = (
        f"rows that are copies of another: {len(copies):,} of {len(table):,} (row "
        f"{table.rows[copies[0]]} repeats row {table.rows[originals[copies[0]]]})."
    )
    if apart := (splits != splits[originals]).sum():
        return [
            f"Warning: {found} The published split is kept, so {apart:,} of them are in another "
            "split than their original, which flatters scores."
        ]
    return [
        f"Warning: {found} Each is kept in the same split as its original. If they are a mistake, "
        "remove them."
    ]


def _check_splits(
    table: RawTable,
    labels: np.ndarray,
    splits: np.ndarray,
    column: str | None,
    originals: np.ndarray,
) -> None:
    units = "rows" if column is None else f"groups ({quote(column)})"
    if not labels.any():  # numbers
        if np.bincount(splits, minlength=3).min() < 2:
            raise InputError(f"{table.name} has too few {units} to train, validate and test on.")
    elif any(len(np.unique(labels[splits == split])) < 2 for split in (TRAIN, VALIDATION, TEST)):
        copied = (originals != np.arange(len(table))).any()
        raise InputError(
            f"{table.name} has too few {units} to train, validate and test on. At least two "
            f"classes need three {units} each."
            + (" Copies of a row, and groups that share one, count once." if copied else "")
        )
