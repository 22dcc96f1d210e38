"""The rows of a delimited file below its header, and quotes that swallow them."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain

from afa.core.errors import InputError


def read_records(
    name: str, lines: Iterable[str], separator: str, header: list[str], skip: int, notes: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not empty, numbered as a spreadsheet numbers them."""
    # A quote left open swallows the rest of the file, this last line included.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    number = extra_lines = 0
    doubtful: list[int] = []
    headers: list[int] = []
    try:
        for number, row in enumerate(reader, 1):
            if row == ["\0"]:
                notes += _notes(name, doubtful, headers)
                return
            if reader.line_num != number + extra_lines:  # a cell holds line breaks
                extra_lines = reader.line_num - number
                if row[-1].endswith("\n\0"):
                    break
                if number > skip and _may_be_rows(name, number, row, separator, len(header)):
                    doubtful.append(number)
            if number <= skip or not any(map(str.strip, row)) or row == ["```"]:
                continue
            if row == header:
                headers.append(number)
            else:
                yield number, row
    except csv.Error:  # it swallowed more than a cell may hold
        number += 1
    raise InputError(f'{name}, row {number}: a quote (") is opened and not closed. Close it.')


def _may_be_rows(name: str, number: int, row: list[str], separator: str, width: int) -> bool:
    """Whether the lines of a row could each be a row. Where they plainly are, it is refused."""
    lines = [line for line in separator.join(row).splitlines() if line.strip()]
    cells = [line.count(separator) + 1 for line in lines]
    if len(lines) < 2 or sum(count >= width for count in cells) < 0.8 * len(lines):
        return False
    if len(row) != width or (len(lines) > 2 and set(cells) == {width}):
        raise InputError(
            f'{name}, row {number}: a stray quote (") makes one cell of {len(lines):,} rows, up '
            "to the next quote. Remove it."
        )
    return True


def _notes(name: str, doubtful: list[int], headers: list[int]) -> Iterator[str]:
    if doubtful:
        yield (
            f'Warning: {name}, row {doubtful[0]}: a quote (") makes one cell of lines that look '
            f"like rows ({len(doubtful):,} such cells). If it is a stray one, remove it."
        )
    if headers:
        yield f"{name}: rows that repeat the header are skipped, first row {headers[0]}."
