"""Reading a study's table, whose columns may still be wholly empty."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afa.budgeted.ledger import StudyOptions
from afa.core.columns import Column
from afa.core.errors import InputError
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.reading.tables.categories import Categories
from afa.reading.tables.encoding import encode_column
from afa.reading.tables.kinds import guess_kind
from afa.reading.tables.labels import labelled_rows, read_labels
from afa.reading.tables.limits import MAX_CATEGORIES
from afa.reading.tables.money import read_amounts
from afa.reading.tables.numbers import is_number
from afa.reading.tables.penalty_file import read_penalties
from afa.reading.tables.price_file import read_prices
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import read_table
from afa.reading.tables.spelling import name_key, quote, value_key

CELL_PRICE_HEADINGS = ("case", "column", "price")


@dataclass(frozen=True)
class StudyTable:
    name: str
    schema: Schema  # its budget is the classifier's
    cases: list[str]  # ids, or without an id column positions from 1
    shown_ids: list[str]  # as they are spelt in the table
    rows: np.ndarray  # [cases]: the numbers by which the user finds them
    labels: np.ndarray  # [cases]
    values: np.ndarray  # [cases, width]
    prices: np.ndarray  # [cases, features], in units, without fees

    @property
    def filled(self) -> np.ndarray:  # [cases, features]
        return ~np.isnan(self.values)[:, self.schema.slots].all(axis=2)


def read_study(path: Path, options: StudyOptions, folder: Path, notes: list[str]) -> StudyTable:
    """The options' paths start at `folder`."""
    raw = read_table(path, expected=[options.label])
    notes += raw.notes
    label = raw.require(options.label, "the label")
    id_column = None if options.id is None else raw.require(options.id, "the id")
    unused = {label, id_column, *(raw.require(name, "to be ignored") for name in options.ignore)}
    labelled = labelled_rows(raw, label, notes)
    raw = raw.keep(labelled)
    positions = [str(position + 1) for position in np.flatnonzero(labelled)]
    cases = positions if id_column is None else _ids(raw, id_column)
    shown = positions if id_column is None else raw.text(id_column).to_list()
    classes, labels = read_labels(raw, label, notes)

    names = [name for name in raw.columns if name not in unused]
    if not names:
        raise InputError(f"{raw.name} has no column to buy beside the label.")
    columns = tuple(_column(raw, name, notes) for name in names)
    values = np.column_stack([encode_column(raw, c.name, c, " Correct it.") for c in columns])
    features = read_prices(folder / options.prices, raw, names, notes)
    penalties = read_penalties(folder / options.penalties, classes) if options.penalties else None
    schema = Schema(label, classes, features, options.case_budget, True, penalties, columns)
    prices = np.tile(schema.price_list.prices, (len(cases), 1))
    if options.cell_prices:
        _read_cell_prices(folder / options.cell_prices, schema, cases, prices)
    cells = values.astype(np.float32)
    return StudyTable(raw.name, schema, cases, shown, raw.rows, labels, cells, prices)


def _ids(table: RawTable, column: str) -> list[str]:
    cells = table.text(column)
    table.refuse_first(column, cells.is_null(), "is no id. Fill it in, or remove the row.")
    ids = [value_key(cell) for cell in cells]
    repeated = np.ones(len(ids), dtype=bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    table.refuse_first(column, repeated, "is the id of an earlier row too. Give each its own.")
    return ids


def _column(table: RawTable, name: str, notes: list[str]) -> Column:
    kind = guess_kind(table, name)
    if kind != "categorical":
        return Column(name, kind)
    cells = table.cells(name)
    categories = Categories.of(cells).names
    if len(categories) > MAX_CATEGORIES:
        raise table.error(name, f"it has more than {MAX_CATEGORIES:,} categories. Use --ignore.")
    numbers = is_number(cells).fill_null(False)
    if numbers.any() and (words := (~numbers & cells.is_not_null()).arg_true()).len():
        notes.append(
            f"Warning: {table.place(name, words[0])}: {quote(cells[words[0]])} is not a number, so "
            "the column is read as categories. If that is a typo, correct it."
        )
    return Column(name, kind, categories)


def _read_cell_prices(path: Path, schema: Schema, cases: list[str], prices: np.ndarray) -> None:
    """Overwrite `prices` where the file gives one for a case and a column or panel."""
    table = read_table(path, expected=CELL_PRICE_HEADINGS)
    role = "a list of prices by case has the header case,column,price"
    case_column, name_column, price_column = (table.require(h, role) for h in CELL_PRICE_HEADINGS)
    case_of = {case: index for index, case in enumerate(cases)}
    feature_of = {
        name_key(name): index
        for index, feature in enumerate(schema.features)
        for name in (*feature.columns, feature.name)
    }
    rows = np.array([case_of.get(value_key(cell or ""), -1) for cell in table.text(case_column)])
    table.refuse_first(case_column, rows < 0, "is not the id (or position) of a labelled case.")
    features = np.array([feature_of.get(name_key(c or ""), -1) for c in table.text(name_column)])
    table.refuse_first(name_column, features < 0, "is not a column or panel of the price list.")
    amounts = read_amounts(table, price_column)
    table.refuse_first(price_column, np.isnan(amounts), "is no price.")
    units = np.array([to_units(amount) for amount in amounts])
    prices[rows, features] = units
    clash = prices[rows, features] != units
    table.refuse_first(price_column, clash, "differs from a later price for the same cell.")
