"""Networks that take a mask and no order: a small convolutional one, ResNets, a bag of patches."""

import math
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.schema import Schema
from afa.models.backbone import all_steps, last_step, predictor_loss, prefix_masks
from afa.models.images.backbone import ImageBackbone, Positions, TryNext, Whitening
from afa.models.training import limit_rate

IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
WIDTH, TOKEN = 96, 64


class MaskedImageNetwork(ImageBackbone):
    steps_per_case = 2  # every prefix costs a pass of its own
    masks_per_case: ClassVar[int] = 1  # that cost about as much as one does

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        """Each case under its `masks` [cases, count, patches]: [cases, count, embedding].

        A mask between 0 and 1 shows its patch in part, and passes gradients.
        """
        raise NotImplementedError

    def masked_loss(self, values: Tensor, masks: Tensor, labels: Tensor) -> Tensor:
        return predictor_loss(self.schema, self.head(self.embed_masks(values, masks)), labels)

    def shown_patches(self, values: Tensor, masks: Tensor) -> Tensor:
        """[cases, patches, patch size], with zeros where none of `masks` shows the patch."""
        patches = values.unflatten(1, (self.layout.patches, -1))
        return patches.masked_fill(~masks.bool().any(dim=1)[..., None], 0)

    def embed_prefixes(self, values: Tensor, order: Tensor, steps: Tensor | None = None) -> Tensor:
        steps = all_steps(order) if steps is None else steps
        return self.embed_masks(values, prefix_masks(order, steps, self.layout.patches))

    def embed_latest(self, values: Tensor, order: Tensor, cache: dict[str, Any]) -> Tensor:
        return self.embed_prefixes(values, order, last_step(order))[:, 0]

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
        self.whitening = Whitening(self.layout.patch_size)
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


class ResNet(MaskedImageNetwork, kind="resnet"):
    """The paper's ResNets, over the image with unbought patches blanked."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        schema: Schema,
        name: str,
        enlarge: int,
        trunk_rate: float | None = None,  # limits the learning rate of all but the output layer
        small_stem: bool = False,  # 3 × 3 at stride 1, where torchvision's shrinks fourfold
    ) -> None:
        from torchvision.models import get_model

        super().__init__(
            schema, name=name, enlarge=enlarge, trunk_rate=trunk_rate, small_stem=small_stem
        )
        self.trunk = get_model(name, weights=None)
        if small_stem:
            self.trunk.conv1 = nn.Conv2d(3, self.trunk.bn1.num_features, 3, padding=1, bias=False)
            self.trunk.maxpool = nn.Identity()
        self.trunk.to(memory_format=torch.channels_last)
        self.embedding_size = self.trunk.fc.in_features
        self.trunk.fc = nn.Identity()
        if trunk_rate:
            limit_rate(self.trunk, trunk_rate)
        self.head = nn.Linear(self.embedding_size, len(schema.classes))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("spread", torch.tensor(IMAGENET_SPREAD), persistent=False)

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        layout = self.layout
        pixels = self.shown_patches(values, masks).unflatten(2, (-1, layout.channels))[:, None]
        # Blank first and enlarge afterwards: the other way round, neighbours would bleed in.
        pixels = masks[..., None, None] * ((pixels - self.mean) / self.spread)
        cut = pixels.view(-1, *layout.grid, layout.patch, layout.patch, 3)
        images = cut.transpose(2, 3).reshape(-1, layout.height, layout.width, 3).permute(0, 3, 1, 2)
        if self.config["enlarge"] > 1:
            images = F.interpolate(images, scale_factor=self.config["enlarge"], mode="bilinear")
        return self.trunk(images).unflatten(0, masks.shape[:2])


class PatchBag(MaskedImageNetwork, kind="patch_bag"):
    """The surrogate that FastSHAP explains: each patch is embedded alone, and a mask is their mean.

    Once the patches are embedded, one more mask costs a small MLP and no pass over the image.
    """

    masks_per_case = 32

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.embedding_size = WIDTH
        self.whitening = Whitening(self.layout.patch_size)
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
