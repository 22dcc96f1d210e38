"""The few values that stand for a column when EDDI asks what it might turn out to be."""

from dataclasses import dataclass

import numpy as np

from afa.methods.rivals.pair import PairEncoding

RANGES = 4
MOST_CATEGORIES = 12
NO_LEVEL = -1


@dataclass(frozen=True)
class Levels:
    """An ordered column's ranges, each at its mean; or a column's commonest categories."""

    terms: np.ndarray  # [levels, columns]: the term that a level sets
    values: np.ndarray  # [levels, columns]: what it sets it to
    used: np.ndarray  # [levels, columns]: a column may have fewer levels, but has one

    @staticmethod
    def fit(encoding: PairEncoding, terms: np.ndarray, seen: np.ndarray) -> "Levels":
        """`terms` [cases, terms]; `seen` [cases, columns] says which cells are not missing."""
        shape = MOST_CATEGORIES, seen.shape[1]
        levels = Levels(
            np.zeros(shape, np.int64), np.ones(shape, np.float32), np.zeros(shape, bool)
        )
        for column in range(seen.shape[1]):
            own = np.flatnonzero(encoding.columns == column)
            cells = terms[seen[:, column]][:, own]
            if len(own) > 1:
                own = own[np.argsort(-cells.sum(axis=0), kind="stable")[:MOST_CATEGORIES]]
            else:
                means = _range_means(cells[:, 0])
                own, levels.values[: len(means), column] = own.repeat(len(means)), means
            levels.terms[: len(own), column], levels.used[: len(own), column] = own, True
        needed = levels.used.any(axis=1)
        return Levels(levels.terms[needed], levels.values[needed], levels.used[needed])

    def nearest(self, terms: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Each cell's level: [cases, columns]. NO_LEVEL if it is missing or a rare category."""
        cells = terms[:, self.terms]  # [cases, levels, columns]
        distances = np.where(self.used, np.abs(cells - self.values), np.inf)
        is_category = (self.used & (self.terms != self.terms[0])).any(axis=0)
        rare = is_category & (distances.min(axis=1) > 0)
        return np.where(seen & ~rare, distances.argmin(axis=1), NO_LEVEL)


def _range_means(cells: np.ndarray) -> np.ndarray:
    """By Lloyd's algorithm, which unlike quantiles keeps the tail beside a common value."""
    distinct = np.unique(cells)
    if len(distinct) <= RANGES:
        return distinct if len(distinct) else np.zeros(1)
    means = np.linspace(distinct[0], distinct[-1], RANGES + 2)[1:-1]
    for _ in range(10):
        ranges = ((means[1:] + means[:-1]) / 2).searchsorted(cells)
        counts = np.bincount(ranges)
        means = np.bincount(ranges, cells)[counts > 0] / counts[counts > 0]
    return means
