"""Reading CSV and TSV files."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afa.core.errors import InputError
from afa.reading.tables.header import SAMPLE_ROWS, find_header, skipped_notes
from afa.reading.tables.limits import check_size
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.spelling import name_key, tidy

# With more to choose from, Western text such as "años" or "µg" is often misread.
LEGACY = "cp1252"
ENCODINGS = ["utf_8", "utf_16", LEGACY]
SEPARATORS = "\t;,|"
CELLS_PER_CHUNK = 200_000


def read_delimited(path: Path, expected: Sequence[str]) -> RawTable:
    name, encoding = str(path), _encoding(path)
    with path.open(encoding=encoding, newline="") as file:
        sample = [file.readline().removeprefix("\ufeff"), *islice(file, SAMPLE_ROWS)]
        separator = max(SEPARATORS, key=lambda candidate: _fit(sample, candidate, expected))
        first_rows = _split(sample, separator)
        if not any(tidy(cell) for row in first_rows for cell in row):
            raise InputError(f"{name} is empty.")
        header_row = find_header(first_rows, expected)
        header = first_rows[header_row]
        check_size(name, 0, len(header))
        records = _records(name, chain(sample, file), separator, skip=header_row + 1)
        numbers, columns, short = _read_body(name, records, header)
    has_values = [bool(pc.any(pc.not_equal(column, "")).as_py()) for column in columns]
    notes = skipped_notes(name, first_rows[:header_row], header, has_values)
    if encoding == LEGACY:
        notes += (
            f"Warning: {name} is not UTF-8, and was read as {encoding}. If letters look wrong, "
            "save it as CSV UTF-8.",
        )
    if short:
        notes += (
            f"Warning: {name}, row {short[0]} has fewer cells than the header ({len(short):,} such "
            "rows). The last columns count as empty: check that no cell was lost before them.",
        )
    return RawTable(
        name,
        name_columns(name, header, columns),
        numbers,
        semicolons=separator == ";",
        notes=notes,
    )


def _encoding(path: Path) -> str:
    # Tables are not prose: judged by more than whether they decode, "≥60" passes for garbage.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    return match.encoding


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _fit(lines: list[str], separator: str, expected: Sequence[str]) -> tuple[int, int, int]:
    """How well a separator explains the first lines: by known names, then by even rows."""
    rows = [row for row in _split(lines, separator) if len(row) > 1]
    if not rows:
        return 0, 0, 0
    keys = {name_key(str(name)) for name in expected}
    known = len(keys & set(map(name_key, chain.from_iterable(rows))))
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return known, count, width


def _records(
    name: str, lines: Iterable[str], separator: str, skip: int
) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, numbered as a spreadsheet numbers them."""
    # A quote left open swallows the rest of the file, this last line included.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, row in enumerate(reader, 1):
            if row == ["\0"]:
                return
            if row and row[-1].endswith("\n\0"):
                break
            if number > skip and any(map(str.strip, row)):
                yield number, row
    except csv.Error:  # it swallowed more than a cell may hold
        number += 1
    raise InputError(f'{name}, row {number}: a quote (") is opened and not closed. Close it.')


def _read_body(
    name: str, records: Iterator[tuple[int, list[str]]], header: list[str]
) -> tuple[np.ndarray, list[pa.ChunkedArray], list[int]]:
    """The numbers of the rows, the columns, and the numbers of the rows that end early."""
    width = len(header)
    named = max(position for position, heading in enumerate(header, 1) if heading.strip())
    numbers: list[int] = []
    short: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while batch := list(islice(records, max(CELLS_PER_CHUNK // width, 500))):
        cells: list[str] = []
        for number, row in batch:
            cells += row if len(row) == width else _evened(name, number, row, header)
            numbers.append(number)
            if len(row) < named:
                short.append(number)
        check_size(name, len(numbers), width)
        for position, column in enumerate(chunks):
            column.append(pa.array(cells[position::width], pa.string()))
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    return np.array(numbers, dtype=int), columns, short


def _evened(name: str, number: int, row: list[str], header: list[str]) -> list[str]:
    """Separators at the end of a line may be too many or too few; cells may not be too many."""
    if any(map(str.strip, row[len(header) :])):
        raise InputError(
            f"{name}, row {number}: it has {len(row)} cells and the header {len(header)}. Put "
            "quotes around a value that holds the separator, or add the missing heading."
        )
    return (row + [""] * len(header))[: len(header)]
