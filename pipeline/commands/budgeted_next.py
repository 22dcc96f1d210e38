"""`afa budgeted next`: one step of a study that pays for its training data."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError
from pipeline.commands.budgeted_tree import save_tree
from pipeline.system.outputs import write_whole

if TYPE_CHECKING:
    from afa.budgeted.ledger import Ledger

FILE_OPTIONS = ("prices", "penalties", "cell_prices")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", type=Path, help="cases with labels and empty cells")
    add("--unavailable", action="store_true", help="the cell asked for last cannot be had")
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
    add("--strategy", metavar="NAME", help="default: randomised_look_ahead")
    add("--bins", metavar="N", type=int, help="ranges of a numeric column (default: 3)")
    add("--depth", metavar="N", type=int, help="purchases to look ahead (default: 10)")
    add("--seed", metavar="N", type=int)


def run(arguments: argparse.Namespace) -> None:
    from afa.budgeted.study import Study
    from afa.budgeted.study_table import read_study
    from afa.budgeted.trees.flowchart import as_text, flowchart, money
    from afa.budgeted.trees.solving import grow_tree
    from afa.core.prices import UNITS_PER_MONEY

    table = arguments.table
    path = arguments.ledger or table.parent / f"{table.stem}.ledger.json"
    ledger = _ledger(path, arguments)
    first, notes = not ledger.labels, list[str]()
    study = Study(read_study(table, ledger.options, path.parent, notes), ledger)
    if arguments.unavailable:
        study.refuse()
    request = None if arguments.finish else study.ask()
    write_whole(path, ledger.model_dump_json(indent=1))

    for note in notes + study.notes:
        if first or note in study.notes or note.startswith("Warning"):
            print(note)
    budget = money(ledger.options.learning_budget)
    print(f"Spent {money(ledger.spent / UNITS_PER_MONEY)} of {budget}. The ledger is {path}.")
    if request is not None:
        print(f"Next: get {study.describe(request)}, at a price of {money(request.price)}.")
        print("Fill it in, save the table and ask again; or ask again with --unavailable.")
        return
    if not arguments.finish:
        print("The study is over: no cell that is left fits the budget.")
    tree = study.classifier()
    save_tree(tree, arguments.out or table.parent / f"{table.stem}-policy")
    if tree.greedy:
        print("The optimal tree is too large to search at this budget, so the policy is greedy.")
    else:
        print(as_text(flowchart(grow_tree(tree.planner), tree.bins)))


def _ledger(path: Path, arguments: argparse.Namespace) -> "Ledger":
    """The ledger at `path`, or a new one, with the options that were given this time."""
    from afa.budgeted.ledger import Ledger, StudyOptions, read_ledger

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
