"""New images for a trained policy, read as those of its training were."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from afa.core.errors import InputError
from afa.core.layouts import DEEP_WHITE, ImageLayout, layout_of
from afa.core.schema import Schema
from afa.reading.images import sources
from afa.reading.images.files import decode, read_header
from afa.reading.images.pixels import FAR_OUT, extremes_of, fit_image

DARK_SHARE, DARK_IMAGES = 1 / 12, 20  # so many images, all so dark, have another scale
SPOT_SHARE = 0.1  # of an image: a bright spot of this size is a finding, and no other scale

logger = logging.getLogger(__name__)


def encode_images(schema: Schema, path: Path) -> tuple[list[str], np.ndarray]:
    """The names and pixels [images, width] of an image file, a folder of them or an npz file."""
    layout, path = layout_of(schema), path.expanduser()
    if path.suffix.lower() == ".npz":
        keys = sources.array_names(path)
        usable = keys if len(keys) == 1 else [k for k in ("images", "test_images") if k in keys]
        if not usable:
            raise InputError(f"{path} must hold one array, or one named images or test_images.")
        values = _fit_all(
            path, lambda: sources.stream_images(path, usable[0], layout.is_deep), layout
        )
        return [f"{usable[0]}[{row}]" for row in range(len(values))], values
    folder, files = (path, sources.list_files(path)[0]) if path.is_dir() else (path.parent, [path])
    if not files:
        raise InputError(f"{path} holds no {', '.join(sorted(sources.SUFFIXES))} files.")
    if stacks := [file for file in files if read_header(file).has_more]:
        _refuse_unless_trained_so(sources.several_frames(stacks), layout)
    values = _fit_all(path, lambda: map(decode, files), layout)
    return [file.relative_to(folder).as_posix() for file in files], values


def _fit_all(
    path: Path, read: Callable[[], Iterable[np.ndarray]], layout: ImageLayout
) -> np.ndarray:
    """Deep images must be on the scale that the policy has learned."""
    values, highs = [], []
    for pixels in read():
        values.append(fit_image(pixels, layout))
        highs.append(extremes_of(pixels)[1])
    if not (highs := [high for high in highs if not np.isnan(high)]):
        return np.stack(values)
    if layout.is_deep and layout.value_range:
        black, white = layout.value_range
        shares = (np.array(highs) - black) / (white - black)
        too_dark = shares.max() < (DARK_SHARE if len(highs) >= DARK_IMAGES else -FAR_OUT)
        whites = np.median([(image == 255).mean() for image in values])
        fits = not too_dark and (np.median(shares) <= 1 + FAR_OUT or whites <= SPOT_SHARE)
    else:  # without a learned range, the values must show whether they fill 8 bits or 16
        black, white = layout.value_range or (0, DEEP_WHITE)
        fits = max(highs) > DEEP_WHITE / 4 or (max(highs) <= white < DEEP_WHITE)
        if fits and max(highs) > white:
            whole = replace(layout, value_range=(0, DEEP_WHITE))
            values = [fit_image(pixels, whole) for pixels in read()]
    if not fits:
        problem = (
            f"{path}: the 16-bit values reach {max(highs):,.0f}, but the policy reads {black:,} as "
            f"black and {white:,} as white. Save the images on the scale of its training images, "
            "or with 8 bits."
        )
        _refuse_unless_trained_so(problem, layout)
    return np.stack(values)


def _refuse_unless_trained_so(problem: str, layout: ImageLayout) -> None:
    """A policy without a range may have learned from just such files."""
    if layout.value_range:
        raise InputError(problem)
    logger.warning(f"Warning: this policy reads files as it did in training, but {problem}")
