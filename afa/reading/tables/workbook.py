"""Reading a workbook: xlsx, and also xls and ods."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from afa.core.errors import InputError
from afa.reading.tables.formulas import check_formulas, column_number
from afa.reading.tables.header import skipped_notes
from afa.reading.tables.limits import MAX_FILE_BYTES, check_size
from afa.reading.tables.open_document import merged_downwards
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.sheets import Sheet, choose_sheet
from afa.reading.tables.spelling import quote
from afa.reading.tables.workbook_cells import is_filled, read_cells

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(path: Path, expected: Sequence[str]) -> RawTable:
    try:
        _check_extent(path)
        workbook = CalamineWorkbook.from_filelike(BytesIO(path.read_bytes()))
        merged = merged_downwards(path)
        sheets = [
            Sheet.of(workbook.get_sheet_by_name(sheet.name), expected, merged.get(sheet.name, ()))
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if (sheet := choose_sheet(list(filter(None, sheets)), expected)) is None:
            raise InputError(f"{path} is empty.")
        only = len(workbook.sheet_names) == 1
        name = str(path) if only else f"{path}, sheet {quote(sheet.name)}"
        check_size(name, sheet.records, len(sheet.header))
        rows = sheet.rows()
        table = check_formulas(_table(name, sheet, rows), path, sheet, rows)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise InputError(
            f"{path} cannot be opened as a workbook: it is damaged, has a password, or is another "
            "kind of file. Save it again as .xlsx."
        ) from error
    chosen = () if only else (f"{path}: only the sheet {quote(sheet.name)} is read.",)
    return replace(table, notes=(*chosen, *table.notes))


def _table(name: str, sheet: Sheet, rows: list[list[object]]) -> RawTable:
    below = range(sheet.header_row + 1, len(rows))
    filled = [row for row in below if any(map(is_filled, rows[row]))]
    columns = [read_cells([rows[row][at] for row in filled]) for at in range(len(sheet.header))]
    has_values = [cells.null_count() < len(cells) for cells, _ in columns]
    named, faults = name_columns(name, sheet.header, columns)
    return RawTable(
        name,
        {heading: cells for heading, (cells, _) in named.items()},
        np.array(filled, dtype=int) + 1,
        workbook=True,
        true_numbers={h: numbers for h, (_, numbers) in named.items() if numbers is not None},
        faults=faults,
        notes=skipped_notes(name, sheet.first_rows[: sheet.header_row], sheet.header, has_values),
    )


def _check_extent(path: Path) -> None:
    """A sheet is loaded as one rectangle, so a stray far cell could exhaust the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES >> 30} GB. Save it as CSV.")
        for member in archive.namelist():
            with archive.open(member) as file:
                corner = _LAST_CELL.search(file.read(4096))
            if corner:
                columns = column_number(corner[1].decode())
                last = (corner[1] + corner[2]).decode()
                check_size(f"{path}, which reaches to cell {last},", int(corner[2]), columns)
