"""What the workbook library leaves out: a sheet's extent, formulas, and merged cells in ods."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from xml.etree import ElementTree

from afa.core.errors import InputError
from afa.reading.cells.raw_table import MAX_FILE_BYTES, check_size

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CONTENT = "content.xml"

Merged = tuple[tuple[int, int], tuple[int, int]]  # first and last cell, as row and column from 0


def open_archive(name: str, content: bytes) -> zipfile.ZipFile | None:
    """None for xls. A sheet is loaded as one rectangle, so a stray far cell is refused first."""
    if not zipfile.is_zipfile(BytesIO(content)):
        return None
    archive = zipfile.ZipFile(BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_FILE_BYTES >> 30} GB. Save it as CSV.")
    for member in archive.namelist():
        with archive.open(member) as file:
            corner = _LAST_CELL.search(file.read(4096))
        if corner:
            letters, row = corner[1].decode(), int(corner[2])
            check_size(
                f"{name}, which reaches to cell {letters}{row},", row, _column_number(letters)
            )
    return archive


def uncalculated_formulas(archive: zipfile.ZipFile, name: str) -> list[tuple[int, int]]:
    """Of an xlsx sheet. Programs save them with no value, or with 0 and a wish to recalculate."""
    members = {member.lower(): member for member in archive.namelist()}
    if not {_WORKBOOK, _RELATIONS} <= members.keys():
        return []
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
    recalculate = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)
    no_result = (None, "0") if recalculate else (None,)
    return [(row, column) for row, column, value in _formulas(xml) if value in no_result]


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
            column = _column_number(letters) - 1 if letters else column + 1
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v")
                # A formula may well give empty text, and then says that it is text.
                yield row, column, value if value or cell.get("t") == "str" else None
        element.clear()


def _column_number(letters: str) -> int:
    """A is 1."""
    return sum(26**at * (ord(letter) - ord("A") + 1) for at, letter in enumerate(letters[::-1]))


def merged_downwards(archive: zipfile.ZipFile) -> dict[str, list[Merged]]:
    """By sheet of an ods file. Empty for xlsx, whose merged cells the library gives."""
    merged: dict[str, list[Merged]] = {}
    if _CONTENT not in archive.namelist():
        return merged
    with archive.open(_CONTENT) as content:
        row, found = 0, list[Merged]()
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element:
                    if (rows := _number(cell, "rows-spanned")) > 1:
                        found.append(((row, column), (row + rows - 1, column)))
                    column += _number(cell, "columns-repeated")
                row += _number(element, "rows-repeated")
                element.clear()
            elif element.tag == f"{_TABLE}table":
                merged[element.get(f"{_TABLE}name", "")] = found
                row, found = 0, []
    return merged


def _number(element: ElementTree.Element, of: str) -> int:
    text = element.get(f"{_TABLE}number-{of}", "")
    return int(text) if text.isdecimal() else 1
