"""A batch's cases, from JSON to stored values, by the rules for a file of cases."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.tables.encoding import read_cases
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import Names, quote, suggestion
from afa.running.forms import form_of


def read_json_cases(schema: Schema, cases: Sequence[Any]) -> tuple[np.ndarray, list[str]]:
    """[cases, width] float32, and notes on how they were read."""
    if schema.image:
        return form_of(schema).read(_images(cases), ())[0], []
    return read_cases(schema, _table(_by_column(schema, cases), len(cases)))


def _images(cases: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(cases, dtype=np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("'cases' must be images of one size, as nested lists of pixels") from error


def _by_column(schema: Schema, cases: Sequence[Any]) -> dict[str, list[Any]]:
    """A misspelt key is refused: it would otherwise pass for a result that cannot be had."""
    names = [column.name for column in schema.columns]
    find, columns = cache(Names(names).find), dict[str, list[Any]]()
    for row, case in enumerate(cases):
        if not isinstance(case, dict):
            raise InputError(f"'cases', row {row}: give an object of values by column")
        for key, value in case.items():
            if (name := find(key)) is None:
                hint = suggestion(key, names, "columns")
                raise InputError(f"'cases', row {row}: the policy has no {quote(key)}. {hint}")
            if name not in columns:
                columns[name] = [None] * len(cases)
            if isinstance(value, list | dict) or columns[name][row] is not None:
                raise InputError(f"'cases', column {quote(name)}, row {row}: give one value")
            columns[name][row] = value
    return columns


def _table(columns: dict[str, list[Any]], count: int) -> RawTable:
    """As in a workbook, a number among text stays a number, whatever decimal mark the text has."""
    stored, numbers = {}, {}
    for name, cells in columns.items():
        stored[name] = pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)
        typed = [c if type(c) in (int, float) and abs(c) < 1e38 else None for c in cells]
        numbers[name] = pl.Series(typed, dtype=pl.Float64, strict=False)
    return RawTable("'cases'", stored, np.arange(count), typed=True, true_numbers=numbers)
