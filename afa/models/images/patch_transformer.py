"""A causal transformer over the bought patches alone: its cost follows the budget.

A start token stands for the empty mask, and each purchase adds one token, so one pass gives the
prediction after every step.
"""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.core.state import STOP
from afa.models.backbone import all_steps
from afa.models.images.backbone import ImageBackbone, Positions, TryNext, Whitening, at_steps

HEADS = 4
# Few enough keep the activations of a look-ahead in the processor's cache.
TOKENS_PER_PASS = {"cpu": 4096, "cuda": 2**18}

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
        return self._add_attended(tokens, attended), (key, value)

    def extend(self, token: Tensor, memory: Memory, step: int) -> Tensor:
        """One more `token` [cases, 1, width], whose key and value go into `memory` at `step`."""
        query, key, value = self._split(token)
        keys, values = (stored[:, :, : step + 1] for stored in memory)
        keys[:, :, step:], values[:, :, step:] = key, value
        return self._add_attended(token, F.scaled_dot_product_attention(query, keys, values))

    def branch(self, tokens: Tensor, past: Memory, hidden: Tensor) -> Tensor:
        """Each of `tokens` attends to itself and to `past`, but not to the other `tokens`.

        `hidden` [cases, 1, past, tokens] is -inf where a token may not look, and else 0.
        """
        query, key, value = self._split(tokens)
        query = query * query.shape[-1] ** -0.5
        scores = (past[0] @ query.mT).add_(hidden)  # [cases, heads, past, tokens]
        weights = torch.cat([scores, (query * key).sum(dim=-1)[:, :, None]], dim=2).softmax(2).mT
        attended = torch.addcmul(weights[..., :-1] @ past[1], weights[..., -1:], value)
        return self._add_attended(tokens, attended)

    def _split(self, tokens: Tensor) -> list[Tensor]:
        parts = self.project(tokens).unflatten(-1, (3, HEADS, -1)).unbind(dim=2)
        return [part.transpose(1, 2) for part in parts]  # 3 × [cases, heads, length, head width]

    def _add_attended(self, tokens: Tensor, attended: Tensor) -> Tensor:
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

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = all_steps(order) if steps is None else steps
        return at_steps(self._encode(values, order)[0], _until_stop(order, steps))

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        if "memories" not in cache:
            embeddings, cache["memories"] = self._encode(values, order)
            cache["latest"] = embeddings[:, -1]
            return cache["latest"]
        step, token = order.shape[1], self._tokens(values, order[:, -1:])
        if step == cache["memories"][0][0].shape[2]:  # full: make room for a budget's worth
            room = (0, 0, 0, self.schema.most_steps)
            cache["memories"] = [(F.pad(k, room), F.pad(v, room)) for k, v in cache["memories"]]
        for block, memory in zip(self.blocks, cache["memories"], strict=True):
            token = cast(Block, block).extend(token, memory, step)
        stopped = order[:, -1:] == STOP
        cache["latest"] = torch.where(stopped, cache["latest"], self.norm(token[:, 0]))
        return cache["latest"]

    def look_ahead(self, values: Tensor, order: Tensor, steps: Tensor) -> tuple[Tensor, TryNext]:
        embeddings, memories = self._encode(values, order)
        steps = _until_stop(order, steps)

        @torch.no_grad()
        def try_next(candidates: Tensor) -> Tensor:
            _, few, count = candidates.shape
            seen = steps[:, :few].repeat_interleave(count, dim=1)  # [cases, few × count]
            size, logits = max(1, TOKENS_PER_PASS[seen.device.type] // (few * count)), []
            for rows in (slice(start, start + size) for start in range(0, len(order), size)):
                tokens = self._tokens(values[rows], candidates[rows].flatten(1))
                past = [(key[rows], value[rows]) for key, value in memories]
                logits.append(self._logits_after(tokens, past, seen[rows]))
            return torch.cat(logits).unflatten(1, (few, count))

        return at_steps(embeddings, steps), try_next

    def look_ahead_softly(
        self, values: Tensor, order: Tensor, steps: Tensor
    ) -> tuple[Tensor, TryNext]:
        embeddings, memories = self._encode(values, order)
        steps = _until_stop(order, steps)

        def try_blend(shares: Tensor) -> Tensor:
            patches = self.whitening(values.unflatten(1, (self.layout.patches, -1)))
            mixed = (self.pixels(patches) + self.positions()).relu_()  # [cases, patches, 2 × width]
            tokens = self.to_token(shares @ mixed)
            return self._logits_after(tokens, memories, steps[:, : shares.shape[1]])

        return at_steps(embeddings, steps), try_blend

    def _logits_after(self, tokens: Tensor, memories: list[Memory], seen: Tensor) -> Tensor:
        """If each of `tokens` [cases, count, width] followed `seen` [cases, count] purchases."""
        past = torch.arange(memories[0][0].shape[2], device=seen.device)
        hidden = torch.where(past[:, None] > seen[:, None, None], -torch.inf, 0.0)
        for block, memory in zip(self.blocks, memories, strict=True):
            tokens = cast(Block, block).branch(tokens, memory, hidden)
        return self.head(self.norm(tokens))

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
