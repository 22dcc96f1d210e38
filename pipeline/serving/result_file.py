"""Writing batch results, so that a spreadsheet takes no name or label for a formula."""

import csv
import io
from pathlib import Path

import polars as pl

from afa.core.errors import InputError
from pipeline.system.outputs import checked_output, keep_private, write_whole

SEPARATORS = {".csv": ",", ".tsv": "\t"}
LAST_COLUMNS = (["decision", "spent", "features"], ["low", "high", "spent", "features"])
FORMULA_START = r"^\s*[=+\-@]"
PLAIN_NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?$"


def destination(path: Path, *inputs: Path | None) -> Path:
    """The file that `--out path` stands for, which will be as private as the `inputs`."""
    keep_private(inputs)
    target = checked_output(path, inputs, _is_results)
    if target.suffix.lower() not in (*SEPARATORS, ".parquet"):
        raise InputError(f"--out {path}: name a file that ends in .csv, .tsv or .parquet")
    return target


def _is_results(path: Path) -> bool:
    """By its columns. One that the user has added at the end makes it the user's table."""
    try:
        if separator := SEPARATORS.get(path.suffix.lower()):
            with path.open(encoding="utf-8-sig", newline="") as file:
                names = next(csv.reader(file, delimiter=separator), [])
        else:
            names = list(pl.read_parquet_schema(io.BytesIO(path.read_bytes())))
    except (UnicodeError, csv.Error, pl.exceptions.PolarsError):
        return False
    own = [name for name in names if not name.startswith("probability_") and name != "alerts"]
    return names[:1] == ["case"] and any(own[-len(last) :] == last for last in LAST_COLUMNS)


def write_results(results: pl.DataFrame, path: Path) -> None:
    write_whole(path, _encoded(results, path.suffix.lower()))


def _encoded(results: pl.DataFrame, suffix: str) -> bytes:
    """In memory, since polars would report a full disk in an error of its own."""
    if suffix == ".parquet":
        results.write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()
    text = _for_spreadsheets(results, SEPARATORS[suffix])
    # Without a byte-order mark, Excel garbles all but ASCII.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _for_spreadsheets(results: pl.DataFrame, separator: str) -> str:
    # Not semicolons: many spreadsheets would start a new cell there.
    flat = results.with_columns(pl.col("features").list.join(" | "))
    header = _as_text(pl.Series(flat.columns))
    columns = [
        (_as_text(column) if column.dtype == pl.String else column).alias(name)
        for name, column in zip(header, flat.get_columns(), strict=True)
    ]
    return pl.DataFrame(columns).write_csv(separator=separator)


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(FORMULA_START) & ~cells.str.contains(PLAIN_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)
