"""What each result says: a number, or a word; and which of the price list's tests it is."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.records import RecordedTest
from afa.reading.cells.measurements import (
    bare_numbers,
    measured_cells,
    read_numeric,
    split_plain_units,
)
from afa.reading.cells.missing import DASHES, blank
from afa.reading.cells.numbers import is_number
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import Names, name_key, quote, tidy_value
from afa.reading.records.batches import distinct_cells

_CALLED_OFF = r"(?i)^(cancell?ed|not (done|performed)|tnp)$"
_MASKED = r"^_+$"  # MIMIC's mark for text that was removed
MEDS_MARK = "//"


class ListedTests:
    """Finds a test by its name in the price list, or by one of its codes."""

    def __init__(self, tests: Sequence[RecordedTest]) -> None:
        self._places = {tidy_value(test.name): place for place, test in enumerate(tests)}
        coded: dict[str, int] = {}
        for place, test in enumerate(tests):
            for code in map(tidy_value, test.codes):
                # A list may give a panel's billing code to each of its tests.
                coded[code] = place if coded.get(code, place) == place else -2
        self._places = coded | self._places
        self._names = Names(self._places)
        self._found: dict[str | None, tuple[int, str | None]] = {None: (-1, None)}

    def match(self, table: RawTable, columns: list[str]) -> tuple[np.ndarray, pl.Series]:
        """[rows] of places among the price list's tests, or -1; and [rows] of what follows the
        listed part of a MEDS code: the unit of LAB//50912//mg/dL, the F of SEX//F.
        """
        tests = np.full(len(table), -1)
        endings = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        for name in columns:
            distinct, places = distinct_cells(table, name)
            found, ends = zip(*map(self._find, distinct.text(name)), strict=True)
            if any(ends):
                own = pl.Series(ends, dtype=pl.String).gather(places)
                endings = own.zip_with(pl.Series(tests < 0), endings)
            tests = np.where(tests < 0, np.array(found)[places], tests)
        return tests, endings

    @property
    def unlisted(self) -> list[str]:
        """The other tests that have been met."""
        return [name for name, (place, _) in self._found.items() if name and place < 0]

    def _find(self, written: str | None) -> tuple[int, str | None]:
        if written not in self._found:
            code, _, ending = str(written).rpartition(MEDS_MARK)
            spelt = tidy_value(written)
            whole = self._names.find(spelt) or self._names.find(spelt.removesuffix("."))
            name = whole or (self._names.find(code) if code else None)
            if name is not None and self._places[name] == -2:
                raise InputError(f"The price list gives the code {quote(name)} to several tests.")
            place = -1 if name is None else self._places[name]
            self._found[written] = place, None if whole or name is None else ending
        return self._found[written]


def read_values(
    table: RawTable, values: list[str], units: list[str], endings: pl.Series
) -> pl.DataFrame:
    """[rows] of `number`, `word`, `unit` and `called_off`. A result has one of the first two."""
    number, word, unit = pl.col("number"), pl.col("word"), pl.col("unit")
    read, *others = (_read_column(table, name) for name in values)
    for other in others:
        empty = read["number"].is_null() & read["word"].is_null()
        read = pl.DataFrame([other[name].zip_with(empty, read[name]) for name in read.columns])
    written = [_named(table, name) for name in units]
    return read.with_columns(ending=endings).select(
        number,
        pl.when(number.is_null()).then(pl.coalesce(word, "ending")).alias("word"),
        pl.when(number.is_not_null()).then(pl.coalesce(unit, *written, "ending")).alias("unit"),
        "called_off",
    )


def _named(table: RawTable, name: str) -> pl.Series:
    """[rows] of text. An OMOP concept is a name, though it looks like a number; 0 is none."""
    distinct, places = distinct_cells(table, name)
    text = distinct.text(name)
    if name_key(name).endswith("concept_id"):
        concepts = text.str.replace(r"\.0$", "")
        text = "concept " + blank(concepts, concepts == "0")
    return text.gather(places)


def _read_column(table: RawTable, name: str) -> pl.DataFrame:
    nothing = pl.lit(None, dtype=pl.String)
    defaults = {"number": pl.lit(None, dtype=pl.Float64), "word": nothing, "unit": nothing}
    empty = pl.DataFrame({"called_off": np.zeros(len(table), dtype=bool)}).with_columns(**defaults)
    if name_key(name).endswith("concept_id"):
        return empty.with_columns(word=_named(table, name))
    if table.verbatim(name).dtype.is_numeric():
        typed = table.cells(name).cast(pl.Float64)
        return empty.with_columns(number=blank(typed, typed.is_infinite()))

    distinct, places = distinct_cells(table, name)
    text = distinct.text(name)
    cells = measured_cells(distinct, name)
    bare, units = split_plain_units(cells)
    numeric = is_number(bare_numbers(bare)).fill_null(True)
    numbers = read_numeric(distinct, name, Column(name), blank(bare, ~numeric))
    words = blank(cells, numeric | cells.str.contains(_MASKED))
    # Whether a dash is a result, as beside "+", shows only among one test's results.
    words = text.zip_with(text.is_in(DASHES).fill_null(False), words)
    return pl.DataFrame(
        {
            "called_off": text.str.contains(_CALLED_OFF).fill_null(False),
            "number": pl.Series(numbers, nan_to_null=True),
            "word": words,
            "unit": blank(units, ~numeric),
        }
    )[places]
