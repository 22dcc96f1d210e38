"""The one way in for every table: cases, price lists and penalties, as files or data frames."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from afa.core.errors import InputError
from afa.reading.tables.arff import read_arff
from afa.reading.tables.delimited import read_delimited
from afa.reading.tables.frames import read_frame, read_parquet
from afa.reading.tables.limits import MAX_FILE_BYTES
from afa.reading.tables.margin_rows import without_margin_rows
from afa.reading.tables.raw_table import RawTable

# A path, a polars or pandas data frame, or a table already read. pandas is not a dependency.
TableSource: TypeAlias = Any

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
OTHER_SUFFIXES = (".zip", ".gz", ".json", ".npz", ".pdf", ".docx", ".sav", ".dta", ".numbers")


def read_table(
    source: TableSource,
    name: str = "the table",
    expected: Sequence[str] = (),
    encoding: str | None = None,
) -> RawTable:
    """Messages call a data frame `name`. `expected` columns help to find a file's header.

    Without them, every column is taken to be needed, so a faulty one is refused at once.
    """
    if isinstance(source, RawTable):
        return source
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source).expanduser(), expected, encoding)
    else:
        table = read_frame(source, name)
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows below its header.")
    if table.faults and not expected:
        raise InputError(next(iter(table.faults.values())))
    return table


def is_table_folder(path: Path) -> bool:
    """Whether `path` is a folder of Parquet parts, as Spark and Arrow write them."""
    return path.is_dir() and any(p.suffix.lower() in PARQUET_SUFFIXES for p in path.rglob("*"))


def _read_file(path: Path, expected: Sequence[str], encoding: str | None) -> RawTable:
    suffix = path.suffix.lower()
    try:
        if (size := path.stat().st_size) == 0 and path.is_file():
            raise InputError(f"{path} is empty.")
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GB, the limit.")
        if suffix in WORKBOOK_SUFFIXES:
            from afa.reading.tables.workbook import read_workbook  # its library is slow to load

            return without_margin_rows(read_workbook(path, expected))
        if suffix in PARQUET_SUFFIXES:
            return read_parquet(path)
        if suffix == ".arff":
            return read_arff(path)
        if suffix in OTHER_SUFFIXES:
            raise InputError(f"{path}: a table must be a CSV, TSV, Parquet, ARFF or xlsx file.")
        return without_margin_rows(read_delimited(path, expected, encoding))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or has an unclosed quote: {error}.") from error
