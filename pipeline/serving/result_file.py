"""Writing batch results, so that a spreadsheet takes no name or label for a formula."""

import tempfile
from pathlib import Path

import polars as pl

from afa.core.errors import InputError

SEPARATORS = {".csv": ",", ".tsv": "\t"}
FORMULA_START = r"^\s*[=+\-@]"
PLAIN_NUMBER = r"^[+-]?[0-9]+([.,][0-9]+)?$"


def check_destination(path: Path, source: Path) -> None:
    if path.suffix.lower() not in (*SEPARATORS, ".parquet") or path.is_dir():
        raise InputError(f"--out {path}: name a file that ends in .csv, .tsv or .parquet")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"--out {path} is the file of cases itself; choose another name")


def write_results(results: pl.DataFrame, path: Path) -> None:
    """An older file is replaced only by a whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        if path.suffix.lower() == ".parquet":
            results.write_parquet(draft)
        else:
            text = _for_spreadsheets(results, SEPARATORS[path.suffix.lower()])
            # Without a byte-order mark, Excel garbles all but ASCII.
            draft.write_bytes(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
        draft.replace(path)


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
