"""Cutting columns into bins for the mixture model."""

import numpy as np

FEWEST_BINS, MOST_BINS = 7, 16
# A column with up to this many times as many values as there are bins keeps each apart.
VALUES_PER_BIN = 1.5
MOST_SHARP, SHARPER = 2, 1.1
TINY = 1e-12


def bin_edges(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[cases, columns] → [columns, bins - 1], padded with infinity."""
    count = int(np.clip(len(labels) ** (1 / 3) / 2, FEWEST_BINS, MOST_BINS))
    present = ~np.isnan(scores)
    edges = [
        _edges(c[seen], labels[seen], count) for c, seen in zip(scores.T, present.T, strict=True)
    ]
    padded = np.full((len(edges), max(1, *map(len, edges))), np.inf, dtype=np.float32)
    for row, own in zip(padded, edges, strict=True):
        row[: len(own)] = own
    return padded


def _edges(column: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Near-equal counts, but with the nearest edge moved to any sharp threshold."""
    values = np.unique(column)
    if len(values) <= VALUES_PER_BIN * count:
        return (values[1:] + values[:-1]) / 2
    edges, rest = [], np.sort(column)
    for bins_left in range(count, 1, -1):  # a value that many cases share gets a bin of its own
        last = rest[max(len(rest) // bins_left - 1, 0)]
        if not len(rest := rest[rest > last]):
            break
        edges.append((last + rest[0]) / 2)
    movable, sharp = np.array(edges), _sharp_cuts(column, labels, np.array(edges))[: len(edges)]
    for cut in sharp:
        movable = np.delete(movable, np.abs(movable - cut).argmin())
    return np.unique([*movable, *sharp])


def _sharp_cuts(column: np.ndarray, labels: np.ndarray, edges: np.ndarray) -> list[float]:
    """Thresholds that part the classes within a bin, clearly more than any of `edges` could."""
    order = column.argsort(kind="stable")
    column, seen = column[order], np.eye(labels.max() + 1)[labels[order]].cumsum(axis=0)
    seen = np.vstack([np.zeros_like(seen[0]), seen])  # [cases + 1, classes]
    changes, at_edges = np.flatnonzero(np.diff(column)) + 1, column.searchsorted(edges)
    bounds = np.array([0, len(column)])
    cuts: list[float] = []
    while len(cuts) < MOST_SHARP and len(rows := np.setdiff1d(changes, bounds)):
        after = bounds.searchsorted(rows)
        left, right = seen[rows] - seen[bounds[after - 1]], seen[bounds[after]] - seen[rows]
        gains = _entropy(left + right) - _entropy(left) - _entropy(right)
        as_it_is = gains[np.isin(rows, at_edges)].max(initial=0)
        if gains.max() < SHARPER * as_it_is + np.log(len(column)):
            break
        row = rows[gains.argmax()]
        bounds = np.sort(np.append(bounds, row))
        cuts.append(float(column[row - 1] + column[row]) / 2)
    return cuts


def _entropy(counts: np.ndarray) -> np.ndarray:
    """[..., classes] → [...], in nats for all the cases together."""
    return -(counts * np.log(counts / counts.sum(axis=-1, keepdims=True) + TINY)).sum(axis=-1)
