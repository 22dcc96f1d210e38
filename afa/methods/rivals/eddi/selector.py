"""EDDI as it is saved and run.

A partial VAE says how likely each level of a column is, given what is known. The column's
information is how far the classifier's probabilities would move on learning its level.
"""

from functools import cached_property

import numpy as np

from afa.core.losses import softmax
from afa.core.state import State
from afa.methods.rivals.pair import NetworkPair, mlp, mlp_after_first
from afa.models.layers import linear

ROWS_PER_PASS = 2048  # of the classifier; more would not stay in the processor's cache
SMALLEST = 1e-30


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
        return information[which]

    def _by_column(self, inputs: np.ndarray) -> np.ndarray:  # [cases, columns]
        bought = inputs[:, self._mask_inputs] > 0
        cases, levels, columns = np.nonzero(self.config["used"] & ~bought[:, None])
        chances = self._chances(inputs)  # [cases, levels, columns]
        beliefs = np.zeros((len(self.schema.classes), *chances.shape))
        if len(cases):
            first = linear(self.weights, "classifier.0", inputs)[cases]
            first += self._shifts[levels, columns]
            logits = mlp_after_first(self.weights, "classifier", first)
            beliefs[:, cases, levels, columns] = softmax(logits.T.astype(float, order="C"), axis=0)
        expected = (beliefs * chances).sum(axis=2)  # [classes, cases, columns]
        return np.asarray(_entropy(expected) - (_entropy(beliefs) * chances).sum(axis=1))

    def _chances(self, inputs: np.ndarray) -> np.ndarray:  # [cases, levels, columns]
        draws, used = self.config["draws"], self.config["used"]
        mean, log_spread = np.split(mlp(self.weights, "selector", inputs)[:, None], 2, axis=2)
        logits = mlp(self.weights, "decoder", mean + np.exp(np.minimum(log_spread, 0)) * draws)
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


def _entropy(probabilities: np.ndarray) -> np.ndarray:  # [classes, ...] → [...]
    return np.asarray(-(probabilities * np.log(np.maximum(probabilities, SMALLEST))).sum(axis=0))
