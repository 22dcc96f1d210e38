"""A table whose header has been found, and whose cells have not been interpreted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import SECOND_OF_PAIR
from afa.reading.cells.missing import blank, without_codes, without_markers
from afa.reading.cells.spelling import MISSING, Names, name_key, quote, suggestion, tidy, value_key

MAX_ROWS = 5_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000
MAX_FILE_BYTES = 2 * 1024**3
MAX_CLASSES = 200
MAX_CATEGORIES = 1_000

Stored = TypeVar("Stored")
_NO_ENTRY = set(map(value_key, [*MISSING, "none"]))
_PADDING = "\0 \t\r\n\xa0\u2009\u202f\u200b\u200e\u200f\ufeff"


@dataclass(frozen=True)
class RawTable:
    name: str  # starts every message; empty for a single typed value
    stored: Mapping[str, pl.Series]
    rows: np.ndarray  # [rows]: the numbers by which the user finds them
    positions: np.ndarray | None = None  # [rows] into `stored`, once rows have been left out
    separator: str | None = None  # of a delimited file; it hints at the decimal mark
    typed: bool = False  # a data frame, whose text is text even if it spells a number
    workbook: bool = False
    # Of columns that mix text and numbers; null where a cell is text.
    true_numbers: Mapping[str, pl.Series] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()  # columns that their source declares so
    index_columns: tuple[str, ...] = ()  # the named levels of a pandas index
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the user's codes
    faults: Mapping[str, str] = field(default_factory=dict)  # raised only if the column is used
    notes: tuple[str, ...] = ()
    conventions: dict[str, set[str]] = field(default_factory=dict)  # see `settle`

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.stored)

    @cached_property
    def _names(self) -> Names:
        return Names(self.stored)

    @cached_property
    def _last_cells(self) -> dict[str, pl.Series]:
        """A column is looked at several times in a row; keeping all would double the memory."""
        return {}

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name. A pair's second number is in its first's."""
        return self._names.find(name) or self._names.find(str(name).removesuffix(SECOND_OF_PAIR))

    def require(self, name: str, role: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.name} has no column {quote(name)} ({role}). {self.hint(name)}")
        return found

    def hint(self, missing: str) -> str:
        """Warnings from reading follow: a misread encoding or header is often the cause."""
        warnings = (note for note in self.notes if note.startswith("Warning"))
        return " ".join([suggestion(str(missing), self.columns, "columns"), *warnings])

    def keep(self, wanted: np.ndarray) -> "RawTable":
        return self if wanted.all() else self.take(wanted)

    def take(self, wanted: np.ndarray) -> "RawTable":
        """By a mask, or by positions, which may repeat."""
        positions = np.arange(len(self)) if self.positions is None else self.positions
        return replace(self, rows=self.rows[wanted], positions=positions[wanted])

    def compact(self) -> "RawTable":
        """The same table, with just its own rows stored."""
        stored, numbers = (
            {name: self._kept(cells) for name, cells in columns.items()}
            for columns in (self.stored, self.true_numbers)
        )
        return replace(self, stored=stored, true_numbers=numbers, positions=None)

    def renamed(self, names: Mapping[str, str]) -> "RawTable":
        """Only the columns that `names` maps new names to."""

        def rename(old: Mapping[str, Stored]) -> dict[str, Stored]:
            return {new: old[name] for new, name in names.items() if name in old}

        stored, numbers = rename(self.stored), rename(self.true_numbers)
        return replace(self, stored=stored, true_numbers=numbers, faults=rename(self.faults))

    def with_missing(self, column: str, codes: tuple[str, ...]) -> "RawTable":
        if self.missing.get(column, ()) == codes:
            return self
        return replace(self, missing={**self.missing, column: codes})

    def verbatim(self, column: str) -> pl.Series:
        if column in self.faults:
            raise InputError(self.faults[column])
        return self._kept(self.stored[column])

    def numbers_among_text(self, column: str) -> pl.Series | None:
        return self._kept(self.true_numbers[column]) if column in self.true_numbers else None

    def as_typed(self, column: str, text: pl.Series) -> pl.Series:
        """`text` without the true numbers, whose spelling is ours and not the user's."""
        numbers = self.numbers_among_text(column)
        return text if numbers is None else blank(text, numbers.is_not_null())

    def _kept(self, cells: pl.Series) -> pl.Series:
        return cells if self.positions is None else cells.gather(self.positions)

    def is_usable(self, column: str) -> bool:
        dtype = self.stored[column].dtype
        unusable = isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension)
        return not (dtype.is_nested() or unusable or column in self.faults)

    def text(self, column: str) -> pl.Series:
        """Trimmed text, null where empty. "NA" stays: in a price list it is sodium."""
        cells = self.verbatim(column)
        if cells.dtype == pl.Binary:
            raise self.error(column, "its bytes are not text. Name their --encoding, or ignore it.")
        if not self.is_usable(column):
            raise self.error(column, f"cells of type {cells.dtype} cannot be used. Ignore it.")
        return cells.cast(pl.String).str.strip_chars(_PADDING).replace("", None)

    def entries(self, column: str) -> list[str]:
        """Of a list's optional column: "" where a cell says nothing, or if the column is absent."""
        if column not in self.stored:
            return [""] * len(self)
        return ["" if value_key(cell or "") in _NO_ENTRY else cell for cell in self.text(column)]

    def cells(self, column: str) -> pl.Series:
        """Numbers where the source has typed them, else text; null where missing."""
        if (cells := self._last_cells.get(column)) is None:
            cells = without_codes(self._without_markers(column), self.missing.get(column, ()))
            self._last_cells.clear()
            self._last_cells[column] = cells
        return cells

    def _without_markers(self, column: str) -> pl.Series:
        cells = self.verbatim(column)
        if cells.dtype.is_integer():
            return cells
        if cells.dtype.is_numeric():
            return (cells if cells.dtype.is_float() else cells.cast(pl.Float64)).fill_nan(None)
        return without_markers(self.text(column))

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


def check_size(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} has more than {limit:,} {what}, the limit. Use a part of it.")


def headed(
    source: str,
    header: Sequence[str],
    columns: Sequence[pl.Series],
    rows: np.ndarray,
    true_numbers: Sequence[pl.Series | None] = (),
) -> RawTable:
    """Columns under their tidied headings. One without is left out; one that repeats is a fault."""
    places: dict[str, int] = {}
    spellings: dict[str, str] = {}
    faults: dict[str, str] = {}
    for place, name in enumerate(map(tidy, header)):
        first = spellings.setdefault(name_key(name), name)
        if name and places.setdefault(first, place) != place and first not in faults:
            faults[first] = (
                f"{source}: columns {places[first] + 1} and {place + 1} are both headed "
                f"{quote(name)}. Rename one, leave both out with --ignore, or add a header row if "
                "there is none."
            )
    stored = {name: columns[place] for name, place in places.items()}
    numbers = {place: cells for place, cells in enumerate(true_numbers) if cells is not None}
    mixed = {name: numbers[place] for name, place in places.items() if place in numbers}
    return RawTable(source, stored, rows, true_numbers=mixed, faults=faults)


def settle(table: RawTable, text: pl.Series, evidence: Callable[[pl.Series], set[str]]) -> set[str]:
    """The conventions that `text` proves to be in use; failing that, those of the whole table."""
    if proven := evidence(text):
        return proven
    if evidence.__name__ not in table.conventions:
        names = (n for n in table.columns if table.stored[n].dtype == pl.String)
        found = [evidence(table.as_typed(n, table.text(n))) for n in names if table.is_usable(n)]
        table.conventions[evidence.__name__] = set().union(*found)
    return table.conventions[evidence.__name__]
