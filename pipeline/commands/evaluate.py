"""`afa evaluate`: check a saved policy on a table whose outcomes are known."""

import argparse
import json
import warnings
from pathlib import Path

from pipeline.commands.predict import add_reading_arguments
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
        "--group",
        metavar="COLUMN",
        help="the column that names each row's patient (default: found as in training)",
    )
    add_reading_arguments(parser)
    parser.add_argument(
        "--budget", metavar="N", type=float, help="the cap on a case's spend (default: as trained)"
    )
    add_stop_arguments(parser)
    add_trust_argument(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="for report.html and metrics.json"
    )


def run(arguments: argparse.Namespace) -> None:
    from afa.policy import limited
    from afa.running.limits import SensitivityWarning
    from afa.running.validating import read_labelled, validate
    from afa.saved import load
    from pipeline.report.validation import WRITER, render, summary
    from pipeline.system.outputs import checked_output, keep_private, signed_by, write_whole

    inputs = [arguments.policy, arguments.table]
    keep_private(inputs)
    report, metrics = (
        checked_output(arguments.out / name, inputs, signed_by(WRITER))
        for name in ("report.html", "metrics.json")
    )
    policy = load(arguments.policy, trusted=arguments.trust)
    method, _ = limited(policy, None, arguments.confidence, arguments.width)
    table = read_labelled(
        method,
        arguments.table,
        label=arguments.label,
        by=arguments.by,
        group=arguments.group,
        allow=arguments.allow,
        encoding=arguments.encoding,
    )
    # The summary says so itself when a budget breaks the promise.
    with warnings.catch_warnings(action="ignore", category=SensitivityWarning):
        found = validate(method, policy.name, table, arguments.budget)
    figures = json.dumps({"written_by": WRITER, **found.metrics()}, indent=1, allow_nan=False)
    write_whole(report, render(found, arguments.table.name).encode(errors="replace"))
    write_whole(metrics, figures + "\n")
    print(summary(found))
    print(f"Wrote {arguments.out / report.name} and {arguments.out / metrics.name}.")
