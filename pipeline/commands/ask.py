"""`afa ask`: work through one case in the terminal."""

import argparse

from pipeline.serving.arguments import add_policy_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from afa.saved import load
    from pipeline.serving.dialogue import Dialogue

    Dialogue(load(arguments.policy), arguments.budget, arguments.confidence).run()
