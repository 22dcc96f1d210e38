"""What lets a transformer over patches see a texture or a shape alike, wherever it lies."""

import math

import torch
from torch import Tensor, nn

from afa.core.layouts import ImageLayout
from afa.models.images.backbone import Whitening

SMALLEST_TEXTURED = 4  # a patch's side, in pixels
WINDOWS = 9  # 3 × 3 in a patch, overlapping
FASTEST_TURN, SLOWEST_TURN = 3.0, 0.2  # radians per patch


class Textures(nn.Module):
    """One bank of filters over a patch's windows: [..., patch size] → [..., features]."""

    def __init__(self, layout: ImageLayout, filters: int, features: int) -> None:
        super().__init__()
        self.layout, self.stride = layout, layout.patch // SMALLEST_TEXTURED
        self.side = layout.patch - 2 * self.stride
        self.whitening = Whitening(self.side**2 * layout.channels)
        self.filters = nn.Linear(self.whitening.components, filters)
        self.merge = nn.Linear(WINDOWS * filters, features, bias=False)

    def windows(self, patches: Tensor) -> Tensor:  # [patches, windows, window size]
        squares = patches.reshape(-1, self.layout.patch, self.layout.patch, self.layout.channels)
        cut = squares.unfold(1, self.side, self.stride).unfold(2, self.side, self.stride)
        return cut.reshape(len(squares), WINDOWS, self.side**2 * self.layout.channels)

    def forward(self, patches: Tensor) -> Tensor:
        found = self.filters(self.whitening(self.windows(patches))).relu_()
        return self.merge(found.flatten(1)).unflatten(0, patches.shape[:-1])


def rotary_angles(layout: ImageLayout, heads: int, pairs: int) -> Tensor:
    """[patches, heads, pairs]. Turned by these, a query meets a key by their offset alone."""
    rates = torch.linspace(math.log(FASTEST_TURN), math.log(SLOWEST_TURN), pairs).exp()
    directions = 2 * math.pi * torch.rand(heads, pairs)
    places = torch.cartesian_prod(*map(torch.arange, layout.grid))
    down, across = places.T[..., None, None]
    return rates * (down * directions.cos() + across * directions.sin())
