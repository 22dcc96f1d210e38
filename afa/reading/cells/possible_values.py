"""A price list's `unit`, `code` and limits, and refusing what is impossible."""

from dataclasses import replace
from operator import ge, gt
from typing import Any

import numpy as np
import polars as pl

from afa.core.layouts import Column
from afa.reading.cells.dates import read_dates
from afa.reading.cells.measurements import read_numeric
from afa.reading.cells.missing import blank
from afa.reading.cells.numbers import read_numbers
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import MISSING, name_key, quote, tidy

_CRITICAL = ("critical_low", "critical_high")
_NO_LIMIT = r"(?i)^\s*[-+−]?\s*(inf|infinity|∞|none)\s*$"


def with_possible_values(
    table: RawTable, columns: tuple[Column, ...], row_of: dict[str, int], notes: list[str]
) -> tuple[Column, ...]:
    """`table` is the price list, and `row_of` has each heading's row in it."""
    rows = np.array([row_of[column.heading] for column in columns])
    limits = {name: _limits(table, name, columns, rows) for name in ("low", "high", *_CRITICAL)}
    cells = {heading: table.entries(heading) for heading in ("unit", "code", *_CRITICAL)}
    described = []
    for index, (column, row) in enumerate(zip(columns, rows.tolist(), strict=True)):
        own: dict[str, Any] = {name: found[index] for name, found in limits.items()}
        for heading in _CRITICAL:
            if column.kind in ("categorical", "yes_no") and cells[heading][row]:
                problem = f"{quote(column.name)} does not hold numbers, so it can have no limit."
                raise table.error(heading, problem, row)
            if column.form == "second_of_pair" and "/" not in cells[heading][row]:
                own[heading] = None  # a lone limit for a blood pressure is the first number's
        for low, high, crossed in (("low", "high", gt), (*_CRITICAL, ge)):
            if None not in (own[low], own[high]) and crossed(own[low], own[high]):
                raise table.error(low, f"for {quote(column.name)} it is not below `{high}`.", row)
        unit = column.unit or tidy(cells["unit"][row]) or None
        column = replace(column, unit=unit, codes=_codes(cells["code"][row], column), **own)
        described.append(column)
        ranges = {"Possible": possible_range(column), "Critical": critical_range(column)}
        notes += [f"{kind} values of {quote(column.name)}: {r}" for kind, r in ranges.items() if r]
    return tuple(described)


def _codes(cell: str, column: Column) -> tuple[str, ...]:
    """Several are parted by ";". For a pair of numbers, "8480-6/8462-4" gives each its own."""
    codes = cell.split(";")
    if column.form.endswith("_of_pair"):
        codes = [code.split("/")[-(column.form == "second_of_pair")] for code in codes]
    return tuple(tidy(code) for code in codes if name_key(code) not in MISSING)


def critical_range(column: Column) -> str:
    """Such as "below 2.8 mmol/L or above 6.2 mmol/L"; empty if it has no critical limit."""
    sides = {"below": column.critical_low, "above": column.critical_high}
    return " or ".join(f"{s} {with_unit(column, x)}" for s, x in sides.items() if x is not None)


def _limits(
    table: RawTable, heading: str, columns: tuple[Column, ...], rows: np.ndarray
) -> list[float | None]:
    """Each is written as its column's values are. Categories and yes/no have none."""
    if heading not in table.columns:
        return [None] * len(columns)
    cells, every_row = table.cells(heading), np.arange(len(table))
    if heading in _CRITICAL and cells.dtype == pl.String:  # as a laboratory lists them
        cells = cells.str.replace(rf"^\s*{'<>'[_CRITICAL.index(heading)]}\s*", "")
    cells = blank(cells, cells.cast(pl.String).str.contains(_NO_LIMIT))
    plain = np.array([column.kind == "numeric" and column.form == "plain" for column in columns])
    # Together, so that one cell settles another's decimal mark.
    numbers = blank(cells, pl.Series(~np.isin(every_row, rows[plain])))
    fix = " Write only the number. Put its unit in `unit`."
    limits = read_numbers(table, heading, numbers, fix)[rows]
    for index in np.flatnonzero(~plain & cells.is_not_null().to_numpy()[rows]):
        column, row = columns[index], table.keep(every_row == rows[index])
        if column.kind == "date":
            limits[index] = read_dates(row, heading, row.cells(heading), column.notation)[0]
        elif column.kind == "numeric":  # of a pair, a lone number holds for both
            limits[index] = read_numeric(row, heading, column, row.cells(heading))[0]
    return [limit if np.isfinite(limit) else None for limit in limits.tolist()]


def possible_range(column: Column) -> str | None:
    """Such as "30 to 45 °C"."""
    return range_text(column, column.low, column.high)


def possible_value(column: Column) -> float | str | None:
    """A raw value that its limits allow, for examples; None if it has no limits."""
    limit = column.high if column.low is None else column.low
    return with_unit(column, limit) if limit is not None and column.kind == "date" else limit


def range_text(column: Column, low: float | None, high: float | None) -> str | None:
    if low is None:
        return None if high is None else f"at most {with_unit(column, high)}"
    if high is None:
        return f"at least {with_unit(column, low)}"
    return f"{with_unit(replace(column, unit=None), low)} to {with_unit(column, high)}"


def with_unit(column: Column, value: float) -> str:
    if column.kind == "date":
        return str(np.datetime64(int(value), "D"))
    return f"{value:.7g} {column.unit or ''}".rstrip()


def refuse_impossible(
    table: RawTable, name: str, column: Column, values: np.ndarray, fix: str = ""
) -> None:
    """`values` [rows] are those of `table`'s column `name`."""
    if column.low is None and column.high is None:
        return
    stored = values.astype(np.float32)  # so that a limit itself is always possible
    below = stored < np.float32(-np.inf if column.low is None else column.low)
    outside = below | (stored > np.float32(np.inf if column.high is None else column.high))
    if outside.any():
        first, count = int(outside.argmax()), int(outside.sum())
        others = f" ({count:,} such in this column)" if count > 1 else ""
        problem = (
            f"{with_unit(column, stored[first])} is impossible{others}: the price list allows "
            f"{possible_range(column)}.{fix}"
        )
        raise table.error(name, problem, first)
