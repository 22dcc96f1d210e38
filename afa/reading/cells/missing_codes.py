"""Codes such as -99 that stand for a missing value: declared by the user, or found."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.reading.cells.missing import tidy_code
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, quote

MissingCode = int | float | str

_HIGH_CODE = re.compile(r"(9|9+[6-9]|88+|77+|666+)(\.9+)?")
_LOW_CODE = re.compile(r"-(1|[7-9]|9+[6-9]|88+|77+|666+|1000+)(\.9+)?")
_COMMON_CODES = (-9999, -999, -99, 999, 9999)
_MOST_CODES = 5  # at one end of a column
_TAIL = 10  # so many distinct values show how fast a column thins out
_CHANCE = 1e-3  # a measurement is less likely than this to be taken for 999; 77 or 98 needs more
_PLACEHOLDER_DAYS = np.array(
    ["0001-01-01", "1800-01-01", "1899-12-30", "1900-01-01", "9999-09-09", "9999-12-31"], "M8[D]"
).astype(int)
_FAR_DAYS = 3650
_MOST_WORDS = 30  # more are free text, in which anything may stand


def declare_missing(
    table: RawTable, given: Iterable[MissingCode], label: str, names: list[str], notes: list[str]
) -> RawTable:
    """A code holds for the label and all of `names`; written COLUMN=CODE, for that column."""
    declared = table
    for entry in [given] if isinstance(given, str | Real) else given:
        named, code = _parse(table, entry)
        found = {}
        for name in [named] if named else [label, *names]:
            coded = declared.with_missing(name, (*declared.missing.get(name, ()), code))
            # `--missing 0` is meant for the measurements, not for one class of a 0/1 label.
            if name == label and not named and coded.cells(name).drop_nulls().n_unique() < 2:
                continue
            found[name] = declared.cells(name).count() - coded.cells(name).count()
            declared = coded
        places = [f"{count:,} in {quote(name)}" for name, count in found.items() if count]
        if places:
            notes.append(f"The code {quote(code)} is read as missing: {', '.join(places)}.")
        else:
            notes.append(f"Warning: --missing {quote(entry)} matches no cell that has a value.")
    return declared


def _parse(table: RawTable, entry: object) -> tuple[str | None, str]:
    if not isinstance(entry, str | Real) or not tidy_code(entry):
        raise InputError(f"--missing takes codes such as -99 or UNK, not {entry!r}.")
    name, _, code = str(entry).rpartition("=")
    if re.search(r"\w", name) and code.strip():  # "<=5" is a code
        return table.require(name, "named in --missing"), tidy_code(code)
    return None, tidy_code(entry)


def with_far_codes(
    table: RawTable, column: Column, values: np.ndarray, learnable: np.ndarray, notes: list[str]
) -> Column:
    """Learns the codes that lie far from all else, and blanks them in `values` [rows].

    Any other is refused: it may be a measurement, or it is in test rows, which teach nothing.
    """
    if column.kind != "numeric" or column.form == "hours":
        _refuse(table, column.name, _placeholders(table, column, values))
        return column
    codes = _far_codes(values[learnable])
    coded = np.isin(values, codes)
    values[coded] = np.nan
    refuse_codes(table, column.heading, values)
    written = tuple(map(_written, codes))
    if codes:
        notes.append(
            f"In {quote(column.name)}, {listing(written)} lies far from all else and is read as "
            f"missing ({coded.sum():,} cells). If it is real, name the column with --allow."
        )
    return replace(column, missing=(*column.missing, *written))


def refuse_codes(table: RawTable, name: str, values: np.ndarray) -> None:
    _refuse(table, name, [_written(code) for code in _far_codes(values) or _heaped_codes(values)])


def _refuse(table: RawTable, name: str, codes: list[str]) -> None:
    if codes:
        flags = " ".join(shlex.quote(f"{name}={code}") for code in codes)
        raise table.error(
            name,
            f"{listing(codes)} looks like a code for a missing value. If it is, add --missing "
            f"{flags}; if it is real, add --allow {shlex.quote(name)}.",
        )


def looks_like_code(value: float) -> bool:
    return value in _COMMON_CODES


def _placeholders(table: RawTable, column: Column, values: np.ndarray) -> list[str]:
    """Dates such as 9999-12-31 far from all others; and a -99 where all else is words."""
    if column.kind == "date":
        coded = np.isin(values, _PLACEHOLDER_DAYS)
        real = values[~coded & ~np.isnan(values)]
        if coded.any() and len(real):
            coded &= (values < real.min() - _FAR_DAYS) | (values > real.max() + _FAR_DAYS)
            return table.text(column.name).filter(coded).unique().sort().to_list()
    if column.kind == "categorical":
        distinct = table.cells(column.name).drop_nulls().unique().cast(pl.String)
        numbers = distinct.filter(distinct.str.contains("[0-9]")).sort().to_list()
        few_words = len(numbers) < len(distinct) <= _MOST_WORDS
        if few_words and set(numbers) <= set(map(str, _COMMON_CODES)):
            return numbers
    return []


def _far_codes(values: np.ndarray) -> list[np.floating]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low = _leading_codes(distinct, _LOW_CODE)
    high = len(distinct) - _leading_codes(distinct[::-1], _HIGH_CODE)
    rest = distinct[low:high].astype(float)
    if len(rest) < 2:
        return []
    codes = []
    for index in [*reversed(range(low)), *range(high, len(distinct))]:  # outwards
        code, sign = distinct[index], -1 if index < low else 1
        # Where nothing else is negative; but -1 may be the next step of a scale that has 0.
        is_step = code == -1 and (len(rest) <= 5 or {0, 1} <= set(rest[:2]))
        unsigned = code < 0 <= rest[0] and not is_step
        if unsigned or _is_beyond_tail(np.sort(sign * rest), sign * code, counts[index]):
            codes.append(code)
        else:
            rest = np.sort(np.append(rest, code))
    return codes


def _is_beyond_tail(rest: np.ndarray, code: float, count: int) -> bool:
    """Whether even a power law, fitted to the largest of `rest`, would hardly give this value.

    Laboratory values are skewed, so that a wide gap alone proves nothing.
    """
    gap, whole = code - rest[-1], (rest == rest.round()).all()
    if gap <= max(2, np.ptp(rest) / 2) or (abs(code) < 10 and not whole):
        return False
    shift = 1 - min(0, rest[0])
    start, *tail = rest[-1 - min(_TAIL, len(rest) // 2) :] + shift
    power = 1 / np.log(np.divide(tail, start)).mean()  # Hill's estimate
    density = len(tail) * power / (code + shift) * ((code + shift) / start) ** -power
    chance = min(1, density * (1 if whole else 0.1)) ** count
    return bool(chance < (_CHANCE if round(abs(code)) % 10 == 9 else _CHANCE / 10))


def _heaped_codes(values: np.ndarray) -> list[np.floating]:
    """A code may also lie among real values, as 999 does among platelet counts."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= _TAIL:
        return []
    suspects = np.isin(distinct, _COMMON_CODES)
    suspects[0] |= distinct[0] == -1 and distinct[1] >= 0
    suspects[-1] |= distinct[-1] == 99 and distinct[-2] < 97
    return [
        distinct[index]
        for index in np.flatnonzero(suspects & (counts >= 4 * np.median(counts))).tolist()
        if counts[index] >= 3 * np.sort(counts[max(index - _TAIL, 0) : index + _TAIL + 1])[-2]
    ]


def _leading_codes(distinct: np.ndarray, pattern: re.Pattern[str]) -> int:
    like_codes = [bool(pattern.fullmatch(_written(value))) for value in distinct[:_MOST_CODES]]
    return [*like_codes, False].index(False)


def _written(value: np.floating) -> str:
    return np.format_float_positional(value, trim="-")
