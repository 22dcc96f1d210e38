"""A workbook's cells, each read by its own type."""

import datetime
import re

import polars as pl

from afa.reading.tables.hours import clock_text

_DAY_ZERO = datetime.datetime(1899, 12, 31)
_LARGEST_EXACT = 2**53
# So a duration of a day or more, or a negative one, arrives from an ods file.
_ISO_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S")


def is_filled(cell: object) -> bool:
    """An error such as #NAME? arrives as empty text."""
    return not isinstance(cell, str) or bool(cell.strip())


def read_cells(cells: list[object]) -> tuple[pl.Series, pl.Series | None]:
    """A column, as text if its types are mixed; and then also the true numbers among them."""
    cells = [cell if is_filled(cell) else None for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types == {bool}:
        return pl.Series(cells, dtype=pl.Boolean), None
    numbers = None
    if types & {int, float}:
        only = [cell if type(cell) in (int, float) else None for cell in cells]
        numbers = pl.Series(only, dtype=pl.Float64, strict=False)
        if types <= {int, float}:
            whole = ((numbers == numbers.round()) & (numbers.abs() < _LARGEST_EXACT)).all()
            return numbers.cast(pl.Int64) if whole else numbers, None
    if datetime.time in types:
        cells = [_as_duration(cell) for cell in cells]
    texts = [None if cell is None else cell_text(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String), numbers


def cell_text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) < _LARGEST_EXACT:
            return str(int(cell))
        case datetime.timedelta():
            return clock_text(cell.total_seconds())
        case datetime.time():
            return cell_text(datetime.datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO)
        case str() if parts := _ISO_DURATION.fullmatch(cell):
            return "{}{}:{}:{}".format(*parts.groups())
    return str(cell)


def _as_duration(cell: object) -> object:
    """Formatted as a time of day, 26:30 arrives as half past two on 1 January 1900."""
    if isinstance(cell, datetime.date) and cell.year <= 1900:
        return datetime.datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
    return cell
