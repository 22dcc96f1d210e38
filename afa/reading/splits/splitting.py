"""Which rows train, validate and test, with no patient or copied row on both sides."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afa.core.errors import InputError
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing
from afa.reading.splits.groups import Patients, join_groups

TRAIN, VALIDATION, TEST = range(3)
SHARES = np.array([0.6, 0.2, 0.2])


def paper_split(rows: int, seed: int) -> np.ndarray:
    order = np.arange(rows)
    np.random.default_rng(seed).shuffle(order)
    fifth = rows // 5
    splits = np.full(rows, TRAIN)
    splits[order[:fifth]] = TEST
    splits[order[fifth : 2 * fifth]] = VALIDATION
    return splits


def split_by_class(labels: np.ndarray, seed: int) -> np.ndarray:
    """60/20/20 within each class, for rows that have nothing but their position to go by."""
    return _deal(labels, seed, (VALIDATION, TEST))


def split_by_group(
    labels: np.ndarray, groups: np.ndarray, names: Sequence[str], seed: int
) -> np.ndarray:
    """About 60/20/20, by a hash of each group's name. `groups` [rows] indexes `names`.

    Neither the order of the rows nor their values have a say. Only where chance leaves a split
    with under half its share of a class are groups moved to it.
    """
    digests = (hashlib.blake2b(f"{seed} {name}".encode(), digest_size=8) for name in names)
    draws = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8") / 2**64
    splits = np.digitize(draws, np.cumsum(SHARES)[:-1])
    return _spread_classes(splits, draws.argsort(), labels, groups)


def follow_first_rows(splits: np.ndarray, labels: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Move each copy to the split of its original, the row that `originals` [rows] gives."""
    firsts, groups = np.unique(originals, return_inverse=True)
    if len(firsts) == len(splits):
        return splits
    return _spread_classes(splits[firsts], np.arange(len(firsts)), labels, groups)


def _spread_classes(
    splits: np.ndarray, order: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """From the groups' `splits` to the rows'. Where groups must move, they do so in `order`."""
    # A group counts for the rarest class among its rows.
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    classes = np.full(len(splits), len(rarity))
    np.minimum.at(classes, groups, rarity[labels])
    for label in np.unique(classes):
        _even_out(splits, order[classes[order] == label])
    for label in np.setdiff1d(labels, labels[splits[groups] == TRAIN]):
        splits[order[np.isin(order, groups[labels == label])][0]] = TRAIN  # or it is never learned
    return splits[groups]


def _even_out(splits: np.ndarray, members: np.ndarray) -> None:
    """Bring each split up to half its share of `members`, and at least one; training goes first."""
    least = np.maximum(1, (SHARES * len(members) / 2).astype(int)) * (np.arange(3) < len(members))
    while (spare := np.bincount(splits[members], minlength=3) - least).min() < 0:
        splits[members[splits[members] == spare.argmax()][0]] = spare.argmin()


def split_with_official_test(labels: np.ndarray, test_rows: int, seed: int) -> np.ndarray:
    """80/20 within each class of the training file, whose rows come first."""
    return np.concatenate([_deal(labels, seed, (VALIDATION,)), np.full(test_rows, TEST)])


def _deal(labels: np.ndarray, seed: int, held_out: tuple[int, ...]) -> np.ndarray:
    """Deal each class's rows in shuffled hands of five.

    A row's split follows from the seed and the labels above it, so neither rows added below nor
    any row's values can move it.
    """
    hand = np.array([*held_out] + [TRAIN] * (5 - len(held_out)))
    first_rows, classes = _number_by_first_appearance(labels)
    splits = np.empty(len(labels), dtype=np.int64)
    for number in range(len(first_rows)):
        rows = np.flatnonzero(classes == number)
        draws = np.random.default_rng([seed, number]).random((len(rows) // 5 + 1, 5))
        hands = hand[draws.argsort(axis=1)]  # [hands, 5]
        # However rare a class is, one row trains, and the next reach the other splits.
        hands[0] = [TRAIN, *hands[0][hands[0] != TRAIN], *hand[len(held_out) + 1 :]]
        splits[rows] = hands.ravel()[: len(rows)]
    return splits


def _number_by_first_appearance(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct value, and each row's number among those."""
    _, first_rows, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.sort(first_rows), first_rows.argsort().argsort()[inverse]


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
