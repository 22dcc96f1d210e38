"""`afa budgeted next`: one step of a study that pays for its training data."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError
from pipeline.commands.budgeted_files import checked_drawing, save_ledger, save_tree
from pipeline.system.outputs import in_turn, keep_private, write_whole

if TYPE_CHECKING:
    from afa.budgeted.study.accounts import Accounts
    from afa.budgeted.study.ledger import Ledger
    from afa.budgeted.study.study import Study
    from pipeline.commands.budgeted_sheets import Sheets

FILE_OPTIONS = ("prices", "penalties", "cell_prices")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", type=Path, help="cases with labels and empty cells")
    add("--batch", metavar="N", type=int, help="order a worklist of the next N purchases")
    add("--spend", metavar="N", type=float, help="order a worklist for at most this sum")
    add("--sheet", metavar="FILE", type=Path, help="the worklist's; alone, one of all open orders")
    add("--results", metavar="FILE", type=Path, nargs="+", action="extend", help="filled sheets")
    add("--unavailable", action="store_true", help="the single cell asked for cannot be had")
    add("--draw", metavar="FILE", type=Path, help="the learning curve, as svg, pdf or png")
    add("--finish", action="store_true", help="write the policy now; the study can still go on")
    add("--ledger", metavar="FILE", type=Path, help="default: beside the table, NAME.ledger.json")
    add("--out", metavar="DIR", type=Path, help="the policy; default: beside it, NAME-policy")
    add = parser.add_argument_group("needed once; the ledger remembers them").add_argument
    add("--label", metavar="COLUMN", help="the column to predict")
    add("--prices", metavar="FILE", help="with column, price, panel, group, group_fee")
    add("--learning-budget", metavar="N", type=float, help="to spend on the whole study")
    add("--case-budget", metavar="N", type=float, help="for the policy to spend on one case")
    add = parser.add_argument_group("optional, and remembered too").add_argument
    add("--id", metavar="COLUMN", help="names each case, so that rows may be sorted")
    add("--ignore", metavar="COLUMN", nargs="+", action="extend")
    add("--penalties", metavar="FILE", help="with true, decided, penalty")
    add("--cell-prices", metavar="FILE", help="with case, column, price, where cases differ")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode or Western")
    add("--strategy", metavar="NAME", help="default: randomised_look_ahead")
    add("--bins", metavar="N", type=int, help="ranges of a numeric column (default: 3)")
    add("--depth", metavar="N", type=int, help="purchases to look ahead (default: 10)")
    add("--seed", metavar="N", type=int)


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
    from afa.budgeted.search import checked_units

    if arguments.batch is not None and arguments.batch < 1:
        raise InputError(f"--batch must be at least 1, not {arguments.batch}")
    if arguments.spend is not None:
        checked_units(arguments.spend, "--spend", positive=True)
    if arguments.finish and (arguments.batch or arguments.spend):
        raise InputError("--finish orders nothing. Give it without --batch and --spend.")


def _step(arguments: argparse.Namespace, path: Path) -> None:
    from afa.budgeted.study.progress import Progress, conclusion, next_step, outlook, spending
    from afa.budgeted.study.study import Study, policy_tree
    from afa.storage.policy_folder import checked_policy_folder
    from pipeline.commands.budgeted_sheets import Sheets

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
        from afa.budgeted.study.progress import curve_figure
        from afa.budgeted.trees.drawing import render

        label, suffix = study.table.schema.label, arguments.draw.suffix
        write_whole(drawing, render(lambda: curve_figure(curve, forecast, label), suffix))
        print(f"The learning curve is in {arguments.draw}.")


def _order(arguments: argparse.Namespace, study: "Study", sheets: "Sheets") -> None:
    from afa.core.prices import to_units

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
    arguments: argparse.Namespace, path: Path, ledger: "Ledger"
) -> tuple["Accounts", list[str]]:
    """Take in the table and any filled sheets. Also returns what the user should hear of it."""
    from afa.budgeted.study.accounts import Accounts
    from afa.budgeted.study.table import read_study
    from afa.budgeted.study.worksheets import read_answers, receive

    first, on_table, on_sheets = not ledger.labels, list[str](), list[str]()
    table = read_study(arguments.table, ledger, path.parent, on_table)
    for sheet in arguments.results or ():
        receive(read_answers(sheet, table, ledger, on_sheets), table, ledger, on_sheets)
        table = read_study(arguments.table, ledger, path.parent, on_table := [])
    accounts = Accounts(table, ledger, arguments.unavailable)
    on_table = [note for note in on_table if first or note.startswith("Warning")]
    return accounts, on_table + on_sheets + accounts.notes


def _ledger(path: Path, arguments: argparse.Namespace) -> "Ledger":
    """The ledger at `path`, or a new one, with the options that were given this time."""
    from afa.budgeted.study.ledger import Ledger, StudyOptions, read_ledger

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
