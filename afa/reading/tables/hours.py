"""Times of day and durations, as numbers of hours."""

import numpy as np
import polars as pl

from afa.reading.tables.numbers import read_numbers
from afa.reading.tables.raw_table import RawTable

_CLOCK = (
    r"(?i)^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]+):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?\s*(?:(?<half>[ap])\.?m\.?|h|uhr)?$"
)


def is_clock(text: pl.Series) -> pl.Series:
    return text.str.contains(_CLOCK)


def clock_text(seconds: float) -> str:
    """For a workbook's or a data frame's times, so that they are read as typed ones are."""
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
    return "-" * (seconds < 0) + clock.removesuffix(".000")


def read_hours(table: RawTable, name: str, cells: pl.Series, fix: str) -> np.ndarray:
    """[rows] float64. Plain numbers are hours too, but not among times, where 830 may be 8:30."""
    if cells.dtype != pl.String or not cells.str.contains(":", literal=True).any():
        return read_numbers(table, name, cells, fix)
    table.refuse_first(name, ~is_clock(cells), f"is not a time such as 8:30.{fix}")
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    days, hours, minutes, seconds = (
        pl.col(part).cast(pl.Float64) for part in ("days", "hours", "minutes", "seconds")
    )
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "p"))
    clock = hours + minutes / 60 + seconds.fill_null(0) / 3600
    signed = pl.when(pl.col("sign").is_null()).then(clock).otherwise(-clock)
    return parts.select(24 * days.fill_null(0) + signed).to_series().to_numpy()
