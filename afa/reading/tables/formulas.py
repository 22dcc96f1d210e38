"""Formulas that were never calculated. Programs write them with no value, or with 0.

The workbook library gives only the saved values, so the sheet's XML is consulted.
"""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from afa.reading.tables.margin_rows import is_total
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sheets import Sheet
from afa.reading.tables.workbook_cells import is_filled

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_FIX = "Open the workbook in a spreadsheet program, recalculate it and save it."


def check_formulas(table: RawTable, path: Path, sheet: Sheet, rows: list[list[object]]) -> RawTable:
    """`table`, refusing any use of a column that has uncalculated formulas."""
    xml, recalculate = _sheet_xml(path, sheet.name)
    saved: dict[str, dict[int, str | None]] = {}
    for row, column, value in _formulas(xml):
        name = table.find(sheet.header[column]) if column < len(sheet.header) else None
        first = next(filter(is_filled, rows[row]), None) if row < len(rows) else None
        if name and row > sheet.header_row and not is_total(first):
            saved.setdefault(name, {})[row + 1] = value
    faults, notes = dict(table.faults), list(table.notes)
    for name, values in saved.items():
        empty = [row for row, value in values.items() if value is None]
        zeros = [row for row, value in values.items() if recalculate and value == "0"]
        if wrong := empty or (zeros if len(zeros) == len(values) else []):
            faults[name] = (
                f"{table.place(name)}, row {wrong[0]}: its formula was never calculated, so the "
                f"file holds no result ({len(wrong):,} such in this column). {_FIX}"
            )
        elif zeros:
            notes.append(
                f"Warning: {table.place(name)}, row {zeros[0]}: its formula is saved as 0, and may "
                f"never have been calculated ({len(zeros):,} such in this column). {_FIX}"
            )
    return replace(table, faults=faults, notes=tuple(notes))


def _sheet_xml(path: Path, name: str) -> tuple[bytes, bool]:
    """Empty for xls and ods. Also whether the workbook asks to be recalculated on opening."""
    if not zipfile.is_zipfile(path):
        return b"", False
    with zipfile.ZipFile(path) as archive:
        members = {member.lower(): member for member in archive.namelist()}
        if not {_WORKBOOK, _RELATIONS} <= members.keys():
            return b"", False
        workbook, relations = (
            ElementTree.fromstring(archive.read(members[part])) for part in (_WORKBOOK, _RELATIONS)
        )
        targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
        parts = [
            "xl/" + targets.get(value, "").lower().removeprefix("/").removeprefix("xl/")
            for sheet in workbook.iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if sheet.get("name") == name and key.endswith("}id")
        ]
        xml = b"".join(archive.read(members[part]) for part in parts if part in members)
    settings = workbook.iterfind("{*}calcPr")
    return xml, any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)


def _formulas(xml: bytes) -> Iterator[tuple[int, int, str | None]]:
    """Row and column from 0, and the saved value. A cell without an address follows the last."""
    if not _FORMULA.search(xml):
        return
    row = -1
    for _, element in ElementTree.iterparse(BytesIO(xml)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            letters = cell.get("r", "").rstrip("0123456789")
            column = column_number(letters) - 1 if letters else column + 1
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v")
                # A formula may well give empty text, and then says that it is text.
                yield row, column, value if value or cell.get("t") == "str" else None
        element.clear()


def column_number(letters: str) -> int:
    """A is 1."""
    return sum(26**at * (ord(letter) - ord("A") + 1) for at, letter in enumerate(letters[::-1]))
