"""Writing batch results, so that a spreadsheet takes no name or label for a formula."""

import io
import os
import tempfile
from pathlib import Path

import polars as pl

from afa.core.errors import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMULA_START = r"^\s*[=+\-@]"
PLAIN_NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?$"


def destination(path: Path, source: Path) -> Path:
    """The file that `--out path` stands for. Write to this, as it is what was checked."""
    # A folder that is missing, as in nodir/../in.csv, would hide the file until it was made.
    target = Path(os.path.realpath(path.parent), path.name)
    if target.suffix.lower() not in (*SEPARATORS, ".parquet") or target.is_dir():
        raise InputError(f"--out {path}: name a file that ends in .csv, .tsv or .parquet")
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(f"--out {path} is the file of cases itself; choose another name")
    return target


def write_results(results: pl.DataFrame, path: Path) -> None:
    """An older file is replaced only by a whole new one."""
    content = _encoded(results, path.suffix.lower())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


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
