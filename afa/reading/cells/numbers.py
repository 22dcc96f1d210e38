"""Numbers as people write them: decimal commas, thousands separators and currency signs."""

import numpy as np
import polars as pl

from afa.core.layouts import Notation
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY
from afa.reading.cells.missing import blank
from afa.reading.cells.raw_table import RawTable, settle
from afa.reading.cells.spelling import listing

_CURRENCY = r"(?:(?:US|CA|AU|NZ|[CAR])?\p{Sc}|USD|EUR|GBP|CAD|AUD|CHF|SEK|NOK|DKK|PLN|INR|JPY|kr)"
_EITHER_MARK = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 and 1.234
_DOLLARS_OR_POUNDS = r"^[$£][0-9]+,[0-9]{3}$"
_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}\s'’][0-9]{{2}})*[{thousands}\s'’][0-9]{{3}})+"
    fraction = rf"[{decimal}][0-9]"
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:{fraction}*)?|{fraction}+)(?:[eE][+-]?[0-9]+)?$"


_WITH_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cells: pl.Series) -> pl.Series:
    """Null where the cell is."""
    if cells.dtype.is_numeric() or plain_numbers(cells) is not None:
        return cells.is_not_null().set(cells.is_null(), None)
    text = _bare(cells)
    return text.str.contains(_WITH_MARK["."]) | text.str.contains(_WITH_MARK[","])


def read_numbers(
    table: RawTable,
    column: str,
    cells: pl.Series,
    fix: str = "",
    notation: Notation | None = None,
    money: bool = False,
) -> np.ndarray:
    """[rows] float64, with NaN for a missing cell."""
    numbers = cells
    if not cells.dtype.is_numeric():
        numbers = _parse(table, column, table.as_typed(column, cells), fix, notation, money)
        if (true_numbers := table.numbers_among_text(column)) is not None:
            numbers = numbers.fill_null(blank(true_numbers, cells.is_null()))
    values = numbers.cast(pl.Float64).to_numpy()
    table.refuse_first(column, np.abs(values) > np.finfo(np.float32).max, "is too large a number.")
    return values


def number_notation(table: RawTable, column: str, cells: pl.Series) -> Notation:
    """The marks that `cells` use, if they agree."""
    if cells.dtype != pl.String:
        return Notation()
    text = table.as_typed(column, cells)
    text = _bare(text)
    used = {mark for mark in ".," if text.str.contains(mark, literal=True).any()}
    if not used:
        return Notation()
    marks = _decimal_marks(text.head(1000)) or _decimal_marks(text)
    if not marks and (doubtful := text.str.contains(_EITHER_MARK)).any():
        marks = {_decimal_mark(table, column, text, doubtful, None, money=False)}
    if len(marks) != 1:
        return Notation()
    return Notation(next(iter(used & marks), None), next(iter(used - marks), None))


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """The quick way, for a column of nothing but numbers such as -1.5e3."""
    numbers = text.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def with_ascii_digits(text: pl.Series) -> pl.Series:
    """From full-width letters, digits and signs. Unicode's own NFKC would also make 102 of 10²."""
    if not text.str.contains("[\uff01-\uff5e]").any():
        return text
    return text.str.replace_many(_FULL_WIDTH)


def _parse(
    table: RawTable, column: str, cells: pl.Series, fix: str, notation: Notation | None, money: bool
) -> pl.Series:
    plain = plain_numbers(cells)
    text = cells if plain is not None else _bare(cells)
    doubtful = text.str.contains(_EITHER_MARK)
    if doubtful.any():
        mark = _decimal_mark(table, column, text, doubtful, notation, money)
    else:  # either order gives the same numbers; this one is likely to need one pass
        mark = "," if plain is None and table.separator == ";" else "."
    if plain is not None and mark == ".":
        return plain
    numbers = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for decimal in sorted(_WITH_MARK, key=lambda candidate: candidate != mark):
        digits = text.str.replace_all(rf"[^0-9eE+\-{decimal}]", "").str.replace(",", ".")
        fits = text.str.contains(_WITH_MARK[decimal]).fill_null(False)
        numbers = numbers.fill_null(digits.cast(pl.Float64, strict=False).set(~fits, None))
        if numbers.null_count() == cells.null_count():
            return numbers
    wrong = numbers.is_null() & cells.is_not_null()
    others = table.text(column).filter(wrong).unique(maintain_order=True)[1:]
    likewise = f" The column also has {listing(others, 8)}." if len(others) else ""
    table.refuse_first(column, wrong, f"is not a number.{likewise}{fix}")
    return numbers


def _bare(text: pl.Series) -> pl.Series:
    if not text.str.contains(r"[^0-9.,+\-]").any():
        return text
    text = with_ascii_digits(text).str.replace("[−–]", "-").str.replace(rf"\s*{_CURRENCY}$", "")
    return text.str.replace(rf"^([+-]?){_CURRENCY}\s*", "${1}")


def _decimal_mark(
    table: RawTable,
    column: str,
    text: pl.Series,
    doubtful: pl.Series,
    notation: Notation | None,
    money: bool,
) -> str:
    """By the column, else as it was in training, else by the table, else by the kind of file."""
    if len(own := _decimal_marks(text)) == 1:
        return next(iter(own))
    in_doubt = set(text.filter(doubtful).str.extract(r"([.,])").unique())
    if notation and not own:
        if notation.decimal_mark and in_doubt <= {notation.decimal_mark, notation.thousands_mark}:
            return notation.decimal_mark
        if in_doubt == {notation.thousands_mark}:
            return "," if notation.thousands_mark == "." else "."
    marks = settle(table, text, _decimal_marks)
    if len(marks) == 1:
        return next(iter(marks))
    written = table.text(column).filter(doubtful)
    if not marks and written.str.contains(_DOLLARS_OR_POUNDS).all():
        return "."
    if money and not marks and len(in_doubt) == 1:
        # Money seldom has three decimals, so a mark that is not the file's own parts thousands.
        european = table.separator == ";" or written.str.contains("€|EUR").all()
        if in_doubt == {"." if european else ","}:
            return "," if european else "."
    if not money and table.separator != ";" and not text.str.contains(",", literal=True).any():
        return "."
    table.refuse_first(
        column,
        doubtful,
        "could have a decimal mark or a thousands separator. Write it like 1234 or like 1.2340.",
    )
    return "."


def _decimal_marks(text: pl.Series) -> set[str]:
    text = _bare(text)
    point, comma = (text.str.contains(_WITH_MARK[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def read_amounts(table: RawTable, column: str) -> np.ndarray:
    """[rows] float64, with NaN for a missing amount."""
    cells = table.cells(column)
    if cells.dtype == pl.String:
        cells = cells.str.replace(r"([0-9][.,])[-–—]{1,2}", "${1}00")  # 12,- is 12,00
    amounts = read_numbers(table, column, cells, money=True)
    table.refuse_first(column, amounts < 0, "is negative. Amounts are 0 or more.")
    table.refuse_first(column, amounts > MAX_MONEY, f"is above the limit of {MAX_MONEY:,.0f}.")
    tiny = (amounts > 0) & (amounts < 1 / UNITS_PER_MONEY)
    table.refuse_first(column, tiny, "is below a millionth. Use 0, or a smaller unit of money.")
    return amounts
