"""`afa budgeted next`: one step of a study that pays for its training data."""

import argparse
import os
import sys
from functools import partial
from itertools import count
from pathlib import Path

from afa.budgeted.search import checked_units
from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Ledger, Order, StudyOptions, read_ledger
from afa.budgeted.study.progress import Progress
from afa.budgeted.study.study import Study, policy_tree
from afa.budgeted.study.table import read_study
from afa.budgeted.study.worksheets import SEPARATORS, receive, worksheet
from afa.budgeted.trees.training import save_tree
from afa.budgeted.trees.wording import counted, money
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.storage.policy_folder import checked_policy_folder
from pipeline.report.drawing import checked_drawing, rendered
from pipeline.report.study import conclusion, next_step, outlook, paint_curve, spending
from pipeline.system.outputs import in_turn, keep_private, write_whole

FILE_OPTIONS = ("prices", "penalties", "cell_prices")


class Sheets:
    """Where a study's worksheets go. None is ever overwritten: it may have been filled in.

    The ledger is saved first, naming the sheet that it owes. So no order on a sheet is ever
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


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    table = arguments.table
    path = arguments.ledger or table.parent / f"{table.stem}.ledger.json"
    real = path.resolve()
    path = path if path.parent.is_dir() else real  # such as nodir/../study.ledger.json
    if not table.expanduser().is_file():
        raise InputError(f"{table}: there is no such file.")
    real.parent.mkdir(parents=True, exist_ok=True)
    waiting = f"Waiting for another command that is using {path}."
    with in_turn(real.with_name(f".{real.name}.lock"), lambda: print(waiting, file=sys.stderr)):
        _step(arguments, path)


def _check(arguments: argparse.Namespace) -> None:
    if arguments.batch is not None and arguments.batch < 1:
        raise InputError(f"--batch must be at least 1, not {arguments.batch}")
    if arguments.spend is not None:
        checked_units(arguments.spend, "--spend", positive=True)
    if arguments.finish and (arguments.batch or arguments.spend):
        raise InputError("--finish orders nothing. Give it without --batch and --spend.")


def _step(arguments: argparse.Namespace, path: Path) -> None:
    ledger, table = _ledger(path, arguments), arguments.table
    lists = (getattr(ledger.options, name) for name in FILE_OPTIONS)
    inputs = [table, path, *(path.parent / name for name in lists if name)]
    inputs += arguments.results or ()
    keep_private(inputs)
    drawing = arguments.draw and checked_drawing(arguments.draw, inputs)
    if arguments.out:
        checked_policy_folder(arguments.out)
    sheets = Sheets(table, path, ledger, arguments.sheet, bool(arguments.batch or arguments.spend))
    accounts, notes = _accounts(arguments, path, ledger)
    study = Study(accounts)
    _order(arguments, study, sheets)
    progress = Progress(study)
    curve, forecast = ledger.record(progress.point), progress.forecast()
    save_ledger(path, ledger)

    print(*notes, *spending(study, path), sep="\n")
    print("", *outlook(curve, forecast), "", sep="\n")
    if written := sheets.write(accounts):
        print(*written, sep="\n")
    over = not ledger.pending and not study.can_buy
    if not arguments.finish:
        print(*next_step(study, over, bool(written), arguments.spend), sep="\n")
    if over or arguments.finish:
        folder = arguments.out or table.parent / f"{table.stem}-policy"
        save_tree(policy_tree(study), folder)
        print(*conclusion(study, progress), f"The policy is in {folder}.", sep="\n")
    if drawing:
        paint = partial(paint_curve, curve=curve, forecast=forecast, label=study.table.schema.label)
        write_whole(drawing, rendered(paint, arguments.draw.suffix))
        print(f"The learning curve is in {arguments.draw}.")


def _order(arguments: argparse.Namespace, study: Study, sheets: Sheets) -> None:
    ledger = study.ledger
    if arguments.batch or arguments.spend:
        # After a kill or a full disk the same command is run again, and must not order twice.
        if not ledger.unwritten_sheet:
            money = arguments.spend and to_units(arguments.spend)
            if study.order_worklist(arguments.batch, money):
                sheets.reserve()
    elif not (arguments.finish or ledger.orders):
        study.ask()


def _accounts(
    arguments: argparse.Namespace, path: Path, ledger: Ledger
) -> tuple[Accounts, list[str]]:
    """Take in the table and any filled sheets. Also returns what the user should hear of it."""
    first, on_table, on_sheets = not ledger.labels, list[str](), list[str]()
    table = read_study(arguments.table, ledger, path.parent, on_table)
    for sheet in arguments.results or ():
        receive(sheet, table, ledger, on_sheets)
        table = read_study(arguments.table, ledger, path.parent, on_table := [])
    accounts = Accounts(table, ledger, arguments.unavailable)
    on_table = [note for note in on_table if first or note.startswith("Warning")]
    return accounts, on_table + on_sheets + accounts.notes


def _ledger(path: Path, arguments: argparse.Namespace) -> Ledger:
    """The ledger at `path`, or a new one, with the options that were given this time."""
    fields = StudyOptions.model_fields
    given = {name: value for name in fields if (value := getattr(arguments, name)) is not None}
    for name in given.keys() & FILE_OPTIONS:
        given[name] = os.path.relpath(Path(given[name]).expanduser(), path.parent)
    if not path.exists():
        if absent := [name for name in fields if fields[name].is_required() and name not in given]:
            options = ", ".join(f"--{name.replace('_', '-')}" for name in absent)
            raise InputError(f"There is no ledger at {path}. To begin a study, give {options}.")
        return Ledger(options=StudyOptions(**given))
    ledger = read_ledger(path)
    for name in ("label", "id"):
        if name in given and given[name] != getattr(ledger.options, name):
            raise InputError(f"--{name} cannot change during the study that {path} records.")
    ledger.options = StudyOptions(**ledger.options.model_dump() | given)
    return ledger


def save_ledger(path: Path, ledger: Ledger) -> None:
    # Without the key, a colleague's earlier release still opens the ledger.
    unset = None if ledger.options.encoding else {"options": {"encoding"}}
    write_whole(path.resolve(), ledger.model_dump_json(indent=1, exclude=unset))
