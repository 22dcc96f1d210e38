"""A causal transformer over the bought patches alone: its cost follows the budget.

A start token stands for the empty mask, and each purchase adds one token, so one pass gives the
prediction after every step.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.core.state import STOP
from afa.models.backbone import all_steps
from afa.models.images.backbone import ImageBackbone, Positions, TryNext, Whitening, at_steps
from afa.models.images.textures import Textures, rotary_angles
from afa.models.training import has_bfloat16

HEADS = 4
WIDE = 96  # from here on, bfloat16 is quicker on a CPU too
PLACE_SHARE = 0.3  # a textured patch's place counts for less than its content, at first
# Few enough keep the activations of a look-ahead in the processor's cache.
TOKENS_PER_PASS = {"cpu": 4096, "cuda": 2**18}

Memory = tuple[Tensor, Tensor]  # keys and values, each [cases, heads, tokens, head width]
Turns = Tensor | None  # rotary positions, as complex numbers: [cases, tokens, heads, pairs]
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]  # of queries, keys and values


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

    def forward(self, tokens: Tensor, turns: Turns, attend: Attention) -> tuple[Tensor, Memory]:
        """`tokens` is [cases, length, width]."""
        parts = list(self.project(tokens).float().unflatten(-1, (3, HEADS, -1)).unbind(dim=2))
        if turns is not None:
            pairs = (torch.view_as_complex(part.unflatten(-1, (-1, 2))) for part in parts[:2])
            parts[:2] = (torch.view_as_real(pair * turns).flatten(-2) for pair in pairs)
        query, key, value = (part.transpose(1, 2) for part in parts)
        # Products this small are slower in bfloat16.
        with torch.autocast(tokens.device.type, enabled=False):
            attended = attend(query, key, value)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens), (key, value)


def _extend(memory: Memory, step: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """One more token, whose key and value go into `memory` at `step`."""
    keys, values = (stored[:, :, : step + 1] for stored in memory)
    keys[:, :, step:], values[:, :, step:] = key, value
    return F.scaled_dot_product_attention(query, keys, values)


def _branch(past: Memory, hidden: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each token attends to itself and to `past`, but not to the other tokens.

    `hidden` [cases, 1, past, tokens] is -inf where a token may not look, and else 0.
    """
    query = query * query.shape[-1] ** -0.5
    scores = (past[0] @ query.mT).add_(hidden)  # [cases, heads, past, tokens]
    weights = torch.cat([scores, (query * key).sum(dim=-1)[:, :, None]], dim=2).softmax(2).mT
    return torch.addcmul(weights[..., :-1] @ past[1], weights[..., -1:], value)


class PatchTransformer(ImageBackbone, kind="patch_transformer"):
    """A few pixels mean little without their place, so that goes in first. A `textured` patch is
    read alike everywhere and placed afterwards, and attention knows the offsets between patches.
    """

    angles: Tensor

    def __init__(self, schema: Schema, width: int, layers: int, textured: bool = False) -> None:
        super().__init__(schema, width=width, layers=layers, textured=textured)
        self.embedding_size = width
        self.whitening = Whitening(self.layout.patch_size)
        self.pixels = nn.Linear(self.whitening.components, 2 * width, bias=textured)
        self.positions = Positions(self.layout, width if textured else 2 * width)
        self.to_token = nn.Linear(2 * width, width)
        self.start = nn.Parameter(torch.randn(1, 1, width) / 4)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, len(schema.classes))
        self.textures = Textures(self.layout, 2 * width // 3, 2 * width) if textured else None
        if textured:
            self.register_buffer("angles", rotary_angles(self.layout, HEADS, width // HEADS // 2))

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = all_steps(order) if steps is None else steps
        return at_steps(self._encode(values, order)[0], _until_stop(order, steps))

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        if "memories" not in cache:
            embeddings, cache["memories"] = self._encode(values, order)
            cache["latest"] = embeddings[:, -1]
            return cache["latest"]
        step = order.shape[1]
        if step == cache["memories"][0][0].shape[2]:  # full: make room for a budget's worth
            room = (0, 0, 0, self.schema.most_steps)
            cache["memories"] = [(F.pad(k, room), F.pad(v, room)) for k, v in cache["memories"]]
        attentions = [partial(_extend, memory, step) for memory in cache["memories"]]
        latest, _ = self._through_blocks(*self._tokens(values, order[:, -1:]), attentions)
        cache["latest"] = torch.where(order[:, -1:] == STOP, cache["latest"], latest[:, 0])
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
                tokens, turns = self._tokens(values[rows], candidates[rows].flatten(1))
                past = [(key[rows], value[rows]) for key, value in memories]
                logits.append(self._logits_after(tokens, turns, past, seen[rows]))
            return torch.cat(logits).unflatten(1, (few, count))

        return at_steps(embeddings, steps), try_next

    def look_ahead_softly(
        self, values: Tensor, order: Tensor, steps: Tensor
    ) -> tuple[Tensor, TryNext]:
        embeddings, memories = self._encode(values, order)
        steps = _until_stop(order, steps)

        def try_blend(shares: Tensor) -> Tensor:
            every = torch.arange(self.layout.patches, device=values.device)
            tokens, turns = self._tokens(values, every.expand(len(values), -1))
            if turns is not None:
                turns = torch.einsum("cfp,cphr->cfhr", shares.to(turns.dtype), turns)
            blends = (shares @ tokens).float()
            return self._logits_after(blends, turns, memories, steps[:, : shares.shape[1]])

        return at_steps(embeddings, steps), try_blend

    def _logits_after(
        self, tokens: Tensor, turns: Turns, memories: list[Memory], seen: Tensor
    ) -> Tensor:
        """If each of `tokens` [cases, count, width] followed `seen` [cases, count] purchases."""
        past = torch.arange(memories[0][0].shape[2], device=seen.device)
        hidden = torch.where(past[:, None] > seen[:, None, None], -torch.inf, 0.0)
        attentions = [partial(_branch, memory, hidden) for memory in memories]
        return self.head(self._through_blocks(tokens, turns, attentions)[0])

    def _encode(self, values: Tensor, order: Tensor) -> tuple[Tensor, list[Memory]]:
        """The embeddings are [cases, length + 1, width]."""
        tokens, turns = self._tokens(values, order)
        tokens = torch.cat([self.start.expand(len(order), 1, -1), tokens], dim=1)
        turns = None if turns is None else F.pad(turns, (0, 0, 0, 0, 1, 0), value=1)
        causal = partial(F.scaled_dot_product_attention, is_causal=True)
        return self._through_blocks(tokens, turns, [causal] * len(self.blocks))

    def _through_blocks(
        self, tokens: Tensor, turns: Turns, attentions: Sequence[Attention]
    ) -> tuple[Tensor, list[Memory]]:
        memories = []
        with self._precision():
            for block, attend in zip(self.blocks, attentions, strict=True):
                tokens, memory = block(tokens, turns, attend)
                memories.append(memory)
        return self.norm(tokens), memories

    def _tokens(self, values: Tensor, patches: Tensor) -> tuple[Tensor, Turns]:
        """[cases, length] → [cases, length, width]. No other patch of `values` is read."""
        index = patches.clamp(min=0)
        pixels = at_steps(values.unflatten(1, (self.layout.patches, -1)), index)
        pixels = pixels.masked_fill((patches == STOP)[..., None], 0)
        places = F.embedding(index, self.positions().float())
        with self._precision():
            mixed = self.pixels(self.whitening(pixels))
            if self.textures is None:
                return self.to_token((mixed + places).relu_()).float(), None
            tokens = self.to_token((mixed + self.textures(pixels)).relu_())
        return tokens + PLACE_SHARE * places, (1j * self.angles).exp()[index]

    def _precision(self) -> torch.autocast:
        """Only training rounds to bfloat16, so a case's path does not depend on the processor."""
        quick = self.training and self.embedding_size >= WIDE and has_bfloat16(self.device)
        return torch.autocast(self.device.type, torch.bfloat16, quick, cache_enabled=False)


def _until_stop(order: Tensor, steps: Tensor) -> Tensor:
    return steps.minimum((order != STOP).sum(dim=1, keepdim=True))
