"""`--missing`: the user's codes for a missing value, and numbers that look like undeclared ones."""

import re
import shlex
from collections.abc import Iterable
from numbers import Real

import numpy as np

from afa.core.errors import InputError
from afa.reading.tables.missing import tidy_code
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, quote

MissingCode = int | float | str

_HIGH_CODE = re.compile(r"(9|9+[6-9]|88+|77+|666+)(\.9+)?")
_LOW_CODE = re.compile(r"-(1|[7-9]|9+[6-9]|88+|77+|666+|1000+)(\.9+)?")
_MOST_CODES = 5  # at one end of a column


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


def undeclared_code_warning(name: str, values: np.ndarray) -> str | None:
    """For numbers such as -99 or 999 that stand apart from the rest of their column."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low = _leading_codes(distinct, _LOW_CODE)
    high = _leading_codes(distinct[::-1], _HIGH_CODE)
    rest = distinct[low : len(distinct) - high].astype(float)
    if len(rest) < 2:
        return None
    spread = rest[-1] - rest[0]
    heaped = counts >= max(4, 4 * np.median(counts))
    codes = [
        distinct[index]
        for index in range(low)
        if rest[0] - distinct[index] > 2 * spread
        or (rest[0] >= 0 and (distinct[index] < -1 or len(rest) > 5))
    ]
    highest = rest[-1]
    for index in range(len(distinct) - high, len(distinct)):
        gap, code = distinct[index] - highest, distinct[index]
        if code < 10:
            apart = gap >= 3 and gap > spread / 2 and (rest == rest.round()).all()
        else:
            apart = gap > spread / 2 or (heaped[index] and gap > max(2, spread / 12))
        if apart:
            codes.append(code)
        else:
            highest = code
    # A code may also lie among real values, as 999 does among platelet counts.
    codes += [
        code
        for code in distinct[heaped & np.isin(distinct, (-9999, -999, -99, 999, 9999))]
        if code not in codes
    ]
    if not codes:
        return None
    written = [_written(code) for code in codes]
    flags = " ".join(shlex.quote(f"{name}={code}") for code in written)
    return (
        f"Warning: in {quote(name)}, {listing(written)} may be a code for a missing value "
        f"({counts[np.isin(distinct, codes)].sum():,} cells), but is read as a measurement. If it "
        f"is a code, add --missing {flags}"
    )


def _parse(table: RawTable, entry: object) -> tuple[str | None, str]:
    if not isinstance(entry, str | Real) or not tidy_code(entry):
        raise InputError(f"--missing takes codes such as -99 or UNK, not {entry!r}.")
    name, _, code = str(entry).rpartition("=")
    if re.search(r"\w", name) and code.strip():  # "<=5" is a code
        return table.require(name, "named in --missing"), tidy_code(code)
    return None, tidy_code(entry)


def _leading_codes(distinct: np.ndarray, pattern: re.Pattern[str]) -> int:
    like_codes = [bool(pattern.fullmatch(_written(value))) for value in distinct[:_MOST_CODES]]
    return [*like_codes, False].index(False)


def _written(value: np.floating) -> str:
    return np.format_float_positional(value, trim="-")
