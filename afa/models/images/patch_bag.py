"""The surrogate that FastSHAP explains: each patch is embedded alone, and a mask is their mean.

Once an image's patches are embedded, one more mask costs a small MLP and no pass over the image.
"""

import torch
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.models.images.masked_images import MaskedImageNetwork
from afa.models.images.patches import Positions, Whitening

WIDTH, TOKEN = 96, 64


class PatchBag(MaskedImageNetwork, kind="patch_bag"):
    masks_per_case = 32

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.embedding_size = WIDTH
        self.whitening = Whitening(self.layout)
        self.pixels = nn.Linear(self.whitening.components, WIDTH, bias=False)
        self.positions = Positions(self.layout, WIDTH)
        self.to_token = nn.Linear(WIDTH, TOKEN)
        self.mean, self.size = nn.Linear(TOKEN, WIDTH), nn.Linear(2, WIDTH)
        self.trunk = nn.Sequential(nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.head = nn.Linear(WIDTH, len(schema.classes))

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        mixed = self.pixels(self.whitening(self.shown_patches(values, masks))) + self.positions()
        tokens = self.to_token(mixed.relu_()).relu_()  # [cases, patches, token]
        count = masks.float().sum(dim=-1, keepdim=True) + 1  # [cases, masks, 1]
        size = torch.cat([count.log() / 3, count.rsqrt()], dim=-1)
        return self.trunk(self.mean(masks.float() @ tokens / count) + self.size(size))
