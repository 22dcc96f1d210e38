"""Filling in the page's template."""

from collections.abc import Sequence

from afa.core.method import Method
from afa.selectors.flowchart.chart import Protocol
from pipeline.report import fill
from pipeline.report.protocol import figures
from pipeline.report.protocol.layout import LEADING, Drawing

WRITER = "afa protocol"
# Pale, so that the type stays black on white in a photocopy.
FILLS = ("#d7ecfa", "#fde0c8", "#d5f0e3", "#f3dcec", "#f7f0c4", "#e2dcf5")


def render(
    protocol: Protocol, drawing: Drawing, policy: Method, identity: str, remarks: Sequence[str] = ()
) -> str:
    return fill(
        "protocol.html",
        writer=WRITER,
        protocol=protocol,
        policy=policy,
        schema=policy.schema,
        drawing=drawing,
        figures=figures,
        identity=identity,
        remarks=remarks,
        fills=FILLS,
        leading=LEADING,
    )
