"""The report's plots. Make and embed them inside `report_style()`."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afa.choosing.selection import EVERYTHING, FIXED_LIST, STOPPED_LIST
from afa.graph import METHODS
from afa.metrics.results import Evaluation
from pipeline.report.colours import BLUE, COLOURS, GREY, INK
from pipeline.report.wording import Wording

LONGEST_NAME = 28
MOST_WRITTEN_CLASSES = 12
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a "$" in a column name is a dollar sign
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "afa",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def curves_plot(seeds: list[Evaluation]) -> Figure:
    """Quality against mean spend and against the budget, averaged over seeds."""
    first = seeds[0]
    words = Wording(first)
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    by_spend, by_budget = figure.subplots(1, 2, sharey=True)
    budgets = first.methods[FIXED_LIST].budgets
    for name in first.methods:
        curves = [seed.methods[name] for seed in seeds if name in seed.methods]
        scores = np.mean([curve.scores for curve in curves], axis=0)
        if name == EVERYTHING:
            for axes in (by_spend, by_budget):
                axes.axhline(scores[0], color=INK, linewidth=1, linestyle="--", label=name)
            continue
        style: dict[str, Any] = {"color": COLOURS[name], "label": name}
        if caveat := METHODS[name].caveat:
            style = {
                "color": GREY,
                "linestyle": ":",
                "label": f"{name} ({caveat.partition(':')[0]})",
            }
        style["linewidth"] = 2.2 if name in (first.chosen, STOPPED_LIST) else 1.3
        spent = np.mean([curve.spent for curve in curves], axis=0)
        by_spend.plot(spent, scores, marker="o", markersize=2.5, **style)
        by_budget.plot(budgets, scores, marker="o", markersize=2.5, **style)
    fixed = [seed.rows[FIXED_LIST].figures for seed in seeds]
    saved = [seed.policy.figures for seed in seeds]
    for rows, marker, label in [(fixed, "D", "fixed list"), (saved, "*", "saved policy")]:
        by_spend.plot(
            *(
                np.mean([found.value if (found := row[key]) else np.nan for row in rows])
                for key in ("mean_spend", first.metric)
            ),
            marker,
            markersize=14 if marker == "*" else 9,
            color=INK if marker == "*" else COLOURS[FIXED_LIST],
            markeredgecolor="white",
            label=f"{label} in the first table",
        )
    by_spend.set(xlabel=f"{words.spend} per case", ylabel=words.metric)
    by_budget.set(xlabel="Budget")
    for axes in (by_spend, by_budget):
        axes.grid()
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=not first.priced))
    if first.metric == "accuracy":
        by_spend.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*by_spend.get_legend_handles_labels(), loc="outside right center")
    return figure


def purchases_plot(evaluation: Evaluation) -> Figure:
    shown = {
        name: evaluation.methods[name].purchases
        for name in (evaluation.best_adaptive, STOPPED_LIST)
    }
    rows = max(len(purchases.features) for purchases in shown.values() if purchases)
    figure = Figure(figsize=(10, 1.5 + 0.19 * max(rows, 4)), layout="constrained")
    for axes, (name, purchases) in zip(figure.subplots(1, 2), shown.items(), strict=True):
        axes.set_title(name, loc="left")
        if not (purchases and purchases.features):
            axes.text(0.5, 0.5, "buys nothing", ha="center", transform=axes.transAxes)
            axes.set_axis_off()
            continue
        shares = np.array(purchases.shares)
        steps, lines = np.arange(shares.shape[1]) + 1, np.arange(len(shares))
        mesh = _heat(axes, shares, left=0.5)
        axes.set_yticks(lines, [shorten(feature) for feature in purchases.features], fontsize=8.5)
        axes.set_xticks(steps[:: 1 + len(steps) // 12])
        axes.set_xlabel("Step")
        figure.colorbar(mesh, ax=axes, format=PercentFormatter(1), aspect=30).outline.set_alpha(0)
    return figure


def errors_plot(evaluation: Evaluation) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    if evaluation.numbers:
        _draw_intervals(left, evaluation)
    else:
        _draw_confusion(left, evaluation)
    _draw_calibration(right, evaluation)
    return figure


def _draw_intervals(axes: Axes, evaluation: Evaluation) -> None:
    curve = evaluation.methods[evaluation.chosen]
    axes.plot(curve.budgets, curve.widths, "o-", color=BLUE, markersize=3)
    for at in range(0, len(curve.budgets), 1 + len(curve.budgets) // 8):
        place = curve.budgets[at], curve.widths[at]
        held = f"{curve.coverage[at]:.0%}"
        axes.annotate(held, place, (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="Budget", ylabel="Mean width", ylim=(0, 1.15 * max(curve.widths) or 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=not evaluation.priced))
    axes.set_title("The 90% intervals, and the share that they held", loc="left")
    axes.grid()


def _draw_confusion(axes: Axes, evaluation: Evaluation) -> None:
    counts = np.array(evaluation.confusion)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    _heat(axes, shares, left=-0.5)
    axes.set(xlabel="Decided", ylabel="True class")
    axes.set_title("Confusion matrix", loc="left")
    if len(counts) > MOST_WRITTEN_CLASSES:
        axes.set(xlabel="Decided (class number)", ylabel="True class (number)")
        return
    names = [shorten(name, 18) for name in evaluation.classes]
    crowded = len(names) * max(map(len, names)) > 40
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if crowded else {}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_yticks(range(len(names)), names)
    for (true, decided), count in np.ndenumerate(counts):
        colour = "white" if shares[true, decided] > 0.55 else INK
        size = 11 if len(names) < 6 else 8
        axes.text(decided, true, f"{count:,}", ha="center", va="center", color=colour, size=size)


def _draw_calibration(axes: Axes, evaluation: Evaluation) -> None:
    points = [(one.stated, one.observed.value, one.cases) for one in evaluation.calibration]
    if not points:  # too few cases to show any
        axes.set_axis_off()
        return
    believed, observed, cases = np.array(points).T
    ends = [believed.min(), believed.max()] if evaluation.numbers else [0, 1]
    axes.plot(ends, ends, color="#9aa3ad", linewidth=1, linestyle="--")
    axes.scatter(believed, observed, 12 + 220 * cases / cases.max(), BLUE, zorder=3)
    axes.set_title("Calibration", loc="left")
    axes.grid()
    if evaluation.numbers:
        axes.set(xlabel=f"Predicted {shorten(evaluation.label)}", ylabel="Observed mean")
        return
    if evaluation.positive is not None:
        name = shorten(evaluation.classes[evaluation.positive])
        axes.set(xlabel=f"Stated probability of “{name}”", ylabel="Share that had it")
    else:
        axes.set(xlabel="Stated probability of the decision", ylabel="Share that was right")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _heat(axes: Axes, shares: np.ndarray, left: float) -> Any:
    extent = (left, left + shares.shape[1], len(shares) - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes.imshow(
        shares, "Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
    )


def shorten(name: str, longest: int = LONGEST_NAME) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= longest else name[: longest - 1] + "…"
