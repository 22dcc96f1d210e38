"""`afa evaluate`: check a saved policy on a table whose outcomes are known."""

import argparse
import warnings
from pathlib import Path

from pipeline.serving.arguments import add_stop_arguments, add_trust_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", type=Path, help="a saved policy's folder")
    parser.add_argument(
        "table", metavar="TABLE", type=Path, help="the policy's columns, and each case's outcome"
    )
    parser.add_argument(
        "--label", metavar="COLUMN", help="the outcome's column (default: as in training)"
    )
    parser.add_argument(
        "--by",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="also report subgroups by these columns, such as sex or age",
    )
    parser.add_argument(
        "--budget", metavar="N", type=float, help="the cap on a case's spend (default: as trained)"
    )
    add_stop_arguments(parser)
    add_trust_argument(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="for report.html and metrics.json"
    )


def run(arguments: argparse.Namespace) -> None:
    from afa.evaluation.validation.validating import validate
    from afa.policy import limited
    from afa.running.limits import SensitivityWarning
    from afa.saved import load
    from pipeline.report.validation.files import (
        METRICS_FILE,
        REPORT_FILE,
        check_folder,
        write_files,
    )
    from pipeline.report.validation.summary import summary

    table, folder = arguments.table.expanduser(), arguments.out.expanduser()
    check_folder(folder, table)
    policy = load(arguments.policy, trusted=arguments.trust)
    method, _ = limited(policy, None, arguments.confidence, arguments.width)
    # The summary says so itself when a budget breaks the promise.
    with warnings.catch_warnings(action="ignore", category=SensitivityWarning):
        options = {"label": arguments.label, "by": arguments.by, "budget": arguments.budget}
        found = validate(method, policy.name, table, **options)
    write_files(found, table.name, folder)
    print(summary(found))
    print(f"Wrote {folder / REPORT_FILE} and {folder / METRICS_FILE}.")
