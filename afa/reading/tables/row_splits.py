"""Splitting a table so that no patient and no copied row stands on both sides, and saying how."""

from dataclasses import dataclass

import numpy as np

from afa.core.errors import InputError
from afa.reading.tables.groups import Patients, join_groups
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing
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
    patients: Patients | None = None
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
    elif rule.patients is None:
        notes.append(BY_POSITION)
        splits = follow_first_rows(split_by_class(labels, rule.seed), labels, originals)
    else:
        notes.append(_by_column_note(rule.patients))
        groups, names = join_groups(rule.patients.groups, rule.patients.names, originals)
        splits = split_by_group(labels, groups, names, rule.seed)
    notes += _copy_notes(originals, splits)
    _check_splits(table, labels, splits, rule, originals)
    return splits, groups if np.bincount(groups).max() > 1 else None


def _by_column_note(patients: Patients) -> str:
    note = (
        f"Rows are split by {listing(patients.columns)}, so they may be sorted, added and edited."
    )
    if patients.repeats:
        note += f" They form {len(patients.names):,} groups, each of which shares a split."
    return note


def _copy_notes(originals: np.ndarray, splits: np.ndarray) -> list[str]:
    copies = np.count_nonzero(originals != np.arange(len(splits)))
    if copies == 0:
        return []
    found = f"rows that repeat another, exactly or nearly: {copies:,} of {len(splits):,}."
    if apart := (splits != splits[originals]).sum():
        return [f"Warning: {found} The published split is kept, and parts {apart:,} from it."]
    return [f"Warning: {found} Each shares the split of the row it repeats, and they count as one."]


def _check_splits(
    table: RawTable, labels: np.ndarray, splits: np.ndarray, rule: SplitRule, originals: np.ndarray
) -> None:
    columns = rule.patients.columns if rule.patients else ()
    units = f"groups ({listing(columns)})" if columns else "rows"
    hints = " Copies of a row, and groups that share one, count once." * bool(
        (originals != np.arange(len(table))).any()
    )
    if len(columns) > 1:
        hints += (
            " Groups that share an id count once; a column that is no id can be named with --allow."
        )
    too_few = f"{table.name} has too few {units} to train, validate and test on."
    if not labels.any():  # numbers
        if np.bincount(splits, minlength=3).min() < 2:
            raise InputError(too_few + hints)
    elif any(len(np.unique(labels[splits == split])) < 2 for split in (TRAIN, VALIDATION, TEST)):
        raise InputError(f"{too_few} At least two classes need three {units} each.{hints}")
    elif len(np.setdiff1d(labels, labels[splits == TRAIN])):
        raise InputError(f"{too_few} A class has no training row: give another seed.{hints}")
