"""The rounds that a case could order, and the figures by which they are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.core.intervals import Intervals
from afa.core.losses import entropy
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.rounds import Choices
from afa.core.schema import Schema
from afa.core.state import State
from afa.methods.rounds.lineup import Lineup, by_rank, line_up
from afa.methods.rounds.overlap import Overlap

# The sizes that a round may have, besides that of its whole line-up.
SIZES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 45])
TRACKED_FEATURES = 24
TRACKED_CLASSES = 6
# Without penalties a case's whole budget counts as much as this share of the doubt that it starts
# from. That settles how a budget is spread over rounds; it stops no case.
BUDGET_IN_DOUBT = 0.1


def sizes_for(lineup: Lineup) -> tuple[np.ndarray, np.ndarray]:
    """Rising sizes [cases, options], and which of them are neither 0 nor a repeat."""
    lengths = lineup.lengths
    sizes = np.minimum(np.append(SIZES[lengths.max() > SIZES], lengths.max()), lengths[:, None])
    return sizes, np.diff(sizes, axis=1, prepend=0) > 0


def stake(
    schema: Schema, probabilities: np.ndarray, budget: float | np.ndarray, prior_entropy: float
) -> np.ndarray:
    """What deciding now is expected to lose: [cases]. It and `budget` are in money."""
    if schema.minimises_cost:
        return schema.expected_penalty(probabilities)
    return entropy(probabilities) * budget / (BUDGET_IN_DOUBT * max(prior_entropy, 0.01))


@dataclass(frozen=True)
class Options(Part, kind="round_options"):
    """A round is a beginning of a line-up: the selector's own, or that of its usual purchases.

    The selector knows the case. Its usual purchases hold what is of use only beside something else.
    """

    schema: Schema
    usual: np.ndarray  # [features]: the share of cases that ask for it, one feature at a time
    overlap: Overlap | None  # None for a list, which has one line-up: its order
    scores_are_rates: bool  # of information per unit of money, and not just an order
    prior_entropy: float
    intervals: Intervals | None = None  # of a number

    @cached_property
    def _tracked(self) -> np.ndarray:
        return np.argsort(-self.usual, kind="stable")[:TRACKED_FEATURES]

    def stake(self, state: State) -> np.ndarray:
        assert state.probabilities is not None
        if self.intervals and self.schema.minimises_cost:
            return self.intervals.expected_penalty(state.probabilities)
        budget = state.budget / UNITS_PER_MONEY
        return stake(self.schema, state.probabilities, budget, self.prior_entropy)

    def lineups(self, state: State, choices: Choices) -> list[Lineup]:
        prices, most = self.schema.price_list, None
        if self.schema.minimises_cost:  # no round can save more than the whole expected penalty
            most = (self.stake(state) * float(UNITS_PER_MONEY)).astype(np.int64)
        worths = [choices.scores if self.scores_are_rates else by_rank(choices.scores)]
        if self.overlap:
            wants_any = (choices.scores > -np.inf).any(axis=1, keepdims=True)
            worths.append(np.where(wants_any & (self.usual > 0), self.usual, -np.inf))
        return [line_up(prices, state, choices, worth, self.overlap, most) for worth in worths]

    def situation(self, state: State) -> np.ndarray:
        """[cases, figures]."""
        assert state.probabilities is not None
        left, had = state.budget - state.spent, state.mask[:, self._tracked].astype(np.float32)
        had[state.unavailable[:, self._tracked]] = -1
        classes = state.probabilities[:, :TRACKED_CLASSES]
        beliefs = np.column_stack([self.stake(state), entropy(state.probabilities), classes])
        # Before any result, beliefs differ only by the fold that a case was held out in.
        beliefs[np.isnan(state.known).all(axis=1)] = -1
        money = [left / UNITS_PER_MONEY, left / np.maximum(state.budget, 1)]
        return np.column_stack([beliefs, *money, state.mask.sum(axis=1), had]).astype(np.float32)

    def describe(self, state: State, lineup: Lineup, which: int) -> np.ndarray:
        """Each option of line-up number `which`, in its situation: [options, figures]."""
        sizes, counts = sizes_for(lineup)
        rows, sizes = np.nonzero(counts)[0], sizes[counts]
        price = lineup.prices[rows, sizes]
        left = (state.budget - state.spent)[rows] - price
        places = np.full((len(counts), len(self.usual) + 1), lineup.features.shape[1])
        np.put_along_axis(places, lineup.features, np.arange(lineup.features.shape[1])[None], 1)
        figures = [
            np.full(len(rows), which),
            sizes,
            price / UNITS_PER_MONEY,
            left / UNITS_PER_MONEY,
            left / np.maximum(state.budget[rows], 1),
        ]
        included = places[:, self._tracked][rows] < sizes[:, None]
        return np.column_stack([*figures, included, self.situation(state)[rows]]).astype(np.float32)
