"""Images and their patches, as users give them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.image_layout import ImageLayout, layout_of
from afa.core.schema import Schema
from afa.reading.tables.spelling import MISSING, name_key


class ImageForm:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, layout_of(schema)

    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        name = self.schema.features[feature].name
        return _encode_patch(self.layout, name, values[name])

    def read(
        self, source: Path | np.ndarray, keep: Sequence[str]
    ) -> tuple[np.ndarray, dict[str, pl.Series]]:
        from afa.reading.image_dataset import encode_images  # tables need no image libraries

        layout = self.layout
        if keep:
            raise InputError("images have no columns to keep; the result names each image")
        if isinstance(source, str | Path):
            names, values = encode_images(self.schema, Path(source))
            return values, {"image": pl.Series(names)}
        images, shape = _scaled(layout, source), (layout.height, layout.width, layout.channels)
        fits = images.size and (images.shape[1:] == shape or (*images.shape[1:], 1) == shape)
        if not (fits and np.isin(images, np.arange(256)).all()):
            raise InputError(
                f"images must be whole numbers from 0 to 255, shaped (cases, {str(shape)[1:]}; "
                f"these are {images.dtype}, shaped {images.shape}"
            )
        return layout.flatten(images.astype(np.uint8)), {}

    def hint(self, column: str) -> str:
        return f"{self.layout.patch_size} numbers from 0 to 255, pixel by pixel"

    def title(self, feature: int) -> str:
        place = "{size} × {size} pixels, {top} from the top, {left} from the left"
        where = place.format(**_position(self.layout, feature))
        return f"{self.schema.features[feature].name} ({where})"

    def description(self) -> dict[str, Any]:
        layout, features = self.layout, self.schema.features
        return {
            "features": [asdict(f) | _position(layout, index) for index, f in enumerate(features)],
            "columns": [],
            "image": {"height": layout.height, "width": layout.width, "channels": layout.channels},
        }


def _scaled(layout: ImageLayout, pixels: Any) -> np.ndarray:
    """A policy for deep images reads uint16 arrays as it reads 16-bit files."""
    return layout.to_bytes(np.asarray(pixels)) if layout.is_deep else np.asarray(pixels)


def _position(layout: ImageLayout, index: int) -> dict[str, int]:
    """Where a patch lies in the policy's image, in pixels from the top left."""
    row, column = divmod(index, layout.grid[1])
    return {"top": row * layout.patch, "left": column * layout.patch, "size": layout.patch}


def _encode_patch(layout: ImageLayout, name: str, raw: Any) -> np.ndarray:
    """`raw` is [patch, patch(, channels)], or the same numbers in one list or text."""
    shape = (layout.patch, layout.patch, layout.channels)
    size = int(np.prod(shape))
    if isinstance(raw, str):
        raw = None if name_key(raw) in MISSING else raw.replace(",", " ").split()
    if raw is None:
        return np.full(size, np.nan, dtype=np.float32)
    problem = InputError(
        f"patch {name!r} needs {size} whole numbers from 0 to 255, "
        f"shaped {' × '.join(map(str, shape))} (rows, columns, channels)"
    )
    try:
        pixels = _scaled(layout, raw).astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise problem from error
    fits = pixels.size == size and pixels.shape in (shape, shape[:2], (size,))
    if not (fits and np.isin(pixels, np.arange(256)).all()):
        raise problem
    return pixels.ravel().astype(np.float32)
