"""Rollouts that keep several predictors' predictions, for refitting on a policy's own masks."""

from dataclasses import dataclass

import numpy as np

from afa.core.acquisition import acquire
from afa.core.budgets import draw_budgets
from afa.core.dataset import Cases
from afa.core.losses import log_loss, softmax
from afa.core.schema import Schema
from afa.core.state import Predictor, Selector, State
from afa.core.trace import Trace
from afa.methods.refine.ensemble import log_predictions

MAX_STEPS = 35


@dataclass(frozen=True)
class _SideBySide:
    predictors: list[Predictor]

    def predict(self, state: State) -> np.ndarray:
        return log_predictions(self.predictors, state).reshape(len(state.known), -1)


@dataclass(frozen=True)
class Rollouts:
    schema: Schema
    cases: Cases
    trace: Trace  # its probabilities are the predictions, side by side

    @staticmethod
    def run(
        schema: Schema, selector: Selector, predictors: list[Predictor], cases: Cases
    ) -> "Rollouts":
        """The same cases get the same budgets, so that selectors can be compared."""
        budgets = draw_budgets(schema, len(cases), np.random.default_rng(0))
        trace = acquire(
            schema, selector, _SideBySide(predictors), cases, budgets, max_steps=MAX_STEPS
        )
        return Rollouts(schema, cases, trace)

    @staticmethod
    def join(parts: list["Rollouts"]) -> "Rollouts":
        cases = Cases.join([part.cases for part in parts])
        return Rollouts(parts[0].schema, cases, Trace.join([part.trace for part in parts]))

    @property
    def predictions(self) -> np.ndarray:
        """Log probabilities: [cases, steps + 1, predictors, classes]."""
        side_by_side = self.trace.probabilities
        return side_by_side.reshape(*side_by_side.shape[:2], -1, len(self.schema.classes))

    @property
    def step_weights(self) -> np.ndarray:
        """[cases, steps + 1]: equal over the steps after a purchase, if there was any."""
        steps, lengths = np.arange(self.trace.spent.shape[1]), self.trace.lengths[:, None]
        counted = (steps <= lengths) & (steps >= np.minimum(lengths, 1))
        return counted / counted.sum(axis=1, keepdims=True)

    def loss(self) -> float:
        """Of the predictors' plain pool: over the steps, or with prices at each budget's end."""
        losses = log_loss(softmax(self.predictions.mean(axis=2), axis=2), self.cases.labels)
        by_case = losses[:, -1] if self.schema.priced else (losses * self.step_weights).sum(axis=1)
        return float(by_case.mean())

    def snapshots(
        self, columns: np.ndarray, count: int, random: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        """`count` steps of each rollout, more often early ones, as rows to fit trees on.

        Returns known values [rows, columns], predictions [rows, predictors * classes] and labels.
        """
        order, cases = self.trace.order, np.arange(len(self.cases))[:, None]
        draws = ((np.arange(count) + random.random((len(order), count))) / count) ** 1.3
        steps = (draws * (self.trace.lengths[:, None] + 1)).astype(int)  # [cases, count]
        known_from = np.full((len(order), len(self.schema.features) + 1), MAX_STEPS + 1, np.int16)
        known_from[cases, order] = np.arange(1, order.shape[1] + 1)
        known_from[:, np.flatnonzero(self.schema.price_list.free)] = 0
        known = known_from[:, None, self.schema.owners[columns]] <= steps[..., None]
        values = np.where(known, self.cases.values[:, None, columns], np.float32("nan"))
        return (
            values.reshape(steps.size, -1),
            self.trace.probabilities[cases, steps].reshape(steps.size, -1),
            self.cases.labels.repeat(count),
        )
