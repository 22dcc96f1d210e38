"""The fixed list's predictor for tables."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from afa.core.parts import Part
from afa.core.state import Predictor, State
from afa.models.tables.subsets import Model


@dataclass(frozen=True)
class ModelPerList(Part, kind="model_per_list"):
    """Predicts with the smallest list that the mask completes, but for unavailable features."""

    lists: np.ndarray  # [lists, features] bool, smallest first
    models: list[Model]
    has_missing: np.ndarray  # [features] bool: unavailable for some training case
    fallback: Predictor  # for masks that complete no list
    format_1_names: ClassVar[dict[str, str]] = {"gappy": "has_missing"}

    def predict(self, state: State) -> np.ndarray:
        mask = state.mask.astype(np.float32)
        outside = mask @ ~self.lists.T  # [cases, lists]
        lacking = (1 - mask) @ (self.lists & ~self.has_missing).T
        chosen = np.column_stack([outside + lacking == 0, np.ones(len(mask))]).argmax(axis=1)
        probabilities = self.fallback.predict(state).copy()
        for index in np.unique(chosen[state.active & (chosen < len(self.models))]):
            rows = (chosen == index) & state.active
            probabilities[rows] = self.models[index].probabilities(state.known[rows])
        return probabilities
