"""Dates as people write them. A time of day is dropped."""

import numpy as np
import polars as pl

from afa.reading.tables.conventions import settle
from afa.reading.tables.raw_table import RawTable

_TIME = r"(?i),?[T\s:]\s*\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([AP]M)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|\d\d?{_MONTH}\d\d(?:\d\d)?"  # as SAS writes it
    rf"|(?:\d\d?\W{{1,2}}{_MONTH}|{_MONTH}\W{{1,2}}\d\d?)\W{{1,2}}\d\d(?:\d\d)?)$"
)
_CLEAR_FORMATS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
_ORDERS = {"day first": "%d-%m-%Y", "month first": "%m-%d-%Y"}
_FIX = "Write it like 2024-01-31."


def is_date(text: pl.Series) -> pl.Series:
    return _without_time(text).str.contains(_DATE)


def read_dates(table: RawTable, column: str, cells: pl.Series) -> np.ndarray:
    """[rows] of days since 1970, with NaN for a missing cell."""
    text = _without_time(cells.cast(pl.String))
    table.refuse_first(column, ~text.str.contains(_DATE), f"is not a date. {_FIX}")
    table.refuse_first(column, ~text.str.contains(r"\d{4}"), f"does not give its century. {_FIX}")

    day_first, month_first = (_parse(text, form) for form in _ORDERS.values())
    # Nobody puts the month first between dots.
    doubtful = (day_first != month_first) & ~text.str.contains(".", literal=True)
    dates = day_first.fill_null(month_first)
    if doubtful.any():
        orders = settle(table, text, _orders)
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


def _without_time(text: pl.Series) -> pl.Series:
    return text.str.replace(_TIME, "")


def _parse(text: pl.Series, form: str) -> pl.Series:
    text = text.str.replace(r"(\d)(\p{L}+)(\d)", "${1}-${2}-${3}")
    return text.str.replace_all(r"\W+", "-").str.to_date(form, strict=False)


def _orders(text: pl.Series) -> set[str]:
    text = _without_time(text)
    text = text.filter(text.str.contains(r"^\d\d?[-/]\d\d?[-/]\d{4}$"))
    day, month = (_parse(text, form).is_not_null() for form in _ORDERS.values())
    only = (day & ~month, month & ~day)
    return {order for order, cells in zip(_ORDERS, only, strict=True) if cells.any()}
