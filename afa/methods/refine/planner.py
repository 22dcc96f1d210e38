"""The refined selector: the most information per price, given what is known."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import Selector, State
from afa.methods.refine.forest import BINS, Forest, entropy_mass
from afa.methods.refine.gaussian import Gaussian

LOOKAHEAD_COLUMNS = 8
CASES_PER_CHUNK = 128  # a case's pairs of outcomes take thousands of values
# Each later feature of the fixed list keeps this share of the lead of the one before it.
FADE, LISTED = 0.85, 20
# Keeps a gain of nothing above zero, so that the fixed list's lead still settles it.
SMALLEST_GAIN = 1e-6


@dataclass(frozen=True)
class PairLookahead(Part, kind="pair_lookahead"):
    """Values a leading column together with the best one to follow each of its outcomes."""

    schema: Schema
    forest: Forest

    @cached_property
    def _pairs(self) -> np.ndarray:
        """[classes, components, first bin * first column * second bin * second column]."""
        leading = self.forest.histograms[..., :LOOKAHEAD_COLUMNS]
        single = leading.reshape(*leading.shape[:2], -1)
        return (single[..., None] * single[:, :, None]).reshape(*single.shape[:2], -1)

    @cached_property
    def features(self) -> np.ndarray:
        return self.schema.owners[self.forest.covered.columns[:LOOKAHEAD_COLUMNS]]

    def rates(self, state: State) -> np.ndarray:
        """Information per unit of money over both purchases: [cases, leading columns]."""
        starts = range(0, len(state.known), CASES_PER_CHUNK)
        return np.vstack([self._rates(state, slice(at, at + CASES_PER_CHUNK)) for at in starts])

    def _rates(self, state: State, rows: slice) -> np.ndarray:
        count, classes = len(self.features), self.forest.predict(state)[rows].T
        joint = self.forest.expect(state, self._pairs, rows)
        joint = joint.reshape(*classes.shape, BINS, count, BINS, count)
        first = joint[..., 0].sum(axis=4)  # [classes, cases, bin, column]
        chance, left = first.sum(axis=0), entropy_mass(first)
        first_gain = entropy_mass(classes)[:, None] - left.sum(axis=1)
        next_gain = left[..., None] - entropy_mass(joint).sum(axis=3)  # [cases, bin, first, second]
        costs = state.costs[rows, self.features]
        can_follow = ~state.mask[rows, None, self.features] & (
            self.features[:, None] != self.features
        )
        if self.schema.priced:
            room = (state.budget - state.spent)[rows, None, None]
            can_follow &= costs[:, :, None] + costs[:, None] <= room
        next_costs = np.maximum(costs, 1).astype(np.float32)[:, None, None]
        best = np.where(can_follow[:, None], next_gain / next_costs, -1).argmax(3, keepdims=True)
        best_gain, best_cost = (
            np.take_along_axis(a, best, 3)[..., 0] for a in (next_gain, next_costs)
        )
        follows = can_follow.any(axis=2)
        gain = first_gain + follows * best_gain.sum(axis=1)
        return gain / np.maximum(costs + follows * (chance * best_cost).sum(axis=1), 1)


@dataclass(frozen=True)
class Planner(Part, kind="planner"):
    """The fixed list's next feature counts `lead` times its gain, and later ones a little less."""

    schema: Schema
    models: list[Forest | Gaussian]  # their gains are averaged
    fixed_list: Selector
    lead: float
    lookahead: PairLookahead | None = None
    reads_probabilities: ClassVar[bool] = False

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The covered columns sorted by feature, those features, and where each one's begin."""
        owners = self.schema.owners[self.models[0].covered.columns]
        by_feature = owners.argsort(kind="stable")
        features, starts = np.unique(owners[by_feature], return_index=True)
        return by_feature, features, starts

    def score(self, state: State) -> np.ndarray:
        rates = np.maximum(self._gains(state), SMALLEST_GAIN) / np.maximum(state.costs, 1)
        if self.lookahead:
            ahead = self.lookahead.rates(state)
            for feature, rate in zip(self.lookahead.features, ahead.T, strict=True):
                rates[:, feature] = np.maximum(rates[:, feature], rate)
        listed = np.where(state.affordable, self.fixed_list.score(state), -np.inf)
        upcoming = np.argsort(-listed, axis=1)[:, :LISTED]
        leads = 1 + (self.lead - 1) * FADE ** np.arange(upcoming.shape[1])
        cells = np.arange(len(rates))[:, None], upcoming
        rates[cells] *= np.where(np.isfinite(listed[cells]), leads, 1)
        return rates

    def _gains(self, state: State) -> np.ndarray:  # [cases, features]
        by_feature, features, starts = self._panels
        by_column = np.mean([model.gains(state) for model in self.models], axis=0)[:, by_feature]
        if len(starts) < len(by_feature):  # a panel's columns overlap: all but its best count half
            best = np.maximum(np.maximum.reduceat(by_column, starts, axis=1), 0)
            by_column = (np.add.reduceat(by_column, starts, axis=1) + best) / 2
        gains = np.zeros(state.mask.shape, dtype=np.float32)
        gains[:, features] = by_column
        return gains
