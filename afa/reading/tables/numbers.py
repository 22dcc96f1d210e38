"""Numbers as people write them: decimal commas, thousands separators and currency signs."""

import numpy as np
import polars as pl

from afa.reading.tables.conventions import settle
from afa.reading.tables.raw_table import RawTable

_CURRENCY = r"(?:(?:US|CA|AU|NZ|[CAR])?\p{Sc}|USD|EUR|GBP|CAD|AUD|CHF|SEK|NOK|DKK|PLN|INR|JPY|kr)"
_EITHER_MARK = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 and 1.234
_DOLLARS_OR_POUNDS = r"^[$£][0-9]+,[0-9]{3}$"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}\s'’][0-9]{{2}})*[{thousands}\s'’][0-9]{{3}})+"
    fraction = rf"[{decimal}][0-9]"
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:{fraction}*)?|{fraction}+)(?:[eE][+-]?[0-9]+)?$"


_WITH_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cells: pl.Series) -> pl.Series:
    """Null where the cell is."""
    if cells.dtype.is_numeric() or _plain(cells) is not None:
        return cells.is_not_null().set(cells.is_null(), None)
    text = _bare(cells)
    return text.str.contains(_WITH_MARK["."]) | text.str.contains(_WITH_MARK[","])


def read_numbers(table: RawTable, column: str, cells: pl.Series, fix: str = "") -> np.ndarray:
    """[rows] float64, with NaN for a missing cell."""
    numbers = cells if cells.dtype.is_numeric() else _parse(table, column, cells, fix)
    values = numbers.cast(pl.Float64).to_numpy()
    table.refuse_first(column, np.abs(values) > np.finfo(np.float32).max, "is too large a number.")
    return values


def _parse(table: RawTable, column: str, cells: pl.Series, fix: str) -> pl.Series:
    plain = _plain(cells)
    text = cells if plain is not None else _bare(cells)
    doubtful = text.str.contains(_EITHER_MARK)
    if doubtful.any():
        mark = _decimal_mark(table, column, text, doubtful)
    else:  # either order gives the same numbers; this one is likely to need one pass
        mark = "," if plain is None and table.semicolons else "."
    if plain is not None and mark == ".":
        return plain
    numbers = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for decimal in sorted(_WITH_MARK, key=lambda candidate: candidate != mark):
        digits = text.str.replace_all(rf"[^0-9eE+\-{decimal}]", "").str.replace(",", ".")
        fits = text.str.contains(_WITH_MARK[decimal]).fill_null(False)
        numbers = numbers.fill_null(digits.cast(pl.Float64, strict=False).set(~fits, None))
        if numbers.null_count() == cells.null_count():
            return numbers
    table.refuse_first(column, numbers.is_null() & cells.is_not_null(), f"is not a number.{fix}")
    return numbers


def _plain(text: pl.Series) -> pl.Series | None:
    """The quick way, for a column of nothing but numbers such as -1.5e3."""
    numbers = text.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def _bare(text: pl.Series) -> pl.Series:
    if not text.str.contains(r"[^0-9.,+\-]").any():
        return text
    text = text.str.replace("[−–]", "-").str.replace(rf"\s*{_CURRENCY}$", "")
    return text.str.replace(rf"^([+-]?){_CURRENCY}\s*", "${1}")


def _decimal_mark(table: RawTable, column: str, text: pl.Series, doubtful: pl.Series) -> str:
    marks = settle(table, text, _decimal_marks)
    if len(marks) == 1:
        return next(iter(marks))
    if not table.semicolons and not text.str.contains(",", literal=True).any():
        return "."
    if not marks and table.text(column).filter(doubtful).str.contains(_DOLLARS_OR_POUNDS).all():
        return "."
    table.refuse_first(
        column,
        doubtful,
        "could have a decimal mark or a thousands separator. Write it like 1234 or like 1.2340.",
    )
    return "."


def _decimal_marks(text: pl.Series) -> set[str]:
    text = _bare(text) if _plain(text) is None else text
    point, comma = (text.str.contains(_WITH_MARK[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
