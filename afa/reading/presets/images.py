"""The built-in image sets."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ImagePreset:
    library: Literal["medmnist", "cifar", "fashion_mnist", "imagenette", "digits"]
    patch: int
    views: int  # 8 where the subject has no up or side, 2 where only its side is arbitrary
    size: int | None = None


IMAGE_PRESETS = {
    "digits": ImagePreset("digits", patch=1, views=1),
    "bloodmnist": ImagePreset("medmnist", patch=2, views=8),
    "breastmnist": ImagePreset("medmnist", patch=2, views=2),
    "dermamnist": ImagePreset("medmnist", patch=2, views=8),
    "octmnist": ImagePreset("medmnist", patch=2, views=2),
    "organamnist": ImagePreset("medmnist", patch=2, views=1),
    "organcmnist": ImagePreset("medmnist", patch=2, views=1),
    "organsmnist": ImagePreset("medmnist", patch=2, views=1),
    "pathmnist": ImagePreset("medmnist", patch=2, views=8),
    "pneumoniamnist": ImagePreset("medmnist", patch=2, views=1),
    "retinamnist": ImagePreset("medmnist", patch=2, views=2),
    "tissuemnist": ImagePreset("medmnist", patch=2, views=8),
    "cifar10": ImagePreset("cifar", patch=4, views=2),
    "cifar100": ImagePreset("cifar", patch=4, views=2),
    "fashion_mnist": ImagePreset("fashion_mnist", patch=2, views=2),
    "imagenette": ImagePreset("imagenette", patch=16, views=2, size=224),
}
IMAGE_PRESET_NAMES = tuple(IMAGE_PRESETS)
