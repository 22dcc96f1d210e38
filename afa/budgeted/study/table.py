"""Reading a study's table, with the results from worksheets. Columns may still be wholly empty."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from afa.budgeted.study.ledger import Ledger
from afa.core.errors import InputError
from afa.core.layouts import Column, Notation
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.reading.cells import format_1
from afa.reading.cells.encoding import assumptions, encode_column
from afa.reading.cells.kinds import describe, guess_form, guess_kind, with_categories
from afa.reading.cells.labels import read_labels
from afa.reading.cells.measurements import measured_cells, shared_unit, with_both_numbers
from afa.reading.cells.missing import without
from afa.reading.cells.numbers import is_number, read_amounts
from afa.reading.cells.raw_table import MAX_CATEGORIES, RawTable
from afa.reading.cells.spelling import name_key, quote, value_key
from afa.reading.files.sources import read_table
from afa.reading.ordering_rules import read_requirements
from afa.reading.penalties import read_penalties
from afa.reading.prices import RULE_HEADINGS, has_rule, read_price_file

CELL_PRICE_HEADINGS = ("case", "column", "price")
_GRADE = r"^[+-]?([0-9]|10)$"
NOT_YET = frozenset({"pending", "awaited", "awaiting", "to follow", "not yet known", "tbd"})


@dataclass(frozen=True)
class StudyTable:
    name: str
    schema: Schema  # its budget is the classifier's
    cases: list[str]  # ids, or without an id column positions from 1
    shown_ids: list[str]  # as they are spelt in the table; or the positions
    rows: np.ndarray  # [cases]: the numbers by which the user finds them
    labels: np.ndarray  # [cases]
    values: np.ndarray  # [cases, width]
    prices: np.ndarray  # [cases, features], in units, without fees
    waiting: int = 0  # rows that have no outcome yet, and are not among the cases

    def headings(self, feature: int) -> list[str]:
        """The table's own columns that make a feature. One of them may hold two numbers."""
        columns = (self.schema.columns[slot] for slot in self.schema.slots_of(feature))
        return list(dict.fromkeys(column.heading for column in columns))


def read_study(path: Path, ledger: Ledger, folder: Path, notes: list[str]) -> StudyTable:
    """The table, with the ledger's results in its empty cells. Options' paths start at `folder`."""
    options, encoding = ledger.options, ledger.options.encoding
    raw = read_table(path, expected=[options.label], encoding=encoding)
    notes += raw.notes
    label = raw.require(options.label, "the label")
    id_column = None if options.id is None else raw.require(options.id, "the id")
    unused = {label, id_column, *(raw.require(name, "to be ignored") for name in options.ignore)}
    # A word such as "pending" is no outcome, unless the ledger has it as one.
    not_yet = tuple(sorted(NOT_YET - set(ledger.labels.values())))
    labelled = without(raw.cells(label), not_yet).is_not_null().to_numpy()
    positions = pl.Series(np.arange(len(raw)) + 1).cast(pl.String)
    everyone = positions if id_column is None else raw.text(id_column)
    waiting = {value_key(case) for case in everyone.filter(~labelled).drop_nulls()}
    raw, shown = raw.keep(labelled), everyone.filter(labelled).to_list()
    cases = shown if id_column is None else _ids(raw, id_column)
    classes, labels = read_labels(raw, label, notes)

    names = [name for name in raw.columns if name not in unused]
    if not names:
        raise InputError(f"{raw.name} has no column to buy beside the label.")
    read, is_old = [], ledger.begun_in_format == 1
    for name in names:
        kept = ledger.results.get(name_key(name), {})
        read += _read_heading(raw, name, [kept.get(case) for case in cases], is_old, notes)
    columns, values = tuple(column for column, _ in read), np.column_stack([v for _, v in read])
    listed = read_price_file(folder / options.prices, raw, names, notes, encoding)
    if read_requirements(listed):
        problem = "a study and its policy know no prerequisites. Give a price list without them."
        raise listed.table.error("requires", problem)
    if sum(map(len, listed.rows.values())) > len(names):
        problem = "a study and its policy know no panels that overlap. List each column once."
        raise listed.table.error("panel", problem)
    for heading in RULE_HEADINGS:
        problem = "is a rule, and a study and its policy know none. Give a price list without it."
        if (written := has_rule(listed.table, heading)).any():
            listed.table.refuse_first(heading, written, problem)
    features, penalties = with_both_numbers(listed.features, columns), None
    if options.penalties:
        penalties = read_penalties(folder / options.penalties, classes, encoding=encoding)
    schema = Schema(
        label,
        classes,
        features,
        options.case_budget,
        True,
        penalties,
        columns,
        label_missing=not_yet,
    )
    prices = np.tile(schema.price_list.prices, (len(cases), 1))
    if options.cell_prices:
        by_case = read_table(
            folder / options.cell_prices, expected=CELL_PRICE_HEADINGS, encoding=encoding
        )
        _read_cell_prices(by_case, schema, cases, waiting, prices)
    late = int((~labelled).sum())
    return StudyTable(raw.name, schema, cases, shown, raw.rows, labels, values, prices, late)


def _ids(table: RawTable, column: str) -> list[str]:
    cells = table.text(column)
    table.refuse_first(column, cells.is_null(), "is no id. Fill it in, or remove the row.")
    ids = [value_key(cell) for cell in cells]
    repeated = np.ones(len(ids), dtype=bool)
    repeated[np.unique(ids, return_index=True)[1]] = False
    table.refuse_first(column, repeated, "is the id of an earlier row too. Give each its own.")
    return ids


def _read_cell_prices(
    table: RawTable, schema: Schema, cases: list[str], waiting: set[str], prices: np.ndarray
) -> None:
    """Overwrite `prices` where the file gives one for a case and a column or panel."""
    role = "a list of prices by case has the header case,column,price"
    case_column, name_column, price_column = (table.require(h, role) for h in CELL_PRICE_HEADINGS)
    case_of = {case: index for index, case in enumerate(cases)}
    feature_of = {
        name_key(name): index
        for index, feature in enumerate(schema.features)
        for name in (*feature.columns, feature.name)
    }
    not_yet = waiting - case_of.keys()
    table = table.keep(
        np.array([value_key(c or "") not in not_yet for c in table.text(case_column)])
    )
    if not len(table):
        return
    rows = np.array([case_of.get(value_key(cell or ""), -1) for cell in table.text(case_column)])
    table.refuse_first(case_column, rows < 0, "is not the id (or position) of a case.")
    features = np.array([feature_of.get(name_key(c or ""), -1) for c in table.text(name_column)])
    table.refuse_first(name_column, features < 0, "is not a column or panel of the price list.")
    amounts = read_amounts(table, price_column)
    table.refuse_first(price_column, np.isnan(amounts), "is no price.")
    units = np.array([to_units(amount) for amount in amounts])
    prices[rows, features] = units
    clash = prices[rows, features] != units
    table.refuse_first(price_column, clash, "differs from a later price for the same cell.")


def _read_heading(
    table: RawTable, name: str, results: list[str | None], is_old: bool, notes: list[str]
) -> list[tuple[Column, np.ndarray]]:
    """The columns under a heading, with their values [cases]. `results` fill its empty cells."""
    sheets = pl.Series(results, dtype=pl.String)
    from_sheets = RawTable(f"The results for {table.name}", {name: sheets}, table.rows)
    measured = format_1.measured_cells if is_old else measured_cells
    typed_in, merged = measured(table, name).is_not_null(), table
    if sheets.count():
        cells = table.text(name).zip_with(typed_in | sheets.is_null(), sheets)
        merged = RawTable(table.name, {name: cells}, table.rows, categorical=table.categorical)
    read, both = [], (typed_in & sheets.is_not_null()).to_numpy()
    for column in [format_1.describe(merged, name)] if is_old else _describe(merged, name):
        if len(column.categories) > MAX_CATEGORIES:
            raise table.error(name, f"it has over {MAX_CATEGORIES:,} categories. Use --ignore.")
        # Each is read by its own decimal mark and order of day and month.
        own = _encode(table, column)
        others = _encode(from_sheets, column) if sheets.count() else own
        values = np.where((typed_in | sheets.is_null()).to_numpy(), own, others)
        for row in np.flatnonzero(both & (own != others))[:1].tolist():
            notes.append(
                f"Warning: {table.place(name, row)}: the table has {quote(table.text(name)[row])} "
                f"and a worksheet gave {quote(results[row])}. The table's is used."
            )
        notes += assumptions(merged, name, column, values)
        read.append((column, values))
    return read


def _encode(table: RawTable, column: Column) -> np.ndarray:
    return encode_column(table, column.heading, column, " Correct it.").astype(np.float32)


def _describe(table: RawTable, name: str) -> list[Column]:
    kind, measured = guess_kind(table, name), measured_cells(table, name)
    if kind == "numeric" and guess_form(measured) == "plain":
        # The marks of the table and of the sheets may differ, so neither speaks for the column.
        return [Column(name, notation=Notation(), unit=shared_unit(measured))]
    columns, cells = describe(table, name, kind), table.cells(name)
    if kind != "categorical":
        return columns
    # Words may stand beside grades, as in 1, 2, "more". Beside measurements they are typos.
    texts = cells.cast(pl.String)
    if (is_number(cells).fill_null(False) & ~texts.str.contains(_GRADE)).any():
        problem = "is a word among numbers. Correct it; if all are codes, give each a letter."
        table.refuse_first(name, ~texts.str.contains("[0-9]"), problem)
    return [with_categories(columns[0], cells)]
