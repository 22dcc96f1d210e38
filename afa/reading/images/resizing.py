"""Choosing one size and patch grid for a set of images, and fitting each image to it."""

from itertools import pairwise

import numpy as np
from PIL import Image

from afa.core.errors import InputError
from afa.core.image_layout import ImageLayout

GRID_SIDE = 14
GRID_TOLERANCE = 1.5  # how far the grid may stray from that, to spare the images a resizing
DEFAULT_LONGEST_SIDE = 224
MAX_PATCHES = 4096


def choose_layout(
    name: str, shapes: np.ndarray, patch: int | None, size: int | None
) -> ImageLayout:
    """From the training images' `shapes` [images, 3]. `size` makes them that square."""
    sides = np.median(shapes[:, :2], axis=0)
    sides = np.full(2, size) if size else sides * min(1, DEFAULT_LONGEST_SIDE / sides.max())
    height, width = (max(1, round(side)) for side in sides)
    patch = patch or default_patch(height, width)
    rows, columns = (round(side / patch) for side in (height, width))
    if patch > min(height, width) or not 2 <= rows * columns <= MAX_PATCHES:
        raise InputError(
            f"{name}: a patch of {patch} px does not cut images of {height} × {width} px into 2 to "
            f"{MAX_PATCHES:,} patches. Set `patch` to about {default_patch(height, width)}."
        )
    return ImageLayout(rows * patch, columns * patch, int(shapes[:, 2].max()), patch)


def default_patch(height: int, width: int) -> int:
    """The patch whose grid is nearest 14 × 14."""
    patches = np.arange(1, min(height, width) + 1)
    grids = np.sqrt(height * width) / patches
    near = np.maximum(grids / GRID_SIDE, GRID_SIDE / grids) <= GRID_TOLERANCE
    exact = near & (height % patches == 0) & (width % patches == 0)
    distances = np.abs(grids - GRID_SIDE)
    return int(patches[np.where(exact | ~exact.any(), distances, np.inf).argmin()])


def fit_image(pixels: np.ndarray, layout: ImageLayout) -> np.ndarray:
    """uint8 [any height, any width, 1 or 3] → [layout.size], patch by patch."""
    if pixels.shape != (layout.height, layout.width, layout.channels):
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        image = image.convert("L" if layout.channels == 1 else "RGB")
        for count in layout.grid:
            image = _resize_rows(image, count, layout.patch).transpose(Image.Transpose.TRANSPOSE)
        pixels = np.asarray(image)
    return layout.flatten(pixels)[0]


def _resize_rows(image: Image.Image, count: int, patch: int) -> Image.Image:
    """Cut into `count` bands and resize each alone, so that no pixel blurs into another patch."""
    resized = Image.new(image.mode, (image.width, count * patch))
    edges = (row * image.height // count for row in range(count + 1))
    for row, (top, bottom) in enumerate(pairwise(edges)):
        band = image.crop((0, top, image.width, max(bottom, top + 1)))
        resized.paste(band.resize((image.width, patch)), (0, row * patch))
    return resized
