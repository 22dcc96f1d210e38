"""Finding out from training images which mirrorings, turns and shifts keep their class."""

from collections.abc import Callable

import numpy as np

from afa.core.dataset import Cases
from afa.core.image_layout import ImageLayout

MAX_VALUES = 2**24
MIN_CASES_PER_CLASS = 10
MAX_CHANGE = 0.1  # in what sets the classes' average looks apart, as a share of it
SIDE_PER_SHIFT = 24
MAX_SHIFTED_DISTANCE = 0.5  # as a share of the squared distance between two images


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
