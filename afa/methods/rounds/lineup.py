"""Lining features up for one round, each chosen beside those before it and before any result."""

from dataclasses import dataclass

import numpy as np

from afa.core.prices import PriceList
from afa.core.rounds import Choices, Plan
from afa.core.state import STOP, State
from afa.core.trace import front
from afa.methods.rounds.overlap import Overlap

SMALLEST_WORTH = 1e-30


@dataclass(frozen=True)
class Lineup:
    """Every beginning of it is a round that keeps the rules. Each array is [cases, longest + 1]."""

    features: np.ndarray  # padded with STOP
    wanted: np.ndarray  # each one itself, or the feature that requires it
    prices: np.ndarray  # of the features before this place, in units

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.features != STOP).sum(axis=1)

    def cut(self, sizes: np.ndarray) -> Plan:
        """The round of each case's first `sizes` [cases] features."""
        longest = max(1, int(sizes.max()))
        kept = np.arange(longest) < sizes[:, None]
        features, wanted = (
            np.where(kept, a[:, :longest], STOP) for a in (self.features, self.wanted)
        )
        return Plan(features, wanted, self.wanted[np.arange(len(sizes)), sizes])


def by_rank(scores: np.ndarray) -> np.ndarray:
    """Worth for scores that give an order and no amounts: [cases, features] → the same."""
    ranks = np.argsort(-scores, axis=1, kind="stable").argsort(axis=1)
    return np.where(scores > -np.inf, 1 / (1 + ranks), -np.inf)


def line_up(
    prices: PriceList,
    state: State,
    choices: Choices,
    worth: np.ndarray,  # [cases, features]: per unit of money; -inf for what is not wanted
    overlap: Overlap | None = None,
    most: np.ndarray | None = None,  # [cases], in units: no round is worth more
) -> Lineup:
    """With `overlap`, worth falls with what the round will tell anyway, and rises once the round
    pays a feature's fee. Without, the order is kept.

    A feature that must wait brings in its prerequisites, and its own price is set aside.
    """
    count, chains = len(worth), choices.chains
    rows, waiting = np.arange(count), choices.allowed & (worth > -np.inf)
    worth = np.maximum(worth, SMALLEST_WORTH, dtype=np.float64)
    left = state.budget - state.spent
    left = left if most is None else np.minimum(left, most)
    ordered, covered = np.zeros_like(waiting), np.zeros(waiting.shape, dtype=np.int64)
    places = []
    while True:
        costs = own = prices.costs(ordered)
        if chains is not None:
            costs = np.where(chains.waits > 0, state.costs, own)
            for feature, missing in chains.missing.items():
                costs[:, feature] -= (covered * missing).sum(axis=1)
        fits = waiting & (costs <= left[:, None])
        if not fits.any():
            break
        keys = worth * state.costs / np.maximum(costs, 1) if overlap else worth
        wanted = np.where(fits.any(axis=1), np.where(fits, keys, -1).argmax(axis=1), STOP)
        features = wanted if chains is None else chains.first_for(wanted, ordered)
        adding = np.flatnonzero(features != STOP)
        cells, price = (adding, features[adding]), own[rows, features] * (features != STOP)
        ordered[cells], waiting[cells], covered[cells] = True, False, price[adding]
        left = left - price
        if chains is not None:
            later = np.where(features == STOP, wanted, STOP)
            chain = chains.missing_for(later) & (covered == 0)
            chain |= later[:, None] == np.arange(len(prices.features))
            left = left - costs[rows, later] * (later != STOP)
            covered, waiting = np.where(chain, prices.prices, covered), waiting & ~chain
        if overlap:
            overlap.discount(worth, wanted)
        places.append(np.stack([features, np.where(features == STOP, STOP, wanted), price]))
    return _closed_up(np.stack(places, axis=2) if places else np.empty((3, count, 0), np.int64))


def _closed_up(places: np.ndarray) -> Lineup:
    """From features, wanted features and prices [3, cases, places], with gaps where one waits."""
    features, wanted, prices = np.take_along_axis(places, front(places[0] != STOP)[None], axis=2)
    padded = (np.pad(a, ((0, 0), (0, 1)), constant_values=STOP) for a in (features, wanted))
    return Lineup(next(padded), next(padded), np.pad(prices.cumsum(axis=1), ((0, 0), (1, 0))))
