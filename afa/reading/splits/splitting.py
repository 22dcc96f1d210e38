"""Which rows train, validate and test, with no patient or copied row on both sides."""

import hashlib
from collections.abc import Sequence

import numpy as np

from afa.core.errors import InputError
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


def split_by_class(
    labels: np.ndarray, seed: int, held_out: tuple[int, ...] = (VALIDATION, TEST)
) -> np.ndarray:
    """Of every five rows of a class, a random one goes to each of the `held_out` splits.

    A row's split follows from the seed and the labels above it, so neither rows added below nor
    any row's values can move it.
    """
    block = np.array([*held_out] + [TRAIN] * (5 - len(held_out)))
    splits = np.empty(len(labels), dtype=np.int64)
    for number, label in enumerate(dict.fromkeys(labels.tolist())):  # in order of appearance
        rows = np.flatnonzero(labels == label)
        draws = np.random.default_rng([seed, number]).random((len(rows) // 5 + 1, 5))
        blocks = block[draws.argsort(axis=1)]  # [blocks, 5]
        # However rare a class is, one row trains, and the next reach the other splits.
        blocks[0] = [TRAIN, *blocks[0][blocks[0] != TRAIN], *block[len(held_out) + 1 :]]
        splits[rows] = blocks.ravel()[: len(rows)]
    return splits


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


def split_rows(
    labels: np.ndarray,
    originals: np.ndarray,
    seed: int,
    *,
    patients: Patients | None,
    published: np.ndarray | None,
    test_rows: int,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's split; and its group, if any rows share one.

    `originals` is the row that each is a copy of. `published` splits stay as they are, and so do
    the last `test_rows` rows, which are an official test file.
    """
    groups = originals
    if published is not None:
        splits = published
    elif test_rows:
        own = split_by_class(labels[:-test_rows], seed, (VALIDATION,))[originals[:-test_rows]]
        splits = np.append(own, np.full(test_rows, TEST))
    elif patients is None:
        splits = follow_first_rows(split_by_class(labels, seed), labels, originals)
    else:
        groups, names = join_groups(patients.groups, patients.names, originals)
        splits = split_by_group(labels, groups, names, seed)
    return splits, groups if np.bincount(groups).max() > 1 else None


def check_splits(
    name: str,
    labels: np.ndarray,
    splits: np.ndarray,
    patients: Patients | None,
    originals: np.ndarray,
) -> None:
    columns = patients.columns if patients else ()
    units = f"groups ({listing(columns)})" if columns else "rows"
    hints = " Copies of a row, and groups that share one, count once." * bool(
        (originals != np.arange(len(labels))).any()
    )
    if len(columns) > 1:
        hints += (
            " Groups that share an id count once; a column that is no id can be named with --allow."
        )
    too_few = f"{name} has too few {units} to train, validate and test on."
    if not labels.any():  # numbers
        if np.bincount(splits, minlength=3).min() < 2:
            raise InputError(too_few + hints)
    elif any(len(np.unique(labels[splits == split])) < 2 for split in (TRAIN, VALIDATION, TEST)):
        raise InputError(f"{too_few} At least two classes need three {units} each.{hints}")
    elif len(np.setdiff1d(labels, labels[splits == TRAIN])):
        raise InputError(f"{too_few} A class has no training row: give another seed.{hints}")


def split_notes(
    splits: np.ndarray, patients: Patients | None, originals: np.ndarray, public: bool
) -> list[str]:
    notes = []
    if patients and not public:
        shared = f" They form {len(patients.names):,} groups, each of which shares a split."
        notes.append(
            f"Rows are split by {listing(patients.columns)}, so they may be sorted, added and "
            f"edited.{shared if patients.repeats else ''}"
        )
    elif not public:
        notes.append(
            "Rows are split by position, so add new ones at the end. To sort or insert rows, name "
            "an id column with --group."
        )
    if copies := np.count_nonzero(originals != np.arange(len(splits))):
        effect = "Each shares the split of the row it repeats, and they count as one."
        if apart := (splits != splits[originals]).sum():
            effect = f"The published split is kept, and parts {apart:,} from it."
        notes.append(
            f"Warning: rows that repeat another, exactly or nearly: {copies:,} of "
            f"{len(splits):,}. {effect}"
        )
    return notes
