"""Reading a filled worksheet: which order each row answers, and what it says."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from afa.budgeted.study.ledger import Ledger, Order
from afa.budgeted.study.result_cells import Reply, read_replies
from afa.budgeted.study.table import StudyTable
from afa.budgeted.study.worksheet import NUMBER_OR_DATE
from afa.core.errors import InputError
from afa.reading.tables.numbers import with_ascii_digits
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import read_table
from afa.reading.tables.spelling import heading_key, name_key, quote, value_key


@dataclass(frozen=True)
class Answer:
    order: Order
    column: str  # as the study's table spells it
    reply: Reply | str  # text is a result


def read_answers(path: Path, table: StudyTable, ledger: Ledger, notes: list[str]) -> list[Answer]:
    """Rows may be sorted or left out, and columns added. A row without a result is passed over."""
    encoding = ledger.options.encoding
    sheet = read_table(path, expected=("patient", "result"), encoding=encoding, ragged=True)
    notes += [note for note in sheet.notes if note.startswith("Warning")]
    rows = _Rows(sheet, table, ledger)
    by_column, orders = defaultdict(list), {}
    for row, cell in enumerate(sheet.text(rows.result)):
        if cell is not None and not rows.repeats_header(row):
            orders[row], slot = rows.identify(row)
            by_column[slot].append(row)
    answers: dict[tuple[int, int], Answer] = {}
    for slot, members in by_column.items():
        replies = read_replies(sheet, rows.result, members, table, slot)
        for row, reply in zip(members, replies, strict=True):
            answer = Answer(orders[row], table.schema.columns[slot].name, reply)
            if reply is Reply.PENDING:
                continue
            if answers.setdefault((answer.order.number, slot), answer) != answer:
                problem = "an earlier row has another result for this order. Remove one."
                raise sheet.error(rows.result, problem, row)
    if not answers:
        notes.append(f"Warning: {sheet.name} has no result filled in. Was it saved?")
    return list(answers.values())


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

    def identify(self, row: int) -> tuple[Order, int]:
        """The order that a row answers, and the position of its column in the schema."""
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
            return order, slot
        if (order := self._by_number.get(self._numbers[row])) is None:
            raise self._error("order", row, f"this study has no order {quote(number)}.")
        if order.feature != feature or not self._may_be(case, order.case):
            problem = (
                f"order {number} is {quote(order.feature)} for {quote(order.case)}, not "
                f"{quote(name)} for {quote(patient)}. Were some columns sorted without the others, "
                "or is the sheet from another study?"
            )
            raise self._error("order", row, problem)
        return order, slot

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
