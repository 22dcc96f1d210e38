"""Reading CSV and TSV files."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.tables.header import SAMPLE_ROWS, find_header, skipped_notes
from afa.reading.tables.limits import check_size
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.records import read_records
from afa.reading.tables.spelling import loose_key, tidy
from afa.reading.tables.suspects import is_named_as_id

# With more to choose from, Western text such as "años" or "µg" is often misread.
LEGACY = "cp1252"
ENCODINGS = ["utf_8", "utf_16", LEGACY]
SEPARATORS = "\t;,|"
CELLS_PER_CHUNK = 200_000


def read_delimited(path: Path, expected: Sequence[str], encoding: str | None) -> RawTable:
    name, encoding = str(path), encoding or text_encoding(path)
    notes = list(encoding_notes(name, encoding))
    with path.open(encoding=encoding, newline="") as file:
        sample = [file.readline().removeprefix("\ufeff"), *islice(file, SAMPLE_ROWS)]
        separator = _separator(sample, expected)
        first_rows = _split(sample, separator)
        if not any(tidy(cell) for row in first_rows for cell in row):
            raise InputError(f"{name} is empty.")
        header_row = find_header(first_rows, expected)
        header = first_rows[header_row]
        check_size(name, 0, len(header))
        row_names = _has_row_names(header, first_rows[header_row + 1 :], sample[header_row + 1 :])
        if row_names:
            notes.append(f"{name}: each row starts with a name, as R writes it; that is left out.")
            header = ["", *header]
        lines = chain(sample, file)
        records = read_records(name, lines, separator, header, header_row + 1, notes)
        numbers, columns, short = _read_body(name, records, header)
    has_values = [bool((column != "").any()) for column in columns]
    has_values[0] &= not row_names
    notes += skipped_notes(name, first_rows[:header_row], header, has_values)
    if short:
        notes.append(
            f"Warning: {name}, row {short[0]} has fewer cells than the header ({len(short):,} such "
            "rows). The last columns count as empty: check that no cell was lost before them."
        )
    stored, faults = name_columns(name, header, columns)
    return RawTable(name, stored, numbers, separator=separator, faults=faults, notes=tuple(notes))


def encoding_notes(name: str, encoding: str) -> tuple[str, ...]:
    if encoding != LEGACY:
        return ()
    return (
        f"Warning: {name} is not UTF-8, and was read as {encoding}. If letters look wrong, save "
        "it as CSV UTF-8.",
    )


def text_encoding(path: Path) -> str:
    # Tables are not prose: judged by more than whether they decode, "≥60" passes for garbage.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    return match.encoding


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
    if len(set(names)) < len(names):
        return False
    # Else it may be the last heading that is lost, and every column would move by one.
    quoted = all(line.startswith('"') for line in lines if line.strip())
    if not all(name.isdecimal() for name in names):
        return quoted and not is_named_as_id(header[0])
    counted = list(map(int, names))
    return quoted or (
        counted == sorted(counted) and counted[0] < 10 and not is_named_as_id(header[0])
    )


def _read_body(
    name: str, records: Iterator[tuple[int, list[str]]], header: list[str]
) -> tuple[np.ndarray, list[pl.Series], list[int]]:
    """The numbers of the rows, the columns, and the numbers of the rows that end early."""
    width = len(header)
    named = max(position for position, heading in enumerate(header, 1) if heading.strip())
    numbers: list[int] = []
    short: list[int] = []
    columns = [pl.Series(dtype=pl.String) for _ in header]
    while batch := list(islice(records, max(CELLS_PER_CHUNK // width, 500))):
        cells: list[str] = []
        for number, row in batch:
            cells += row if len(row) == width else _evened(name, number, row, header)
            numbers.append(number)
            if len(row) < named:
                short.append(number)
        check_size(name, len(numbers), width)
        for position, column in enumerate(columns):
            column.append(pl.Series(cells[position::width], dtype=pl.String))
    return np.array(numbers, dtype=int), columns, short


def _evened(name: str, number: int, row: list[str], header: list[str]) -> list[str]:
    """Separators at the end of a line may be too many or too few; cells may not be too many."""
    if any(map(str.strip, row[len(header) :])):
        raise InputError(
            f"{name}, row {number}: it has {len(row)} cells and the header {len(header)}. Put "
            "quotes around a value that holds the separator, or add the missing heading."
        )
    return (row + [""] * len(header))[: len(header)]
