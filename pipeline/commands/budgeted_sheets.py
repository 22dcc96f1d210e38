"""Where a study's worksheets go. None is ever overwritten: it may have been filled in."""

import os
from itertools import count
from pathlib import Path

from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Ledger, Order
from afa.budgeted.study.worksheets import SEPARATORS, worksheet
from afa.budgeted.trees.flowchart import counted, money
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY, to_units
from pipeline.commands.budgeted_files import save_ledger
from pipeline.system.outputs import write_whole


class Sheets:
    """The ledger is saved first, naming the sheet that it owes. So no order on a sheet is ever
    unknown to it, and the next call makes up for a sheet that a failure has kept from the disk.
    """

    def __init__(
        self, table: Path, ledger_path: Path, ledger: Ledger, named: Path | None, ordering: bool
    ) -> None:
        self._table, self._ledger_path, self._ledger = table, ledger_path, ledger
        self._named = named = named and named.expanduser()
        self._copying, self._owed_before = named and not ordering, bool(ledger.unwritten_sheet)
        if named and named.suffix.lower() not in SEPARATORS:
            raise InputError(f"--sheet: {named} must end in .csv or .tsv")
        if named and named.resolve().exists() and named.resolve() != self._owed():
            raise InputError(f"--sheet: {named} exists, and may hold results. Choose another name.")

    def reserve(self) -> None:
        """Note in the ledger that its newest worklist needs a sheet."""
        stem = f"{self._table.stem}.worklist-{self._ledger.worklists}"
        names = (f"{stem}{f'-{copy}' * (copy > 1)}.csv" for copy in count(1))
        paths = (self._table.parent / name for name in names)
        path = self._named or next(path for path in paths if not path.exists())
        folder = self._ledger_path.resolve().parent
        self._ledger.unwritten_sheet = os.path.relpath(path.resolve(), folder)

    def write(self, accounts: Accounts) -> list[str]:
        """Returns what to tell the user, if there is a sheet."""
        ledger, owed = self._ledger, self._owed()
        orders = [order for order in ledger.pending if order.worklist]
        path, name = self._named or owed, "The open orders"
        if not self._copying:
            orders = [order for order in orders if owed and order.worklist == ledger.worklists]
            name = f"Worklist {ledger.worklists}" + ", from an interrupted call" * self._owed_before
        if path and orders and not path.resolve().exists():
            write_whole(path.resolve(), worksheet(accounts, orders, path.suffix))
        if owed:
            ledger.unwritten_sheet = None
            save_ledger(self._ledger_path, ledger)
        if not (path and orders):
            return []
        shown = self._named or os.path.relpath(path)
        unnamed = " Without --id, patient 1 is the first row below the table's header."
        return [
            f"{name}: {_describe(orders)}. The sheet is {shown}."
            + unnamed * (not ledger.options.id),
            "Fill in its results, with 'unavailable' for any that cannot be had, and hand it in "
            "with --results.",
        ]

    def _owed(self) -> Path | None:
        name = self._ledger.unwritten_sheet
        return (self._ledger_path.resolve().parent / name).resolve() if name else None


def _describe(orders: list[Order]) -> str:
    total = sum(to_units(order.price) for order in orders) / UNITS_PER_MONEY
    patients = counted(len({order.case for order in orders}), "patient")
    return f"{counted(len(orders), 'test')} on {patients}, for {money(total)}"
