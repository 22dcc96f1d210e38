"""Rounds that are laid down beforehand."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.parts import Part
from afa.core.rounds import Choices, Plan
from afa.core.schema import Schema
from afa.core.state import State
from afa.methods.rounds.lineup import by_rank, line_up


@dataclass(frozen=True)
class AllAtOnce(Part, kind="all_at_once"):
    """Orders all that the selector wants. Later rounds are for what had to wait or was left."""

    schema: Schema
    count: int

    def plan(self, state: State, choices: Choices) -> Plan:
        lineup = line_up(self.schema.price_list, state, choices, by_rank(choices.scores))
        return lineup.cut(lineup.lengths)


@dataclass(frozen=True)
class TwoSteps:
    """A baseline: `first` for everyone, then the rest of the list where enough is at stake."""

    schema: Schema
    first: list[int]
    least_stake: float  # the expected penalty from which a case goes on
    count: int = 2

    def plan(self, state: State, choices: Choices) -> Plan:
        if state.rounds_left == self.count:
            wanted = np.isin(np.arange(len(self.schema.features)), self.first)
        else:
            assert state.probabilities is not None
            wanted = self.schema.expected_penalty(state.probabilities)[:, None] >= self.least_stake
        scores = np.where(wanted, choices.scores, -np.inf)
        return AllAtOnce(self.schema, self.count).plan(state, replace(choices, scores=scores))
