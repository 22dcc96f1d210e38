"""When things happened: dates with their time of day, or offsets from a case's start."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import Notation
from afa.reading.cells.dates import date_notation, is_clock, read_dates, read_hours
from afa.reading.cells.numbers import is_number, read_numbers
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote
from afa.reading.ordering_rules import minutes_in
from afa.reading.records.batches import distinct_cells
from afa.reading.records.headings import Headings, holds_dates

HOUR, DAY = 3600, 86_400
MOST_HOURS = 1e6
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_FORMATS = [
    f"%Y-%m-%d{mark}%H:%M{rest}" for mark in " T" for rest in (":%S", "", ":%S%.f", ":%S%.f%#z")
]
_PARTS = (
    r"(?i)^(?<date>.+?)(?:,?[T\s:]\s*(?<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
    r"(?:\s*[AP]M)?)\s*(?<zone>Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_FIX = " Write times like 2024-01-31 08:30, or as hours and minutes from the start, like 26:30."

Kind = Literal["offsets", "dates", "dates with a time zone"]


@dataclass(frozen=True)
class Times:
    seconds: np.ndarray  # [rows] float64, NaN if unknown: since 1970, or from the start
    whole_day: np.ndarray  # [rows] bool: a date without a time, whose midnight `seconds` is
    kind: Kind | None  # None if all are unknown

    def __getitem__(self, rows: np.ndarray) -> "Times":
        return Times(self.seconds[rows], self.whole_day[rows], self.kind)

    @property
    def latest(self) -> np.ndarray:
        """A result of which only the day is known may have come at its end."""
        return self.seconds + self.whole_day * (DAY - 1)


def read_duration(given: str | float, flag: str) -> float:
    """In hours, from 24h, 1d, 90 min, 1:30 or a plain number of hours."""
    text = str(given).strip()
    hours = minutes_in(text) / 60
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9])", text):
        hours = int(clock[1]) + int(clock[2]) / 60
    elif re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        hours = float(text)
    if math.isnan(hours) or hours > MOST_HOURS:
        raise InputError(f"{flag}: {quote(given)} is no time from the start, such as 24h or 90min.")
    return hours


def notation_of(table: RawTable, names: list[str]) -> Notation:
    """How the cases write their dates, which settles those of the results."""
    dated = [name for name in names if holds_dates(table, name)]
    if not dated or table.verbatim(dated[0]).dtype.is_temporal():
        return Notation()
    return date_notation(table, dated[0], table.cells(dated[0]))


def read_times(
    table: RawTable, role: str, names: list[str], headings: Headings, notation: Notation
) -> Times:
    """The earliest time that the columns `names` give. One may hold the day, and one the hour."""
    read = {name: _read_column(table, name, role, headings, notation) for name in names}
    columns = {name: times for name, times in read.items() if times.kind}
    dates = [times for times in columns.values() if times.kind != "offsets"]
    if len({times.kind for times in dates}) > 1:
        raise table.error(names[0], f"only some of {quote(names)} have a time zone. Give all one.")
    unknown = np.full(len(table), np.nan)
    timed, days = unknown, unknown
    for times in dates or columns.values():
        timed = np.fmin(timed, np.where(times.whole_day, np.nan, times.seconds))
        days = np.fmin(days, np.where(times.whole_day, times.seconds, np.nan))
    for name, times in columns.items():
        if dates and times.kind == "offsets" and is_clock(table.text(name)).any():
            timed = np.where(np.isnan(timed), days + times.seconds, timed)
    # A date that is a day or more before the hour is another event, such as a death.
    by_day = ~np.isnan(days) & ~(timed < days + DAY)
    kind = next((times.kind for times in [*dates, *columns.values()]), None)
    return Times(np.where(by_day, days, timed), by_day, kind)


def _read_column(
    table: RawTable, name: str, role: str, headings: Headings, notation: Notation
) -> Times:
    cells = table.verbatim(name)
    if cells.dtype == pl.String:
        cells = _as_iso(cells)
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        seconds = cells.dt.epoch("ms").cast(pl.Float64).to_numpy() / 1000
        zoned = getattr(cells.dtype, "time_zone", None) is not None
        kind: Kind = "dates with a time zone" if zoned else "dates"
        whole_day = np.full(len(cells), cells.dtype == pl.Date)
        return Times(seconds, whole_day, kind if cells.count() else None)
    distinct, places = distinct_cells(table, name)
    cells = distinct.cells(name)
    if not cells.count():
        return Times(np.full(len(table), np.nan), np.zeros(len(table), dtype=bool), None)
    first = cells.drop_nulls().head(1).cast(pl.String)
    if is_number(first)[0]:
        if (each := headings.seconds_each(table, role, name)) is None:
            raise table.error(
                name,
                "its times are plain numbers, and its heading does not say of what. Give "
                f"--headings '{role}={name} in hours', or in minutes or days. If they are a "
                "spreadsheet's day numbers, format the column as dates.",
            )
        seconds = read_numbers(distinct, name, cells, _FIX) * each
    elif is_clock(first)[0]:
        seconds = read_hours(distinct, name, cells, _FIX) * HOUR
    else:
        return _read_dates(distinct, name, notation)[places]
    return Times(seconds.round(3), np.zeros(len(cells), dtype=bool), "offsets")[places]


def _as_iso(text: pl.Series) -> pl.Series:
    """The quick way, for the times that databases write. Any others stay text."""
    first = text.drop_nulls().head(1)
    if not first.str.contains(_ISO).any():
        return text
    for form in _ISO_FORMATS:
        if first.str.to_datetime(form, strict=False).count():
            times = text.str.to_datetime(form, strict=False, cache=False)
            if times.count() == text.count() and (times.dt.year() >= 1000).all():
                return times
    return text


def _read_dates(table: RawTable, name: str, notation: Notation) -> Times:
    parts = table.cells(name).str.extract_groups(_PARTS).struct.unnest()

    def distinct(part: str) -> tuple[RawTable, np.ndarray]:
        cells = parts[part].str.replace(r"(:[0-9]+),", "${1}.")
        return distinct_cells(RawTable(table.name, {name: cells}, table.rows), name)

    (dates, date_of), (clocks, clock_of) = distinct("date"), distinct("clock")
    days = read_dates(dates, name, dates.verbatim(name), notation)[date_of]
    hours = read_hours(clocks, name, clocks.verbatim(name), _FIX)[clock_of]
    times = Times(days * DAY + (np.nan_to_num(hours) * HOUR).round(3), np.isnan(hours), "dates")
    if not (zones := parts["zone"]).count():
        return times
    table.refuse_first(
        name, zones.is_null() & parts["clock"].is_not_null(), "has no time zone, and others do."
    )
    ahead = zones.str.extract(r"([0-9]{2})").cast(pl.Int64).fill_null(0) * HOUR
    ahead += zones.str.extract(r"[0-9]{2}:?([0-9]{2})").cast(pl.Int64).fill_null(0) * 60
    sign = 1 - 2 * zones.str.starts_with("-").fill_null(False).cast(pl.Int64)
    seconds = times.seconds - (sign * ahead).to_numpy()
    return replace(times, seconds=seconds, kind="dates with a time zone")


def from_start(times: Times, start: Times | None, place: str) -> Times:
    """`start` is of the same rows. `place` names the times, for a message."""
    if times.kind is None or (times.kind == "offsets" and (not start or start.kind != "offsets")):
        return times
    if start is None or start.kind == "offsets":
        raise InputError(
            f"{place} holds dates, so each case needs the date at which it began. Name that "
            "column of the cases with --start when training."
        )
    if start.kind not in (None, times.kind):
        raise InputError(
            f"{place} holds {times.kind}, and the cases' start holds {start.kind}. Give both a "
            "time zone, or neither."
        )
    return Times((times.seconds - start.seconds).round(3), times.whole_day, "offsets")
