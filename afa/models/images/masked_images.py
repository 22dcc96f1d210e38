"""Networks that take a mask and no order, such as the paper's small convolutional one."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from afa.core.acquisition import batch_slices
from afa.core.schema import Schema
from afa.models.images.backbone import (
    ImageBackbone,
    TryNext,
    all_steps,
    prefix_masks,
)
from afa.models.images.patches import Whitening


class MaskedImageNetwork(ImageBackbone):
    steps_per_case = 2  # every prefix costs a pass of its own
    masks_per_case: ClassVar[int] = 1  # that cost about as much as one does

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        """Each case under its `masks` [cases, count, patches]: [cases, count, embedding].

        A mask between 0 and 1 shows its patch in part, and passes gradients.
        """
        raise NotImplementedError

    def shown_patches(self, values: Tensor, masks: Tensor) -> Tensor:
        """[cases, patches, patch size], with zeros where none of `masks` shows the patch."""
        patches = values.unflatten(1, (self.layout.patches, -1))
        return patches.masked_fill(~masks.bool().any(dim=1)[..., None], 0)

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = all_steps(order) if steps is None else steps
        return self.embed_masks(values, prefix_masks(order, steps, self.layout.patches))

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        last = order.new_full((len(order), 1), order.shape[1])
        return self.embed_prefixes(values, order, last)[:, 0]

    def look_ahead(self, values: Tensor, order: Tensor, steps: Tensor) -> tuple[Tensor, TryNext]:
        masks = prefix_masks(order, steps, self.layout.patches)

        @torch.no_grad()
        def try_next(candidates: Tensor) -> Tensor:
            before = masks[:, : candidates.shape[1]]
            tried = (before.scatter(2, one, True) for one in candidates.split(1, dim=2))
            return torch.stack([self.head(self.embed_masks(values, one)) for one in tried], dim=2)

        return self.embed_masks(values, masks), try_next

    def look_ahead_softly(
        self, values: Tensor, order: Tensor, steps: Tensor
    ) -> tuple[Tensor, TryNext]:
        masks = prefix_masks(order, steps, self.layout.patches)

        def try_blend(shares: Tensor) -> Tensor:
            return self.head(self.embed_masks(values, masks[:, : shares.shape[1]] + shares))

        return self.embed_masks(values, masks), try_blend

    @torch.no_grad()
    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """From whole images: [cases, width] → [cases, classes]."""
        batches = []
        for rows in batch_slices(self.schema, len(values)):
            images = torch.tensor(values[rows], device=self.device).float()
            whole = images.new_ones((len(images), 1, self.layout.patches), dtype=torch.bool)
            batches.append(self.head(self.embed_masks(images, whole))[:, 0].softmax(dim=-1).cpu())
        return torch.cat(batches).numpy()


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class SmallCnn(MaskedImageNetwork, kind="small_cnn"):
    """Its first layer has the patch as its kernel and stride; the rest work on the patch grid."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.embedding_size = 128
        self.whitening = Whitening(self.layout)
        self.pixels = nn.Linear(self.whitening.components, 32)
        rows, columns = (min(4, math.ceil(side / 4)) for side in self.layout.grid)
        self.trunk = nn.Sequential(
            convolution(32, 48, stride=2),
            convolution(48, 48),
            convolution(48, 64, stride=2),
            nn.AdaptiveAvgPool2d((rows, columns)) if max(self.layout.grid) > 16 else nn.Identity(),
            nn.Flatten(),
            nn.Linear(64 * rows * columns, self.embedding_size),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(self.embedding_size, len(schema.classes))

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        patches = self.shown_patches(values, masks)
        cells = self.pixels(self.whitening(patches)).relu()  # [cases, patches, channels]
        grids = (cells[:, None] * masks[..., None]).flatten(0, 1).unflatten(1, self.layout.grid)
        return self.trunk(grids.permute(0, 3, 1, 2)).unflatten(0, masks.shape[:2])
