"""What a notebook shows of a policy and of an evaluation. Names from the data stay text."""

from collections.abc import Iterable, Sequence
from html import escape

from afa.core.saved_method import SavedMethod
from afa.core.tasks import METRIC_NAMES
from afa.metrics.curves import Curves


def paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def _text(text: str) -> str:
    """A notebook would typeset what stands between two dollar signs."""
    return escape(text).replace("$", "<span>$</span>")


def policy_html(method: SavedMethod, name: str) -> str:
    schema, curves = method.schema, method.curves
    rounds = f", in at most {schema.rounds} rounds" if schema.rounds else ""
    html = paragraph(
        f"afa policy {name}: {schema.task.name} of “{schema.label}” from {len(schema.features):,} "
        f"features, with a budget of {method.budget:,.15g}{rounds}."
    )
    if not isinstance(curves, Curves):
        return html
    metric = METRIC_NAMES[schema.metric]
    rows = [
        [
            other + " (this one)" * (other == name),
            f"{own.mean():.3f}",
            f"{own[-1]:.3f}",
            f"{spent[-1]:,.2f}",
        ]
        for other, own, spent in zip(curves.methods, curves.scores, curves.spent, strict=True)
    ]
    header = ["Method", f"Mean {metric} over budgets", "At the full budget", "Its mean spend"]
    note = (
        f"On {curves.cases:,} held-out rows, which also helped to choose; `evaluate` checks others."
    )
    return html + table(header, rows) + paragraph(note)
