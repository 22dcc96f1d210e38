"""Rows that repeat another row, exactly or nearly, told apart from rows that agree by chance."""

from collections.abc import Iterable

import numpy as np

from afa.core.errors import InputError
from afa.reading.splits.groups import FEWEST_IDS, LARGEST_GROUP, least_connected

# Repeats are copies where chance explains at most this share of them.
CHANCE_SHARE = 0.25
FEWEST_PASTED_ROWS = 20  # chance makes all their counts even once in a million tables

NEIGHBOURS = 60  # the most rows of one patient that can be told from the rest
PROBED_ROWS = 200
FEWEST_MEASUREMENTS, MOST_MEASUREMENTS = 2, 64
CLEAR_GAP = 9  # times the mean gap, which a few rows in a hundred have by chance
GROUPED_SHARE = 0.25  # of the rows must have such a gap
ADJACENT_ROWS = 5
MOST_GROUPED_ROWS = 20_000  # as the search compares all pairs


def find_copies(values: np.ndarray, columns: list[int], labels: np.ndarray) -> np.ndarray:
    """[rows]: the first row that each is a copy of in `columns`, or else the row itself.

    `values` is float32 [rows, columns], with NaN for a missing cell.
    """
    hashes = _row_hashes(values, columns)
    _, first, pattern, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == len(values) or not columns:
        return np.arange(len(values))
    empty = np.all([np.isnan(values[first, j]) for j in columns], axis=0)
    copied = _copied(values, columns, hashes, first, counts) & ~empty
    return np.where(copied[pattern], first[pattern], _pasted(pattern, labels))


def _copied(
    values: np.ndarray,
    columns: list[int],
    hashes: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """[distinct rows] bool. `first` is where each first stands, and `counts` how often."""
    ones = np.ones(len(values))
    shares = [(_totals(values[:, j], ones)[first] / len(ones)).astype(np.float32) for j in columns]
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


def _row_hashes(values: np.ndarray, columns: Iterable[int]) -> np.ndarray:
    return sum((_hashes(values, j) for j in columns), np.zeros(len(values), np.uint64))


def _hashes(values: np.ndarray, column: int) -> np.ndarray:
    """[rows] uint64, by SplitMix64's mixer."""
    cells = np.nan_to_num(values[:, column], nan=np.inf) + np.float32(0)  # -0 is 0
    mixed = cells.view(np.uint32) + np.uint64((column + 1) << 32)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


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


def with_near_copies(
    name: str, measurements: list[np.ndarray], originals: np.ndarray, classes: int
) -> np.ndarray:
    """`originals`, where rows also follow those that they are nearly identical to.

    Among independent rows, the distance to the k-th nearest grows smoothly: k times the step in
    its logarithm has the same exponential distribution for every k, whatever the columns'
    correlations. A patient's visits show as one step far above the rest.
    """
    points, distinct = _points(measurements, len(originals))
    if points.shape[1] < FEWEST_MEASUREMENTS or len(points) < 3 * FEWEST_IDS:
        return originals
    probed = np.random.default_rng(0).permutation(len(points))[:PROBED_ROWS]
    neighbours, distances = _nearest(points, probed)
    sizes = _before_gap(distances)
    separable = (sizes > 0).mean() >= GROUPED_SHARE
    only_pairs = not separable and not _stand_together(points, probed, neighbours[:, 0])
    if only_pairs:  # a few patients may have come twice; chance makes hardly any such pairs
        separable = (sizes == 1).sum() >= FEWEST_IDS and len(points) <= MOST_GROUPED_ROWS
        if not separable:
            return originals
    size = np.median(sizes[sizes > 0]) if separable else 2 * ADJACENT_ROWS
    if len(points) / (size + 1) < max(FEWEST_IDS, 3 * classes):
        return originals  # a few clusters are kinds of patient
    refusal = InputError(
        f"{name} has sets of nearly identical rows, such as a patient's visits, which must share "
        "a split. Name the column that tells whose each row is with --group (`groups` for an "
        "estimator). If all rows are independent, number them in a column and name that."
    )
    if not separable or len(points) > MOST_GROUPED_ROWS:
        raise refusal

    neighbours, distances = _nearest(points, np.arange(len(points)))
    sizes = _before_gap(distances)
    clear = np.flatnonzero(sizes == 1 if only_pairs else sizes)
    middles = np.sqrt(distances[clear, sizes[clear] - 1] * distances[clear, sizes[clear]])
    # Two rows are joined if each is within the other's gap, or within the usual one.
    reach = np.minimum(np.median(middles), distances[:, int(np.quantile(sizes[clear], 0.8)) - 1])
    reach[clear] = np.maximum(reach[clear], middles)
    rows, places = np.nonzero(distances <= np.minimum(reach[:, None], reach[neighbours]))
    sets = least_connected(len(points), rows, neighbours[rows, places])[distinct]
    if np.bincount(sets).max() > LARGEST_GROUP * len(sets):
        raise refusal
    _, first_rows, sets = np.unique(sets, return_index=True, return_inverse=True)
    every_row = np.tile(np.arange(len(sets)), 2)
    return least_connected(len(sets), every_row, np.append(originals, first_rows[sets]))


def _points(measurements: list[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in standard units [points, columns], and each row's point."""
    columns, steps = [], []
    for cells in measurements:
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        # Rows that share a gap or the commonest value, such as 0, are alike for that alone.
        if len(values) > FEWEST_IDS and counts.sum() - counts.max() > 0.7 * len(cells):
            mean, deviation = np.nanmean(cells, dtype=float), np.nanstd(cells, dtype=float)
            columns.append(np.nan_to_num((cells - mean) / deviation).astype(np.float32))
            steps.append(np.diff(values).min() / deviation)
        if len(columns) == MOST_MEASUREMENTS:
            break
    points = np.array(columns, dtype=np.float32).reshape(len(columns), rows).T
    hashes = _row_hashes(points, range(len(columns)))
    _, first, distinct = np.unique(hashes, return_index=True, return_inverse=True)
    first, distinct = np.sort(first), first.argsort().argsort()[distinct]  # in the table's order
    # Rounded values lie on a grid, whose distances have gaps of their own.
    jitter = np.random.default_rng(0).random((len(first), len(columns))) * steps
    return points[first] + jitter, distinct


def _nearest(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest other points to each of `rows`, and their distances: [rows, neighbours]."""
    count, squares = min(NEIGHBOURS, len(points) // 2), (points**2).sum(axis=1)
    neighbours, distances = [], []
    for part in np.array_split(rows, min(len(rows), len(rows) * len(points) // 2**22 + 1)):
        squared = squares[part, None] + squares - 2 * points[part] @ points.T
        squared[np.arange(len(part)), part] = np.inf
        near = squared.argpartition(count, axis=1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(squared, near, 1).argsort(axis=1), 1)
        neighbours.append(near)
        distances.append(np.sqrt(np.take_along_axis(squared, near, 1).clip(1e-12)))
    return np.concatenate(neighbours), np.concatenate(distances)


def _stand_together(points: np.ndarray, rows: np.ndarray, nearest: np.ndarray) -> bool:
    """Visits that overlap other patients' still show where a patient's rows follow one another."""
    if len(points) < PROBED_ROWS or (abs(rows - nearest) <= ADJACENT_ROWS).mean() < 0.4:
        return False
    # A table that is sorted by a column keeps rising in it, and is alike over long stretches.
    rising = (np.diff(points, axis=0) > 0).mean(axis=0)
    high = points > np.median(points, axis=0)
    alike = (high[4 * ADJACENT_ROWS :] == high[: -4 * ADJACENT_ROWS]).mean(axis=0)
    return bool(abs(rising - 0.5).max() < 0.1 and alike.max() < 0.75)


def _before_gap(distances: np.ndarray) -> np.ndarray:
    """[rows]: how many neighbours come before a clear gap, or 0 if there is none."""
    gaps = np.diff(np.log(distances)) * np.arange(1, distances.shape[1])
    usual = np.median(gaps, axis=1, keepdims=True) / np.log(2)  # the mean, but for clusters
    clear = gaps > CLEAR_GAP * usual
    return np.where(clear.any(axis=1), clear.argmax(axis=1) + 1, 0)
