"""The neural rivals as they are saved and run, without torch.

Each is two MLPs on the masked input and the mask: a classifier and a selector.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.tasks import entropy, softmax
from afa.models.masked_network import Array, Layers, Weights, hidden_layers
from afa.models.scaling import NormalScores, Terms, category_counts

ROWS_PER_PASS = 2048  # of the classifier; more would not stay in the processor's cache


def pair_terms(schema: Schema, scaling: NormalScores) -> Terms:
    """Without terms for what is missing, as the networks also read the mask."""
    return Terms(scaling, category_counts(schema), np.zeros(schema.width, dtype=bool))


def mlp(layers: Layers, prefix: str, inputs: Array) -> Array:
    """Its three layers are stored as `prefix` with 0, 3 and 6."""
    return mlp_after_first(layers, prefix, layers.linear(f"{prefix}0", inputs))


def mlp_after_first(layers: Layers, prefix: str, sums: Array) -> Array:
    embedding, last = hidden_layers(layers, sums, f"{prefix}3"), f"{prefix}6"
    return layers.linear(last, layers.dropout(last, embedding))


@dataclass(frozen=True, eq=False)
class NetworkPair(Layers, Part):
    """A `classifier`, and a `selector` whose highest output is bought."""

    schema: Schema
    config: dict[str, Any]  # holds the `scaling`
    weights: Weights

    @cached_property
    def _encoding(self) -> Terms:
        return pair_terms(self.schema, self.config["scaling"])

    def of_active(self, compute: Callable[[np.ndarray], np.ndarray], state: State) -> np.ndarray:
        """`compute` of the inputs [cases, terms + features]; zeros for the stopped cases."""
        rows = np.flatnonzero(state.active) if state.active.any() else np.arange(1)
        terms = self._encoding.design(state.known[rows])
        computed = compute(np.hstack([terms, state.mask[rows]], dtype=np.float32))
        outputs = np.zeros((len(state.active), computed.shape[1]), dtype=computed.dtype)
        outputs[rows] = computed
        return outputs

    def logits(self, network: str, state: State) -> np.ndarray:
        return self.of_active(partial(mlp, self, f"{network}."), state)

    def predict(self, state: State) -> np.ndarray:
        return softmax(self.logits("classifier", state))

    def score(self, state: State) -> np.ndarray:
        return self.wanted(self.logits("selector", state), state.costs)

    @staticmethod
    def wanted(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The scores, from the selector's outputs. All three are [cases, features]."""
        return logits


class Gdfs(NetworkPair, kind="gdfs"):
    """The selector's outputs are the logits of its choice."""


class Dime(NetworkPair, kind="dime"):
    @staticmethod
    def wanted(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The gain per price, but for the class's entropy, which is the same for every feature."""
        return -np.logaddexp(0, -logits) - np.log(np.maximum(costs, 1))


class Aaco(NetworkPair, kind="aaco"):
    """The selector is the oracle's clone, so no training case is saved."""


class Dqn(NetworkPair, kind="dqn"):
    """The selector's outputs are the features' advantages."""


class Eddi(NetworkPair, kind="eddi"):
    """`selector` is the encoder. `config` holds the `draws` [draws, latent] of its noise, and
    `terms`, `values` and `used` [levels, columns] of `Levels`, for columns with these `owners`.
    """

    def score(self, state: State) -> np.ndarray:
        return self.of_active(self._information, state) / np.maximum(state.costs, 1)

    def _information(self, inputs: np.ndarray) -> np.ndarray:
        """[cases, features]; a panel's is the sum over its columns."""
        # Cases often stand alike: at the start, on categories, and under several budgets.
        keys = inputs.view(np.dtype((np.void, inputs[0].nbytes)))[:, 0]
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        size = max(1, ROWS_PER_PASS // self.config["used"].sum())
        parts = [inputs[firsts[start : start + size]] for start in range(0, len(firsts), size)]
        by_column = np.concatenate([self._by_column(part) for part in parts])
        information = np.zeros((len(firsts), len(self.schema.features)))
        np.add.at(information.T, self.config["owners"], by_column.T)
        if overlaps := self.schema.overlaps:  # a panel also tells what those within it do
            information = information @ overlaps.within(overlaps.holds > 0).T
        return information[which]

    def _by_column(self, inputs: np.ndarray) -> np.ndarray:  # [cases, columns]
        bought = inputs[:, self._mask_inputs] > 0
        cases, levels, columns = np.nonzero(self.config["used"] & ~bought[:, None])
        chances = self._chances(inputs)  # [cases, levels, columns]
        beliefs = np.zeros((len(self.schema.classes), *chances.shape))
        if len(cases):
            first = self.linear("classifier.0", inputs)[cases]
            first += self._shifts[levels, columns]
            logits = mlp_after_first(self, "classifier.", first)
            beliefs[:, cases, levels, columns] = softmax(logits.T.astype(float, order="C"), axis=0)
        expected = (beliefs * chances).sum(axis=2)  # [classes, cases, columns]
        before, after = (entropy(np.moveaxis(each, 0, -1)) for each in (expected, beliefs))
        return np.asarray(before - (after * chances).sum(axis=1))

    def _chances(self, inputs: np.ndarray) -> np.ndarray:  # [cases, levels, columns]
        draws, used = self.config["draws"], self.config["used"]
        mean, log_spread = np.split(mlp(self, "selector.", inputs)[:, None], 2, axis=2)
        logits = mlp(self, "decoder.", mean + np.exp(np.minimum(log_spread, 0)) * draws)
        logits = np.where(used, logits.reshape(len(inputs), len(draws), *used.shape), -np.inf)
        chances = softmax(logits, axis=2).sum(axis=1, dtype=float)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def _mask_inputs(self) -> np.ndarray:  # [columns]
        return np.asarray(self.config["owners"] - len(self.schema.features))

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What a level adds to the classifier's first sums: [levels, columns, units]."""
        by_input, values = self.weights["classifier.0.weight"].T, self.config["values"][..., None]
        return np.asarray(by_input[self.config["terms"]] * values + by_input[self._mask_inputs])
