"""The refined predictor: a network, trees and the generative models, pooled."""

from dataclasses import dataclass

import numpy as np

from afa.core.parts import Part
from afa.core.state import Predictor, State, reads_absence
from afa.core.tasks import softmax
from afa.models.tables.columns import Absence
from afa.models.tables.objectives import Spread, as_number
from afa.models.tables.trees import Trees

FLOOR = 1e-5


def log_predictions(predictors: list[Predictor], state: State) -> np.ndarray:
    """[cases, predictors, classes]."""
    return np.log(np.stack([predictor.predict(state) for predictor in predictors], 1) + FLOOR)


@dataclass(frozen=True)
class MaskedTrees(Part, kind="masked_trees"):
    """Trees on the known values, NaN elsewhere, and on the predictions of `stacked_on`."""

    columns: np.ndarray
    stacked_on: list[Predictor]  # only in policies of formats 1 to 3
    trees: Trees
    absence: Absence | None = None  # its added columns count as the table's last
    spread: Spread | None = None  # if the trees predict a number

    @property
    def reads_absence(self) -> bool:
        return self.absence is not None and len(self.absence.columns) > 0

    def predict(self, state: State) -> np.ndarray:
        known = self.absence.known(state) if self.absence else state.known
        inputs = known[state.active][:, self.columns]
        if self.stacked_on:
            below = log_predictions(self.stacked_on, state)[state.active]
            if self.spread:  # they read each predictor's number
                below = np.exp(below) @ self.spread.numbers.positions.astype(np.float32)[:, None]
            inputs = np.hstack([inputs, *below.swapaxes(0, 1)])
        # A fold may have no active case, and LightGBM refuses an empty table.
        logits = self.trees.logits(inputs if len(inputs) else np.zeros((1, inputs.shape[1])))
        active = self.spread.around(as_number(logits)) if self.spread else softmax(logits)
        probabilities = np.full((len(state.known), active.shape[1]), 1 / active.shape[1], "float32")
        probabilities[state.active] = active
        return probabilities


@dataclass(frozen=True)
class Pool(Part, kind="pool"):
    """A weighted geometric mean; or an arithmetic one, which averages a number's predictions."""

    members: list[Predictor]
    weights: list[float]
    arithmetic: bool = False

    @property
    def reads_absence(self) -> bool:
        return reads_absence(*self.members)

    def predict(self, state: State) -> np.ndarray:
        weights = np.array(self.weights, np.float32)
        if self.arithmetic:
            return np.asarray(weights @ np.stack([one.predict(state) for one in self.members], 1))
        return softmax(weights @ log_predictions(self.members, state))


@dataclass(frozen=True)
class PoolPerCase(Part, kind="cross_fitted_pool"):
    """Only in what MLflow holds beside a champion of formats 2 and 3, to judge it out of fold."""

    members: list[Predictor]
    weights: np.ndarray  # [cases + 1, members]: fitted without each case, and then on all
    ids: np.ndarray  # [cases], sorted

    @property
    def reads_absence(self) -> bool:
        return reads_absence(*self.members)

    def predict(self, state: State) -> np.ndarray:
        rows = np.where(np.isin(state.ids, self.ids), self.ids.searchsorted(state.ids), -1)
        return softmax((self.weights[rows, None] @ log_predictions(self.members, state))[:, 0])
