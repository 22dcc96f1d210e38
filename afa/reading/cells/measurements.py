"""Measurements as laboratories write them: with units, beyond a limit, or two in a cell."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.reading.cells.dates import read_hours
from afa.reading.cells.missing import NO_RESULT, NOT_MEASURED, blank, without, without_matches
from afa.reading.cells.numbers import is_number, plain_numbers, read_numbers, with_ascii_digits
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import name_key, quote

_BELOW, _ABOVE = r"^(?:<=?|=<|[≤≦])\s*", r"^(?:>=?|=>|[≥≧])\s*"
_INFINITE = r"(?i)^[+−-]?(?:inf|infinity|∞|1\.#inf)$"
_NOT_DETECTED = r"(?i)^n[./]? ?d\.?$"
_WITH_UNIT = (
    r"^(?<number>[<>=≤≥\s]*[+−-]?(?:[0-9][0-9.,]*)?[0-9])"
    r"(?<unit>\s*(?:[%‰℃℉°]|(?:[x×*]\s*|\s)10\S|[/(\[]?\s?\p{L})\S*(?: [^0-9\s]\S*){0,3})$"
)
# Unlike the endings of 2a, 3rd or "1 mild", these leave no doubt that a cell is a quantity.
_PLAINLY_A_UNIT = (
    r"(?i)[%°℃℉]|/[^0-9]|[0-9][.,][0-9]+\s*[a-z]$|[0-9]\s+[ghlmsy]$|[0-9]\s*(?:[kmµμunpcd](?:g|l|m|mol)"
    r"|lbs?|oz|in|ft|mm ?hg|kpa|bpm|i?u|(?:sec|min|hour|hr|day|week|wk|month|mo|year|yr)s?)$"
)
_SAME_UNIT = {
    **{"year": "y", "yr": "y", "month": "mo", "week": "wk", "day": "d", "hour": "h", "hr": "h"},
    **{"minute": "min", "second": "s", "sec": "s", "percent": "%", "mcg": "ug", "deg": ""},
    **{"degree": "", "degc": "c", "degf": "f"},
}
_FOOT = r"(?:['’]|ft\.?)"
_HEIGHT = rf"""^([1-7])\s*{_FOOT}\s*(?:((?:1[01]|0?[0-9])(?:\.[0-9]+)?)\s*(?:["”]|''|in\.?)?)?$"""
_NUMBER = r"[0-9]{1,3}(?:[.,][0-9]{1,2})?"
# The second may be left out: a pressure taken by palpation is written 90/P.
_PAIR = rf"(?i)^({_NUMBER})\s*[/\\]\s*(?:({_NUMBER})|[-?]|p|palp)?\s*(?:mm ?hg)?$"


def measured_cells(table: RawTable, name: str) -> pl.Series:
    """`table.cells`, also null where a word says that there is no result."""
    cells = table.cells(name)
    if not has_words(cells):
        return cells
    cells = without(with_ascii_digits(cells), NOT_MEASURED)
    return _in_inches(without_matches(cells, NO_RESULT))


def _in_inches(text: pl.Series) -> pl.Series:
    """With `66 in` in place of 5'6", unless a cell such as 3'40" shows that they are no heights."""
    marked = text.filter(text.str.contains(rf"[0-9]\s*{_FOOT}"))
    if marked.is_empty() or not marked.str.contains(_HEIGHT).all():
        return text
    feet, inches = (text.str.extract(_HEIGHT, group).cast(pl.Float64) for group in (1, 2))
    return ((12 * feet + inches.fill_null(0)).round(2).cast(pl.String) + " in").fill_null(text)


def read_numeric(
    table: RawTable, name: str, column: Column, cells: pl.Series, fix: str = ""
) -> np.ndarray:
    """[rows] float64. Below a limit is half of it, as is usual, and above one is the limit."""
    if column.form == "hours":
        return read_hours(table, name, cells, fix)
    if column.form != "plain":
        return _read_pair(table, name, column, cells, fix)
    if column.notation and not column.notation.nd_is_missing and has_words(table.cells(name)):
        table.refuse_first(
            name,
            table.cells(name).str.contains(_NOT_DETECTED),
            "may mean not detected or not done. Write the limit, as in <0.5; or, if there is no "
            "result, empty the cell or name it with --missing when training.",
        )
    if column.unit:
        cells, units = split_units(cells)
        others = [u for u in units.drop_nulls().unique() if unit_key(u) != unit_key(column.unit)]
        problem = f"is not in the column's unit, {quote(column.unit)}. Convert it.{fix}"
        table.refuse_first(name, units.is_in(others), problem)
    values = read_numbers(table, name, bare_numbers(cells), fix, column.notation)
    if not has_words(cells):
        return values
    below = cells.str.contains(_BELOW).fill_null(False).to_numpy()
    return np.where(below & (values > 0), values / 2, values)


def _read_pair(
    table: RawTable, name: str, column: Column, cells: pl.Series, fix: str
) -> np.ndarray:
    """[rows] float64: `column`'s number of each pair. A lone number is the first of its pair."""
    text = cells.cast(pl.String)
    lone = text.str.contains(f"^{_NUMBER}$")
    table.refuse_first(name, ~(is_pair(text) | lone), f"is not two numbers such as 120/80.{fix}")
    second = column.form == "second_of_pair"
    numbers = text.str.extract(_PAIR, 1 + second)
    if not second or table.find(column.heading) != name:  # or else it has a cell of its own
        numbers = numbers.fill_null(text.set(~lone.fill_null(False), None))
    return read_numbers(table, name, numbers, fix)


def has_words(cells: pl.Series) -> bool:
    """Whether any cell is more than a plain number. Most long columns need no closer look."""
    return cells.dtype == pl.String and plain_numbers(cells) is None


def is_infinite(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.contains(_INFINITE)
    return cells.cast(pl.Float64).is_infinite()


def is_limit(text: pl.Series) -> pl.Series:
    return text.str.contains(f"{_BELOW}|{_ABOVE}")


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Without infinite values, and with 5 in place of <5."""
    cells = blank(cells, is_infinite(cells))
    return cells.str.replace(f"{_BELOW}|{_ABOVE}", "") if has_words(cells) else cells


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells without their units, and the units; null where a cell has none."""
    if not has_words(cells):
        return cells, pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    parts = blank(cells, is_number(bare_numbers(cells))).str.extract_groups(_WITH_UNIT).struct
    return parts["number"].fill_null(cells), parts["unit"].str.strip_chars()


def split_plain_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """As `split_units`, for cells of many tests: only what is plainly a unit is split off."""
    numbers, units = split_units(blank(cells, ~cells.cast(pl.String).str.contains(_PLAINLY_A_UNIT)))
    return numbers.fill_null(cells), units


def are_quantities(cells: pl.Series) -> bool:
    """Whether what follows the numbers of these filled cells is a unit, and no part of a name."""
    numbers, units = split_units(cells)
    marked = units.is_not_null()
    if cells.filter(marked).str.contains(_PLAINLY_A_UNIT).sum() > marked.sum() / 2:
        return True
    alike = len(set(map(unit_key, units.drop_nulls().unique()))) == 1
    return alike and numbers.filter(marked).n_unique() > 2 and marked.sum() > len(cells) / 2


def shared_unit(cells: pl.Series) -> str | None:
    """That of most cells. A unit on a few, as in "6 months" among ages, marks another scale."""
    numbers, units = split_units(cells.drop_nulls())
    if not units.count():
        return None
    sizes = bare_numbers(numbers).str.replace(",", ".").cast(pl.Float64, strict=False).abs()
    bare = sizes.filter(units.is_null() & (sizes > 0)).to_numpy()
    marked = sizes.filter(units.is_not_null()).drop_nulls().to_numpy()
    if len(bare) > units.count():
        return None
    if len(bare) and len(marked) and not marked.min() / 3 < np.median(bare) < 3 * marked.max():
        return None  # as 0.93 beside 93%
    return str(Counter(units.drop_nulls()).most_common(1)[0][0])


def unit_key(unit: str) -> str:
    """The same for x10^9/L and 10⁹/l, for µg and mcg, and for yr and years."""
    unit = unit.replace("º", "°")  # which many keyboards have in its place
    key = re.sub(r"(?<=[a-z]{2})s\b|^1(?=/)", "", name_key(unit).replace("μ", "u"))
    key = re.sub("[a-z]+", lambda word: _SAME_UNIT.get(word[0], word[0]), key)
    return re.sub(r"[\s°^*×()\[\].]|^x", "", key)


def is_pair(text: pl.Series) -> pl.Series:
    return text.str.contains(_PAIR)


def are_measurements(pairs: pl.Series) -> bool:
    """Not genotypes (0/1), months (03/19), or marks out of a fixed number (20/40, 14/15)."""
    first, second = (pairs.str.extract(_PAIR, group).drop_nulls() for group in (1, 2))
    padded = pairs.str.contains(r"(?:^|/)0[0-9]").any()
    large = first.str.contains(r"^[0-9]{2}").sum() > len(first) / 2
    return large and not padded and first.n_unique() > 1 and second.n_unique() > 1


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
