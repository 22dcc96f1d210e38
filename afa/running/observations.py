"""Turning what a user enters for one case into stored values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.image_layout import ImageLayout
from afa.core.schema import Schema
from afa.reading.tables.encoding import encode_value
from afa.reading.tables.spelling import MISSING, name_key, quote, suggestion


def encode_observation(schema: Schema, values: Mapping[str, Any]) -> dict[int, np.ndarray]:
    """The float32 values of each feature that `values` covers, by its index; NaN for missing."""
    if hasattr(values, "to_dict") and getattr(values, "ndim", None) == 1:  # a row of a pandas frame
        values = values.to_dict()
    if not isinstance(values, Mapping):
        raise InputError(f"values must map column names to values, not be {type(values).__name__}")
    owners = {name: i for i, feature in enumerate(schema.features) for name in feature.columns}
    if not values.keys() <= owners.keys():
        values = _respell(values, list(owners))
    encoded = {}
    for index in sorted({owners[name] for name in values}):
        feature = schema.features[index]
        if absent := [name for name in feature.columns if name not in values]:
            raise InputError(
                f"{feature.name!r} is bought whole: give {absent[0]!r} too, empty if it is missing"
            )
        if schema.image:
            encoded[index] = _encode_patch(schema.image, feature.name, values[feature.name])
        else:
            columns = [schema.columns[slot] for slot in schema.slots_of(index)]
            encoded[index] = np.array([encode_value(c, values[c.name]) for c in columns], "float32")
    return encoded


def _respell(values: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    """As in files, letter case and stray spaces in a column's name do not matter."""
    spellings = {name_key(column): column for column in columns}
    respelt = {}
    for name, value in values.items():
        column = spellings.get(name_key(str(name)))
        if column is None:
            hint = suggestion(str(name), columns, "columns")
            raise InputError(f"the policy has no column {quote(name)}. {hint}")
        if column in respelt:
            raise InputError(f"column {quote(column)} is given twice")
        respelt[column] = value
    return respelt


def patch_position(layout: ImageLayout, index: int) -> dict[str, int]:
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
        pixels = np.asarray(raw, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise problem from error
    fits = pixels.size == size and pixels.shape in (shape, shape[:2], (size,))
    if not (fits and np.isin(pixels, np.arange(256)).all()):
        raise problem
    return pixels.ravel().astype(np.float32)
