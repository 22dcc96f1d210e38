"""Rows that repeat another row, told apart from rows that agree by chance."""

import numpy as np

# Repeats are copies where chance explains at most this share of them.
CHANCE_SHARE = 0.25
FEWEST_PASTED_ROWS = 20  # chance makes all their counts even once in a million tables


def find_copies(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[rows]: the first row that each is a copy of, or else the row itself.

    `values` is float32 [rows, columns], with NaN for a missing cell.
    """
    rows = np.arange(len(values))
    if not _any_repeat(values):
        return rows
    hashes = sum((_hashes(values, j) for j in range(values.shape[1])), np.zeros_like(rows, "u8"))
    _, first, pattern, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    copied = _copied(values, hashes, first, counts) & ~np.isnan(values[first]).all(axis=1)
    return np.where(copied[pattern], first[pattern], _pasted(pattern, labels))


def _copied(
    values: np.ndarray, hashes: np.ndarray, first: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """[distinct rows] bool. `first` is where each first stands, and `counts` how often."""
    columns = range(values.shape[1])
    shares = [_shares(values[:, j])[first].astype(np.float32) for j in columns]
    expected = len(values) * np.exp(sum(np.log(share, dtype=float) for share in shares))
    if not (copied := _beyond_chance(counts, expected)).any():
        return copied
    # Correlated columns agree far more often than independent ones. Rows that differ in just one
    # column show by how much.
    near = sum(_totals((hashes - _hashes(values, j))[first], counts) - counts for j in columns)
    odds = np.maximum(sum(1 / share - 1 for share in shares), 1e-9)
    overall = (counts * near).sum() / max((counts * expected * odds).sum(), 1)
    return _beyond_chance(counts, np.maximum(expected * max(overall, 1), near / odds))


def _pasted(pattern: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A table pasted k times has every row a multiple of k times, however few its categories."""
    _, index, counts = np.unique(
        pattern * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
    )
    originals = np.arange(len(pattern))
    times = np.gcd.reduce(counts)
    if times > 1 and len(counts) >= FEWEST_PASTED_ROWS:
        order = np.argsort(index, kind="stable")
        starts = (np.cumsum(counts) - counts)[index[order]]
        originals[order] = order[starts + (originals - starts) % (counts[index[order]] // times)]
    return originals


def _any_repeat(values: np.ndarray) -> bool:
    """Measurements tell all rows apart within a few columns, so this is usually quick."""
    hashes = np.zeros(len(values), dtype=np.uint64)
    for j in range(values.shape[1]):
        hashes += _hashes(values, j)
        if j % 4 == 3 or j == values.shape[1] - 1:
            ordered = np.sort(hashes)
            if (ordered[1:] != ordered[:-1]).all():
                return False
    return values.shape[1] > 0


def _hashes(values: np.ndarray, column: int) -> np.ndarray:
    """[rows] uint64, by SplitMix64's mixer. A row's hash is the sum over its columns."""
    cells = np.nan_to_num(values[:, column], nan=np.inf) + np.float32(0)  # -0 is 0
    mixed = cells.view(np.uint32) + np.uint64((column + 1) << 32)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def _shares(cells: np.ndarray) -> np.ndarray:
    """[rows]: the share of all rows that have this row's value."""
    return _totals(cells, np.ones(len(cells))) / len(cells)


def _totals(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each key, the sum of the weights of all that equal it."""
    _, index = np.unique(keys, return_inverse=True)
    return np.bincount(index, weights)[index]


def _beyond_chance(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Which distinct rows are copied, given how many rows chance would make equal to each.

    As in controlling a false discovery rate, the least likely rows are taken first.
    """
    chance = 1 - np.exp(-expected)
    order = np.argsort(chance, kind="stable")
    by_chance = np.cumsum((counts * chance)[order])
    repeated = np.cumsum((counts * (counts > 1))[order])
    # One stray pair among many likely ones proves nothing, hence the margin.
    enough = by_chance + 3 * np.sqrt(by_chance) <= CHANCE_SHARE * repeated
    if not enough.any():
        return np.zeros(len(counts), dtype=bool)
    return (counts > 1) & (chance <= min(chance[order][enough].max(), 0.5))
