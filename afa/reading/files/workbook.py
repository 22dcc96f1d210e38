"""Reading a workbook (xlsx, xls or ods): which sheet holds the table, and each cell by its type."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from afa.core.errors import InputError
from afa.reading.cells.dates import clock_text
from afa.reading.cells.raw_table import RawTable, check_size, headed
from afa.reading.cells.spelling import loose_key, quote
from afa.reading.files.margins import SAMPLE_ROWS, find_header, is_total, skipped_notes
from afa.reading.files.workbook_xml import (
    Merged,
    merged_downwards,
    open_archive,
    uncalculated_formulas,
)

_ABOUT_THE_DATA = re.compile(
    r"(?i)instruction|read ?me|code ?book|dictionary|legend|\b(about|notes|examples?|template)\b"
)
_NUMBER = re.compile(r"-?[\d.,]+")

_DAYS_ZERO = (datetime.datetime(1899, 12, 31), datetime.datetime(1904, 1, 1))  # Windows, Mac
_LONGEST_DAYS = 60  # of a duration in the format of a time of day
_LARGEST_EXACT = 2**53
# So a duration of a day or more, or a negative one, arrives from an ods file.
_ISO_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S")


class Sheet:
    """What its first rows show of a sheet."""

    def __init__(
        self, cells: CalamineSheet, expected: Sequence[str], merged: Sequence[Merged]
    ) -> None:
        """`merged` serves where the library finds none."""
        self.cells, self.merged = cells, cells.merged_cell_ranges or merged
        self.first_rows = [list(map(_cell_text, row)) for row in self.rows(SAMPLE_ROWS)] or [[]]
        found = find_header(self.first_rows, expected)
        # Headings merged downwards make a header of several rows; the last names every column.
        ends = [last for (first, _), (last, _) in self.merged if first <= found <= last]
        self.header_row = min(max(ends, default=found), len(self.first_rows) - 1)
        self.header = self.first_rows[self.header_row]
        self.headings = set(map(loose_key, self.header)) - {""}
        self.records = (cells.end or (0, 0))[0] - self.header_row
        body = [cell for row in self.first_rows[self.header_row + 1 :] for cell in row if cell]
        self.share_of_numbers = sum(bool(_NUMBER.fullmatch(c)) for c in body) / max(len(body), 1)

    def rows(self, most: int | None = None) -> list[list[Any]]:
        """From cell A1. A cell that is merged downwards is repeated in each of its rows."""
        rows = self.cells.to_python(skip_empty_area=False, nrows=most)
        for (first, column), (last, _) in self.merged:
            for row in rows[first + 1 : last + 1]:
                if column < len(row):
                    row[column] = rows[first][column]
        return rows


def read_workbook(name: str, content: bytes, expected: Sequence[str]) -> RawTable:
    try:
        archive = open_archive(name, content)
        workbook = CalamineWorkbook.from_filelike(BytesIO(content))
        merged = merged_downwards(archive) if archive else {}
        sheets = [
            Sheet(workbook.get_sheet_by_name(sheet.name), expected, merged.get(sheet.name, ()))
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if (sheet := _choose_sheet([s for s in sheets if s.headings], expected)) is None:
            raise InputError(f"{name} is empty.")
        only, title = len(workbook.sheet_names) == 1, sheet.cells.name
        place = name if only else f"{name}, sheet {quote(title)}"
        check_size(place, sheet.records, len(sheet.header))
        rows = sheet.rows()
        table = _table(place, sheet, rows)
        formulas = uncalculated_formulas(archive, title) if archive else []
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(
            f"{name} cannot be opened as a workbook: it is damaged, has a password, or is another "
            "kind of file. Save it again as .xlsx."
        ) from error
    chosen = () if only else (f"{name}: only the sheet {quote(title)} is read.",)
    faults = {**table.faults, **_formula_faults(table, sheet, rows, formulas)}
    return replace(table, faults=faults, notes=(*chosen, *table.notes))


def _choose_sheet(sheets: list[Sheet], expected: Sequence[str]) -> Sheet | None:
    """The first with the most `expected` columns, unless it only describes another such sheet."""
    keys = {loose_key(str(name)) for name in expected}
    most = max((len(keys & sheet.headings) for sheet in sheets), default=0)
    fitting = [sheet for sheet in sheets if len(keys & sheet.headings) == most]
    tables = [s for s in fitting if not any(_describes(s, o) for o in fitting if o is not s)]
    return next(iter(tables or fitting), None)


def _describes(sheet: Sheet, other: Sheet) -> bool:
    if _ABOUT_THE_DATA.search(sheet.cells.name) and not _ABOUT_THE_DATA.search(other.cells.name):
        return sheet.records < other.records or sheet.share_of_numbers < other.share_of_numbers
    headings = other.headings
    enough = max(min(len(headings), len(sheet.first_rows)) / 2, 1)
    for column in zip(*sheet.first_rows, strict=True):  # a codebook lists the headings downwards
        if len(headings & set(map(loose_key, column))) > enough:
            return True
    in_words = sheet.share_of_numbers <= other.share_of_numbers / 2
    return sheet.records < other.records / 4 and (in_words or sheet.records == 0)


def _table(name: str, sheet: Sheet, rows: list[list[object]]) -> RawTable:
    below = range(sheet.header_row + 1, len(rows))
    filled = [row for row in below if any(map(_is_filled, rows[row]))]
    read = (_read_cells([rows[row][at] for row in filled]) for at in range(len(sheet.header)))
    columns, numbers = zip(*read, strict=True)
    table = headed(name, sheet.header, columns, np.array(filled) + 1, true_numbers=numbers)
    has_values = [cells.count() > 0 for cells in columns]
    notes = skipped_notes(name, sheet.first_rows[: sheet.header_row], sheet.header, has_values)
    return replace(table, workbook=True, notes=notes)


def _formula_faults(
    table: RawTable, sheet: Sheet, rows: list[list[object]], formulas: list[tuple[int, int]]
) -> dict[str, str]:
    """For each column that has uncalculated `formulas`, other than in a total."""
    by_column: dict[str, list[int]] = {}
    for row, column in formulas:
        name = table.find(sheet.header[column]) if column < len(sheet.header) else None
        first = next(filter(_is_filled, rows[row]), None) if row < len(rows) else None
        if name and row > sheet.header_row and not is_total(first):
            by_column.setdefault(name, []).append(row + 1)
    return {
        name: f"{table.place(name)}, row {wrong[0]}: its formula was never calculated, so the file "
        f"holds no result ({len(wrong):,} such in this column). Open the workbook in a spreadsheet "
        "program, recalculate it and save it."
        for name, wrong in by_column.items()
    }


def _is_filled(cell: object) -> bool:
    """An error such as #NAME? arrives as empty text."""
    return not isinstance(cell, str) or bool(cell.strip())


def _read_cells(cells: list[object]) -> tuple[pl.Series, pl.Series | None]:
    """A column, as text if its types are mixed; and then also the true numbers among them."""
    cells = [cell if _is_filled(cell) else None for cell in cells]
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
    if types & {datetime.date, datetime.datetime}:
        durations = list(map(_as_duration, cells))
        if not any(isinstance(cell, datetime.date) for cell in durations):
            cells = durations
    texts = [None if cell is None else _cell_text(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String), numbers


def _cell_text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer() and abs(cell) < _LARGEST_EXACT:
            return str(int(cell))
        case datetime.timedelta():
            return clock_text(cell.total_seconds())
        case datetime.time():
            return _cell_text(datetime.datetime.combine(_DAYS_ZERO[0], cell) - _DAYS_ZERO[0])
        case str() if parts := _ISO_DURATION.fullmatch(cell):
            return "{}{}:{}:{}".format(*parts.groups())
    return str(cell)


def _as_duration(cell: object) -> object:
    """Formatted as a time of day, 26:30 arrives as a date just after the workbook's day zero."""
    if isinstance(cell, datetime.date):
        moment = datetime.datetime.fromisoformat(cell.isoformat())
        for zero in _DAYS_ZERO:
            if 0 <= (moment - zero).days < _LONGEST_DAYS:
                return moment - zero
    return cell
