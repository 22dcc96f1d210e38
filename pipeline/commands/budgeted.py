"""`afa budgeted`: exact trees, coins, and a study that buys its own training data."""

import argparse

from pipeline.commands import budgeted_coins, budgeted_next, budgeted_tree

SUBCOMMANDS = {
    "tree": (budgeted_tree, "print and draw the best tree within a budget per case"),
    "coins": (budgeted_coins, "compare policies that look for the best coin within a budget"),
    "next": (budgeted_next, "order the tests that a study should run next, and take in results"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND", required=True)
    for name, (module, summary) in SUBCOMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))


def run(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from afa.core.errors import InputError

    try:
        SUBCOMMANDS[arguments.subcommand][0].run(arguments)
    except ValidationError as error:  # the options are named after the fields that check them
        first = error.errors()[0]
        options = "".join(f"--{str(field).replace('_', '-')}: " for field in first["loc"][:1])
        raise InputError(options + first["msg"].removeprefix("Value error, ")) from error
