"""A price list's `minutes`: how long each result takes."""

import re

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.reading.tables.hours import is_clock, read_hours
from afa.reading.tables.numbers import read_numbers
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import listing, name_key, quote

_UNITS = {
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes", "minuten"), 1),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours", "std"), 60),
    **dict.fromkeys(("d", "day", "days"), 24 * 60),
    **dict.fromkeys(("wk", "week", "weeks"), 7 * 24 * 60),
}
# Three decimals are left to `read_numbers`, as they may be thousands.
_AMOUNT = r"([0-9]+(?:[.,][0-9]{1,2})?) ?([a-z]+)\.?,? ?"


def read_minutes(
    table: RawTable, features: tuple[Feature, ...], row_of: dict[str, int], notes: list[str]
) -> tuple[float, ...]:
    """For each feature; a panel takes as long as its slowest column. Empty if none is given."""
    if "minutes" not in table.columns:
        return ()
    table = table.keep(used := np.isin(np.arange(len(table)), list(row_of.values())))
    minutes = np.full(len(used), np.nan)
    minutes[used] = _durations(table)
    if np.isnan(minutes).all():
        return ()
    found = [np.fmax.reduce([minutes[row_of[c]] for c in f.columns]) for f in features]
    untimed = [f.name for f, m in zip(features, found, strict=True) if np.isnan(m) and f.price]
    if untimed:
        raise InputError(
            f"{table.name} has no minutes for {listing(untimed)}, so waits would be understated. "
            "Give them; write 0 for a result that is there at once."
        )
    timed = zip(features, found, strict=True)
    notes += [f"Minutes for {quote(one.name)}: {wait:,.10g}" for one, wait in timed if wait > 0]
    return tuple(np.nan_to_num(found).tolist())


def _durations(table: RawTable) -> np.ndarray:
    """[rows]: from 90, 1:30, 1.5 h or 1 h 30 min."""
    cells, fix = table.cells("minutes"), " Write minutes, as in 90, 1:30 or 1.5 h."
    minutes = np.full(len(cells), np.nan)
    if cells.dtype == pl.String:
        clocks = is_clock(cells).fill_null(False)
        minutes = np.array([_with_units(cell or "") for cell in cells])
        if clocks.any():
            minutes = np.fmax(
                minutes, 60 * read_hours(table, "minutes", cells.set(~clocks, None), fix)
            )
        cells = cells.set(pl.Series(~np.isnan(minutes)), None)
    minutes = np.where(
        np.isnan(minutes), read_numbers(table, "minutes", cells, fix, money=True), minutes
    )
    table.refuse_first("minutes", minutes < 0, "is negative.")
    return minutes


def _with_units(cell: str) -> float:
    text = re.sub(r"(?<=[0-9])( ?h ?[0-5][0-9])$", r"\1min", name_key(cell))  # 1h30
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
    if not amounts or any(unit not in _UNITS for _, unit in amounts):
        return np.nan
    return sum(float(number.replace(",", ".")) * _UNITS[unit] for number, unit in amounts)
