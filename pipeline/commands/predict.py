"""`afa predict`: run a saved policy on a file of cases."""

import argparse
from pathlib import Path

from pipeline.serving.arguments import add_policy_arguments, add_reading_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy_arguments(parser)
    parser.add_argument(
        "cases", metavar="CASES", type=Path, help="a table; or an image, a folder of them or an npz"
    )
    parser.add_argument(
        "--out", metavar="FILE", type=Path, required=True, help="a .csv, .tsv or .parquet file"
    )
    parser.add_argument(
        "--keep",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="copy these columns, such as an id, to the result",
    )
    parser.add_argument(
        "--known",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="columns or panels that are already in the chart, and so cost nothing",
    )
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from afa.batch import predict
    from afa.saved import load
    from pipeline.serving.result_file import destination, write_results

    target = destination(arguments.out, arguments.cases, arguments.policy)
    policy = load(arguments.policy, trusted=arguments.trust)
    results = predict(
        policy,
        arguments.cases,
        budget=arguments.budget,
        confidence=arguments.confidence,
        keep=arguments.keep,
        known=arguments.known,
        width=arguments.width,
        allow=arguments.allow,
        encoding=arguments.encoding,
    )
    write_results(results, target)
    spent = results["spent"].to_numpy().mean()
    print(f"Wrote {arguments.out}. Cases: {len(results):,}. Mean spend: {spent:,.2f}.")
