"""A masked network as the acquisition loop runs it: one step at a time, in NumPy terms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.schema import Schema
from afa.core.state import State

if TYPE_CHECKING:
    from afa.models.backbone import Backbone

Reading = tuple[np.ndarray, np.ndarray]  # embedding [cases, size], probabilities [cases, classes]


class MaskedNetwork:
    schema: Schema

    def read(self, known: np.ndarray, order: np.ndarray, cache: dict[str, Any]) -> Reading:
        """After `order` [cases, step]. It is called for each step in turn, with one `cache`."""
        raise NotImplementedError

    def new_cache(self, state: State) -> dict[str, Any]:
        """What `read` starts from."""
        return {}

    def trainable(self) -> "Backbone":
        """A copy that torch can train."""
        raise NotImplementedError

    def history(self, state: State) -> list[Reading]:
        """The reading at every step so far."""
        if id(self) not in state.memory:
            state.memory[id(self)] = self.new_cache(state)
        cache = state.memory[id(self)]
        history: list[Reading] = cache.setdefault("history", [])
        for step in range(len(history), state.step + 1):
            history.append(self.read(state.known, state.order[:, :step], cache))
        return history

    def predict(self, state: State) -> np.ndarray:
        return self.history(state)[-1][1]
