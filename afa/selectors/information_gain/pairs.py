"""Looking ahead by pairs of purchases, which only policies of formats 1 to 3 do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.tables.mixture import Forest, entropy_mass, expected

LOOKAHEAD_COLUMNS = 8
PAIRED_PER_CHUNK = 128  # a case's pairs of outcomes take thousands of values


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
        return self.forest.covered.owners(self.schema)[:LOOKAHEAD_COLUMNS]

    def rates(self, state: State) -> np.ndarray:
        """Information per unit of money over both purchases: [cases, leading columns]."""
        starts = range(0, len(state.known), PAIRED_PER_CHUNK)
        return np.vstack([self._rates(state, slice(at, at + PAIRED_PER_CHUNK)) for at in starts])

    def _rates(self, state: State, rows: slice) -> np.ndarray:
        count, classes = len(self.features), self.forest.predict(state)[rows].T
        joint = expected(self.forest.posterior(state)[0][rows], self._pairs)
        joint = joint.reshape(*classes.shape, *(self.forest.bins, count) * 2)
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
