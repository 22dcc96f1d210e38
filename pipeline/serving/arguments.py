"""The arguments that `afa predict`, `afa ask` and `afa serve` share."""

import argparse
from pathlib import Path


def add_policy_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy", metavar="POLICY", type=Path, help="a folder such as data/heart/seed-0/policy"
    )
    parser.add_argument(
        "--budget", metavar="N", type=float, help="most to spend per case (default: the policy's)"
    )
    add_stop_arguments(parser)
    add_trust_argument(parser)


def add_trust_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        metavar="TYPE",
        nargs="+",
        action="extend",
        default=[],
        help="open a policy that holds these types, of your own model or method",
    )


def add_stop_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--width",
        metavar="W",
        type=float,
        help="for a number: stop once its 90%% interval is no wider (default: the policy's)",
    )
    parser.add_argument(
        "--confidence",
        metavar="P",
        type=float,
        help="stop once a class is this probable; 1 spends the budget (default: as saved)",
    )


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="use these columns as they are, even if they seem to be in other units or spellings",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="of a text file that is not Western, such as cp1251"
    )
