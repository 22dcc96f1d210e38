"""What training images settle for all images: size, patch grid, range of values, and views."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from PIL import Image

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import DEEP_WHITE, EIGHT_BITS, ImageLayout

GRID_SIDE = 14
GRID_TOLERANCE = 1.5  # how far the grid may stray from that, to spare the images a resizing
DEFAULT_LONGEST_SIDE = 224
MAX_PATCHES = 4096
FAR_OUT = 3  # times the usual range, beyond its end
MAX_VALUES = 2**24
MIN_CASES_PER_CLASS = 10
MAX_CHANGE = 0.1  # in what sets the classes' average looks apart, as a share of it
SIDE_PER_SHIFT = 16
MAX_SHIFTED_DISTANCE = 0.5  # as a share of the squared distance between two images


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


def extremes_of(pixels: np.ndarray) -> tuple[float, float]:
    """A deep image's least and greatest value, without padding and saturation; NaN if none."""
    inner = pixels[(pixels > 0) & (pixels < DEEP_WHITE)] if pixels.dtype == np.uint16 else None
    if inner is None or inner.size == 0:
        return np.nan, np.nan
    return float(inner.min()), float(inner.max())


def choose_range(extremes: np.ndarray) -> tuple[int, int]:
    """The values for black and white, from the training images' `extremes` [images, 2].

    One range serves all: stretching each image to its own would tell of unbought pixels. Stray
    values in a few images are left outside, or they would squeeze all others into a few levels.
    """
    lows, highs = extremes[~np.isnan(extremes[:, 0])].T
    if len(lows) == 0:
        return EIGHT_BITS
    low, high = np.quantile(lows, 0.1, method="higher"), np.quantile(highs, 0.9, method="lower")
    reach = FAR_OUT * abs(high - low)
    low, high = lows[lows >= low - reach].min(), highs[highs <= high + reach].max()
    if high <= EIGHT_BITS[1]:
        return EIGHT_BITS
    return int(low) if 0 < high - low < low else 0, int(high)  # zero stays black if it is near


def fit_image(pixels: np.ndarray, layout: ImageLayout) -> np.ndarray:
    """[any height, any width, 1 or 3] → uint8 [layout.size], patch by patch."""
    pixels = layout.to_bytes(pixels)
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


def detect_views(layout: ImageLayout, cases: Cases) -> int:
    """8, 2 or 1: the most views under which the classes differ, on average, as they did."""
    sample = cases.sample(max(200, MAX_VALUES // layout.size), 0)
    groups = [
        layout.unflatten(sample.values[sample.labels == label])
        for label in np.flatnonzero(np.bincount(sample.labels) >= MIN_CASES_PER_CLASS)
    ]
    if len(groups) < 2 or not _keeps_classes(groups, lambda images: images[:, :, ::-1]):
        return 1
    square = layout.height == layout.width
    return 8 if square and _keeps_classes(groups, lambda x: np.rot90(x, axes=(1, 2))) else 2


def detect_shift(layout: ImageLayout, cases: Cases) -> int:
    """A small shift in pixels; 0 if that makes nearly another image, as in a grid of readings."""
    pixels = min(layout.height, layout.width) // SIDE_PER_SHIFT
    if not pixels:
        return 0
    values = cases.sample(max(20, MAX_VALUES // 16 // layout.size), 0).values.astype(np.float32)
    moves = [np.square(values[:, s] - values).mean() for s in layout.shift_sources(pixels)[1:]]
    return pixels if np.mean(moves) < MAX_SHIFTED_DISTANCE * 2 * values.var(axis=0).mean() else 0


def _keeps_classes(groups: list[np.ndarray], move: Callable[[np.ndarray], np.ndarray]) -> bool:
    # Each square is a product over two halves of the images, so that sampling noise cancels.
    plain, moved = (
        np.array([[_look(view(images[half::2])) for images in groups] for half in (0, 1)])
        for view in (np.asarray, move)
    )  # [halves, classes, traits]
    plain, moved = (looks - looks.mean(axis=1, keepdims=True) for looks in (plain, moved))
    change = (plain - moved).prod(axis=0).sum()
    difference = plain.prod(axis=0).sum()
    return bool(difference > 0 and change < MAX_CHANGE * difference)


def _look(images: np.ndarray) -> np.ndarray:
    """The mean image and the mean contrast in four directions, which shows stripes' slant."""
    x = images.astype(np.int16)
    contrasts = (
        x[:, 1:] - x[:, :-1],
        x[:, :, 1:] - x[:, :, :-1],
        x[:, 1:, 1:] - x[:, :-1, :-1],
        x[:, 1:, :-1] - x[:, :-1, 1:],
    )
    return np.concatenate([np.abs(trait).mean(axis=0).ravel() for trait in (x, *contrasts)])
