"""`afa protocol`: a saved policy as a flowchart on one printed page."""

import argparse
from pathlib import Path

from afa.core.errors import InputError
from pipeline.serving.arguments import add_reading_arguments, add_trust_argument
from pipeline.system.outputs import checked_output, keep_private, signed_by, write_whole

SMALLEST_SCALE = 0.65  # type of about 6 points


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy", metavar="POLICY", type=Path, help="a folder such as data/heart/seed-0/policy"
    )
    parser.add_argument(
        "--table",
        metavar="TABLE",
        type=Path,
        help="labelled cases to test it on (default: the test cases of the policy's run)",
    )
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="an .html file")
    add_reading_arguments(parser)
    add_trust_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    from afa.budgeted.trees.wording import counted
    from afa.policy import method_of
    from afa.selectors.flowchart.chart import Protocol
    from afa.selectors.flowchart.from_table import protocol_from_table
    from pipeline.report.drawing import Drawing
    from pipeline.report.protocol import WRITER, cautions, is_the_policy, render, table, worded
    from pipeline.serving.messages import load_identified

    inputs = [arguments.policy, arguments.table, arguments.results]
    keep_private(inputs)
    target = checked_output(arguments.out, inputs, signed_by(WRITER))
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {arguments.out} must end in .html; a browser prints it as a PDF")
    policy, identity = load_identified(arguments.policy, arguments.trust)
    method, remarks = method_of(policy), list[str]()
    if not method.schema.columns:
        raise InputError(
            "this policy is for images; a protocol on paper needs results that can be read off, "
            "so only a policy for tables has one"
        )
    if method.schema.numbers:
        raise InputError(
            "this policy predicts a number, and a protocol's boxes end in classes; for a "
            "flowchart, train on the ranges of that number that call for different care"
        )
    if arguments.table:
        protocol, remarks = protocol_from_table(
            method,
            arguments.table,
            allow=arguments.allow,
            encoding=arguments.encoding,
            results=arguments.results,
        )
        remarks.insert(0, f"Table: {arguments.table.name}.")
    elif isinstance(method.protocol, Protocol):
        protocol = method.protocol
    else:
        raise InputError(
            f"the policy in {arguments.policy} was saved without a protocol; train it again, or "
            "give labelled cases to make one from with --table"
        )
    drawing = Drawing.on_a_page(worded(protocol.chart, method))
    if drawing.scale < SMALLEST_SCALE:
        print("The names are so long that the chart prints in very small type; shorten them.")
    source = f"policy {identity.id} ({identity.method}) with afa {identity.afa}"
    page = render(protocol, drawing, method, source, remarks)
    write_whole(target, page.encode(errors="replace"))
    if tested := protocol.tested:
        print(f"On {counted(tested.cases, 'test case')}, with 95% intervals:")
        alike = is_the_policy(tested, method)
        for name, own, theirs, _ in table(tested, method):
            print(f"  {name}: {own}" + f"; the policy's {theirs}" * (not alike))
    for line in (*cautions(protocol.chart, tested, method), *remarks):
        print(line)
    size = protocol.chart.size
    print(f"Wrote {arguments.out}: {size} box{'es' * (size > 1)}. Print it from a browser.")
