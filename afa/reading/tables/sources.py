"""The one way in for every table: cases, price lists and penalties, as files or data frames."""

import csv
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from afa.core.errors import InputError
from afa.reading.tables.delimited import read_delimited
from afa.reading.tables.limits import MAX_FILE_BYTES, check_size
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.spelling import tidy
from afa.reading.tables.workbook import read_workbook

# A path, a polars or pandas data frame, or a table already read. pandas is not a dependency.
TableSource: TypeAlias = Any

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
OTHER_SUFFIXES = (".zip", ".gz", ".json", ".npz", ".pdf", ".docx", ".sav", ".dta", ".numbers")


def read_table(
    source: TableSource, name: str = "the table", expected: Sequence[str] = ()
) -> RawTable:
    """Messages call a data frame `name`. `expected` columns help to find a file's header."""
    if isinstance(source, RawTable):
        return source
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source).expanduser(), expected)
    else:
        table = read_frame(source, name)
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows below its header.")
    return table


def read_frame(frame: Any, name: str) -> RawTable:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    is_pandas = hasattr(frame, "iloc") and frame.ndim == 2
    if not (is_pandas or isinstance(frame, pl.DataFrame)):
        raise InputError(
            f"Give {name} as a path or a polars or pandas data frame, not {type(frame).__name__}."
        )
    check_size(name, *frame.shape)
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    else:
        columns = [_from_pandas(column) for _, column in frame.items()]
    header = [str(heading) for heading in frame.columns]
    categorical = frozenset(
        tidy(heading)
        for heading, dtype in zip(header, frame.dtypes, strict=True)
        if isinstance(dtype, pl.Categorical | pl.Enum) or str(dtype) == "category"
    )
    stored = name_columns(name, header, columns)
    return RawTable(name, stored, np.arange(len(frame)) + 1, typed=True, categorical=categorical)


def _from_pandas(column: Any) -> pl.Series:
    """Mixed Python objects, and pandas' own types such as `pd.cut`'s intervals, become text."""
    with suppress(pa.ArrowException, pl.exceptions.PolarsError, OverflowError):
        array = pa.array(column, from_pandas=True)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pa.BaseExtensionType):
            return pl.Series(array)
    cells = zip(column.map(str, na_action="ignore"), column.isna(), strict=True)
    return pl.Series([None if missing else cell for cell, missing in cells], dtype=pl.String)


def _read_file(path: Path, expected: Sequence[str]) -> RawTable:
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GB, the limit.")
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(path, expected)
        if suffix in PARQUET_SUFFIXES:
            return _read_parquet(path)
        if suffix in OTHER_SUFFIXES:
            raise InputError(f"{path}: a table must be a CSV, TSV, Parquet or xlsx file.")
        return read_delimited(path, expected)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or has an unclosed quote: {error}.") from error


def _read_parquet(path: Path) -> RawTable:
    try:
        with pq.ParquetFile(path) as file:
            # pandas saves its index as a column.
            header = [name for name in file.schema_arrow.names if "__index_level_" not in name]
            check_size(str(path), file.metadata.num_rows, len(header))
            name_columns(str(path), header, header)
            return read_frame(pl.DataFrame(file.read(header)), str(path))
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} is damaged or is not a Parquet file. Save it again.") from error
