"""Which rows train, validate and test. Each function returns [rows] of indices into `SPLITS`."""

import numpy as np

TRAIN, VALIDATION, TEST = range(3)


def paper_split(rows: int, seed: int) -> np.ndarray:
    order = np.arange(rows)
    np.random.default_rng(seed).shuffle(order)
    fifth = rows // 5
    splits = np.full(rows, TRAIN)
    splits[order[:fifth]] = TEST
    splits[order[fifth : 2 * fifth]] = VALIDATION
    return splits


def split_by_class(labels: np.ndarray, seed: int, groups: np.ndarray | None = None) -> np.ndarray:
    """60/20/20 within each class. A group goes where its first row goes."""
    if groups is None:
        return _deal(labels, seed, (VALIDATION, TEST))
    first_rows, group_of_row = _number_by_first_appearance(groups)
    return _deal(labels[first_rows], seed, (VALIDATION, TEST))[group_of_row]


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
