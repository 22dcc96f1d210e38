"""A pretrained vision transformer that is given the bought patches alone, one token each.

Its tokens all attend to each other, as in its pretraining, so every step is a pass of its own. It
is tuned once and then frozen: later stages share it, and train only what lies on top.
"""

import hashlib
from typing import Self, TypedDict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.models.backbone import prefix_masks
from afa.models.images.backbone import TryNext, at_steps
from afa.models.images.masked_images import MaskedImageNetwork
from afa.models.reuse import KEPT
from afa.models.training import has_bfloat16, limit_rate

TOKENS_PER_PASS = {"cpu": 2048, "cuda": 2**17}
WIDE = 256  # a narrower encoder gains nothing from bfloat16
HEAD_RATE = 2e-4  # it starts fitted, and has hundreds of inputs
SMALLER_BATCH, SMALLER_SAMPLE = 4, 12
MAX_KEPT_BYTES = 1_500_000_000  # beyond it, the oldest embeddings go


class Sizes(TypedDict):
    width: int
    layers: int
    heads: int
    hidden: int
    epsilon: float


class Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, self.heads = sizes["width"], sizes["heads"]
        self.attention_norm, self.mlp_norm = (nn.LayerNorm(width, sizes["epsilon"]) for _ in "am")
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen = nn.Linear(width, sizes["hidden"])
        self.narrow = nn.Linear(sizes["hidden"], width)
        self.attention_scale, self.mlp_scale = (Scale(width) for _ in "am")

    def forward(self, tokens: Tensor, present: Tensor, cells: Tensor) -> Tensor:
        """`tokens` [tokens, width] fill the true `cells` [tokens] of `present` [sets, length].

        Only attention is padded, so the other layers do no idle work.
        """
        projected = self.project(self.attention_norm(tokens)).float()
        padded = projected.new_zeros((present.numel(), projected.shape[1]))
        padded = padded.index_copy_(0, cells, projected).view(*present.shape, 3, self.heads, -1)
        query, key, value = padded.permute(2, 0, 3, 1, 4)
        with torch.autocast(tokens.device.type, enabled=False):  # quicker for short sets
            attended = F.scaled_dot_product_attention(query, key, value, present[:, None, None])
        attended = attended.transpose(1, 2).reshape(present.numel(), -1).index_select(0, cells)
        tokens = tokens + self.attention_scale(self.merge(attended))
        return tokens + self.mlp_scale(self.narrow(F.gelu(self.widen(self.mlp_norm(tokens)))))


class Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.weight


class Encoder(nn.Module):
    def __init__(self, sizes: Sizes, patch_size: int, patches: int) -> None:
        super().__init__()
        self.pixels = nn.Linear(patch_size, sizes["width"])
        self.positions = nn.Parameter(torch.zeros(patches, sizes["width"]))
        self.start = nn.Parameter(torch.zeros(sizes["width"]))
        self.blocks = nn.ModuleList(Block(sizes) for _ in range(sizes["layers"]))
        self.norm = nn.LayerNorm(sizes["width"], sizes["epsilon"])

    def tokens(self, pixels: Tensor, patches: Tensor) -> Tensor:
        """[..., patch size] from 0 to 255, and their places [...] → [..., width]."""
        return self.pixels(pixels / 127.5 - 1) + F.embedding(patches, self.positions)

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """The class token and the others' mean: [sets, length, width] → [sets, 2 × width]."""
        padded = torch.cat([self.start.expand(len(tokens), 1, -1), tokens], dim=1)
        present = F.pad(present, (1, 0), value=True)
        packed, cells = padded[present], present.flatten().nonzero()[:, 0]
        for block in self.blocks:
            packed = block(packed, present, cells)
        padded = torch.zeros_like(padded)
        padded[present] = self.norm(packed).to(padded.dtype)
        count = present[:, 1:].sum(dim=1, keepdim=True).clamp(min=1)
        return torch.cat([padded[:, 0], padded[:, 1:].sum(dim=1) / count], dim=1)


class PretrainedTokens(MaskedImageNetwork, kind="pretrained_tokens"):
    opening_cases = 250
    mean: Tensor
    spread: Tensor

    def __init__(
        self, schema: Schema, sizes: Sizes, max_images: int, frozen: str | None = None
    ) -> None:
        """`frozen` is the digest of the encoder's final weights."""
        super().__init__(schema, sizes=sizes, max_images=max_images, frozen=frozen)
        self.embedding_size = 2 * sizes["width"]
        self.encoder = Encoder(sizes, self.layout.patch_size, self.layout.patches)
        self.encoder.requires_grad_(frozen is None)
        self.register_buffer("mean", torch.zeros(self.embedding_size))
        self.register_buffer("spread", torch.ones(self.embedding_size))
        self.head = nn.Linear(self.embedding_size, len(schema.classes))
        limit_rate(self.head, HEAD_RATE)

    def freeze(self) -> Self:
        digest = hashlib.sha256()
        for weights in self.encoder.requires_grad_(False).parameters():
            digest.update(weights.cpu().numpy().tobytes())
        self.config["frozen"] = digest.hexdigest()
        return self

    def affordable(self, schedule: Schedule) -> Schedule:
        size = max(2, schedule.batch_size // SMALLER_BATCH)
        updates = min(schedule.max_updates, max(1, self.config["max_images"] // size))
        epochs = -(-schedule.epochs // SMALLER_BATCH)
        smaller = {"batch_size": size, "max_updates": updates, "epochs": epochs}
        return schedule.model_copy(update=smaller)

    def sample_size(self, usual: int) -> int:
        return max(2, usual // SMALLER_SAMPLE)

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        """Its masks are true or false."""
        patches, sets = values.unflatten(1, (self.layout.patches, -1)), masks.flatten(0, 1)
        owners = torch.arange(len(values), device=values.device).repeat_interleave(masks.shape[1])
        # A card computes an embedding in less time than it takes to look one up.
        if (kept := KEPT.get()) is None or not self.config["frozen"] or values.is_cuda:
            return self._scaled(self._encode(patches, owners, sets)).unflatten(0, masks.shape[:2])
        keys = self._keys(patches, masks)
        found = {key: kept.get(key) for key in keys}
        if new := {key: row for row, key in enumerate(keys) if found[key] is None}:
            rows = list(new.values())
            encoded = self._encode(patches, owners[rows], sets[rows]).cpu().numpy()
            for key, embedding in zip(new, encoded, strict=True):
                found[key] = kept[key] = embedding.copy()
                if len(kept) * embedding.nbytes > MAX_KEPT_BYTES:
                    kept.popitem(last=False)
        embeddings = torch.tensor(np.array([found[key] for key in keys]), device=values.device)
        return self._scaled(embeddings).unflatten(0, masks.shape[:2])

    def look_ahead_softly(
        self, values: Tensor, order: Tensor, steps: Tensor
    ) -> tuple[Tensor, TryNext]:
        masks = prefix_masks(order, steps, self.layout.patches)

        def try_blend(shares: Tensor) -> Tensor:
            places = torch.arange(self.layout.patches, device=values.device)
            every = self.encoder.tokens(values.unflatten(1, (len(places), -1)), places)
            few, length = shares.shape[1], order.shape[1]
            bought = at_steps(every, order.clamp(min=0))[:, None].expand(-1, few, -1, -1)
            tokens = torch.cat([(shares @ every)[:, :, None], bought], dim=2)  # the blend first
            counts = masks[:, :few].sum(dim=-1, keepdim=True)
            present = torch.arange(length + 1, device=values.device) <= counts
            embeddings = self._attend(tokens.flatten(0, 1), present.flatten(0, 1))
            return self.head(self._scaled(embeddings)).unflatten(0, shares.shape[:2])

        return self.embed_masks(values, masks), try_blend

    def _scaled(self, embeddings: Tensor) -> Tensor:
        return (embeddings - self.mean) / self.spread

    def _attend(self, tokens: Tensor, present: Tensor) -> Tensor:
        """Stages use bfloat16 where it is quick. A policy at work never does, as its rounding
        would let a case's path depend on the processor and on the other cases of its batch.
        """
        wide, in_stage = tokens.shape[-1] >= WIDE, KEPT.get() is not None
        quick = wide and in_stage and has_bfloat16(tokens.device)
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=quick):
            embeddings: Tensor = self.encoder(tokens.float(), present)
        return embeddings

    def _encode(self, patches: Tensor, owners: Tensor, sets: Tensor) -> Tensor:
        """`sets` [sets, patches] of the cases `owners` [sets] → [sets, embedding]."""
        sizes, by_size = sets.sum(dim=1).sort(stable=True)
        most = TOKENS_PER_PASS[patches.device.type]
        passes = ((sizes + 1).cumsum(dim=0) // most).unique(return_counts=True)[1]
        embeddings = []
        for rows in by_size.split(passes.tolist()):
            present, places = sets[rows].sort(dim=1, descending=True, stable=True)
            longest = int(present[-1].sum())
            present, places = present[:, :longest], places[:, :longest]
            pixels = patches[owners[rows, None], places].masked_fill(~present[..., None], 0)
            embeddings.append(self._attend(self.encoder.tokens(pixels, places), present))
        return torch.cat(embeddings)[by_size.argsort()]

    def _keys(self, patches: Tensor, masks: Tensor) -> list[int]:
        """For each mask: a hash of the encoder and of the places and pixels that it shows."""
        keys, salt = [], self.config["frozen"]
        for pixels, shown in zip(patches.cpu().numpy(), masks.cpu().numpy(), strict=True):
            terms = {
                place: _hash(f"{salt}{place}".encode() + pixels[place].tobytes())
                for place in np.flatnonzero(shown.any(axis=0))
            }
            empty = _hash(salt.encode())
            keys += [sum((terms[place] for place in np.flatnonzero(one)), empty) for one in shown]
        return keys


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest())
