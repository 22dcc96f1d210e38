"""`afa ask`: work through one case in the terminal."""

import argparse

from pipeline.serving.arguments import add_policy_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    parser.add_argument(
        "--known",
        metavar="COLUMN=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="results that are already in the chart, and so cost nothing",
    )


def run(arguments: argparse.Namespace) -> None:
    from afa.policy import narrowed
    from pipeline.serving.dialogue import Dialogue
    from pipeline.serving.identity import load_identified

    policy, identity = load_identified(arguments.policy, arguments.trust)
    policy = narrowed(policy, arguments.width)
    Dialogue(policy, identity, arguments.budget, arguments.confidence).run(arguments.known)
