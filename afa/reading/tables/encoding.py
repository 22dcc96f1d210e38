"""From raw cells to stored values, by the same rules for training rows and for new cases."""

import logging
import math
from collections.abc import Sized

import numpy as np
import polars as pl

from afa.core.columns import Column
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.tables.categories import indices, look_up
from afa.reading.tables.dates import read_dates
from afa.reading.tables.numbers import read_numbers
from afa.reading.tables.raw_table import RawTable, without
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import MISSING_UNLESS_CATEGORY, YES_NO, listing, quote, suggestion

logger = logging.getLogger(__name__)


def encode_cases(schema: Schema, source: TableSource) -> np.ndarray:
    """[cases, width] float32. Columns are found by name, and others are passed over.

    As in evaluation, a category that training never saw counts as unavailable; a warning says so.
    """
    table = read_table(source, expected=[column.name for column in schema.columns])
    if absent := [column.name for column in schema.columns if table.find(column.name) is None]:
        raise InputError(
            f"{table.name} lacks the column{'s' * (len(absent) > 1)} {listing(absent)}. "
            f"{suggestion(absent[0], table.columns, 'columns it has')} "
            "For a test that no case can have, add an empty column."
        )
    for note in table.notes:
        logger.warning(note)
    values = np.empty((len(table), schema.width), dtype=np.float32)
    for position, column in enumerate(schema.columns):
        name = table.require(column.name, "the policy uses it")
        values[:, position] = encode_column(table, name, column)
        if warning := unseen_warning(table, name, column, values[:, position]):
            logger.warning(warning)
    return values


def encode_value(column: Column, raw: object) -> float:
    """NaN if `raw` is missing. Whoever enters one value can correct it, so a typo is refused."""
    if isinstance(raw, np.generic):
        raw = raw if isinstance(raw, np.datetime64) else raw.item()
    if raw is None or (isinstance(raw, float) and math.isnan(raw)):
        return math.nan
    if column.kind == "numeric" and isinstance(raw, int | float) and abs(raw) < 1e38:
        return float(np.float32(raw))
    if isinstance(raw, Sized) and not isinstance(raw, str):
        raise InputError(f"Column {quote(column.name)}: give one value, not {quote(raw)}.")
    text = str(raw).encode(errors="replace").decode()
    table = RawTable("", {column.name: pl.Series([text])}, np.zeros(1))
    value = float(np.float32(encode_column(table, column.name, column)[0]))
    if column.kind == "categorical" and math.isnan(value) and table.cells(column.name)[0]:
        hint = suggestion(text, column.categories, "categories")
        raise table.error(column.name, f"{quote(text)} did not occur in training. {hint}")
    return value


def decode_value(column: Column, stored: float) -> str:
    if math.isnan(stored):
        return "missing"
    match column.kind:
        case "categorical":
            return column.categories[int(stored)]
        case "yes_no":
            return "yes" if stored else "no"
        case "date":
            return str(np.datetime64(int(stored), "D"))
    return np.format_float_positional(np.float32(stored), trim="-")


def encode_column(table: RawTable, name: str, column: Column, fix: str = "") -> np.ndarray:
    """[rows] float64, with NaN for a missing cell or an unseen category."""
    if column.kind == "categorical":
        # The categories decide whether "-" is one, even if this table has no "+".
        cells = table.text(name) if "-" in column.categories else table.cells(name)
        return indices(cells, column.categories)
    cells = without(table.cells(name), MISSING_UNLESS_CATEGORY)
    if column.kind == "date":
        return read_dates(table, name, cells)
    if column.kind == "numeric":
        if table.verbatim(name).dtype == pl.Boolean:
            cells = table.verbatim(name).cast(pl.Int8)
        return read_numbers(table, name, cells, fix)
    values = look_up(cells, YES_NO)
    wrong = np.isnan(values) & cells.is_not_null().to_numpy()
    table.refuse_first(name, wrong, f"is neither yes nor no.{fix}")
    return values


def unseen_warning(table: RawTable, name: str, column: Column, values: np.ndarray) -> str | None:
    if column.kind != "categorical":
        return None
    cells = table.cells(name)
    unseen = np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())
    if len(unseen) == 0:
        return None
    first = int(unseen[0])
    return (
        f"Warning: {table.place(name, first)}: {quote(cells[first])} did not occur in training, "
        f"so it counts as unavailable ({len(unseen):,} such in this column). "
        + suggestion(str(cells[first]), column.categories, "categories")
    )
