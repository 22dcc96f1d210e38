"""A workbook's sheets, and which of them holds the table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from python_calamine import CalamineSheet

from afa.reading.tables.header import SAMPLE_ROWS, find_header
from afa.reading.tables.open_document import Merged
from afa.reading.tables.spelling import loose_key, tidy
from afa.reading.tables.workbook_cells import cell_text

_ABOUT_THE_DATA = re.compile(
    r"(?i)instruction|read ?me|code ?book|dictionary|legend|\b(about|notes|examples?|template)\b"
)
_NUMBER = re.compile(r"-?[\d.,]+")


@dataclass(frozen=True)
class Sheet:
    cells: CalamineSheet
    first_rows: list[list[str]]
    header_row: int
    merged: Sequence[Merged]

    @staticmethod
    def of(
        cells: CalamineSheet, expected: Sequence[str], merged: Sequence[Merged]
    ) -> "Sheet | None":
        """None if its first rows are empty. `merged` serves where the library finds none."""
        merged = cells.merged_cell_ranges or merged
        first_rows = [list(map(cell_text, row)) for row in _rows(cells, merged, SAMPLE_ROWS)]
        if not any(tidy(cell) for row in first_rows for cell in row):
            return None
        found = find_header(first_rows, expected)
        # Headings merged downwards make a header of several rows; the last names every column.
        ends = [last for (first, _), (last, _) in merged if first <= found <= last]
        return Sheet(cells, first_rows, min(max(ends, default=found), len(first_rows) - 1), merged)

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def header(self) -> list[str]:
        return self.first_rows[self.header_row]

    @property
    def headings(self) -> set[str]:
        return set(map(loose_key, self.header)) - {""}

    @property
    def records(self) -> int:
        return (self.cells.end or (0, 0))[0] - self.header_row

    @property
    def share_of_numbers(self) -> float:
        cells = [cell for row in self.first_rows[self.header_row + 1 :] for cell in row if cell]
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    def rows(self) -> list[list[object]]:
        return _rows(self.cells, self.merged, None)


def choose_sheet(sheets: list[Sheet], expected: Sequence[str]) -> Sheet | None:
    """The first with the most `expected` columns, unless it only describes another such sheet."""
    keys = {loose_key(str(name)) for name in expected}
    most = max((len(keys & sheet.headings) for sheet in sheets), default=0)
    fitting = [sheet for sheet in sheets if len(keys & sheet.headings) == most]
    tables = [s for s in fitting if not any(_describes(s, o) for o in fitting if o is not s)]
    return next(iter(tables or fitting), None)


def _describes(sheet: Sheet, other: Sheet) -> bool:
    if _ABOUT_THE_DATA.search(sheet.name) and not _ABOUT_THE_DATA.search(other.name):
        return sheet.records < other.records or sheet.share_of_numbers < other.share_of_numbers
    headings = other.headings
    for column in zip(*sheet.first_rows, strict=True):  # a codebook lists the headings downwards
        if len(headings & set(map(loose_key, column))) > max(
            min(len(headings), len(column)) / 2, 1
        ):
            return True
    in_words = sheet.share_of_numbers <= other.share_of_numbers / 2
    return sheet.records < other.records / 4 and (in_words or sheet.records == 0)


def _rows(sheet: CalamineSheet, merged: Sequence[Merged], most: int | None) -> list[list[Any]]:
    """From cell A1. A cell that is merged downwards is repeated in each of its rows."""
    rows = sheet.to_python(skip_empty_area=False, nrows=most)
    for (first, column), (last, _) in merged:
        for row in rows[first + 1 : last + 1]:
            if column < len(row):
                row[column] = rows[first][column]
    return rows
