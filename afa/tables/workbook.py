"""Reading an Excel workbook."""

from collections.abc import Sequence
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from afa.errors import InputError
from afa.tables.header import SAMPLE_ROWS, find_header, skipped_notes
from afa.tables.limits import check_size
from afa.tables.raw_table import RawTable, name_columns
from afa.tables.spelling import name_key, quote


def read_workbook(path: Path, expected: Sequence[str]) -> RawTable:
    """The first sheet that has the `expected` columns, else the first with any cell."""
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        sheet, first_rows = _choose_sheet(path, workbook, expected)
        header_row = find_header(first_rows, expected)
        body = workbook.load_sheet(
            sheet, header_row=None, skip_rows=header_row + 1, schema_sample_rows=None
        )
        name = str(path) if len(workbook.sheet_names) == 1 else f"{path}, sheet {quote(sheet)}"
        check_size(name, body.height, body.width)
        frame = body.to_polars()
    except fastexcel.FastExcelError as error:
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
        if sheet.visible == "visible" and any(cell.strip() for row in rows for cell in row):
            if keys <= set(map(name_key, rows[find_header(rows, expected)])):
                return name, rows
            candidates.append((name, rows))
    if not candidates:
        raise InputError(f"{path} is empty.")
    return candidates[0]
