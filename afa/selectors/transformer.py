"""The selector of Guney et al.: a decision transformer over reward, action and state tokens.

This half is saved and run, one step at a time; `torch_transformer` trains it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.state import STOP, State
from afa.models.masked_network import Weights, layer_norm, linear, relu

TOKENS_PER_STEP = 3
# Above any logit, so that the opening comes first wherever it is affordable.
OPENING_SCORE = 1e4


@dataclass(frozen=True, eq=False)
class DecisionTransformer(Part, kind="decision_transformer"):
    """Attention is banded to `context` steps, so only those steps' keys and values are kept."""

    config: dict[str, Any]  # the arguments of `TorchTransformer`
    weights: Weights

    @property
    def opening(self) -> list[int]:
        return list(self.config["opening"])

    def score(self, state: State) -> np.ndarray:
        start = {"done": 0, "past": {}, "steps": np.zeros(len(state.order), dtype=np.int64)}
        memory = state.memory.setdefault(id(self), start)
        history = self.config["backbone"].history(state)
        for step in range(memory["done"], state.step + 1):
            action = state.order[:, step - 1] if step else np.full(len(state.order), STOP)
            # A step in which a case received nothing is none of its own, whatever its batch did.
            own = (action != STOP) | (step == 0)
            if own.any():
                rows = slice(None) if own.all() else np.flatnonzero(own)
                embedding, reward = history[step]
                self._advance(memory, rows, embedding, reward, action)
        memory["done"] = state.step + 1
        scores: np.ndarray = memory["logits"].copy()
        scores[:, self.opening] = OPENING_SCORE - np.arange(len(self.opening))
        return scores

    def _advance(
        self,
        memory: dict[str, Any],
        rows: np.ndarray | slice,
        embedding: np.ndarray,
        reward: np.ndarray,
        action: np.ndarray,
    ) -> None:
        past = {index: kept[rows] for index, kept in memory["past"].items()}
        steps = memory["steps"][rows]
        logits = self._decode(embedding[rows], reward[rows], action[rows], steps, past)
        memory["steps"][rows] += 1
        if isinstance(rows, slice):
            memory.update(logits=logits, past=past)
            return
        memory["logits"][rows] = logits
        for index, kept in memory["past"].items():
            if longer := past[index].shape[1] - kept.shape[1]:
                kept = memory["past"][index] = np.pad(kept, ((0, 0), (longer, 0), (0, 0)))
            kept[rows] = past[index]

    def _decode(
        self,
        embedding: np.ndarray,  # [cases, embedding]
        reward: np.ndarray,  # [cases, classes]
        action: np.ndarray,  # [cases]: the last feature bought
        steps: np.ndarray,  # [cases]: how many each has taken
        past: dict[int, np.ndarray],  # by block: keys and values [cases, tokens, 2 × width]
    ) -> np.ndarray:
        """Logits of the next feature: [cases, features]."""
        weights, layers = self.weights, self.config["layers"]
        kinds = [
            linear(weights, "reward_token", reward),
            weights["action_token.weight"][action + 1],
            linear(weights, "state_token", embedding),
        ]
        position = weights["step_embedding.weight"][np.minimum(steps, self.config["steps"] - 1)]
        tokens = np.stack(kinds, axis=1) + position[:, None]  # [cases, 3, width]
        for index in range(layers):
            # Only the state token reaches the head, so the last block skips the others.
            asking = slice(-1, None) if index == layers - 1 else slice(None)
            tokens = self._block(index, tokens, asking, steps, past)
        return linear(weights, "head.1", layer_norm(weights, "head.0", tokens[:, -1]))

    def _block(
        self,
        index: int,
        tokens: np.ndarray,
        asking: slice,
        steps: np.ndarray,
        past: dict[int, np.ndarray],
    ) -> np.ndarray:
        weights, name = self.weights, f"blocks.{index}"
        normed = layer_norm(weights, f"{name}.attention_norm", tokens)
        key_value = linear(weights, f"{name}.key_value", normed)
        if index in past:
            key_value = np.concatenate([past[index], key_value], axis=1)
        key_value = past[index] = key_value[:, -TOKENS_PER_STEP * self.config["context"] :]
        parts = linear(weights, f"{name}.query", normed[:, asking]), *np.split(key_value, 2, axis=2)
        query, key, value = (  # [cases, heads, tokens, size]
            part.reshape(*part.shape[:2], self.config["heads"], -1).swapaxes(1, 2) for part in parts
        )
        affinity = query @ key.swapaxes(2, 3) * query.shape[-1] ** -0.5
        padding = np.arange(key.shape[2])[::-1] >= TOKENS_PER_STEP * (steps[:, None] + 1)
        if padding.any():
            affinity = np.where(padding[:, None, None], -np.inf, affinity)
        attended = (softmax(affinity) @ value).swapaxes(1, 2).reshape(tokens[:, asking].shape)
        tokens = tokens[:, asking] + linear(weights, f"{name}.merge", attended)
        normed = layer_norm(weights, f"{name}.mlp_norm", tokens)
        hidden = relu(linear(weights, f"{name}.mlp.0", normed))
        return tokens + linear(weights, f"{name}.mlp.2", hidden)
