"""Two numbers in one cell, as in a blood pressure of 120/80."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from afa.core.columns import Column
from afa.core.prices import Feature
from afa.reading.tables.numbers import read_numbers
from afa.reading.tables.raw_table import RawTable

_NUMBER = r"[0-9]{1,3}(?:[.,][0-9]{1,2})?"
# The second may be left out: a pressure taken by palpation is written 90/P.
_PAIR = rf"(?i)^({_NUMBER})\s*[/\\]\s*(?:({_NUMBER})|[-?]|p|palp)?\s*(?:mm ?hg)?$"


def is_pair(text: pl.Series) -> pl.Series:
    return text.str.contains(_PAIR)


def are_measurements(pairs: pl.Series) -> bool:
    """Not genotypes (0/1), months (03/19), or marks out of a fixed number (20/40, 14/15)."""
    first, second = (pairs.str.extract(_PAIR, group).drop_nulls() for group in (1, 2))
    padded = pairs.str.contains(r"(?:^|/)0[0-9]").any()
    large = first.str.contains(r"^[0-9]{2}").sum() > len(first) / 2
    return large and not padded and first.n_unique() > 1 and second.n_unique() > 1


def read_pair(table: RawTable, name: str, column: Column, cells: pl.Series, fix: str) -> np.ndarray:
    """[rows] float64: `column`'s number of each pair. A lone number is the first of its pair."""
    text = cells.cast(pl.String)
    lone = text.str.contains(f"^{_NUMBER}$")
    table.refuse_first(name, ~(is_pair(text) | lone), f"is not two numbers such as 120/80.{fix}")
    second = column.form == "second_of_pair"
    numbers = text.str.extract(_PAIR, 1 + second)
    if not second or table.find(column.heading) != name:  # or else it has a cell of its own
        numbers = numbers.fill_null(text.set(~lone.fill_null(False), None))
    return read_numbers(table, name, numbers, fix)


def with_both_numbers(
    features: Sequence[Feature], columns: Sequence[Column]
) -> tuple[Feature, ...]:
    """From features of headings to features of columns: a pair is bought as one."""
    names: dict[str, list[str]] = {}
    for column in columns:
        names.setdefault(column.heading, []).append(column.name)
    return tuple(
        replace(feature, columns=tuple(n for heading in feature.columns for n in names[heading]))
        for feature in features
    )


def with_second_numbers(columns: Sequence[Column], values: Mapping[str, Any]) -> dict[str, Any]:
    """For a live case: "120/80" given for the first column of a pair also fills the second."""
    filled = dict(values)
    for column in columns:
        if column.form == "second_of_pair" and column.heading in values:
            first, second = values[column.heading], values.get(column.name)
            if second is None or (isinstance(second, str) and not second.strip()):
                whole = isinstance(first, str) and any(slash in first for slash in "/\\\uff0f")
                filled[column.name] = first if whole else None
    return filled
