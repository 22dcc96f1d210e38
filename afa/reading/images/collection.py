"""Labelled images as a source has them, before any is decoded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from afa.core.schema import Label


@dataclass(frozen=True)
class Images:
    labels: np.ndarray  # [images]: numbers or text
    shapes: np.ndarray  # [images, 3]: height, width and channels, 1 or 3
    read: Callable[[], Iterable[np.ndarray]]  # uint8 [height, width, channels], one at a time
    warnings: list[str] = field(default_factory=list)
    name: Callable[[int], str] = str  # by which the user finds the image at a position

    @staticmethod
    def in_memory(pixels: np.ndarray, labels: np.ndarray) -> "Images":
        pixels = pixels.reshape(*pixels.shape[:3], -1)
        return Images(labels, np.tile(pixels.shape[1:], (len(pixels), 1)), lambda: pixels)


@dataclass(frozen=True)
class Collection:
    """Splits that the source lacks are taken from `train`."""

    name: str
    train: Images
    validation: Images | None = None
    test: Images | None = None
    class_names: tuple[Label, ...] | None = None  # where labels are positions in a list
    notes: list[str] = field(default_factory=list)
