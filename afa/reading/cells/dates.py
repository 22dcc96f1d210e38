"""Dates, times of day and durations as people write them."""

import datetime
from typing import cast

import numpy as np
import polars as pl

from afa.core.layouts import DateOrder, Notation
from afa.reading.cells.numbers import read_numbers
from afa.reading.cells.raw_table import RawTable, settle

_TIME = r"(?i),?[T\s:]\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([AP]M)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|\d\d?{_MONTH}\d\d(?:\d\d)?"  # as SAS writes it
    rf"|(?:\d\d?\W{{1,2}}{_MONTH}|{_MONTH}\W{{1,2}}\d\d?)\W{{1,2}}\d\d(?:\d\d)?)$"
).replace(r"\d", "[0-9]")  # no other script's digits
_CLEAR_FORMATS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
_ORDERS = {"day first": "%d-%m-%Y", "month first": "%m-%d-%Y"}
_DAY_AND_MONTH = r"^\d\d?[-/]\d\d?[-/]\d\d(?:\d\d)?$"
_YEARS_AHEAD = 5  # a planned date may lie so far in the future
_FIX = "Write it like 2024-01-31."
_CLOCK = (
    r"(?i)^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]+):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?\s*(?:(?<half>[ap])\.?m\.?|h|uhr)?$"
)


def is_date(text: pl.Series) -> pl.Series:
    return _without_time(text).str.contains(_DATE)


def has_short_year(text: pl.Series) -> pl.Series:
    return ~_without_time(text).str.contains(r"\d{4}")


def date_notation(table: RawTable, column: str, cells: pl.Series) -> Notation:
    text = _without_time(cells.cast(pl.String))
    dates = text.filter(text.str.contains(_DATE)).unique()
    short = dates.filter(has_short_year(dates))
    if _may_start_with_year(short):
        problem = f"could start with the day or the year. {_FIX}"
        table.refuse_first(column, text.is_in(short.implode()), problem)
    orders = settle(table, dates, _orders) if dates.str.contains(_DAY_AND_MONTH).any() else set()
    order = cast(DateOrder, next(iter(orders))) if len(orders) == 1 else None
    years = dates.str.extract(r"(\d{4})").drop_nulls().cast(pl.Int64, strict=False).to_list()
    years += _likeliest_years(_last_numbers(short).to_numpy())
    # The years seen lie in the middle, so that new cases may be earlier or later.
    within_a_century = years and max(years) - min(years) < 100
    first_year = (min(years) + max(years)) // 2 - 49 if within_a_century else None
    return Notation(date_order=order, first_year=first_year)


def read_dates(
    table: RawTable, column: str, cells: pl.Series, notation: Notation | None = None
) -> np.ndarray:
    """[rows] of days since 1970, with NaN for a missing cell."""
    notation = notation or Notation()
    text = _without_time(cells.cast(pl.String))
    day_numbers = "is not a date. If it is a spreadsheet's day number, format the column as dates."
    table.refuse_first(column, text.str.contains(r"^\d{5}(?:[.,]\d+)?$"), day_numbers)
    table.refuse_first(column, ~text.str.contains(_DATE), f"is not a date. {_FIX}")
    if notation.first_year is not None:
        text = _with_century(text, notation.first_year)
    table.refuse_first(column, ~text.str.contains(r"\d{4}"), f"does not give its century. {_FIX}")

    day_first, month_first = (_parse(text, form) for form in _ORDERS.values())
    # Nobody puts the month first between dots.
    doubtful = (day_first != month_first) & ~text.str.contains(".", literal=True)
    dates = day_first.fill_null(month_first)
    if doubtful.any():
        orders = settle(table, text, _orders)
        if not orders and notation.date_order:
            orders = {notation.date_order}
        if len(orders) != 1:
            table.refuse_first(column, doubtful, f"could start with the day or the month. {_FIX}")
        if orders == {"month first"}:
            dates = month_first.fill_null(day_first)
    year_first = text.str.contains(r"^\d{4}").fill_null(False)
    for form in _CLEAR_FORMATS:
        if dates.null_count() > text.null_count():
            dates = dates.fill_null(_parse(text.set(year_first != (form[1] == "Y"), None), form))
    table.refuse_first(column, dates.is_null() & text.is_not_null(), f"is not a date. {_FIX}")
    return dates.cast(pl.Int32).cast(pl.Float64).to_numpy()


def _last_numbers(text: pl.Series) -> pl.Series:
    return text.str.slice(-2).cast(pl.Int64, strict=False)


def _with_century(text: pl.Series, first_year: int) -> pl.Series:
    short = ~text.str.contains(r"\d{4}").fill_null(True)
    years = first_year + (_last_numbers(text) - first_year) % 100
    return (text.str.head(-2) + years.cast(pl.String)).zip_with(short, text)


def _likeliest_years(two_digits: np.ndarray) -> list[int]:
    """The shortest run of years that covers them all, as late as it can be without being ahead."""
    seen = np.unique(two_digits)
    if len(seen) == 0:
        return []
    horizon = datetime.date.today().year + _YEARS_AHEAD
    gaps = np.diff(seen, append=seen[0] + 100)
    # Birth years may leave no clear gap; then the latest are taken to be recent.
    last = seen[gaps.argmax()] if gaps.max() > 10 else horizon - _YEARS_AHEAD
    latest = horizon - (horizon - last) % 100
    return (latest - (latest - seen) % 100).tolist()


def _may_start_with_year(short: pl.Series) -> bool:
    """As in 19/04/03 and 20/11/25, where the last number varies as days do and the first not."""
    short = short.filter(short.str.contains(r"^\d\d\W\d\d?\W\d\d$"))
    if short.is_empty() or _parse("20" + short, "%Y-%m-%d").has_nulls():
        return False
    first = short.str.head(2).cast(pl.Int64)
    varies = _last_numbers(short).n_unique() > max(2 * first.n_unique(), 5)
    return bool((first > 31).any() or (varies and (first > 1).any()))  # 01/MM/YY is monthly


def _without_time(text: pl.Series) -> pl.Series:
    return text.str.replace(_TIME, "")


def _parse(text: pl.Series, form: str) -> pl.Series:
    text = text.str.replace(r"(\d)(\p{L}+)(\d)", "${1}-${2}-${3}")
    return text.str.replace_all(r"\W+", "-").str.to_date(form, strict=False)


def _orders(text: pl.Series) -> set[str]:
    text = _without_time(text)
    text = _with_century(text.filter(text.str.contains(_DAY_AND_MONTH)), 2000)
    day, month = (_parse(text, form).is_not_null() for form in _ORDERS.values())
    only = (day & ~month, month & ~day)
    return {order for order, cells in zip(_ORDERS, only, strict=True) if cells.any()}


def is_clock(text: pl.Series) -> pl.Series:
    return text.str.contains(_CLOCK)


def clock_text(seconds: float) -> str:
    """For a workbook's or a data frame's times, so that they are read as typed ones are."""
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return "-" * (seconds < 0) + clock.removesuffix(".000")


def read_hours(table: RawTable, name: str, cells: pl.Series, fix: str) -> np.ndarray:
    """[rows] float64. Plain numbers are hours too, but not among times, where 830 may be 8:30."""
    if cells.dtype != pl.String or not cells.str.contains(":", literal=True).any():
        return read_numbers(table, name, cells, fix)
    table.refuse_first(name, ~is_clock(cells), f"is not a time such as 8:30.{fix}")
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    days, hours, minutes, seconds = (
        pl.col(part).cast(pl.Float64) for part in ("days", "hours", "minutes", "seconds")
    )
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "p"))
    clock = hours + minutes / 60 + seconds.fill_null(0) / 3600
    signed = pl.when(pl.col("sign").is_null()).then(clock).otherwise(-clock)
    return parts.select(24 * days.fill_null(0) + signed).to_series().to_numpy()
