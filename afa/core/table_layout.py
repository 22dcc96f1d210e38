"""Where a table's features lie in a case. `ImageLayout` answers the same questions for images."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from afa.core.columns import Column
from afa.core.prices import Feature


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
