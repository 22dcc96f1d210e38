"""The policy of Guney et al.: a transformer over reward, action and state tokens."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.acquisition import STOP, State
from afa.core.schema import Schema
from afa.models.backbone import Backbone, Network

TOKENS_PER_STEP = 3
STATE_TOKENS = slice(TOKENS_PER_STEP - 1, None, TOKENS_PER_STEP)
# Above any logit, so that the opening comes first wherever it is affordable.
OPENING_SCORE = 1e4


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, tokens: Tensor, asking: slice, visible: Tensor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Update the `asking` tokens of [cases, tokens, width]; also return keys and values."""
        normed = self.attention_norm(tokens)
        key_value = self.key_value(normed)  # [cases, tokens, 2 * width]
        if past is not None:
            key_value = torch.cat([past, key_value], dim=1)
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [cases, heads, tokens, size]
            for part in (self.query(normed[:, asking]), *key_value.chunk(2, dim=2))
        )
        attended = F.scaled_dot_product_attention(query, key, value, visible[asking])
        tokens = tokens[:, asking] + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(self.mlp_norm(tokens)), key_value


class DecisionTransformer(Network, kind="decision_transformer"):
    """Attention is banded to `context` steps, which lets decoding keep keys and values."""

    def __init__(
        self,
        schema: Schema,
        backbone: Backbone,
        opening: list[int],
        steps: int,
        layers: int,
        heads: int,
        width: int,
        context: int,
    ) -> None:
        sizes = {"steps": steps, "layers": layers, "heads": heads, "width": width}
        super().__init__(schema, backbone=backbone, opening=opening, context=context, **sizes)
        self.backbone, self.opening, self.context = backbone, opening, context
        self.reward_token = nn.Linear(len(schema.classes), width)
        self.action_token = nn.Embedding(len(schema.features) + 1, width)
        self.state_token = nn.Linear(backbone.embedding_size, width)
        self.step_embedding = nn.Embedding(steps, width)
        for embedding in (self.action_token, self.step_embedding):
            nn.init.normal_(embedding.weight, std=0.1)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(schema.features)))

    def forward(
        self,
        states: Tensor,  # [cases, steps, embedding]
        actions: Tensor,  # [cases, steps]: the last feature bought; STOP at step 0
        rewards: Tensor,  # [cases, steps, classes]
        steps: Tensor,  # [cases or 1, steps]
        cache: dict[int, Tensor] | None = None,
    ) -> Tensor:
        """Logits of the next feature: [cases, steps, features]."""
        kinds = [
            self.reward_token(rewards),
            self.action_token(actions + 1),
            self.state_token(states),
        ]
        position = self.step_embedding(steps.clamp(max=self.step_embedding.num_embeddings - 1))
        tokens = (torch.stack(kinds, dim=2) + position[:, :, None]).flatten(1, 2)

        remembered = cache[0].shape[1] if cache else 0
        step_of = torch.arange(remembered + tokens.shape[1], device=tokens.device)
        step_of = step_of // TOKENS_PER_STEP
        age = step_of[remembered:, None] - step_of  # [new tokens, all tokens]
        visible = (age >= 0) & (age < self.context)
        for index, block in enumerate(self.blocks):
            # Only state tokens reach the head, so the last block skips the others.
            asking = STATE_TOKENS if index == len(self.blocks) - 1 else slice(None)
            tokens, key_value = block(tokens, asking, visible, cache.get(index) if cache else None)
            if cache is not None:
                cache[index] = key_value[:, -TOKENS_PER_STEP * self.context :]
        logits: Tensor = self.head(tokens)
        return logits

    def teach(self, values: Tensor, order: Tensor, steps: Tensor | None) -> tuple[Tensor, Tensor]:
        """Feature and class logits at each prefix of `order`, or at `steps` [cases, window]."""
        states = self.backbone.embed_prefixes(values, order, steps)
        class_logits = self.backbone.head(states)
        actions = F.pad(order, (1, 0), value=STOP)
        if steps is None:
            steps = torch.arange(actions.shape[1], device=order.device)[None]
        else:
            actions = actions.gather(1, steps)
        return self(states, actions, class_logits.detach().softmax(dim=-1), steps), class_logits

    def score(self, state: State) -> Tensor:
        memory: dict[str, Any] = state.memory.setdefault(id(self), {"done": 0, "cache": {}})
        if memory["done"] <= state.step:
            states, rewards = zip(*self.backbone.history(state)[memory["done"] :], strict=True)
            actions = F.pad(state.order, (1, 0), value=STOP)[:, memory["done"] :].to(self.device)
            steps = torch.arange(memory["done"], state.step + 1, device=self.device)[None]
            logits = self(
                torch.stack(states, 1), actions, torch.stack(rewards, 1), steps, memory["cache"]
            )
            memory.update(done=state.step + 1, logits=logits[:, -1].float())
        scores: Tensor = memory["logits"].to(state.known.device, copy=True)
        for position, feature in enumerate(self.opening):
            scores[:, feature] = OPENING_SCORE - position
        return scores
