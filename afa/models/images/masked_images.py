"""The paper's backbones: convolutional networks over the image with unbought patches blanked."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.acquisition import batch_slices
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.models.images.backbone import (
    ImageBackbone,
    TryNext,
    all_steps,
    prefix_masks,
    shuffled_steps,
)
from afa.models.images.patches import Whitening
from afa.reading.presets.weights import fetch_weights

STEPS_PER_CASE = 2  # every prefix costs a pass of its own
IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class MaskedImageNetwork(ImageBackbone):
    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        """Each case under its `masks` [cases, count, patches]: [cases, count, embedding]."""
        raise NotImplementedError

    def training_steps(self, order: Tensor) -> Tensor:
        return shuffled_steps(order)[:, :STEPS_PER_CASE]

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
        patches = values.unflatten(1, (self.layout.patches, -1))
        patches = patches.masked_fill(~masks.any(dim=1)[..., None], 0)
        cells = self.pixels(self.whitening(patches)).relu()  # [cases, patches, channels]
        grids = (cells[:, None] * masks[..., None]).flatten(0, 1).unflatten(1, self.layout.grid)
        return self.trunk(grids.permute(0, 3, 1, 2)).unflatten(0, masks.shape[:2])


class ResNet(MaskedImageNetwork, kind="resnet"):
    mean: Tensor
    spread: Tensor

    def __init__(self, schema: Schema, name: str, enlarge: int) -> None:
        from torchvision.models import get_model

        super().__init__(schema, name=name, enlarge=enlarge)
        self.trunk = get_model(name, weights=None).to(memory_format=torch.channels_last)
        self.embedding_size = self.trunk.fc.in_features
        self.trunk.fc = nn.Identity()
        self.head = nn.Linear(self.embedding_size, len(schema.classes))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("spread", torch.tensor(IMAGENET_SPREAD), persistent=False)

    def load_pretrained(self) -> None:
        """Start from torchvision's ImageNet weights. Loading a saved network never needs them."""
        from torchvision.models import get_model_weights

        weights = get_model_weights(self.config["name"])["DEFAULT"]
        fetch_weights(weights.url, Path(torch.hub.get_dir()))
        try:
            state = weights.get_state_dict(check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            path = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
            raise InputError(
                f"could not get the pretrained {self.config['name']} weights ({error}). "
                f"Download {weights.url} to {path}, or set classifier.backbone.pretrained to false"
            ) from error
        self.trunk.load_state_dict({k: v for k, v in state.items() if not k.startswith("fc.")})

    def embed_masks(self, values: Tensor, masks: Tensor) -> Tensor:
        layout = self.layout
        pixels = values.view(len(values), 1, layout.patches, -1, layout.channels)
        # Blank first and enlarge afterwards: the other way round, neighbours would bleed in.
        pixels = torch.where(masks[..., None, None], (pixels - self.mean) / self.spread, 0)
        cut = pixels.view(-1, *layout.grid, layout.patch, layout.patch, 3)
        images = cut.transpose(2, 3).reshape(-1, layout.height, layout.width, 3).permute(0, 3, 1, 2)
        if self.config["enlarge"] > 1:
            images = F.interpolate(images, scale_factor=self.config["enlarge"], mode="bilinear")
        return self.trunk(images).unflatten(0, masks.shape[:2])
