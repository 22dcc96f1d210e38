"""Picking each round by what it is expected to cost in all, later rounds included."""

from dataclasses import dataclass

import numpy as np

from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.rounds import Choices, Plan
from afa.core.state import STOP, State
from afa.methods.rounds.lineup import Lineup
from afa.methods.rounds.options import Options, sizes_for
from afa.models.tables.trees import Trees


@dataclass(frozen=True)
class LearnedRounds(Part, kind="learned_rounds"):
    count: int
    options: Options
    # By the rounds left, from one on; the last serves any more. An option → the share of the
    # stake that is still lost or spent after it. None where no case had anything to order.
    remainders: list[Trees | None]

    def plan(self, state: State, choices: Choices) -> Plan:
        assert state.rounds_left
        lineups, stake = self.options.lineups(state, choices), self.options.stake(state)
        stops = self.options.schema.minimises_cost
        trees = self.remainders[min(state.rounds_left, len(self.remainders)) - 1]
        least = stake.astype(np.float64) if stops else np.full(len(stake), np.inf)
        picked, sizes = np.zeros((2, len(stake)), dtype=np.int64)
        for which, lineup in enumerate(lineups):
            options, totals = sizes_for(lineup)[0], self._totals(state, lineup, which, trees)
            if not stops and state.rounds_left == 1:  # as one at a time, the budget is spent
                totals[options < lineup.lengths[:, None]] = np.inf
            better = totals.min(axis=1) < least
            least[better], picked[better] = totals.min(axis=1)[better], which
            sizes[better] = options[better, totals.argmin(axis=1)[better]]
        plans = [lineup.cut(sizes * (picked == which)) for which, lineup in enumerate(lineups)]
        features, wanted = np.full((2, len(stake), max(1, sizes.max())), STOP)
        for which, plan in enumerate(plans):
            cells = picked == which, slice(plan.features.shape[1])
            features[cells], wanted[cells] = plan.features[cells], plan.wanted[cells]
        runner_up = np.choose(picked, [plan.runner_up for plan in plans])
        return Plan(features, wanted, runner_up, stake - least if stops else None)

    def _totals(self, state: State, lineup: Lineup, which: int, trees: Trees | None) -> np.ndarray:
        """Each option's price, and all that is expected after it: [cases, options]."""
        sizes, counts = sizes_for(lineup)
        remainders = np.ones(sizes.shape)
        if trees and counts.any():
            remainders[counts] = predicted(trees, self.options.describe(state, lineup, which))
        prices = np.take_along_axis(lineup.prices, sizes, axis=1) / UNITS_PER_MONEY
        return np.where(counts, prices + remainders * self.options.stake(state)[:, None], np.inf)


def predicted(trees: Trees, figures: np.ndarray) -> np.ndarray:
    """[rows, figures] → shares [rows]."""
    return np.asarray(trees.booster.predict(figures, num_threads=1))
