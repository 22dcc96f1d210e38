"""How users give and are asked for values: one form for tables, and one for images."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import layout_of
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.possible_values import possible_range
from afa.reading.cells.spelling import MISSING, listing, name_key

HINTS = {"numeric": "a number", "yes_no": "yes or no", "date": "YYYY-MM-DD"}
FORM_HINTS = {"first_of_pair": "two numbers, as in 120/80", "hours": "a time, as in 14:30"}


@dataclass(frozen=True)
class TableForm:
    schema: Schema

    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        """One feature's float32 values, from raw ones by column; NaN for missing."""
        columns = [self.schema.columns[slot] for slot in self.schema.slots_of(feature)]
        return np.array([encode_value(c, values[c.name]) for c in columns], dtype=np.float32)

    def hint(self, column: str) -> str:
        """What to type for it."""
        found = next(c for c in self.schema.columns if c.name == column)
        hint = FORM_HINTS.get(found.form) or HINTS.get(found.kind) or listing(found.categories)
        detail = possible_range(found) or (found.unit and f"in {found.unit}")
        return f"{hint}, {detail}" if detail else hint

    def title(self, feature: int) -> str:
        """Its name, with what it covers."""
        name, columns = self.schema.features[feature].name, self.schema.features[feature].columns
        return name if columns == (name,) else f"{name} ({', '.join(columns)})"

    def position(self, feature: int) -> dict[str, int]:
        return {}


class ImageForm:
    def __init__(self, schema: Schema) -> None:
        self.schema, self.layout = schema, layout_of(schema)

    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        """A patch is [patch, patch(, channels)], or the same numbers in one list or text."""
        name, size = self.schema.features[feature].name, self.layout.patch_size
        raw, shape = values[name], (self.layout.patch, self.layout.patch, self.layout.channels)
        if raw is None or (isinstance(raw, str) and name_key(raw) in MISSING):
            return np.full(size, np.nan, dtype=np.float32)
        with suppress(TypeError, ValueError, OverflowError):
            numbers = raw.replace(",", " ").split() if isinstance(raw, str) else raw
            pixels = self._scaled(numbers).astype(np.float64)
            fits = pixels.size == size and pixels.shape in (shape, shape[:2], (size,))
            if fits and _are_bytes(pixels):
                return pixels.ravel().astype(np.float32)
        raise InputError(
            f"patch {name!r} needs {size} whole numbers from 0 to 255, "
            f"shaped {' × '.join(map(str, shape))} (rows, columns, channels)"
        )

    def read(
        self, source: Path | np.ndarray, keep: Sequence[str]
    ) -> tuple[np.ndarray, dict[str, pl.Series]]:
        from afa.reading.images.new_images import encode_images  # tables need no image libraries

        layout = self.layout
        if keep:
            raise InputError("images have no columns to keep; the result names each image")
        if isinstance(source, str | Path):
            names, values = encode_images(self.schema, Path(source))
            return values, {"image": pl.Series(names)}
        images, shape = self._scaled(source), (layout.height, layout.width, layout.channels)
        fits = images.size and (images.shape[1:] == shape or (*images.shape[1:], 1) == shape)
        if not (fits and _are_bytes(images)):
            raise InputError(
                f"images must be whole numbers from 0 to 255, shaped (cases, {str(shape)[1:]}; "
                f"these are {images.dtype}, shaped {images.shape}"
            )
        return layout.flatten(images.astype(np.uint8)), {}

    def hint(self, column: str) -> str:
        return f"{self.layout.patch_size} numbers from 0 to 255, pixel by pixel"

    def title(self, feature: int) -> str:
        place = "{size} × {size} pixels, {top} from the top, {left} from the left"
        return f"{self.schema.features[feature].name} ({place.format(**self.position(feature))})"

    def position(self, feature: int) -> dict[str, int]:
        """Where a patch lies in the policy's image, in pixels from the top left."""
        (row, column), size = divmod(feature, self.layout.grid[1]), self.layout.patch
        return {"top": row * size, "left": column * size, "size": size}

    def _scaled(self, pixels: Any) -> np.ndarray:
        """A policy for deep images reads uint16 arrays as it reads 16-bit files."""
        array = np.asarray(pixels)
        return self.layout.to_bytes(array) if self.layout.is_deep else array


def _are_bytes(pixels: np.ndarray) -> bool:
    return bool(np.isin(pixels, np.arange(256)).all())


def form_of(schema: Schema) -> TableForm | ImageForm:
    return ImageForm(schema) if schema.image else TableForm(schema)
