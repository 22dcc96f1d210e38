"""What the workbook library leaves out of an ods file: its merged cells."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

Merged = tuple[tuple[int, int], tuple[int, int]]  # first and last cell, as row and column from 0

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CONTENT = "content.xml"


def merged_downwards(path: Path) -> dict[str, list[Merged]]:
    """By sheet. Empty for other kinds of workbook."""
    merged: dict[str, list[Merged]] = {}
    if not zipfile.is_zipfile(path):
        return merged
    with zipfile.ZipFile(path) as archive:
        if _CONTENT not in archive.namelist():
            return merged
        with archive.open(_CONTENT) as content:
            row, found = 0, list[Merged]()
            for _, element in ElementTree.iterparse(content):
                if element.tag == f"{_TABLE}table-row":
                    found += _starting_in(element, row)
                    row += _number(element, "rows-repeated")
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    merged[element.get(f"{_TABLE}name", "")] = found
                    row, found = 0, []
    return merged


def _starting_in(cells: ElementTree.Element, row: int) -> list[Merged]:
    column, found = 0, []
    for cell in cells:
        if (rows := _number(cell, "rows-spanned")) > 1:
            found.append(((row, column), (row + rows - 1, column)))
        column += _number(cell, "columns-repeated")
    return found


def _number(element: ElementTree.Element, of: str) -> int:
    text = element.get(f"{_TABLE}number-{of}", "")
    return int(text) if text.isdecimal() else 1
