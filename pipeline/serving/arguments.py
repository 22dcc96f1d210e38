"""The arguments that the commands for a saved policy share."""

from argparse import ArgumentParser
from pathlib import Path


def add_names(parser: ArgumentParser, flag: str, metavar: str, help: str) -> None:
    """A flag that takes several words, and may be given again."""
    parser.add_argument(flag, metavar=metavar, nargs="+", action="extend", default=[], help=help)


def add_policy_arguments(parser: ArgumentParser) -> None:
    """The policy, and the limits to run it with."""
    add = parser.add_argument
    add("policy", metavar="POLICY", type=Path, help="a folder such as data/heart/seed-0/policy")
    add("--budget", metavar="N", type=float, help="most to spend per case (default: the policy's)")
    add(
        "--width",
        metavar="W",
        type=float,
        help="for a number: stop once its 90%% interval is no wider (default: the policy's)",
    )
    add(
        "--confidence",
        metavar="P",
        type=float,
        help="stop once a class is this probable; 1 spends the budget (default: as saved)",
    )
    add_trust_argument(parser)


def add_trust_argument(parser: ArgumentParser) -> None:
    trust = "open a policy that holds these types, of your own model or method"
    add_names(parser, "--trust", "TYPE", help=trust)


def add_reading_arguments(parser: ArgumentParser) -> None:
    allow = "use these columns as they are, even if they seem to be in other units or spellings"
    add_names(parser, "--allow", "COLUMN", help=allow)
    parser.add_argument(
        "--results", metavar="FILE", type=Path, help="a row per result, if training had records"
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="of a text file that is not Western, such as cp1251"
    )
