"""How users give and are asked for values: one form for tables, and one for images."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import ImageLayout, layout_of
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.possible_values import possible_range
from afa.reading.cells.spelling import MISSING, listing, name_key


class Form(Protocol):
    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        """One feature's float32 values, from raw ones by column; NaN for missing."""

    def hint(self, column: str) -> str:
        """What to type for it."""

    def title(self, feature: int) -> str:
        """Its name, with what it covers."""

    def description(self) -> dict[str, Any]:
        """The keys `features`, `columns` and `image` of the JSON route."""


def form_of(schema: Schema) -> Form:
    forms: dict[str, type[TableForm | ImageForm]] = {"tables": TableForm, "images": ImageForm}
    return forms[schema.modality](schema)


HINTS = {"numeric": "a number", "yes_no": "yes or no", "date": "YYYY-MM-DD"}
FORM_HINTS = {"first_of_pair": "two numbers, as in 120/80", "hours": "a time, as in 14:30"}


@dataclass(frozen=True)
class TableForm:
    schema: Schema

    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        columns = [self.schema.columns[slot] for slot in self.schema.slots_of(feature)]
        return np.array([encode_value(c, values[c.name]) for c in columns], dtype=np.float32)

    def hint(self, column: str) -> str:
        found = next(c for c in self.schema.columns if c.name == column)
        hint = FORM_HINTS.get(found.form) or HINTS.get(found.kind) or listing(found.categories)
        detail = possible_range(found) or (found.unit and f"in {found.unit}")
        return f"{hint}, {detail}" if detail else hint

    def title(self, feature: int) -> str:
        name, columns = self.schema.features[feature].name, self.schema.features[feature].columns
        return name if columns == (name,) else f"{name} ({', '.join(columns)})"

    def description(self) -> dict[str, Any]:
        return {
            "features": [asdict(feature) for feature in self.schema.features],
            "columns": [
                {"name": c.name, "kind": c.kind, "categories": c.categories}
                for c in self.schema.columns
            ],
            "image": None,
        }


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
