"""Every set of observations that can occur within a budget, as arrays, one level per depth."""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from afa.budgeted.search import COUNTLESS
from afa.budgeted.trees.distributions import Blend, Distribution
from afa.core.prices import PriceList

NUMBERS_PER_CHUNK = 2**20
SUBSETS_KEPT = 4096
ROWS_PER_STATE = 10_000
CLASSES_PER_STATE = 8


def search_size(
    sizes: np.ndarray, prices: PriceList, budget: int, rows: float, classes: int
) -> float:
    """The states of a search, counted again for each 10,000 rows and each 8 classes.

    Affordable subsets of features are listed one feature at a time. Once there are too many,
    a random half stands for all.
    """
    random = np.random.default_rng(0)
    order = np.argsort(prices.fee_groups, kind="stable")
    cheapest_to_come = np.minimum.accumulate(prices.prices[order][::-1])[::-1]
    # One row a subset: spent, the last group paid for, its outcomes, how many it stands for.
    subsets = np.array([[0.0, -1.0, 1.0, 1.0]])
    states = 1.0
    for feature, cheapest in zip(order, cheapest_to_come, strict=True):
        subsets = subsets[subsets[:, 0] + cheapest <= budget]
        if len(subsets) > SUBSETS_KEPT:
            subsets = subsets[random.integers(2) :: 2] * [1, 1, 1, 2]
            subsets = subsets[np.lexsort((subsets[:, 2], subsets[:, 0]))]
        group, grown = prices.fee_groups[feature], subsets.copy()
        grown[:, 0] += prices.prices[feature] + prices.fees[feature] * (grown[:, 1] != group)
        grown[:, 1], grown[:, 2] = group, np.minimum(grown[:, 2] * sizes[feature], rows)
        grown = grown[grown[:, 0] <= budget]
        states += grown[:, 2] @ grown[:, 3]
        if states >= COUNTLESS:
            return math.inf
        subsets = np.concatenate([subsets, grown])
    repeats = 1 if math.isinf(rows) else max(1, rows / ROWS_PER_STATE)
    return states * repeats * max(1, classes / CLASSES_PER_STATE)


@dataclass(frozen=True)
class Level:
    """The states with one number of observations, and the moves that lead to them.

    A state is an ascending row of items. A move is a state of the level above with a feature to
    buy there; moves are sorted by that state.
    """

    keys: np.ndarray  # [states], sorted: (state without its last item) × items + last item
    mass: np.ndarray  # [states, classes]
    spent: np.ndarray  # [states], in units
    outcomes: csc_array  # [moves, states]: 1 where a move can end in a state
    origins: np.ndarray  # [moves]
    features: np.ndarray  # [moves]

    @cached_property
    def firsts(self) -> np.ndarray:
        """The first move of each state that has any."""
        return np.flatnonzero(np.diff(self.origins, prepend=-1))

    @property
    def spent_after_move(self) -> np.ndarray:  # [moves]; every end of a move has spent the same
        return (self.outcomes @ self.spent) / (self.outcomes @ np.ones(len(self.spent)))


class Lattice:
    def __init__(self, distribution: Distribution, prices: PriceList, budget: int) -> None:
        self._distribution, self._prices, self._budget = distribution, prices, budget
        self._items = len(distribution.owners)
        zero, none = np.zeros(1, dtype=np.int64), np.empty(0, dtype=np.int64)
        everyone = distribution.mass(())[None]
        self.levels = [Level(zero, everyone, zero, csc_array((0, 1)), none, none)]
        known = parents = np.empty((1, 0), dtype=np.int32)  # [states, depth]
        while True:
            above = self.levels[-1]
            keys, mass, spent = self._grow(known, above.spent)
            if not len(keys):
                return
            prefixes, items = np.divmod(keys, self._items)
            known = np.column_stack([known[prefixes], items.astype(np.int32)])
            # parents[:, j] is the state without its j-th item.
            others = [
                np.searchsorted(above.keys, column[prefixes].astype(np.int64) * self._items + items)
                for column in parents.T
            ]
            parents = np.column_stack([*others, prefixes]).astype(np.int32)
            self.levels.append(Level(keys, mass, spent, *self._moves(known, parents)))

    def shrunk(self, blend: Blend) -> "Lattice":
        """The lattice of `blend`, if this is that of the same rows without shrinkage."""
        expected = product_masses(self.levels, self.levels[0].mass[0], blend.table)
        other = copy(self)
        other.levels = [
            replace(level, mass=blend.mix(level.mass, mass))
            for level, mass in zip(self.levels, expected, strict=True)
        ]
        return other

    def find(self, known: np.ndarray) -> np.ndarray:
        """The positions, in their level, of states [states, depth] that can occur."""
        positions = np.zeros(len(known), dtype=np.int64)
        for level, items in zip(self.levels[1:], known.T, strict=False):
            positions = np.searchsorted(level.keys, positions * self._items + items)
        return positions

    def _grow(self, known: np.ndarray, spent: np.ndarray) -> list[np.ndarray]:
        """Extend each state by the items of later features, so that each set arises once."""
        distribution, prices = self._distribution, self._prices
        owners, features = distribution.owners, np.arange(len(prices.prices))
        step = max(1, NUMBERS_PER_CHUNK // (self._items * distribution.work))
        chunks = []
        for start in range(0, len(known), step):
            chunk = known[start : start + step]
            bought = owners[chunk]  # [chunk, depth]
            masks = np.zeros((len(chunk), len(features)), dtype=bool)
            np.put_along_axis(masks, bought, True, axis=1)
            totals = spent[start : start + step, None] + prices.costs(masks)  # [chunk, features]
            later = features > bought.max(axis=1, initial=-1)[:, None]
            which, items = np.nonzero((later & (totals <= self._budget))[:, owners])
            mass = distribution.extend(chunk, which, items)
            possible = mass.any(axis=1)
            which, items = which[possible], items[possible]
            keys = (start + which) * self._items + items
            chunks.append((keys, mass[possible], totals[which, owners[items]]))
        return [np.concatenate(arrays) for arrays in zip(*chunks, strict=True)]

    def _moves(
        self, known: np.ndarray, parents: np.ndarray
    ) -> tuple[csc_array, np.ndarray, np.ndarray]:
        features = len(self._prices.prices)
        edges = (parents.astype(np.int64) * features + self._distribution.owners[known]).ravel()
        moves, rows = np.unique(edges, return_inverse=True)
        starts = np.arange(0, len(edges) + 1, known.shape[1], dtype=np.int32)
        outcomes = csc_array(
            (np.ones(len(edges)), rows.astype(np.int32), starts), shape=(len(moves), len(known))
        )
        return outcomes, (moves // features).astype(np.int32), (moves % features).astype(np.int32)


def product_masses(levels: list[Level], prior: np.ndarray, table: np.ndarray) -> list[np.ndarray]:
    """Per level [states, columns]: `prior` [columns] times its items' rows of `table`."""
    masses = [prior[None]]
    for level in levels[1:]:
        prefixes, items = np.divmod(level.keys, len(table))
        masses.append(masses[-1].take(prefixes, axis=0) * table.take(items, axis=0))
    return masses


def choose_moves(level: Level, stopping: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """For the states above `level`, the least of stopping [states, …] and of `moves` [moves, …]."""
    best, movers = stopping.copy(), level.origins[level.firsts]
    best[movers] = np.minimum(best[movers], np.minimum.reduceat(moves, level.firsts))
    return best
