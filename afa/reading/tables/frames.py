"""Reading data frames and Parquet files, with neither pandas nor pyarrow imported."""

import datetime
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.tables.hours import clock_text
from afa.reading.tables.limits import check_size
from afa.reading.tables.raw_table import RawTable, name_columns
from afa.reading.tables.spelling import tidy

_NATIVE = (str, bool, int, float, Decimal, bytes, datetime.date, datetime.time, list, dict)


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
    stored, faults = name_columns(name, header, [_times_as_text(column) for column in columns])
    rows = np.arange(len(frame)) + 1
    return RawTable(name, stored, rows, typed=True, categorical=categorical, faults=faults)


def read_parquet(path: Path) -> RawTable:
    try:
        with path.open("rb") as file:
            frame = pl.scan_parquet(file)
            # pandas saves its index as a column.
            header = [name for name in frame.collect_schema() if "__index_level_" not in name]
            check_size(str(path), frame.select(pl.len()).collect().item(), len(header))
            return read_frame(frame.collect()[header], str(path))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{path} is damaged, repeats a column's name, or is not a Parquet file. Save it again."
        ) from error


def _times_as_text(cells: pl.Series) -> pl.Series:
    if not isinstance(cells.dtype, pl.Time | pl.Duration):
        return cells
    ticks = cells.to_physical()
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(cells.dtype, "time_unit", "ns")]
    texts = {tick: clock_text(tick / per_second) for tick in ticks.drop_nulls().unique()}
    return pl.Series([texts.get(tick) for tick in ticks], dtype=pl.String)


def _from_pandas(column: Any) -> pl.Series:
    """Mixed Python objects, and pandas' own types such as `pd.cut`'s intervals, become text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    cells = [
        None if missing else cell.item() if isinstance(cell, np.number | np.bool_) else cell
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
    types = set(map(type, cells)) - {type(None)}
    if types == {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if len(types) == 1 and types <= set(_NATIVE):
        with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(cells)
    texts = zip(column.map(str, na_action="ignore"), cells, strict=True)
    return pl.Series([None if cell is None else text for text, cell in texts], dtype=pl.String)
