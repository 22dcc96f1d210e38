"""Stopping when no purchase is worth its price, for any method that buys one feature at a time.

A one-step rule would stop before a cheap feature that only says which dear one matters. So a
regression tells what going on saves in all, later purchases and later stopping included.
"""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import STOP, Choices, State
from afa.core.stop_rules import Intervals
from afa.models.tables.trees import Trees
from afa.stopping.rounds import Queue, predicted

FEATURE_FIGURE = 2  # which of an option's figures names its feature, and so is a category


@dataclass(frozen=True)
class WorthItsPrice(Part, kind="worth_its_price"):
    """It sees each step as a round with one option: the selector's best feature."""

    schema: Schema
    # An option → the share of the expected penalty that going on saves; None if it never does.
    saving: Trees | None
    intervals: Intervals | None = None  # of a number

    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        if self.saving is None:
            return np.full_like(scores, -np.inf)
        scores = self._within_loss(state, scores)
        asking = scores.max(axis=1) > -np.inf
        if asking.any():
            figures = self._figures(state, scores.argmax(axis=1))
            asking[asking] = predicted(self.saving, figures[asking]) > 0
        return np.where(asking[:, None], scores, -np.inf)

    def expected_saving(self, state: State, scores: np.ndarray) -> np.ndarray:
        """[cases]: of price plus penalty, by going on with the best of `scores`."""
        assert self.saving is not None
        share = predicted(self.saving, self._figures(state, scores.argmax(axis=1)))
        return np.minimum(share, 1) * self.expected_loss(state)

    # What training asks of it, as of a round planner's `Options`.

    def expected_loss(self, state: State) -> np.ndarray:
        assert state.probabilities is not None
        return (self.intervals or self.schema.task).expected_penalty(state.probabilities)

    def queues(self, state: State, choices: Choices) -> list[Queue]:
        """No price is listed, as the regression's saving is net of it."""
        best = replace(choices, scores=self._within_loss(state, choices.scores)).best()
        end = np.full_like(best.features, STOP)
        features, wanted = np.hstack([best.features, end]), np.hstack([best.wanted, end])
        return [Queue(features, wanted, prices=np.zeros_like(features))]

    def situation(self, state: State) -> np.ndarray:
        assert state.probabilities is not None
        # Without prices a smaller budget has to be a prefix of the trace, so the rule ignores it.
        left = (state.budget - state.spent) / UNITS_PER_MONEY * self.schema.priced
        spent = state.spent / UNITS_PER_MONEY
        return np.column_stack([state.purchases, left, spent, state.probabilities])

    def describe(self, state: State, queue: Queue, which: int) -> np.ndarray:
        return self._figures(state, queue.wanted[:, 0])[queue.lengths > 0]

    def _figures(self, state: State, wanted: np.ndarray) -> np.ndarray:
        """Of ordering `wanted` [cases] now: [cases, 6 + classes]."""
        price = state.costs[np.arange(len(wanted)), wanted] / UNITS_PER_MONEY
        figures = [self.expected_loss(state), price, wanted, self.situation(state)]
        return np.column_stack(figures).astype(np.float32)

    def _within_loss(self, state: State, scores: np.ndarray) -> np.ndarray:
        """No feature can save more than the whole expected penalty."""
        may_pay = state.costs / UNITS_PER_MONEY < self.expected_loss(state)[:, None]
        return np.where(may_pay, scores, -np.inf)
