"""What surrounds the cases in a CSV file or a sheet: a title, the header, units and totals."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from afa.reading.cells.dates import is_date
from afa.reading.cells.measurements import bare_numbers, measured_cells
from afa.reading.cells.missing import DASHES, dash_is_result
from afa.reading.cells.numbers import is_number
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import MISSING, loose_key, name_key, quote, tidy
from afa.reading.cells.suspects import is_named_as_id

SAMPLE_ROWS = 100  # in which the header is looked for
MARGIN_SAMPLE = 30
_UNIT = re.compile(
    r"(in )?([(\[].*[^\d\W].*[)\]]|[(\[]?[%‰$€£¥-][)\]]?|[°º] ?[cf]?|\D*/.*[^\W\d].*"
    r"|[x×*]? ?10\S+ ?/ ?\w+|1/\D+|(year|yr|month|week|day|hour|minute|min|second|sec|point)s?"
    r"|[kmμunpd]?(g|l|m|s|mol|v|pa)|cm|fl|mm ?hg|cm ?h2o|bpm|lbs?|i?u|[ydhac]|jahre|ans|celsius"
    r"|units?|score|count|ratio|percent|usd|eur|gbp|cad|aud|chf|euros?|dollars?|pounds?)"
)
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|mean|average|mittelwert|median|sd|min|max|count)"
    r" ?(\(.*\))?:?"
)


def find_header(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> int:
    """The first row with the most `expected` names, else the first that is about full."""
    keys = {loose_key(str(name)) for name in expected}
    filled = [[cell for cell in row if tidy(cell)] for row in rows]
    widest = max(map(len, filled))
    # A title may be the label's name, so a row that is mostly empty does not count.
    full = [index for index, cells in enumerate(filled) if len(cells) > widest / 2]
    return max(full, key=lambda index: len(keys & set(map(loose_key, filled[index]))), default=0)


def skipped_notes(
    name: str, above: Sequence[Sequence[str]], header: Sequence[str], has_values: Sequence[bool]
) -> tuple[str, ...]:
    notes = []
    if any(tidy(cell) for row in above for cell in row):
        notes.append(f"{name}: the header is in row {len(above) + 1}; what is above it is skipped.")
    notes += [
        f"Warning: column {position} of {name} has no heading, and is left out."
        for position, (heading, used) in enumerate(zip(header, has_values, strict=True), 1)
        if used and not tidy(heading)
    ]
    return tuple(notes)


def is_total(cell: object) -> bool:
    return isinstance(cell, str) and bool(_TOTAL.fullmatch(name_key(cell)))


def without_margin_rows(table: RawTable) -> RawTable:
    wanted = np.ones(len(table), dtype=bool)
    notes = []
    if len(table) > 1 and _starts_with_units(_part(table, slice(MARGIN_SAMPLE))):
        wanted[0] = False
        notes.append(f"{table.name}: row {table.rows[0]} gives units, and is skipped.")
    for end in range(len(table), 1, -1):
        if not (word := _closing_total(_part(table, slice(max(end - MARGIN_SAMPLE, 0), end)))):
            break
        wanted[end - 1] = False
        notes.append(f"{table.name}: row {table.rows[end - 1]}, {quote(word)}, is skipped.")
    return replace(table.keep(wanted), notes=(*table.notes, *notes)) if notes else table


def _part(table: RawTable, rows: slice) -> RawTable:
    stored = {name: cells[rows] for name, cells in table.stored.items()}
    return RawTable(table.name, stored, table.rows[rows])


def _starts_with_units(table: RawTable) -> bool:
    """No number, and above numbers mostly units; or nothing but dashes, which say "no unit"."""
    above_numbers, others = [], []
    for name in table.columns:
        text = table.text(name)
        if text[0] is None:
            continue
        if is_number(bare_numbers(text[:1])).any() or is_date(text[:1]).any():
            return False
        if _holds_numbers(table, name):
            above_numbers.append(name_key(text[0]))
        elif text[0] not in DASHES or dash_is_result(text):
            others.append(text[0])
    if above_numbers and not others and set(above_numbers) <= set(DASHES):
        return True
    words = [cell for cell in above_numbers if cell not in MISSING]
    return bool(words) and sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words) / 2


def _closing_total(table: RawTable) -> str | None:
    """The last row's "Total", unless that could be a category or the name of a priced column."""
    filled = (name for name in table.columns if table.text(name)[-1] is not None)
    if (first := next(filled, None)) is None or not is_total(word := table.text(first)[-1]):
        return None
    if _holds_numbers(table, first) or is_named_as_id(first) or name_key(first) == "name":
        return word
    if (table.text(first)[:-1] == word).any():
        return None
    texts = [table.text(n) for n in table.columns if n != first and not _holds_numbers(table, n)]
    always_filled = [text for text in texts if not text[:-1].has_nulls()]
    return word if always_filled and all(text[-1] is None for text in always_filled) else None


def _holds_numbers(table: RawTable, name: str) -> bool:
    cells = bare_numbers(measured_cells(table, name)).drop_nulls()
    return is_number(cells).sum() >= max(len(cells) / 2, 1)
