"""Distinct values, however they are spelt."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from afa.reading.tables.spelling import (
    OPPOSITES,
    find_categories,
    meaning_key,
    name_key,
    tidy,
    tidy_value,
    value_key,
)

_ALLELE_PAIRS = re.compile(r"(?:([a-z])/?\1)+")
_DIAGNOSIS = re.compile(r"[A-Z]?\d{3}[.,]\d*[1-9]")


@dataclass(frozen=True)
class Categories:
    spellings: dict[str, Counter[str]]  # by key, in the order of their names

    @staticmethod
    def of(cells: pl.Series) -> "Categories":
        counted = cells.drop_nulls().cast(pl.String).rename("value").value_counts()
        values = counted["value"].to_list()
        written: Callable[[str], str] = tidy_value
        key = meaning_key(values)
        if _case_matters(values):
            key = tidy_value
        elif any(map(_DIAGNOSIS.fullmatch, values)):  # 250.0 is not 250.00
            written, key = tidy, name_key
        spellings: dict[str, Counter[str]] = {}
        for value, count in counted.iter_rows():
            spellings.setdefault(key(value), Counter())[written(value)] += count
        order = sorted(spellings, key=lambda k: (value_key(_commonest(spellings[k])), k))
        return Categories({k: spellings[k] for k in order})

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(_commonest, self.spellings.values()))

    @property
    def merged(self) -> list[str]:
        """The spellings of the first category that has several."""
        return next((sorted(seen) for seen in self.spellings.values() if len(seen) > 1), [])


def indices(cells: pl.Series, names: tuple[str, ...]) -> np.ndarray:
    """[rows] float64: each cell's place in `names`, or NaN."""
    text = cells.cast(pl.String)
    found = find_categories(text.drop_nulls().unique(), names)
    if not found:
        return np.full(len(cells), np.nan)
    return text.replace_strict(found, default=None, return_dtype=pl.Float64).to_numpy()


def _commonest(spellings: Counter[str]) -> str:
    return max(sorted(spellings), key=spellings.__getitem__)


def _case_matters(values: Collection[str]) -> bool:
    """As in genotypes: Aa beside AA, or cDE beside CDe. Male, male and MALE are one word."""
    spellings: dict[str, set[str]] = {}
    for value in values:
        spellings.setdefault(value_key(value), set()).add(tidy_value(value))
    for key, seen in spellings.items():
        if len(seen) < 2 or not key.replace("/", "").isalpha() or any(key in w for w in OPPOSITES):
            continue
        mixed = {text for text in seen if not (text.islower() or text.isupper())}
        if mixed and _ALLELE_PAIRS.fullmatch(key) and key != "ii":
            return True
        if sum(not text.istitle() for text in mixed) > 1 or (len(spellings) == 1 and len(key) < 3):
            return True
    return False
