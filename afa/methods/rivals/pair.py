"""What GDFS and DIME have in common: two MLPs on the masked input and the mask.

This half is saved and run; `torch_pair` trains it.
"""

from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True, eq=False)
class NetworkPair(Part):
    """A `selector` with one output per feature, and a `classifier`."""

    schema: Schema
    config: dict[str, Any]  # the arguments of `TorchPair`
    weights: Weights

    @cached_property
    def _encoding(self) -> PairEncoding:
        return PairEncoding(self.schema, self.config["scaling"])

    def logits(self, network: str, state: State) -> np.ndarray:
        if state.memory.get(id(self), (-1,))[0] != state.step:
            inputs = np.hstack([self._encoding.terms(state.known), state.mask], dtype=np.float32)
            state.memory[id(self)] = state.step, inputs
        hidden = state.memory[id(self)][1]
        for layer in (0, 3):  # each is followed by a ReLU and a dropout
            hidden = relu(linear(self.weights, f"{network}.{layer}", hidden))
        return linear(self.weights, f"{network}.6", hidden)

    def predict(self, state: State) -> np.ndarray:
        return softmax(self.logits("classifier", state))

    def score(self, state: State) -> np.ndarray:
        raise NotImplementedError
