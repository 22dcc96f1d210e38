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
    from afa.policy import limited
    from pipeline.serving.dialogue import Dialogue
    from pipeline.serving.messages import load_identified

    policy, identity = load_identified(arguments.policy, arguments.trust)
    method, budget = limited(policy, arguments.budget, arguments.confidence, arguments.width)
    Dialogue(method, budget, identity).run(arguments.known)
