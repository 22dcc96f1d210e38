"""A masked network as the acquisition loop runs it: one step at a time, in NumPy terms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.schema import Schema
from afa.core.state import State

if TYPE_CHECKING:
    from afa.models.backbone import Backbone

Weights = dict[str, np.ndarray]
LAYER_NORM_EPSILON = 1e-5

Reading = tuple[np.ndarray, np.ndarray]  # embedding [cases, size], probabilities [cases, classes]


def linear(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    """[..., in] → [..., out]."""
    flat = inputs.reshape(-1, inputs.shape[-1]) @ weights[f"{name}.weight"].T
    return (flat + weights[f"{name}.bias"]).reshape(*inputs.shape[:-1], -1)


def layer_norm(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    centred = inputs - inputs.mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
    return centred / spread * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def relu(inputs: np.ndarray) -> np.ndarray:
    return np.maximum(inputs, 0)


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
