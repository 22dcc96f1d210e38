"""The selector of Guney et al.: a decision transformer over reward, action and state tokens.

`next_logits` is its forward pass. The loop runs it one step at a time, and `afa.steps.stage1`
trains it on whole sequences.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.parts import Part
from afa.core.state import STOP, State
from afa.models.masked_network import Array, Layers, Weights

TOKENS_PER_STEP = 3
STATE_TOKENS = slice(TOKENS_PER_STEP - 1, None, TOKENS_PER_STEP)
# Above any logit, so that the opening comes first wherever it is affordable.
OPENING_SCORE = 1e4


def next_logits(
    layers: Layers,
    config: dict[str, Any],
    *,
    states: Array,  # [cases, steps, embedding]
    actions: Array,  # [cases, steps]: the last feature bought; STOP at step 0
    rewards: Array,  # [cases, steps, classes]
    steps: Array,  # [cases or 1, steps]: their numbers
    visible: Array,  # [..., tokens, earlier and these tokens]
    past: dict[int, np.ndarray] | None = None,  # each block's keys and values; updated here
) -> Array:
    """Of the next feature: [cases, steps, features]."""
    kinds = [
        layers.linear("reward_token", rewards),
        layers.embedding("action_token", actions + 1),
        layers.linear("state_token", states),
    ]
    position = layers.embedding("step_embedding", steps.clip(max=config["steps"] - 1))
    tokens = layers.stack(kinds, 2) + position[:, :, None]
    tokens = tokens.reshape(len(tokens), -1, config["width"])  # [cases, 3 × steps, units]
    for index in range(config["layers"]):
        # Only state tokens reach the head, so the last block skips the others.
        asking = STATE_TOKENS if index == config["layers"] - 1 else slice(None)
        block = f"blocks.{index}"
        normed = layers.layer_norm(f"{block}.attention_norm", tokens)
        key_value = layers.linear(f"{block}.key_value", normed)  # [cases, tokens, 2 × units]
        if past is not None:
            joined = np.concatenate([past.get(index, key_value[:, :0]), key_value], axis=1)
            key_value = past[index] = joined[:, -visible.shape[-1] :]
        query, key, value = (  # [cases, heads, tokens, size]
            part.reshape(*part.shape[:2], config["heads"], -1).swapaxes(1, 2)
            for part in (
                layers.linear(f"{block}.query", normed[:, asking]),
                key_value[..., : config["width"]],
                key_value[..., config["width"] :],
            )
        )
        attended = layers.attend(query, key, value, visible[..., asking, :]).swapaxes(1, 2)
        tokens = tokens[:, asking]
        tokens = tokens + layers.linear(f"{block}.merge", attended.reshape(tokens.shape))
        hidden = layers.linear(f"{block}.mlp.0", layers.layer_norm(f"{block}.mlp_norm", tokens))
        tokens = tokens + layers.linear(f"{block}.mlp.2", layers.relu(hidden))
    return layers.linear("head.1", layers.layer_norm("head.0", tokens))


@dataclass(frozen=True, eq=False)
class DecisionTransformer(Layers, Part, kind="decision_transformer"):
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
        earlier = past[0].shape[1] // TOKENS_PER_STEP if past else 0
        ages = np.arange(min(earlier + 1, self.config["context"]))[::-1].repeat(TOKENS_PER_STEP)
        # A case that has taken fewer steps than its batch has padding before them.
        visible = np.tile(ages <= steps[:, None, None, None], (TOKENS_PER_STEP, 1))
        logits = next_logits(
            self,
            self.config,
            states=embedding[rows, None],
            actions=action[rows, None],
            rewards=reward[rows, None],
            steps=steps[:, None],
            visible=visible,
            past=past,
        )[:, 0]
        memory["steps"][rows] += 1
        if isinstance(rows, slice):
            memory.update(logits=logits, past=past)
            return
        memory["logits"][rows] = logits
        for index, kept in memory["past"].items():
            if longer := past[index].shape[1] - kept.shape[1]:
                kept = memory["past"][index] = np.pad(kept, ((0, 0), (longer, 0), (0, 0)))
            kept[rows] = past[index]
