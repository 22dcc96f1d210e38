"""The largest tables that are accepted."""

from afa.core.errors import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000
MAX_FILE_BYTES = 2 * 1024**3
MAX_CLASSES = 200
MAX_CATEGORIES = 1_000


def check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {what}, the limit. Use a part of it.")
