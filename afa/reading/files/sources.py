"""The one way in for every table: cases, price lists and penalties, as files or data frames."""

import bz2
import csv
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any, TypeAlias

from afa.core.errors import InputError
from afa.reading.cells.raw_table import MAX_FILE_BYTES, RawTable
from afa.reading.cells.spelling import listing, quote
from afa.reading.files.arff import read_arff
from afa.reading.files.delimited import read_delimited
from afa.reading.files.frames import read_frame, read_parquet
from afa.reading.files.margins import without_margin_rows

# A path, a polars or pandas data frame, or a table already read. pandas is not a dependency.
TableSource: TypeAlias = Any

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".arff", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)
COMPRESSED: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
OTHER_SUFFIXES = (
    *(".json", ".npz", ".pdf", ".docx", ".sav", ".dta", ".numbers", ".png", ".jpg"),
    *(".feather", ".arrow", ".rds", ".sas7bdat", ".xpt"),
    *(".tar", ".tgz", ".7z", ".zst", ".zip", *COMPRESSED),
)
_TEXT_ROW = re.compile(rb"[^\0<\n]*[\t;,][^\0\n]*\n")


def read_table(
    source: TableSource,
    name: str = "the table",
    expected: Sequence[str] = (),
    encoding: str | None = None,
    *,
    ragged: bool = False,
) -> RawTable:
    """Messages call a data frame `name`. `expected` columns help to find a file's header.

    Without them, every column is taken to be needed, so a faulty one is refused at once.
    `ragged` is for lists typed by hand, in which any row may leave off its last, empty cells.
    """
    if isinstance(source, RawTable):
        return source
    _check_encoding(encoding)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with naming_errors(path):
            table = _read_path(path, expected, encoding, ragged)
    else:
        table = read_frame(source, name, encoding)
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows below its header.")
    if table.faults and not expected:
        raise InputError(next(iter(table.faults.values())))
    return table


def is_table_folder(path: Path) -> bool:
    """Whether `path` is a folder of Parquet parts, as Spark and Arrow write them."""
    return any(_parts(path)) and all(p.suffix.lower() in PARQUET_SUFFIXES for p in _parts(path))


def _check_encoding(encoding: str | None) -> None:
    try:
        "text".encode(encoding or "utf_8")
    except LookupError:
        raise InputError(
            f"--encoding: {quote(encoding)} is not an encoding, such as cp1250, cp1251 or gbk."
        ) from None


def _read_path(path: Path, expected: Sequence[str], encoding: str | None, ragged: bool) -> RawTable:
    name = str(path)
    if is_table_folder(path):
        parts = parts_to_read(path)
        _check_bytes(name, sum(part.stat().st_size for part in parts))
        return read_parquet(name, parts, encoding)
    suffix, content = _unpacked(path)
    if not content:
        raise InputError(f"{path} is empty.")
    if suffix in PARQUET_SUFFIXES or content[:4] == content[-4:] == b"PAR1":
        return read_parquet(name, content, encoding)
    # Some systems export delimited text as .xls, for a spreadsheet program to open.
    if suffix in WORKBOOK_SUFFIXES and not (suffix == ".xls" and _TEXT_ROW.match(content)):
        from afa.reading.files.workbook import read_workbook  # its library is slow to load

        return without_margin_rows(read_workbook(name, content, expected))
    if suffix == ".arff":
        return read_arff(name, content, encoding)
    if suffix in OTHER_SUFFIXES:
        raise InputError(f"{path}: a table must be a CSV, TSV, Parquet, ARFF or xlsx file.")
    return without_margin_rows(read_delimited(name, content, expected, encoding, ragged))


def _unpacked(path: Path) -> tuple[str, bytes]:
    """In blocks, so that unpacking stops at the limit."""
    _check_bytes(str(path), path.stat().st_size)
    content = BytesIO()
    with unpacking(path) as (suffix, file):
        while block := file.read(2**24):
            content.write(block)
            _check_bytes(f"{path}, unpacked,", content.tell())
    return suffix, content.getvalue()


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except csv.Error as error:
        raise InputError(f"{path} is no CSV file, or has an unclosed quote: {error}.") from error


@contextmanager
def unpacking(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The table's own suffix, and its bytes. Nothing is unpacked to the disk."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open(_only_table(path, archive)) as file:
                yield Path(file.name).suffix.lower(), file
        else:
            with COMPRESSED.get(suffix, open)(path, "rb") as file:
                yield (Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix), file
    except (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is damaged or has a password. Give the table itself.") from error


def _only_table(path: Path, archive: zipfile.ZipFile) -> str:
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    files = [file for file in files if not any(p.startswith(".") for p in Path(file).parts)]
    files = [file for file in files if not Path(file).name.lower().startswith("readme")]
    tables = [file for file in files if Path(file).suffix.lower() in TABLE_SUFFIXES] or files
    if len(tables) != 1:
        held = listing(tables, 4) or "nothing"
        raise InputError(f"{path} holds {held}, and not one table. Unpack it, and name your data.")
    return tables[0]


def parts_to_read(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, whose parts include old rows. Export it.")
    return sorted(_parts(folder))


def _parts(folder: Path) -> Iterator[Path]:
    """Without the writers' own records, such as _SUCCESS and .crc files."""
    for path in folder.rglob("*"):
        names = (name for name in path.relative_to(folder).parts if "=" not in name)
        if path.is_file() and not any(name.startswith((".", "_")) for name in names):
            yield path


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than {MAX_FILE_BYTES >> 30} GB, the limit.")
