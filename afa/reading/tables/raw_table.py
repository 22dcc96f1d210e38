"""A table whose header has been found, and whose cells have not been interpreted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.tables.spelling import MISSING, name_key, quote, suggestion, tidy

Stored = TypeVar("Stored")
_PADDING = "\0 \t\r\n\xa0\u2009\u202f\u200b\u200e\u200f\ufeff"


@dataclass(frozen=True)
class RawTable:
    name: str  # starts every message; empty for a single typed value
    stored: Mapping[str, Any]  # polars or Arrow columns; Arrow holds text in less memory
    rows: np.ndarray  # [rows]: the numbers by which the user finds them
    positions: np.ndarray | None = None  # [rows] into `stored`, once rows have been left out
    semicolons: bool = False  # such a file may well have decimal commas
    typed: bool = False  # a data frame, whose text is text even if it spells a number
    categorical: frozenset[str] = frozenset()  # columns that a data frame declares so
    notes: tuple[str, ...] = ()
    conventions: dict[str, set[str]] = field(default_factory=dict)  # see `conventions.settle`

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.stored)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.stored}

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        return self._by_key.get(name_key(str(name)))

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.name} has no column {quote(name)} ({role}). {self.hint(name)}")
        return found

    def hint(self, missing: str) -> str:
        """Warnings from reading follow: a misread encoding or header is often the cause."""
        warnings = (note for note in self.notes if note.startswith("Warning"))
        return " ".join([suggestion(str(missing), self.columns, "columns"), *warnings])

    def keep(self, wanted: np.ndarray) -> "RawTable":
        positions = np.arange(len(self)) if self.positions is None else self.positions
        return replace(self, rows=self.rows[wanted], positions=positions[wanted])

    def verbatim(self, column: str) -> pl.Series:
        cells = pl.Series(self.stored[column])
        return cells if self.positions is None else cells.gather(self.positions)

    def is_usable(self, column: str) -> bool:
        dtype = self.verbatim(column).dtype
        unusable = pl.Binary | pl.Object | pl.Duration | pl.Time | pl.BaseExtension
        return not (dtype.is_nested() or isinstance(dtype, unusable))

    def text(self, column: str) -> pl.Series:
        """Trimmed text, null where empty. "NA" stays: in a price list it is sodium."""
        cells = self.verbatim(column)
        if not self.is_usable(column):
            raise self.error(column, f"cells of type {cells.dtype} cannot be used. Ignore it.")
        return cells.cast(pl.String).str.strip_chars(_PADDING).replace("", None)

    def cells(self, column: str) -> pl.Series:
        """Numbers where the source has typed them, else text; null where missing."""
        cells = self.verbatim(column)
        if cells.dtype.is_integer():
            return cells
        if cells.dtype.is_numeric():
            return (cells if cells.dtype.is_float() else cells.cast(pl.Float64)).fill_nan(None)
        text = self.text(column)
        # Beside "+", a "-" is a result.
        markers = MISSING - {"-"} if (text == "+").any() else MISSING
        return without(text, markers)

    def error(self, column: str, problem: str, index: int | None = None) -> InputError:
        return InputError(f"{self.place(column, index)}: {problem}")

    def place(self, column: str, index: int | None = None) -> str:
        if not self.name:
            return f"Column {quote(column)}"
        row = "" if index is None else f", row {self.rows[index]}"
        return f"{self.name}, column {quote(column)}{row}"

    def refuse_first(self, column: str, wrong: pl.Series | np.ndarray, problem: str) -> None:
        """Raise for the first cell marked `wrong`, if any; `problem` follows its value."""
        marks = wrong.fill_null(False).to_numpy() if isinstance(wrong, pl.Series) else wrong
        if marks.any():
            index = int(marks.argmax())
            value = self.text(column)[index]
            shown = "an empty cell" if value is None else quote(value)
            raise self.error(column, f"{shown} {problem}", index)


def without(cells: pl.Series, words: frozenset[str]) -> pl.Series:
    """`cells` with null in place of `words`, in any letter case."""
    if cells.dtype != pl.String:
        return cells
    found = cells.str.contains(f"(?i)^(?:{'|'.join(map(pl.escape_regex, sorted(words)))})$")
    return cells.set(found.fill_null(False), None) if found.any() else cells


def name_columns(
    source: str, header: Sequence[str], columns: Sequence[Stored]
) -> dict[str, Stored]:
    """Columns by their tidied names. One without a name is left out."""
    named: dict[str, Stored] = {}
    seen: dict[str, int] = {}
    for position, (name, column) in enumerate(zip(map(tidy, header), columns, strict=True), 1):
        if not name:
            continue
        if (first := seen.setdefault(name_key(name), position)) != position:
            raise InputError(
                f"{source}: columns {first} and {position} are both headed {quote(name)}. Rename "
                "one, or add a header row if there is none."
            )
        named[name] = column
    return named
