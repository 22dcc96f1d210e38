"""Where a feature's values lie in a case: a table's columns, or an image's patches."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from afa.core.prices import Feature

if TYPE_CHECKING:
    from afa.core.schema import Schema

ColumnKind = Literal["numeric", "categorical", "yes_no", "date"]
NumberForm = Literal["plain", "hours", "first_of_pair", "second_of_pair"]
DateOrder = Literal["day first", "month first"]

# The cells of "bp", such as 120/80, make two columns: "bp" and "bp (second number)".
SECOND_OF_PAIR = " (second number)"
# The last category, where those that would single a patient out were pooled.
RARE = "(a rare category)"

# The values of pixels.
EIGHT_BITS, DEEP_WHITE = (0, 255), 2**16 - 1


@dataclass(frozen=True)
class Notation:
    """How the training table wrote a column. It settles cells that new cases leave in doubt."""

    decimal_mark: str | None = None  # each mark only if the column used it
    thousands_mark: str | None = None
    date_order: DateOrder | None = None
    first_year: int | None = None  # a two-digit year lies in the 100 years from this one
    nd_is_missing: bool = True  # up to format 3; "n.d." may also mean that none was detected


@dataclass(frozen=True)
class Column:
    """A table column. Its cells are stored as float32, with NaN for a missing one.

    A category is its index in `categories`, yes/no is 1/0, and a date is days since 1970.
    """

    name: str
    kind: ColumnKind = "numeric"
    categories: tuple[str, ...] = ()
    form: NumberForm = "plain"
    missing: tuple[str, ...] = ()  # codes for a missing value, declared or found in training
    # None in format 1, whose policies go on refusing `<5`, `inf`, `NASK` and two-digit years.
    # It is not compared, as it does not change what a stored value means.
    notation: Notation | None = field(default=None, compare=False)
    unit: str | None = field(default=None, compare=False)  # the cells', or else the price list's
    # From the price list. A value outside `low` and `high` is impossible.
    low: float | None = field(default=None, compare=False)
    high: float | None = field(default=None, compare=False)
    # A value beyond these raises an alert.
    critical_low: float | None = field(default=None, compare=False)
    critical_high: float | None = field(default=None, compare=False)
    codes: tuple[str, ...] = field(default=(), compare=False)  # in a record system, such as LOINC's

    @property
    def heading(self) -> str:
        """The column of the user's table that this one is read from."""
        second = self.form == "second_of_pair"
        return self.name.removesuffix(SECOND_OF_PAIR) if second else self.name


@dataclass(frozen=True)
class TableLayout:
    """A row has one view: itself."""

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    modality: ClassVar[str] = "tables"
    most_cases_per_batch: ClassVar[int] = 2048
    views: ClassVar[int] = 1

    @property
    def size(self) -> int:
        return len(self.columns)

    @cached_property
    def slots(self) -> np.ndarray:
        position = {column.name: index for index, column in enumerate(self.columns)}
        widest = max(len(feature.columns) for feature in self.features)
        rows = [[position[name] for name in feature.columns] for feature in self.features]
        return np.array([row + row[:1] * (widest - len(row)) for row in rows])

    def available(self, values: np.ndarray) -> np.ndarray:
        """[cases, size] → [cases, features]. A panel can be had if any of its columns can."""
        return ~np.isnan(values)[:, self.slots].all(axis=2)

    def value_sources(self) -> np.ndarray:  # [views, size]
        return np.arange(self.size)[None]

    def feature_sources(self) -> np.ndarray:  # [views, features]
        return np.arange(len(self.features))[None]


@dataclass(frozen=True)
class ImageLayout:
    """Pixels are stored as uint8, patch by patch: (row, column, y, x, channel).

    A view is a label-preserving symmetry: 1 is the image alone, 2 adds its mirror image, and 8
    adds the quarter turns of both. View 0 is always the image itself.

    `value_range` holds the 16-bit values that are read as black and as white. A policy that was
    saved without one reads their high bytes.
    """

    height: int
    width: int
    channels: int
    patch: int
    views: int = 1
    value_range: tuple[int, int] | None = None
    modality: ClassVar[str] = "images"
    most_cases_per_batch: ClassVar[int] = 512

    @property
    def grid(self) -> tuple[int, int]:
        return self.height // self.patch, self.width // self.patch

    @property
    def patches(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def patch_size(self) -> int:
        return self.patch * self.patch * self.channels

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels

    @property
    def slots(self) -> np.ndarray:  # [patches, patch size]
        return np.arange(self.size).reshape(self.patches, -1)

    def available(self, values: np.ndarray) -> np.ndarray:  # [cases, patches]
        return np.ones((len(values), self.patches), dtype=bool)

    @property
    def is_deep(self) -> bool:
        """Whether it was learned from images of more than 8 bits."""
        return self.value_range not in (None, EIGHT_BITS)

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """uint16 pixels as uint8, each by itself; others as they are."""
        if pixels.dtype.name != "uint16":
            return pixels
        black, white = self.value_range or (0, DEEP_WHITE)
        levels = (pixels.astype(np.int32) - black) * 256 // (white + 1 - black)
        return levels.clip(0, 255).astype(np.uint8)

    def flatten(self, images: np.ndarray) -> np.ndarray:
        """[images, height, width, channels] → [images, size]."""
        rows, columns = self.grid
        cut = images.reshape(-1, rows, self.patch, columns, self.patch, self.channels)
        return cut.swapaxes(2, 3).reshape(-1, self.size)

    def unflatten(self, values: np.ndarray) -> np.ndarray:
        """[images, size] → [images, height, width, channels]."""
        cut = values.reshape(-1, *self.grid, self.patch, self.patch, self.channels)
        return cut.swapaxes(2, 3).reshape(-1, self.height, self.width, self.channels)

    def value_sources(self) -> np.ndarray:
        """[views, size]: a view of a case is `values[value_sources[view]]`."""
        positions = self.unflatten(np.arange(self.size))[0]
        return self.flatten(self._views_of(positions))

    def shift_sources(self, pixels: int) -> np.ndarray:
        """[shifts, size]: as `value_sources`, for no shift and for small ones; edges repeat."""
        positions = self.unflatten(np.arange(self.size))[0]
        padded = np.pad(positions, ((pixels,), (pixels,), (0,)), mode="edge")
        starts = product(dict.fromkeys(pixels * half // 2 for half in (2, 0, 1, 3, 4)), repeat=2)
        shifted = [padded[y : y + self.height, x : x + self.width] for y, x in starts]
        return self.flatten(np.stack(shifted))

    def feature_sources(self) -> np.ndarray:
        """[views, patches]: a view's importances are `importance[feature_sources[view]]`."""
        positions = np.arange(self.patches).reshape(self.grid)
        return self._views_of(positions).reshape(self.views, -1)

    def _views_of(self, picture: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.rot90(picture[:, ::-1] if v % 2 else picture, v // 2) for v in range(self.views)]
        )


def layout_of(schema: "Schema") -> ImageLayout:
    if schema.image is None:
        raise ValueError("the schema describes a table, not images")
    return schema.image
