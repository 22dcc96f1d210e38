"""A table of any length, a part at a time. It has the forms that `read_table` reads."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.raw_table import RawTable, headed
from afa.reading.files.delimited import ENCODING_FIX, choose_encoding, find_layout, read_delimited
from afa.reading.files.frames import joined_parts, read_frame
from afa.reading.files.margins import SAMPLE_ROWS
from afa.reading.files.sources import (
    OTHER_SUFFIXES,
    WORKBOOK_SUFFIXES,
    TableSource,
    naming_errors,
    parts_to_read,
    read_table,
    unpacking,
)

BATCH_ROWS = 1_000_000
BLOCK_CHARACTERS = 48 * 2**20
SAMPLE_BYTES = 2**20  # in which the encoding is looked for
MOST_LINES_IN_CELL = 10_000


def read_batches(
    source: TableSource, name: str, expected: Sequence[str], encoding: str | None
) -> Iterator[RawTable]:
    """`source` is a file, a folder of parts, or a data frame, which messages call `name`."""
    if not isinstance(source, str | os.PathLike):
        yield from _frame_batches(source, name, encoding)
        return
    path = Path(source).expanduser()
    for part in parts_to_read(path) if path.is_dir() else [path]:
        with naming_errors(part):
            yield from _file_batches(part, path if path.is_dir() else None, expected, encoding)


def _frame_batches(frame: TableSource, name: str, encoding: str | None) -> Iterator[RawTable]:
    parts: Iterable[TableSource]
    if isinstance(frame, pl.LazyFrame):
        parts = frame.collect_batches(chunk_size=BATCH_ROWS)
    elif isinstance(frame, pl.DataFrame) or hasattr(frame, "iloc"):
        rows: TableSource = getattr(frame, "iloc", frame)
        parts = (rows[at : at + BATCH_ROWS] for at in range(0, len(frame), BATCH_ROWS))
    else:
        parts = [frame]  # which is refused
    done = 0
    for part in parts:
        table = read_frame(part, name, encoding)
        yield replace(table, rows=table.rows + done)
        done += len(table)


def _file_batches(
    path: Path, folder: Path | None, expected: Sequence[str], encoding: str | None
) -> Iterator[RawTable]:
    with unpacking(path) as (suffix, file):
        head = file.read(SAMPLE_BYTES)
    if head.startswith(b"PAR1") and suffix == path.suffix.lower():
        try:
            frame = joined_parts(folder or path.parent, [path])
            yield from _frame_batches(frame, str(path), encoding)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{path} is a damaged Parquet file. Save it again.") from error
    elif head.startswith(b"PAR1") or suffix in (".arff", *WORKBOOK_SUFFIXES, *OTHER_SUFFIXES):
        yield read_table(path, expected=expected, encoding=encoding)
    elif not head.strip():
        if folder is None:  # a writer of parts may have had nothing for one
            raise InputError(f"{path} is empty.")
    else:
        notes: list[str] = []
        whole_lines = head[: head.rfind(b"\n") + 1] if len(head) == SAMPLE_BYTES else head
        sample = head if b"\0" in head else whole_lines  # UTF-16 ends a line with two bytes
        chosen = choose_encoding(str(path), sample, encoding, notes)
        try:
            with unpacking(path) as (_, file):
                for table in _text_batches(str(path), TextIOWrapper(file, chosen), expected):
                    yield replace(table, notes=(*notes, *table.notes))
        except UnicodeError as error:
            raise InputError(f"{path} is not {chosen} text. {ENCODING_FIX}") from error


def _text_batches(name: str, file: TextIO, expected: Sequence[str]) -> Iterator[RawTable]:
    """polars reads each block whose rows are even. Any other is left to the usual, slower rules."""
    sample = [file.readline().removeprefix("\ufeff"), *islice(file, SAMPLE_ROWS)]
    separator, first_rows, header_row = find_layout(name, sample, expected)
    top, done = "".join(sample[: header_row + 1]).encode(), 0
    pending = "".join(sample[header_row + 1 :])
    while block := _next_block(file, pending):
        header, pending = first_rows[header_row], ""
        if (frame := _even_rows(block, separator, len(header))) is not None:
            rows = np.arange(len(frame)) + header_row + done + 2
            yield replace(headed(name, header, frame.get_columns(), rows), separator=separator)
            done += len(frame)
        else:
            shown = f"{name} (not counting its first {done:,} results)" if done else name
            table = read_delimited(shown, top + block, expected, "utf_8", ragged=False)
            yield replace(table, name=name, rows=table.rows + done)
            done += int(table.rows[-1]) - header_row - 1 if len(table) else 0


def _next_block(file: TextIO, pending: str) -> bytes:
    """Whole rows: a line break between quotes ends none."""
    lines = [pending, file.read(BLOCK_CHARACTERS), file.readline()]
    quotes = sum(line.count('"') for line in lines)
    while quotes % 2 and len(lines) < MOST_LINES_IN_CELL and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines).encode()


def _even_rows(block: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """None unless every row has `width` cells, and quotes stand only around whole cells."""
    characters = np.frombuffer(block, dtype=np.uint8)
    marks, quotes = (np.flatnonzero(characters == ord(mark)) for mark in (separator, '"'))
    before = characters[quotes[::2][quotes[::2] > 0] - 1]
    if len(quotes) % 2 or not np.isin(before, list(f'{separator}"\n'.encode())).all():
        return None
    schema = {str(position): pl.String for position in range(width)}
    try:
        frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    quoted = (marks.searchsorted(quotes[1::2]) - marks.searchsorted(quotes[::2])).sum()
    even = len(marks) - quoted == len(frame) * (width - 1)
    return frame if even and separator != " " else None


def distinct_cells(table: RawTable, name: str) -> tuple[RawTable, np.ndarray]:
    """The column `name` with each value once, and [rows] of places in that.

    A long column repeats few values, so the rules for cells need to see only those.
    """
    column = table.renamed({name: name})
    if not column.is_usable(name):
        column.text(name)  # which says why
    if column.numbers_among_text(name) is not None:
        return column, np.arange(len(table))
    frame = pl.DataFrame({"cell": column.verbatim(name)}).with_row_index("row")
    first = frame.select(pl.col("row").min().over("cell")).to_series().to_numpy()
    is_first = first == np.arange(len(first))
    return column.keep(is_first).compact(), (is_first.cumsum() - 1)[first]
