"""The decision transformer of `transformer`, for training on whole sequences."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.method import Method
from afa.core.state import STOP
from afa.methods.ranking.transformer import TOKENS_PER_STEP, DecisionTransformer
from afa.models.backbone import Backbone, load_weights, weights_of

STATE_TOKENS = slice(TOKENS_PER_STEP - 1, None, TOKENS_PER_STEP)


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

    def forward(self, tokens: Tensor, asking: slice, visible: Tensor) -> Tensor:
        """Update the `asking` tokens of [cases, tokens, width]."""
        normed = self.attention_norm(tokens)
        key_value = self.key_value(normed)  # [cases, tokens, 2 * width]
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [cases, heads, tokens, size]
            for part in (self.query(normed[:, asking]), *key_value.chunk(2, dim=2))
        )
        attended = F.scaled_dot_product_attention(query, key, value, visible[asking])
        tokens = tokens[:, asking] + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(self.mlp_norm(tokens))


class TorchTransformer(nn.Module):
    def __init__(
        self,
        backbone: Backbone,
        opening: list[int],
        steps: int,
        layers: int,
        heads: int,
        width: int,
        context: int,
    ) -> None:
        sizes = {"steps": steps, "layers": layers, "heads": heads, "width": width}
        super().__init__()
        self.config = {"opening": opening, "context": context, **sizes}
        self.backbone, self.context, schema = backbone, context, backbone.schema
        self.reward_token = nn.Linear(len(schema.classes), width)
        self.action_token = nn.Embedding(len(schema.features) + 1, width)
        self.state_token = nn.Linear(backbone.embedding_size, width)
        self.step_embedding = nn.Embedding(steps, width)
        for embedding in (self.action_token, self.step_embedding):
            nn.init.normal_(embedding.weight, std=0.1)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(schema.features)))

    @staticmethod
    def of(stored: DecisionTransformer) -> "TorchTransformer":
        config = stored.config | {"backbone": stored.config["backbone"].trainable()}
        network = TorchTransformer(**config)
        load_weights(network, stored.weights)
        return network.eval()

    def as_method(self) -> Method:
        backbone = self.backbone.runnable()
        weights = weights_of(self, leave_out=("backbone.",))
        selector = DecisionTransformer(self.config | {"backbone": backbone}, weights)
        return Method(backbone.schema, selector, backbone)

    def forward(
        self,
        states: Tensor,  # [cases, steps, embedding]
        actions: Tensor,  # [cases, steps]: the last feature bought; STOP at step 0
        rewards: Tensor,  # [cases, steps, classes]
        steps: Tensor,  # [cases or 1, steps]
    ) -> Tensor:
        """Logits of the next feature: [cases, steps, features]."""
        kinds = [
            self.reward_token(rewards),
            self.action_token(actions + 1),
            self.state_token(states),
        ]
        position = self.step_embedding(steps.clamp(max=self.step_embedding.num_embeddings - 1))
        tokens = (torch.stack(kinds, dim=2) + position[:, :, None]).flatten(1, 2)

        step_of = torch.arange(tokens.shape[1], device=tokens.device) // TOKENS_PER_STEP
        age = step_of[:, None] - step_of  # [asking tokens, all tokens]
        visible = (age >= 0) & (age < self.context)
        for index, block in enumerate(self.blocks):
            # Only state tokens reach the head, so the last block skips the others.
            asking = STATE_TOKENS if index == len(self.blocks) - 1 else slice(None)
            tokens = block(tokens, asking, visible)
        logits: Tensor = self.head(tokens)
        return logits

    def along(self, values: Tensor, order: Tensor, steps: Tensor | None) -> tuple[Tensor, Tensor]:
        """Feature and class logits at each prefix of `order`, or at `steps` [cases, window]."""
        states = self.backbone.embed_prefixes(values, order, steps)
        class_logits = self.backbone.head(states)
        actions = F.pad(order, (1, 0), value=STOP)
        if steps is None:
            steps = torch.arange(actions.shape[1], device=order.device)[None]
        else:
            actions = actions.gather(1, steps)
        return self(states, actions, class_logits.detach().softmax(dim=-1), steps), class_logits
