"""The encoder of a vision transformer, over sets of tokens of any size."""

from typing import TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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
