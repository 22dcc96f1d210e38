"""Reading CSV and TSV files: their encoding, separator, header and rows."""

import codecs
import csv
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from typing import TextIO

import charset_normalizer
import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.raw_table import RawTable, check_size, headed
from afa.reading.cells.spelling import loose_key, tidy
from afa.reading.cells.suspects import is_named_as_id
from afa.reading.files.margins import SAMPLE_ROWS, find_header, is_total, skipped_notes

# The likeliest first. With more to choose from, Western text such as "años" is often misread.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Tables are terser than prose: "5€" and "décédé" score about 0.25, misread Polish about 1.
MOST_MESS = 0.4
ENCODING_FIX = "Name its encoding with --encoding, such as cp1250 or gbk, or save it as UTF-8."
SEPARATORS = "\t;,|"
CELLS_PER_CHUNK = 200_000


def read_delimited(
    name: str, content: bytes, expected: Sequence[str], encoding: str | None, ragged: bool
) -> RawTable:
    notes: list[str] = []
    with open_text(name, content, encoding, notes) as file:
        sample = [file.readline().removeprefix("\ufeff"), *islice(file, SAMPLE_ROWS)]
        separator, first_rows, header_row = find_layout(name, sample, expected)
        header = first_rows[header_row]
        check_size(name, 0, len(header))
        row_names = _has_row_names(header, first_rows[header_row + 1 :], sample[header_row + 1 :])
        if row_names:
            notes.append(f"{name}: each row starts with a name, as R writes it; that is left out.")
            header = ["", *header]
        records = _records(name, chain(sample, file), separator, header, header_row + 1, notes)
        numbers, columns = _read_body(name, records, header, ragged)
    has_values = [bool((column != "").any()) for column in columns]
    has_values[0] &= not row_names
    notes += skipped_notes(name, first_rows[:header_row], header, has_values)
    return replace(headed(name, header, columns, numbers), separator=separator, notes=tuple(notes))


def find_layout(
    name: str, sample: list[str], expected: Sequence[str]
) -> tuple[str, list[list[str]], int]:
    """From a file's first lines: the separator, their rows, and which of those is the header."""
    separator = _separator(sample, expected)
    first_rows = _split(sample, separator)
    if not any(tidy(cell) for row in first_rows for cell in row):
        raise InputError(f"{name} is empty.")
    return separator, first_rows, find_header(first_rows, expected)


def text_encoding(content: bytes) -> str | None:
    """None for what is neither Unicode nor Western European text."""
    # At its usual threshold the library drops UTF-8 that is rich in symbols, and keeps it misread.
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    mess = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    best = min(mess, key=ENCODINGS.index, default=None)
    if best == "cp1252" and mess[best] > MOST_MESS:
        return None  # nearly any bytes decode as that
    return best


def choose_encoding(name: str, content: bytes, encoding: str | None, notes: list[str]) -> str:
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = None  # it names its own, so that was meant for another file
    if (chosen := encoding or text_encoding(content)) is None:
        raise InputError(f"{name} is neither Unicode nor Western European text. {ENCODING_FIX}")
    if not encoding and chosen == "cp1252":
        notes.append(f"Warning: {name} was read as cp1252. For another script, give --encoding.")
    return chosen


@contextmanager
def open_text(
    name: str, content: bytes, encoding: str | None, notes: list[str]
) -> Iterator[TextIO]:
    chosen = choose_encoding(name, content, encoding, notes)
    try:
        yield TextIOWrapper(BytesIO(content), chosen, newline="")
    except UnicodeError as error:
        raise InputError(f"{name} is not {chosen} text. {ENCODING_FIX}") from error


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _separator(lines: list[str], expected: Sequence[str]) -> str:
    fits = {candidate: _fit(lines, candidate, expected) for candidate in SEPARATORS + " "}
    best = max(SEPARATORS, key=fits.__getitem__)
    # Any text has spaces, so they separate only if they explain the names and the rows better.
    spaces_fit = fits[" "][0] > fits[best][0] and fits[" "][1] >= fits[best][1]
    return " " if spaces_fit else best


def _fit(lines: list[str], separator: str, expected: Sequence[str]) -> tuple[int, int, int]:
    """How well a separator explains the first lines: by known names, then by even rows."""
    rows = [row for row in _split(lines, separator) if len(row) > 1]
    if not rows:
        return 0, 0, 0
    keys = {loose_key(str(name)) for name in expected}
    known = len(keys & set(map(loose_key, set(chain.from_iterable(rows)))))
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return known, count, width


def _has_row_names(header: list[str], rows: list[list[str]], lines: list[str]) -> bool:
    """R's `write.table` gives row names no heading. It quotes them, or they count upwards."""
    rows = [row for row in rows if any(map(str.strip, row))]
    if {len(row) for row in rows} != {len(header) + 1} or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    quoted = all(line.startswith('"') for line in lines if line.strip())
    numbers = list(map(int, names)) if all(name.isdecimal() for name in names) else []
    counting = bool(numbers) and numbers == sorted(numbers) and numbers[0] < 10
    # Else it may be the last heading that is lost, and every column would move by one.
    likely = (quoted or counting) and not is_named_as_id(header[0])
    return len(set(names)) == len(names) and (likely or (quoted and bool(numbers)))


def _read_body(
    name: str, records: Iterator[tuple[int, list[str]]], header: list[str], ragged: bool
) -> tuple[np.ndarray, list[pl.Series]]:
    """The numbers of the rows, and the columns."""
    width = len(header)
    named = max(position for position, heading in enumerate(header, 1) if heading.strip())
    numbers: list[int] = []
    short: list[int] = []
    padded = 0
    columns = [pl.Series(dtype=pl.String) for _ in header]
    while batch := list(islice(records, max(CELLS_PER_CHUNK // width, 500))):
        cells: list[str] = []
        for number, row in batch:
            cells += row if len(row) == width else _evened(name, number, row, header)
            numbers.append(number)
            if len(row) >= named:
                padded += not row[named - 1]
            elif len(row) > 1 and not is_total(row[0]):
                short.append(number)
        check_size(name, len(numbers), width)
        for position, column in enumerate(columns):
            column.append(pl.Series(cells[position::width], dtype=pl.String))
    # A writer that leaves off the last, empty cells does so as a rule. An exception lost a cell.
    if not ragged and 0 < len(short) < max(padded, 2):
        raise InputError(
            f"{name}, row {short[0]}: it has fewer cells than the header, so its values may be in "
            "the wrong columns. Add a separator for each empty cell."
        )
    return np.array(numbers, dtype=int), columns


def _evened(name: str, number: int, row: list[str], header: list[str]) -> list[str]:
    """Separators at the end of a line may be too many or too few; cells may not be too many."""
    if any(map(str.strip, row[len(header) :])):
        raise InputError(
            f"{name}, row {number}: it has {len(row)} cells and the header {len(header)}. Put "
            "quotes around a value that holds the separator, or add the missing heading."
        )
    return (row + [""] * len(header))[: len(header)]


def _records(
    name: str, lines: Iterable[str], separator: str, header: list[str], skip: int, notes: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, numbered as a spreadsheet numbers them."""
    # A quote left open swallows the rest of the file, this last line included.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    number = extra_lines = 0
    repeat = f"{name}: rows that repeat the header are skipped."
    try:
        for number, row in enumerate(reader, 1):
            if row == ["\0"]:
                return
            if reader.line_num != number + extra_lines:  # a cell holds line breaks
                extra_lines = reader.line_num - number
                if row[-1].endswith("\n\0"):
                    break
                if number > skip:
                    _refuse_swallowed_rows(f"{name}, row {number}", row, separator, len(header))
            if number <= skip or not any(map(str.strip, row)) or row == ["```"]:
                continue
            if row != header:
                yield number, row
            elif repeat not in notes:
                notes.append(repeat)
    except csv.Error:  # it swallowed more than a cell may hold
        number += 1
    raise InputError(f'{name}, row {number}: a quote (") is opened and not closed. Close it.')


def _refuse_swallowed_rows(place: str, row: list[str], separator: str, width: int) -> None:
    lines = [line for line in separator.join(row).splitlines() if line.strip()]
    like_rows = sum(line.count(separator) + 1 == width for line in lines)
    if len(lines) > 1 and like_rows >= 0.8 * len(lines):
        raise InputError(
            f'{place}: a stray quote (") makes one cell of {len(lines):,} rows, up to the next '
            "quote. Remove it. If the cell is meant so, save the table as xlsx."
        )
