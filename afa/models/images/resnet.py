"""The paper's ResNets, over the image with unbought patches blanked."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.models.images.checkpoints import read_weights
from afa.models.images.masked_images import MaskedImageNetwork
from afa.models.rates import limit_rate
from afa.models.settings import BackboneSettings
from afa.reading.presets.weights import fetch_weights, model_folder

IMAGENET_MEAN, IMAGENET_SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
DEFAULT_RATE = 1e-4


class ResNet(MaskedImageNetwork, kind="resnet"):
    mean: Tensor
    spread: Tensor

    def __init__(
        self, schema: Schema, name: str, enlarge: int, trunk_rate: float | None = None
    ) -> None:
        """`trunk_rate` limits the learning rate of all but the output layer."""
        from torchvision.models import get_model

        super().__init__(schema, name=name, enlarge=enlarge, trunk_rate=trunk_rate)
        self.trunk = get_model(name, weights=None).to(memory_format=torch.channels_last)
        self.embedding_size = self.trunk.fc.in_features
        self.trunk.fc = nn.Identity()
        if trunk_rate:
            limit_rate(self.trunk, trunk_rate)
        self.head = nn.Linear(self.embedding_size, len(schema.classes))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN), persistent=False)
        self.register_buffer("spread", torch.tensor(IMAGENET_SPREAD), persistent=False)

    def load_pretrained(self, source: str | None = None) -> None:
        """By default torchvision's ImageNet weights. Loading a saved network never needs them."""
        state = read_weights(model_folder(source)) if source else self._torchvisions_weights()
        try:
            self.trunk.load_state_dict({k: v for k, v in state.items() if not k.startswith("fc.")})
        except RuntimeError as error:
            name = self.config["name"]
            raise InputError(
                f"{source} does not hold the layers of torchvision's {name}, as "
                f"timm/{name}.a1_in1k does"
            ) from error

    def _torchvisions_weights(self) -> dict[str, Tensor]:
        from torchvision.models import get_model_weights

        weights = get_model_weights(self.config["name"])["DEFAULT"]
        fetch_weights(weights.url, Path(torch.hub.get_dir()))
        try:
            return dict(weights.get_state_dict(check_hash=True, weights_only=True))
        except (OSError, RuntimeError) as error:
            path = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
            raise InputError(
                f"could not get the pretrained {self.config['name']} weights ({error}). "
                f"Download {weights.url} to {path}, or set classifier.backbone.pretrained to false"
            ) from error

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


def build_resnet(schema: Schema, settings: BackboneSettings) -> ResNet:
    pretrained = settings.pretrained or settings.weights is not None
    rate = (settings.pretrained_rate or DEFAULT_RATE) if pretrained else None
    resnet = ResNet(schema, settings.name, settings.enlarge, rate)
    if pretrained:
        resnet.load_pretrained(settings.weights)
    return resnet
