"""A causal transformer over the bought patches alone: its cost follows the budget.

A start token stands for the empty mask, and each purchase adds one token, so one pass gives the
prediction after every step.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.acquisition import STOP
from afa.images.backbone import ImageBackbone, TryNext, all_steps, at_steps, shuffled_steps
from afa.images.patches import Positions, Whitening
from afa.schema import Schema

HEADS = 4
TOKENS_PER_PASS = 4096  # keeps the activations of a look-ahead in the processor's cache

Memory = tuple[Tensor, Tensor]  # keys and values, each [cases, heads, tokens, head width]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width, bias=False),
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Memory]:
        """Each of `tokens` [cases, length, width] attends to itself and those before it."""
        query, key, value = self._split(tokens)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self._finish(tokens, attended), (key, value)

    def branch(self, tokens: Tensor, past: Memory, hidden: Tensor | None) -> tuple[Tensor, Memory]:
        """Each of `tokens` attends to itself and to `past`, but not to the other `tokens`.

        `hidden` [cases, 1, tokens, past] marks the part of the past that a token may not see.
        """
        query, key, value = self._split(tokens)
        query = query * query.shape[-1] ** -0.5
        scores = query @ past[0].mT  # [cases, heads, tokens, past]
        if hidden is not None:
            scores = scores.masked_fill_(hidden, -torch.inf)
        weights = torch.cat([scores, (query * key).sum(-1, keepdim=True)], dim=-1).softmax(dim=-1)
        attended = torch.addcmul(weights[..., :-1] @ past[1], weights[..., -1:], value)
        return self._finish(tokens, attended), (key, value)

    def _split(self, tokens: Tensor) -> list[Tensor]:
        parts = self.project(tokens).unflatten(-1, (3, HEADS, -1)).unbind(dim=2)
        return [part.transpose(1, 2) for part in parts]  # 3 × [cases, heads, length, head width]

    def _finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class PatchTransformer(ImageBackbone, kind="patch_transformer"):
    def __init__(self, schema: Schema, width: int, layers: int) -> None:
        super().__init__(schema, width=width, layers=layers)
        self.embedding_size = width
        self.whitening = Whitening(self.layout)
        self.pixels = nn.Linear(self.whitening.components, 2 * width, bias=False)
        self.positions = Positions(self.layout, 2 * width)
        self.to_token = nn.Linear(2 * width, width)
        self.start = nn.Parameter(torch.randn(1, 1, width) / 4)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(schema.classes))

    def training_steps(self, order: Tensor) -> Tensor:
        return shuffled_steps(order)

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = all_steps(order) if steps is None else steps
        return at_steps(self._encode(values, order)[0], _until_stop(order, steps))

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        if "memories" not in cache:
            embeddings, cache["memories"] = self._encode(values, order)
            cache["latest"] = embeddings[:, -1]
            return cache["latest"]
        tokens, memories = self._tokens(values, order[:, -1:]), cache["memories"]
        for layer, block in enumerate(self.blocks):
            tokens, added = block.branch(tokens, memories[layer], None)
            memories[layer] = [
                torch.cat(pair, dim=2) for pair in zip(memories[layer], added, strict=True)
            ]
        stopped = order[:, -1:] == STOP
        cache["latest"] = torch.where(stopped, cache["latest"], self.norm(tokens[:, 0]))
        return cache["latest"]

    def look_ahead(self, values: Tensor, order: Tensor, steps: Tensor) -> tuple[Tensor, TryNext]:
        embeddings, memories = self._encode(values, order)
        steps = _until_stop(order, steps)

        @torch.no_grad()
        def try_next(candidates: Tensor) -> Tensor:
            _, few, count = candidates.shape
            seen = steps[:, :few].repeat_interleave(count, dim=1)  # [cases, few × count]
            hidden = all_steps(order)[:, None, None] > seen[:, None, :, None]
            size, logits = max(1, TOKENS_PER_PASS // (few * count)), []
            for rows in (slice(start, start + size) for start in range(0, len(order), size)):
                tokens = self._tokens(values[rows], candidates[rows].flatten(1))
                for block, (key, value) in zip(self.blocks, memories, strict=True):
                    tokens, _ = block.branch(tokens, (key[rows], value[rows]), hidden[rows])
                logits.append(self.head(self.norm(tokens)))
            return torch.cat(logits).unflatten(1, (few, count))

        return at_steps(embeddings, steps), try_next

    def _encode(self, values: Tensor, order: Tensor) -> tuple[Tensor, list[Memory]]:
        tokens = torch.cat([self.start.expand(len(order), 1, -1), self._tokens(values, order)], 1)
        memories = []
        for block in self.blocks:
            tokens, memory = block(tokens)
            memories.append(memory)
        return self.norm(tokens), memories  # [cases, length + 1, width]

    def _tokens(self, values: Tensor, patches: Tensor) -> Tensor:
        """[cases, length] → [cases, length, width]. No other patch of `values` is read."""
        index = patches.clamp(min=0)
        pixels = at_steps(values.unflatten(1, (self.layout.patches, -1)), index)
        pixels = pixels.masked_fill((patches == STOP)[..., None], 0)
        mixed = self.pixels(self.whitening(pixels)) + F.embedding(index, self.positions())
        return self.to_token(mixed.relu_())


def _until_stop(order: Tensor, steps: Tensor) -> Tensor:
    return steps.minimum((order != STOP).sum(dim=1, keepdim=True))
