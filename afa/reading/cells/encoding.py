"""From raw cells to stored values, by the same rules for training rows and for new cases."""

import datetime
import math
from collections.abc import Iterator, Sized

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.core.schema import Schema
from afa.reading.cells import format_1
from afa.reading.cells.dates import has_short_year, read_dates
from afa.reading.cells.kinds import indices
from afa.reading.cells.measurements import (
    has_words,
    is_infinite,
    is_limit,
    measured_cells,
    read_numeric,
)
from afa.reading.cells.missing import numeric_codes, without_codes, without_markers
from afa.reading.cells.numbers import is_number
from afa.reading.cells.possible_values import refuse_impossible
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import close_match, listing, quote, suggestion

_FORMS = {
    "hours": " (times, in hours)",
    "first_of_pair": " (the first of two numbers, which are bought as one)",
}


def encode_column(table: RawTable, name: str, column: Column, fix: str = "") -> np.ndarray:
    """[rows] float64, with NaN for a missing cell. An unseen category is `RARE`, or else NaN."""
    table = table.with_missing(name, column.missing)
    cells = _cells(table, name, column)
    if column.kind == "date":
        return read_dates(table, name, cells, column.notation)
    if column.kind == "numeric":
        values = read_numeric(table, name, column, cells, fix)
        # "9,999" is the code 9999 too, which shows only once it is read.
        return np.where(np.isin(values, numeric_codes(column.missing)), np.nan, values)
    values = indices(cells, column.categories if column.kind == "categorical" else ("no", "yes"))
    unknown = np.isnan(values) & cells.is_not_null().to_numpy()
    if column.kind == "yes_no":
        table.refuse_first(name, unknown, f"is neither yes nor no.{fix}")
    if RARE in column.categories:
        return np.where(unknown, column.categories.index(RARE), values)
    return values


def unseen_cells(table: RawTable, name: str, column: Column) -> np.ndarray:
    """[rows] bool: the cells that hold none of the column's categories."""
    if column.kind != "categorical":
        return np.zeros(len(table), dtype=bool)
    cells = _cells(table, name, column)
    return np.isnan(indices(cells, column.categories)) & cells.is_not_null().to_numpy()


def _cells(table: RawTable, name: str, column: Column) -> pl.Series:
    """Null where `column` has no value."""
    table = table.with_missing(name, column.missing)
    if column.notation is None:
        table = format_1.as_it_was_read(table, name, column)
    stored = table.verbatim(name)
    if column.kind == "numeric" and stored.dtype == pl.Boolean:
        return stored.cast(pl.Int8)
    if column.kind != "categorical" or stored.dtype.is_numeric():
        return measured_cells(table, name)
    # The categories decide whether "-" or "NA" is one, whatever else this table has.
    text = without_codes(table.text(name), table.missing.get(name, ()))
    return without_markers(text, column.categories)


def read_cases(schema: Schema, table: RawTable) -> tuple[np.ndarray, list[str]]:
    """[cases, width] float32, and notes. Columns are found by name, and others are passed over.

    As in evaluation, a category that training never saw counts as unavailable; a warning says so.
    """
    headings = list(dict.fromkeys(column.heading for column in schema.columns))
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
        if (unseen := unseen_cells(table, name, column)).any():
            notes.append(
                f"Warning: {table.place(name, int(unseen.argmax()))}: a category that training did "
                f"not see counts as {'a rare one' if RARE in column.categories else 'unavailable'} "
                f"({unseen.sum():,} such in this column). The categories are "
                f"{listing(column.categories)}."
            )
    return values, notes


def _absent(table: RawTable, headings: list[str]) -> list[str]:
    """A loosely spelt heading stands for one column, and not also for its look-alike."""
    found = {heading: table.find(heading) for heading in headings}
    owners = {name: heading for heading, name in found.items()}
    owners |= {name: heading for heading, name in found.items() if name == heading}
    return [heading for heading, name in found.items() if name is None or owners[name] != heading]


def encode_value(column: Column, raw: object) -> float:
    """NaN if `raw` is missing. Whoever enters one value can correct it, so a typo is refused."""
    if isinstance(raw, np.timedelta64):
        raw = None if np.isnat(raw) else datetime.timedelta(seconds=raw / np.timedelta64(1, "s"))
    elif isinstance(raw, np.generic) and not isinstance(raw, np.datetime64):
        raw = raw.item()
    value = _read_value(column, raw)
    refuse_impossible(RawTable("", {}, np.zeros(1)), column.name, column, np.array([value]))
    return value


def _read_value(column: Column, raw: object) -> float:
    if raw is None or (isinstance(raw, float) and math.isnan(raw)):
        return math.nan
    if column.kind == "numeric" and isinstance(raw, int | float) and abs(raw) < 1e38:
        coded = np.float32(raw) in map(np.float32, numeric_codes(column.missing))
        return math.nan if coded else float(np.float32(raw))
    if isinstance(raw, str) and raw in column.categories:  # the rules below take milliseconds
        return float(column.categories.index(raw))
    if isinstance(raw, Sized) and not isinstance(raw, str):
        raise InputError(f"Column {quote(column.name)}: give one value, not {quote(raw)}.")
    text = str(raw).encode(errors="replace").decode()
    if column.kind == "numeric" and column.unit:  # as it is shown, however odd, such as 1/min
        text = text.removesuffix(f" {column.unit}")
    table = RawTable("", {column.name: pl.Series([text])}, np.zeros(1))
    value = float(np.float32(encode_column(table, column.name, column)[0]))
    if unseen_cells(table, column.name, column).any():
        pooled = RARE in column.categories
        if not pooled or close_match(text, column.categories):
            hint = suggestion(text, column.categories, "categories")
            hint += f" If it is another category, enter {quote(RARE)}." * pooled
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


def summary(column: Column, values: np.ndarray) -> str:
    categories = f" ({listing(column.categories, 6)})" if column.categories else ""
    order = column.notation and column.notation.date_order
    missing = np.isnan(values).sum()
    details = [f", {order}" if order else "", f", {missing:,} missing" if missing else ""]
    unit = f", in {column.unit}" if column.unit else ""
    kind = f"{column.kind}{_FORMS.get(column.form, '')}{categories}{unit}"
    return f"Column {quote(column.name)}: {kind}{''.join(details)}"


def assumptions(table: RawTable, name: str, column: Column, values: np.ndarray) -> Iterator[str]:
    """For training rows and new cases alike."""
    if column.kind == "categorical" or column.form == "second_of_pair":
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
