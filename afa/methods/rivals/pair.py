"""What the neural rivals have in common: two MLPs on the masked input and the mask.

This half is saved and run; `torch_pair` trains it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.layers import Weights, linear, relu
from afa.models.scaling import NormalScores, category_counts


class PairEncoding:
    """A scaled value or one-hot categories for each column."""

    def __init__(self, schema: Schema, scaling: NormalScores) -> None:
        self.scaling, counts = scaling, category_counts(schema)
        self.columns = np.repeat(np.arange(schema.width), np.maximum(counts, 1))  # [terms]
        self.owners = schema.owners[self.columns]
        self._is_category = counts[self.columns] > 0
        self._category = np.arange(len(self.columns)) - self.columns.searchsorted(self.columns)

    def terms(self, values: np.ndarray) -> np.ndarray:
        """[cases, width] → [cases, terms]; 0 where unknown."""
        scaled = np.nan_to_num(self.scaling.transform(values))[:, self.columns]
        return np.where(self._is_category, values[:, self.columns] == self._category, scaled)


def mlp(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    return mlp_after_first(weights, name, linear(weights, f"{name}.0", inputs))


def mlp_after_first(weights: Weights, name: str, first: np.ndarray) -> np.ndarray:
    """From the first layer's sums. Layers are numbered with their ReLU and dropout."""
    return linear(weights, f"{name}.6", relu(linear(weights, f"{name}.3", relu(first))))


@dataclass(frozen=True, eq=False)
class NetworkPair(Part):
    """A `classifier`, and a `selector` whose highest output is bought."""

    schema: Schema
    config: dict[str, Any]  # holds the `scaling`
    weights: Weights

    @cached_property
    def _encoding(self) -> PairEncoding:
        return PairEncoding(self.schema, self.config["scaling"])

    def of_active(self, compute: Callable[[np.ndarray], np.ndarray], state: State) -> np.ndarray:
        """`compute` of the inputs [cases, terms + features]; zeros for the stopped cases."""
        rows = np.flatnonzero(state.active) if state.active.any() else np.arange(1)
        terms = self._encoding.terms(state.known[rows])
        computed = compute(np.hstack([terms, state.mask[rows]], dtype=np.float32))
        outputs = np.zeros((len(state.active), computed.shape[1]), dtype=computed.dtype)
        outputs[rows] = computed
        return outputs

    def logits(self, network: str, state: State) -> np.ndarray:
        return self.of_active(partial(mlp, self.weights, network), state)

    def predict(self, state: State) -> np.ndarray:
        return softmax(self.logits("classifier", state))

    def score(self, state: State) -> np.ndarray:
        return self.wanted(self.logits("selector", state), state.costs)

    @staticmethod
    def wanted(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The scores, from the selector's outputs. All three are [cases, features]."""
        return logits
