"""Rollouts that keep several predictors' predictions, for refitting on a policy's own masks."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.folds import draw_budgets
from afa.core.schema import Schema
from afa.core.state import Predictor, Selector, State, reads_absence
from afa.core.tasks import softmax
from afa.core.trace import Trace
from afa.models.tables.ensemble import log_predictions
from afa.selectors.lists import RandomOrder

MAX_STEPS = 35
RANDOM_FIRST = 3  # per case, on average


@dataclass(frozen=True)
class _SideBySide:
    predictors: list[Predictor]

    @property
    def reads_absence(self) -> bool:
        return reads_absence(*self.predictors)

    def predict(self, state: State) -> np.ndarray:
        return log_predictions(self.predictors, state).reshape(len(state.known), -1)


@dataclass(frozen=True)
class Rollouts:
    schema: Schema
    cases: Cases
    trace: Trace  # by ask; its probabilities are the predictions, side by side

    @staticmethod
    def run(
        schema: Schema, selector: Selector, predictors: list[Predictor], cases: Cases
    ) -> "Rollouts":
        """The same cases get the same budgets, so that selectors can be compared."""
        budgets = draw_budgets(schema, len(cases), np.random.default_rng(0))
        judges = _SideBySide(predictors) if predictors else None
        trace = acquire(schema, selector, judges, cases, budgets, max_steps=MAX_STEPS)
        return Rollouts(schema, cases, trace.by_ask)

    @staticmethod
    def join(parts: list["Rollouts"]) -> "Rollouts":
        cases = Cases.join([part.cases for part in parts])
        return Rollouts(parts[0].schema, cases, Trace.join([part.trace for part in parts]))

    def __getitem__(self, rows: np.ndarray | slice) -> "Rollouts":
        return Rollouts(self.schema, self.cases[rows], self.trace[np.arange(len(self.cases))[rows]])

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return self.trace.lengths

    @property
    def predictions(self) -> np.ndarray:
        """Log probabilities: [cases, steps + 1, predictors, classes]."""
        side_by_side = self.trace.probabilities
        return side_by_side.reshape(*side_by_side.shape[:2], -1, len(self.schema.classes))

    @cached_property
    def known_from(self) -> np.ndarray:
        """The step from which each column is known, however it was bought: [cases, width]."""
        order, rows = self.trace.order, np.arange(len(self.cases))[:, None]
        steps = np.full((len(order), len(self.schema.features) + 1), MAX_STEPS + 1, np.int16)
        steps[rows, order] = np.arange(1, order.shape[1] + 1)  # STOP goes to the last
        steps[:, np.flatnonzero(self.schema.price_list.free)] = 0
        return self.schema.shown(steps[:, :-1], np.minimum)

    @property
    def step_weights(self) -> np.ndarray:
        """[cases, steps + 1]: equal over the purchases, or all on the end if there was none."""
        paid = np.diff(self.trace.spent, axis=1, prepend=0) > 0
        paid[np.arange(len(paid)), self.lengths] = True
        return paid / paid.sum(axis=1, keepdims=True)

    def losses(self, weights: np.ndarray) -> np.ndarray:
        """[cases], of the predictors pooled: over the steps, or with prices at a budget's end."""
        losses = self.schema.task.losses(softmax(weights @ self.predictions), self.cases)
        return losses[:, -1] if self.schema.priced else (losses * self.step_weights).sum(axis=1)


@dataclass(frozen=True)
class RandomFirst:
    """A fixed list with some features first, as when the chart already holds their results."""

    selector: Selector
    seed: int
    reads_probabilities: ClassVar[bool] = False

    def score(self, state: State) -> np.ndarray:
        draws = RandomOrder(self.seed).score(state)  # [cases, features]
        early = draws < min(0.5, RANDOM_FIRST / draws.shape[1])
        return np.where(early, 1 + draws, self.selector.score(state).clip(-1e6, 0) - draws)
