"""Networks as the acquisition loop runs them: in NumPy, and one step at a time.

A forward pass is written once, over `Layers`. Training gives it `afa.models.backbone.TorchLayers`.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.schema import Schema
from afa.core.state import State
from afa.core.tasks import softmax

if TYPE_CHECKING:
    from afa.models.backbone import Backbone

Weights = dict[str, np.ndarray]
Array = Any  # a NumPy array, or a tensor in training
Reading = tuple[np.ndarray, np.ndarray]  # embedding [cases, size], probabilities [cases, classes]

LAYER_NORM_EPSILON = 1e-5


class Layers:
    """torch's layers in NumPy, over weights that are named as in a `state_dict`."""

    weights: Weights

    def linear(self, name: str, inputs: Array) -> Array:
        """[..., in] → [..., out]."""
        flat = inputs.reshape(-1, inputs.shape[-1]) @ self.weights[f"{name}.weight"].T
        return (flat + self.weights[f"{name}.bias"]).reshape(*inputs.shape[:-1], -1)

    def layer_norm(self, name: str, inputs: Array) -> Array:
        centred = inputs - inputs.mean(axis=-1, keepdims=True)
        spread = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
        return centred / spread * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def embedding(self, name: str, indices: Array) -> Array:
        return self.weights[f"{name}.weight"][indices]

    def relu(self, inputs: Array) -> Array:
        return np.maximum(inputs, 0)

    def dropout(self, name: str, inputs: Array) -> Array:
        """Of the inputs of the layer `name`, in training only."""
        return inputs

    def stack(self, arrays: list[Array], axis: int) -> Array:
        return np.stack(arrays, axis)

    def attend(self, query: Array, key: Array, value: Array, visible: Array) -> Array:
        """Each [..., tokens, size]. `visible` is [..., asking tokens, all tokens]."""
        affinity = query @ key.swapaxes(-2, -1) * query.shape[-1] ** -0.5
        return softmax(np.where(visible, affinity, -np.inf)) @ value


def hidden_layers(layers: Layers, sums: Array, second: str = "second") -> Array:
    """Of every masked MLP, from its first layer's sums: [..., units] → the embedding, alike."""
    return layers.relu(layers.linear(second, layers.dropout(second, layers.relu(sums))))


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
