"""Distinct values, whatever their letter case and spacing."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from afa.reading.tables.spelling import tidy_value, value_key


@dataclass(frozen=True)
class Categories:
    spellings: dict[str, Counter[str]]  # by key, in the keys' order

    @staticmethod
    def of(cells: pl.Series) -> "Categories":
        spellings: dict[str, Counter[str]] = {}
        for value, count in cells.drop_nulls().rename("value").value_counts().iter_rows():
            spellings.setdefault(value_key(value), Counter())[tidy_value(value)] += count
        return Categories(dict(sorted(spellings.items())))

    @property
    def names(self) -> tuple[str, ...]:
        """The commonest spelling of each."""
        return tuple(max(sorted(seen), key=seen.__getitem__) for seen in self.spellings.values())

    @property
    def merged(self) -> list[str]:
        """The spellings of the first category that has several."""
        return next((sorted(seen) for seen in self.spellings.values() if len(seen) > 1), [])


def look_up(cells: pl.Series, numbers: dict[str, float]) -> np.ndarray:
    """[rows] float64: the number of each cell's key, or NaN."""
    distinct = cells.drop_nulls().unique()
    found = pl.Series([numbers.get(value_key(value)) for value in distinct], dtype=pl.Float64)
    if distinct.is_empty():
        return np.full(len(cells), np.nan)
    return cells.replace_strict(distinct, found, default=None).to_numpy()


def indices(cells: pl.Series, names: tuple[str, ...]) -> np.ndarray:
    return look_up(cells, {value_key(name): float(index) for index, name in enumerate(names)})
