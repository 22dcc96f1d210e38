"""The sheet that goes to a laboratory: one row for each result that is wanted."""

import csv
import io
import re

from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Order
from afa.budgeted.trees.flowchart import money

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
