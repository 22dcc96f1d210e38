"""Reading data frames and Parquet files, with neither pandas nor pyarrow imported."""

import datetime
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.dates import clock_text
from afa.reading.cells.raw_table import RawTable, check_size, headed
from afa.reading.cells.spelling import listing, name_key, tidy
from afa.reading.files.delimited import text_encoding

_NATIVE = (str, bool, int, float, Decimal, datetime.date, datetime.time, list, dict)
_NUMBERS = (int, float, Decimal)
_EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UNNAMED_INDEX = pl.selectors.starts_with("__index_level_")  # as pandas saves it

# A column; and where it mixes numbers with text, also the numbers alone.
Cells = tuple[pl.Series, pl.Series | None]


def read_frame(frame: Any, name: str, encoding: str | None = None) -> RawTable:
    """`encoding` is that of text which the frame holds as bytes."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    is_pandas = hasattr(frame, "iloc") and frame.ndim == 2
    if not (is_pandas or isinstance(frame, pl.DataFrame)):
        raise InputError(
            f"Give {name} as a path or a polars or pandas data frame, not {type(frame).__name__}."
        )
    check_size(name, *frame.shape)
    levels = _index_levels(frame) if is_pandas else []
    given = [*levels, *(frame.items() if is_pandas else frame.to_dict().items())]
    header = [str(heading) for heading, _ in given]
    read = [(_from_pandas if is_pandas else _from_polars)(cells, encoding) for _, cells in given]
    columns, numbers = [_times_as_text(cells) for cells, _ in read], [only for _, only in read]
    return replace(
        headed(name, header, columns, np.arange(len(frame)) + 1, true_numbers=numbers),
        typed=True,
        categorical=frozenset(tidy(str(h)) for h, column in given if _is_categorical(column.dtype)),
        index_columns=tuple(tidy(heading) for heading in header[: len(levels)]),
    )


def _index_levels(frame: Any) -> list[tuple[Any, Any]]:
    """The named levels of a pandas index that are not columns too."""
    taken = {"", *(name_key(str(heading)) for heading in frame.columns)}
    return [
        (heading, frame.index.get_level_values(level).to_series())
        for level, heading in enumerate(frame.index.names)
        if heading is not None and name_key(str(heading)) not in taken
    ]


def _is_categorical(dtype: Any) -> bool:
    """Not where only some values have a word: so Stata and SPSS label a measurement's codes."""
    if str(dtype) != "category":
        return isinstance(dtype, pl.Categorical | pl.Enum)
    return len({isinstance(value, str) for value in dtype.categories}) < 2


def _times_as_text(cells: pl.Series) -> pl.Series:
    if not isinstance(cells.dtype, pl.Time | pl.Duration):
        return cells
    ticks = cells.to_physical()
    per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(cells.dtype, "time_unit", "ns")]
    texts = {tick: clock_text(tick / per_second) for tick in ticks.drop_nulls().unique()}
    return pl.Series([texts.get(tick) for tick in ticks], dtype=pl.String)


def _from_polars(column: pl.Series, encoding: str | None) -> Cells:
    if column.dtype == pl.Binary:
        column = pl.Series(_decoded(column.to_list(), encoding))
    return column, None


def _from_pandas(column: Any, encoding: str | None) -> Cells:
    """Mixed Python objects, and pandas' own types such as `pd.cut`'s intervals, become text."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True), None
    cells = [
        None if missing else cell.item() if isinstance(cell, np.number | np.bool_) else cell
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
    cells = _decoded(cells, encoding)
    types = set(map(type, cells)) - {type(None)}
    if types == {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False), None
    if bytes in types:
        return pl.Series([cell if type(cell) is bytes else None for cell in cells]), None
    if len(types) == 1 and types <= set(_NATIVE):
        with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(cells), None
    spelt = zip(cells, column.map(str, na_action="ignore"), strict=True)
    text = pl.Series([c if c is None or type(c) is str else s for c, s in spelt], dtype=pl.String)
    if types.isdisjoint(_NUMBERS):
        return text, None
    is_number = pl.Series([type(cell) in _NUMBERS for cell in cells])
    return text, text.cast(pl.Float64, strict=False).set(~is_number, None)


def _decoded(cells: list[Any], encoding: str | None) -> list[Any]:
    """Bytes that are no text stay bytes, which matters only if their column is used."""
    written = [cell for cell in cells if type(cell) is bytes]
    if written and (encoding := encoding or text_encoding(b"\n".join(written))):
        with suppress(UnicodeError):
            texts = {cell: cell.decode(encoding) for cell in set(written)}
            return [texts[cell] if type(cell) is bytes else cell for cell in cells]
    return cells


def read_parquet(name: str, source: bytes | list[Path], encoding: str | None) -> RawTable:
    """`source` is a file's content, or the parts in the folder `name`."""
    try:
        if isinstance(source, bytes):
            frame = pl.scan_parquet(BytesIO(source)).drop(_UNNAMED_INDEX)
        else:
            frame = joined_parts(Path(name), source)
        check_size(name, frame.select(pl.len()).collect().item(), len(frame.collect_schema()))
        return read_frame(frame, name, encoding)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{name} is damaged, repeats a column's name, or is not a Parquet file. Save it again."
        ) from error


def joined_parts(folder: Path, parts: list[Path]) -> pl.LazyFrame:
    """A subfolder named KEY=VALUE gives its rows that value in the column KEY."""
    frames: list[pl.LazyFrame] = []
    for part in parts:
        frame = pl.scan_parquet(part, glob=False, hive_partitioning=False).drop(_UNNAMED_INDEX)
        names = part.relative_to(folder).parent.parts
        for key, value in (map(unquote, name.split("=", 1)) for name in names if "=" in name):
            if key not in frame.collect_schema():
                frame = frame.with_columns(_partition(value).alias(key))
        frames.append(frame)
        if odd := set(frame.collect_schema()) ^ set(frames[0].collect_schema()):
            raise InputError(
                f"{parts[0]} and {part} are not parts of one table: only one of them has "
                f"{listing(sorted(odd))}. Name a single file, or give all the same columns."
            )
    return pl.concat(frames, how="diagonal_relaxed")


def _partition(value: str) -> pl.Expr:
    """Whole numbers are numbers, but for codes with leading zeros."""
    if value.isdecimal() and str(int(value)) == value and len(value) < 19:
        return pl.lit(int(value), pl.Int64)
    return pl.lit(None if value == _EMPTY_PARTITION else value)
