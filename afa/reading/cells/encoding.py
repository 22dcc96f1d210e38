"""From raw cells to stored values, by the same rules for training rows and for new cases."""

import datetime
import logging
import math
from collections.abc import Iterator, Sized

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.core.schema import Schema
from afa.reading.cells.dates import has_short_year, is_clock, read_dates, read_hours
from afa.reading.cells.kinds import indices
from afa.reading.cells.measurements import (
    has_words,
    is_infinite,
    is_limit,
    measured_cells,
    read_measurements,
    read_pair,
)
from afa.reading.cells.missing import (
    DASHES,
    numeric_codes,
    without,
    without_codes,
    without_markers,
)
from afa.reading.cells.numbers import is_number, read_numbers
from afa.reading.cells.possible_values import refuse_impossible
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import close_match, listing, quote, suggestion
from afa.reading.files.sources import TableSource, read_table

logger = logging.getLogger(__name__)


def encode_cases(schema: Schema, source: TableSource) -> np.ndarray:
    """`read_cases`, with its notes logged."""
    values, notes = read_cases(schema, source)
    for note in notes:
        logger.warning(note)
    return values


def read_cases(schema: Schema, source: TableSource) -> tuple[np.ndarray, list[str]]:
    """[cases, width] float32, and notes. Columns are found by name, and others are passed over.

    As in evaluation, a category that training never saw counts as unavailable; a warning says so.
    """
    headings = list(dict.fromkeys(column.heading for column in schema.columns))
    table = read_table(source, expected=headings)
    if absent := _absent(table, headings):
        raise InputError(
            f"{table.name} lacks the column{'s' * (len(absent) > 1)} {listing(absent)}. "
            f"{suggestion(absent[0], table.columns, 'columns it has')} "
            "For a test that no case can have, add an empty column."
        )
    notes = list(table.notes)
    values = np.empty((len(table), schema.width), dtype=np.float32)
    for position, column in enumerate(schema.columns):
        name = table.require(column.name, "the policy uses it")
        coded = table.with_missing(name, column.missing)
        values[:, position] = encoded = encode_column(coded, name, column)
        refuse_impossible(coded, name, column, encoded, " Correct it, or empty the cell.")
        notes += assumptions(coded, name, column, encoded)
        notes += filter(None, [_unseen_warning(coded, name, column)])
    return values, notes


def _absent(table: RawTable, headings: list[str]) -> list[str]:
    """A loosely spelt heading stands for one column, and not also for its look-alike."""
    found = {heading: table.find(heading) for heading in headings}
    owners = {name: heading for heading, name in found.items()}
    owners |= {name: heading for heading, name in found.items() if name == heading}
    return [heading for heading, name in found.items() if name is None or owners[name] != heading]


def encode_value(column: Column, raw: object) -> float:
    """NaN if `raw` is missing. Whoever enters one value can correct it, so a typo is refused."""
    value = _read_value(column, raw)
    refuse_impossible(RawTable("", {}, np.zeros(1)), column.name, column, np.array([value]))
    return value


def _read_value(column: Column, raw: object) -> float:
    if isinstance(raw, np.generic):
        raw = _from_numpy(raw)
    if raw is None or (isinstance(raw, float) and math.isnan(raw)):
        return math.nan
    if column.kind == "numeric" and isinstance(raw, int | float) and abs(raw) < 1e38:
        coded = np.float32(raw) in map(np.float32, numeric_codes(column.missing))
        return math.nan if coded else float(np.float32(raw))
    if isinstance(raw, Sized) and not isinstance(raw, str):
        raise InputError(f"Column {quote(column.name)}: give one value, not {quote(raw)}.")
    text = str(raw).encode(errors="replace").decode()
    table = RawTable("", {column.name: pl.Series([text])}, np.zeros(1))
    table = table.with_missing(column.name, column.missing)
    value = float(np.float32(encode_column(table, column.name, column)[0]))
    if unseen_cells(table, column.name, column).any():
        pooled = RARE in column.categories
        if not pooled or close_match(text, column.categories):
            hint = suggestion(text, column.categories, "categories")
            hint += f" If it is another category, enter {quote(RARE)}." * pooled
            raise table.error(column.name, f"{quote(text)} did not occur in training. {hint}")
    return value


def _from_numpy(raw: np.generic) -> object:
    if isinstance(raw, np.timedelta64):
        return None if np.isnat(raw) else datetime.timedelta(seconds=raw / np.timedelta64(1, "s"))
    return raw if isinstance(raw, np.datetime64) else raw.item()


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
    table = table.with_missing(name, column.missing)
    if column.kind == "categorical":
        cells = _category_cells(table, name, column)
        values = indices(cells, column.categories)
        if RARE not in column.categories:
            return values
        unknown = np.isnan(values) & cells.is_not_null().to_numpy()
        return np.where(unknown, column.categories.index(RARE), values)
    cells = measured_cells(table, name, format_1=column.notation is None)
    if column.notation is None and table.workbook:
        cells = _as_format_1_read_workbooks(column, cells)
    if column.kind == "date":
        return read_dates(table, name, cells, column.notation)
    if column.kind == "numeric":
        values = _numbers(table, name, column, cells, fix)
        # "9,999" is the code 9999 too, which shows only once it is read.
        return np.where(np.isin(values, numeric_codes(column.missing)), np.nan, values)
    values = indices(cells, ("no", "yes"))
    wrong = np.isnan(values) & cells.is_not_null().to_numpy()
    table.refuse_first(name, wrong, f"is neither yes nor no.{fix}")
    return values


def _category_cells(table: RawTable, name: str, column: Column) -> pl.Series:
    """The categories decide whether "-" or "NA" is one, whatever else this table has."""
    if table.verbatim(name).dtype.is_numeric():
        return table.cells(name)
    text = table.text(name) if column.notation else without(table.text(name), DASHES[1:])
    return without_codes(without_markers(text, column.categories), column.missing)


def _numbers(table: RawTable, name: str, column: Column, cells: pl.Series, fix: str) -> np.ndarray:
    if table.verbatim(name).dtype == pl.Boolean:
        cells = table.verbatim(name).cast(pl.Int8)
    if column.form == "hours":
        return read_hours(table, name, cells, fix)
    if column.form != "plain":
        return read_pair(table, name, column, cells, fix)
    if column.notation is None:
        return read_numbers(table, name, cells, fix)
    return read_measurements(table, name, cells, column, fix)


def _as_format_1_read_workbooks(column: Column, cells: pl.Series) -> pl.Series:
    """There "None" among typed cells was empty, and every time of day was one date."""
    if column.kind == "date" and cells.dtype == pl.String:
        cells = cells.set(is_clock(cells).fill_null(False), "1899-12-31")
    return without(cells, {"none"})


def unseen_cells(table: RawTable, name: str, column: Column) -> np.ndarray:
    """[rows] bool: the cells that hold none of the column's categories."""
    if column.kind != "categorical":
        return np.zeros(len(table), dtype=bool)
    cells = _category_cells(table.with_missing(name, column.missing), name, column)
    return np.isnan(indices(cells, column.categories)) & cells.is_not_null().to_numpy()


def _unseen_warning(table: RawTable, name: str, column: Column) -> str | None:
    if not (unseen := unseen_cells(table, name, column)).any():
        return None
    return (
        f"Warning: {table.place(name, int(unseen.argmax()))}: a category that training did not see "
        f"counts as {'a rare one' if RARE in column.categories else 'unavailable'} "
        f"({unseen.sum():,} such in this column). The categories are {listing(column.categories)}."
    )


_FORMS = {
    "plain": "",
    "hours": " (times, in hours)",
    "first_of_pair": " (the first of two numbers, which are bought as one)",
    "second_of_pair": "",
}


def summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    order = column.notation and column.notation.date_order
    missing = np.isnan(values).sum()
    details = [f", {order}" if order else "", f", {missing:,} missing" if missing else ""]
    unit = f", in {column.unit}" if column.unit else ""
    kind = f"{column.kind}{_FORMS[column.form]}{categories}{unit}"
    return f"Column {quote(column.name)}: {kind}{''.join(details)}"


def assumptions(table: RawTable, name: str, column: Column, values: np.ndarray) -> Iterator[str]:
    """For training rows and new cases alike."""
    if column.kind == "categorical" or column.notation is None or column.form == "second_of_pair":
        return
    written, cells = table.cells(name), measured_cells(table, name)
    if count := written.count() - cells.count() + is_infinite(cells).sum():
        yield f"In {quote(name)}, words for no result and infinite values are missing: {count:,}."
    if not has_words(cells):
        return
    if column.kind == "numeric" and (count := is_limit(cells).sum()):
        yield (
            f"In {quote(name)}, results beyond a detection limit ({count:,}) are read as half a "
            "lower limit, or as an upper one."
        )
    if column.kind == "date" and (short := has_short_year(cells).fill_null(False)).any():
        days = values[short.to_numpy()]
        first, last = (str(np.datetime64(int(day), "D"))[:3] for day in (days.min(), days.max()))
        yield f"In {quote(name)}, two-digit years are read as from the {first}0s to the {last}0s."


def doubts_on_kind(table: RawTable, column: Column) -> Iterator[str]:
    """For a column whose kind was guessed from cells that allow another reading."""
    if column.kind != "categorical" or column.name in table.categorical:
        return
    cells = table.cells(column.name).cast(pl.String)
    if is_number(cells).sum() > cells.count() / 2 and not (cells == "-").any():
        yield (
            f"{quote(column.name)} holds codes, or words among numbers, and is read as categories. "
            "If it is a measurement, make it numeric under `columns`, or name the words with "
            "--missing."
        )
