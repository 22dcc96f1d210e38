"""The sheet that goes to a laboratory, and entering the filled one in the ledger."""

import csv
import io
import re
from collections import defaultdict
from dataclasses import replace
from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl

from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Ledger, Order
from afa.budgeted.study.table import NOT_YET, StudyTable
from afa.budgeted.trees.wording import money
from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.reading.cells.dates import date_notation, is_date, read_dates
from afa.reading.cells.encoding import decode_value
from afa.reading.cells.kinds import guess_form
from afa.reading.cells.measurements import bare_numbers
from afa.reading.cells.missing import DASHES, NO_RESULT, blank, dash_is_result
from afa.reading.cells.numbers import is_number, read_numbers, with_ascii_digits
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import (
    MISSING,
    MISSING_UNLESS_CATEGORY,
    YES_NO,
    heading_key,
    listing,
    name_key,
    quote,
    value_key,
)
from afa.reading.files.sources import read_table

HEADINGS = ("order", "patient", "test", "column", "price", "result")
SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet takes for a number or a date, and what it writes in their place.
NUMBER_OR_DATE = re.compile(
    rf"[\d\s.,:/%+-]+|[\d.,]+e[+-]?\d+|(?:\d+[ /-]?)?{_MONTH}(?:[ /-]?\d+)?", re.IGNORECASE
)
_KEPT_NUMBER = re.compile(r"0|[1-9]\d{0,10}")
_FORMULA = re.compile(r"\s*[=+\-@]")


def worksheet(accounts: Accounts, orders: list[Order], suffix: str) -> bytes:
    """A panel has a row for each of its columns, and its price on the first."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=SEPARATORS[suffix.lower()])
    writer.writerow(HEADINGS)
    for order, case, index in accounts.located(orders):
        feature = accounts.table.schema.features[index]
        for position, column in enumerate(accounts.table.headings(index)):
            names = map(_as_text, (accounts.table.shown_ids[case], feature.name, column))
            price = "" if position else money(order.price).replace(",", "")
            writer.writerow([order.number, *names, price, ""])
    # Without a byte-order mark, Excel garbles all but ASCII.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a formula, and make 7 of the id 007, or a date of 3-12."""
    changed = NUMBER_OR_DATE.fullmatch(cell) and re.search(r"\d", cell)
    risky = _FORMULA.match(cell) or (changed and not _KEPT_NUMBER.fullmatch(cell))
    return f"'{cell}" if risky else cell


class Reply(Enum):
    PENDING = "pending"
    UNAVAILABLE = "unavailable"
    CANCELLED = "cancelled"


_NOT_TO_BE_HAD = MISSING_UNLESS_CATEGORY | {
    *("unavailable", "failed", "refused", "declined", "lost", "no sample", "no result"),
    *("haemolysed", "hemolyzed", "clotted", "insufficient", "insufficient sample"),
}
_WORDS = {
    **dict.fromkeys(NOT_YET, Reply.PENDING),
    **dict.fromkeys(_NOT_TO_BE_HAD, Reply.UNAVAILABLE),
    **dict.fromkeys(("cancelled", "canceled"), Reply.CANCELLED),
}
_NEGATIVE_OR_NOT_DONE = re.compile(r"[-–—−]|n[./]? ?[dr]\.?")
_FIX = " Write the value alone, or 'unavailable'. If it is a category, enter it in the table."


def _read_replies(
    sheet: RawTable, heading: str, rows: list[int], table: StudyTable, slot: int
) -> list[Reply | str]:
    """For the sheet's `rows`, which ascend and all have text for the study's column `slot`."""
    # The prices were written by us, and say nothing of the laboratory's decimal mark.
    sheet = replace(sheet.renamed({heading: heading}), conventions={})
    own = sheet.keep(np.isin(np.arange(len(sheet)), rows))
    column = None if np.isnan(table.values[:, slot]).all() else table.schema.columns[slot]
    categories = {value_key(name) for name in column.categories} if column else set()
    texts = with_ascii_digits(own.text(heading).str.strip_prefix("'"))
    signs = dash_is_result(pl.concat([texts, pl.Series(list(categories), dtype=pl.String)]))
    replies: list[Reply | str] = []
    for row, text in enumerate(texts):
        if (key := value_key(text)) in categories or (signs and text in DASHES):
            replies.append(text)
        elif _NEGATIVE_OR_NOT_DONE.fullmatch(key):
            problem = "may mean negative or not done. Write the result, or 'unavailable'."
            raise own.error(heading, f"{quote(text)} {problem}", row)
        elif text.casefold() in MISSING or (not categories and re.match(NO_RESULT, text)):
            replies.append(_WORDS.get(key, Reply.UNAVAILABLE))
        else:
            replies.append(_WORDS.get(key, text))
    given = np.array([isinstance(reply, str) for reply in replies])
    if given.any():
        results = iter(_to_keep(own.keep(given), heading, texts.filter(given), column))
        replies = [next(results) if isinstance(reply, str) else reply for reply in replies]
    return replies


def _to_keep(sheet: RawTable, heading: str, texts: pl.Series, column: Column | None) -> list[str]:
    """Numbers and dates are spelt so that they mean the same outside this sheet.

    `column` is None while the study has no value of it.
    """
    if column.kind == "date" if column else is_date(texts).any():
        days = read_dates(sheet, heading, texts, date_notation(sheet, heading, texts))
        return [decode_value(Column(heading, "date"), day) for day in days]
    if (column.form if column else guess_form(texts)) != "plain":
        return texts.to_list()
    bare = texts if column and column.notation is None else bare_numbers(texts)  # format 1: no <5
    numbers = is_number(bare).fill_null(False)
    yes_no = not column and all(value_key(text) in YES_NO for text in texts)
    # A typo or a unit would turn a column of numbers into one of categories.
    if (column.kind == "numeric" if column else numbers.any()) and not yes_no:
        sheet.refuse_first(heading, ~numbers, f"is not a number.{_FIX}")
    values = read_numbers(sheet, heading, blank(bare, ~numbers))
    as_written = bare.cast(pl.Float64, strict=False)
    return [
        text
        if np.isnan(value) or value == plain
        else text.removesuffix(number) + np.format_float_positional(value, trim="-")
        for text, number, value, plain in zip(texts, bare, values, as_written, strict=True)
    ]


def _read_sheet(
    path: Path, table: StudyTable, ledger: Ledger, notes: list[str]
) -> dict[int, dict[int, Reply | str]]:
    """By order number and position in the schema's columns; text is a result.

    Rows may be sorted or left out, and columns added. A row without a result is passed over.
    """
    encoding = ledger.options.encoding
    sheet = read_table(path, expected=("patient", "result"), encoding=encoding, ragged=True)
    notes += [note for note in sheet.notes if note.startswith("Warning")]
    rows = _Rows(sheet, table, ledger)
    by_column, orders = defaultdict(list), {}
    for row, cell in enumerate(sheet.text(rows.result)):
        if cell is not None and not rows.repeats_header(row):
            orders[row], slot = rows.identify(row)
            by_column[slot].append(row)
    answers: dict[int, dict[int, Reply | str]] = defaultdict(dict)
    for slot, members in by_column.items():
        replies = _read_replies(sheet, rows.result, members, table, slot)
        for row, reply in zip(members, replies, strict=True):
            if reply is not Reply.PENDING and answers[orders[row]].setdefault(slot, reply) != reply:
                problem = "an earlier row has another result for this order. Remove one."
                raise sheet.error(rows.result, problem, row)
    if not answers:
        notes.append(f"Warning: {sheet.name} has no result filled in. Was it saved?")
    return answers


class _Rows:
    """The order's number finds it, since a spreadsheet may have rewritten the patient's id."""

    def __init__(self, sheet: RawTable, table: StudyTable, ledger: Ledger) -> None:
        self._sheet, self._schema = sheet, table.schema
        self._headings = {heading_key(name): name for name in reversed(sheet.columns)}
        for heading in ("patient", "result", "test" if "test" in self._headings else "column"):
            if heading not in self._headings:
                raise InputError(
                    f"{sheet.name} has no column {heading!r}, so it is not a worksheet. "
                    + sheet.hint(heading)
                )
        self.result = self._headings["result"]
        self._cells = {key: sheet.text(name).to_list() for key, name in self._headings.items()}
        self._by_number = {float(order.number): order for order in ledger.orders}
        written = with_ascii_digits(sheet.text(self._headings.get("order", self.result)))
        written = written.str.replace(",", ".")
        self._numbers = written.str.strip_prefix("'").cast(pl.Float64, strict=False).to_list()
        self._by_cell = {(order.case, order.feature): order for order in ledger.orders}
        self._cases = set(ledger.labels)
        columns = self._schema.columns
        self._slots = {name_key(column.name): slot for slot, column in enumerate(columns)}
        for index, feature in enumerate(self._schema.features):
            if len(headings := table.headings(index)) == 1:
                self._slots[name_key(feature.name)] = self._slots[name_key(headings[0])]

    def repeats_header(self, row: int) -> bool:
        return all(heading_key(self._cell(key, row)) == key for key in ("patient", "result"))

    def identify(self, row: int) -> tuple[int, int]:
        """The number of the order that a row answers, and its column's position in the schema."""
        heading = "column" if self._cell("column", row) or "test" not in self._cells else "test"
        name, patient = self._cell(heading, row), self._cell("patient", row)
        if (slot := self._slots.get(name_key(name))) is None:
            raise self._error(heading, row, f"{quote(name)} is not a column that the study buys.")
        feature = name_key(self._schema.features[self._schema.owners[slot]].name)
        number, case = value_key(self._cell("order", row)), value_key(patient)
        if not number:
            order = self._by_cell.get((case, feature)) or self._by_cell.get((f"'{case}", feature))
            if order is None:
                problem = f"{quote(name)} was not ordered for {quote(patient)}."
                raise self._error("patient", row, f"{problem} Enter such a result in the table.")
            return order.number, slot
        if (order := self._by_number.get(self._numbers[row])) is None:
            raise self._error("order", row, f"this study has no order {quote(number)}.")
        if order.feature != feature or not self._may_be(case, order.case):
            problem = (
                f"order {number} is {quote(order.feature)} for {quote(order.case)}, not "
                f"{quote(name)} for {quote(patient)}. Were some columns sorted without the others, "
                "or is the sheet from another study?"
            )
            raise self._error("order", row, problem)
        return order.number, slot

    def _may_be(self, written: str, case: str) -> bool:
        if not written or written.lstrip("0") == case.lstrip("'0"):
            return True
        rewritten = NUMBER_OR_DATE.fullmatch(written) and NUMBER_OR_DATE.fullmatch(case)
        short_numbers = written.isdigit() and case.isdigit() and len(case) <= 15
        return bool(rewritten) and not short_numbers and written not in self._cases

    def _cell(self, heading: str, row: int) -> str:
        cell = self._cells[heading][row] if heading in self._cells else None
        return (cell or "").removeprefix("'")

    def _error(self, heading: str, row: int, problem: str) -> InputError:
        return self._sheet.error(self._headings[heading], problem, row)


def receive(path: Path, table: StudyTable, ledger: Ledger, notes: list[str]) -> None:
    """Keep a sheet's results, and close the orders that will have none. `Accounts` then pays.

    The same sheet may come again: only what differs changes anything.
    """
    schema, closed = table.schema, defaultdict(list)
    for number, by_slot in _read_sheet(path, table, ledger, notes).items():
        order = next(order for order in ledger.orders if order.number == number)
        replies = {schema.columns[slot].name: reply for slot, reply in by_slot.items()}
        for column, reply in replies.items():
            _keep(order, column, reply, ledger, notes)
        if order.state != "open":
            continue
        blank = [c for c in table.headings(schema.owners[min(by_slot)]) if c not in replies]
        if any(isinstance(reply, str) for reply in replies.values()):
            if blank:
                notes.append(
                    f"Warning: order {number} has no result for {listing(blank)}. The panel is "
                    "paid for; hand the sheet in again when the rest has come."
                )
        elif Reply.CANCELLED in replies.values():
            ledger.cancel(order)
            closed[Reply.CANCELLED].append(number)
        elif blank:
            notes.append(f"Warning: order {number} stays open for {listing(blank)}.")
        else:
            ledger.refuse(order)
            closed[Reply.UNAVAILABLE].append(number)
    for reply, numbers in closed.items():
        which = f"order{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"
        notes.append(f"Recorded as {reply.value}, at no cost: {which}.")


def _keep(order: Order, column: str, reply: Reply | str, ledger: Ledger, notes: list[str]) -> None:
    results = ledger.results.get(name_key(column), {})
    old, what = results.get(order.case), f"{column} of order {order.number}"
    if isinstance(reply, str):
        if old is not None and value_key(old) != value_key(reply):
            notes.append(f"Corrected {what} from {quote(old)} to {quote(reply)}.")
        ledger.results[name_key(column)] = results | {order.case: reply}
    elif old is not None and order.state == "paid":
        del results[order.case]
        notes.append(f"Warning: {what}, {quote(old)}, is withdrawn. It stays paid for.")
