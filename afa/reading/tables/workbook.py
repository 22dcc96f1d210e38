"""Reading an Excel workbook."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.tables.header import SAMPLE_ROWS, find_header, skipped_notes
from afa.reading.tables.limits import MAX_FILE_BYTES, check_size
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.spelling import name_key, quote, tidy

_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def read_workbook(path: Path, expected: Sequence[str]) -> RawTable:
    """The first sheet that has the `expected` columns, else the first with any cell."""
    try:
        _check_extent(path)
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet, first_rows = _choose_sheet(path, workbook, expected)
        header_row = find_header(first_rows, expected)
        body = workbook.load_sheet(
            sheet, header_row=None, skip_rows=header_row + 1, schema_sample_rows=None
        )
        name = str(path) if len(workbook.sheet_names) == 1 else f"{path}, sheet {quote(sheet)}"
        check_size(name, body.height, body.width)
        frame = body.to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be opened as a workbook: it is damaged, has a password, or is another "
            "kind of file. Save it again as .xlsx."
        ) from error
    header = first_rows[header_row]
    has_values = [column.null_count() < len(column) for column in frame]
    notes = skipped_notes(name, first_rows[:header_row], header, has_values)
    if len(workbook.sheet_names) > 1:
        notes = (f"{path}: only the sheet {quote(sheet)} is read.", *notes)
    filled = frame.select(pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != ""))
    return RawTable(
        name,
        name_columns(name, header, frame.get_columns()),
        np.arange(len(frame)) + header_row + 2,
        notes=notes,
    ).keep(filled.to_series().fill_null(False).to_numpy())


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
                columns = sum(26**i * (c - ord("A") + 1) for i, c in enumerate(corner[1][::-1]))
                last = (corner[1] + corner[2]).decode()
                check_size(f"{path}, which reaches to cell {last},", int(corner[2]), columns)


def _choose_sheet(
    path: Path, workbook: fastexcel.ExcelReader, expected: Sequence[str]
) -> tuple[str, list[list[str]]]:
    keys = {name_key(str(name)) for name in expected}
    candidates = []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string"
        )
        rows = [[cell or "" for cell in row] for row in sheet.to_polars().iter_rows()]
        if sheet.visible == "visible" and any(tidy(cell) for row in rows for cell in row):
            if keys <= set(map(name_key, rows[find_header(rows, expected)])):
                return name, rows
            candidates.append((name, rows))
    if not candidates:
        raise InputError(f"{path} is empty.")
    return candidates[0]
