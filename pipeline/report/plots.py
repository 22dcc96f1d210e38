"""The plots of a run and of a validation. Make and embed them inside `report_style()`."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afa.choosing.selection import EVERYTHING
from afa.graph import METHODS
from afa.metrics.measure import CalibrationBin
from afa.metrics.results import Evaluation
from afa.metrics.validation import Validation
from pipeline.report import printable
from pipeline.report.colours import BLUE, COLOURS, GREY, INK, ORANGE
from pipeline.report.wording import Wording

LONGEST_NAME = 28
HALF_PAGE = (4.4, 4.0)  # in inches; legible at a phone's width
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a "$" in a column name is a dollar sign
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "afa",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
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


def curves_plot(seeds: list[Evaluation], by_budget: bool) -> Figure:
    """Quality against mean spend or against the budget, averaged over seeds."""
    first = seeds[0]
    words = Wording(first)
    figure, axes = half_page(extra_height=0.1 * len(first.methods))
    for name, marker in zip(first.methods, cycle("osv^DPX"), strict=False):
        curves = [seed.methods[name] for seed in seeds if name in seed.methods]
        scores = np.mean([curve.scores for curve in curves], axis=0)
        if name == EVERYTHING:
            axes.axhline(scores[0], color=INK, linewidth=1, linestyle="--", label=name)
            continue
        style: dict[str, Any] = {"color": COLOURS[name], "label": name, "marker": marker}
        if caveat := METHODS[name].caveat:
            style |= {"linestyle": ":", "label": f"{name} ({caveat.partition(':')[0]})"}
        spent = np.mean([curve.spent for curve in curves], axis=0)
        across = curves[0].budgets if by_budget else spent
        axes.plot(across, scores, ms=3, linewidth=2.2 if name == first.chosen else 1.1, **style)
    spend, score = (
        np.mean([one.value if (one := seed.policy.figures[key]) else np.nan for seed in seeds])
        for key in ("mean_spend", words.schema.metric)
    )
    cap = np.mean([seed.policy.budget or 0 for seed in seeds])
    axes.plot(cap if by_budget else spend, score, "*", ms=14, c=INK, mec="w", label="the policy")
    axes.set(xlabel="Budget" if by_budget else f"{words.spend} per case", ylabel=words.metric_title)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=not words.schema.priced))
    if words.schema.metric == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def purchases_plot(evaluation: Evaluation, name: str) -> Figure:
    purchases = evaluation.methods[name].purchases
    assert purchases is not None
    height = 1.2 + 0.19 * max(len(purchases.features), 4)
    figure = Figure(figsize=(HALF_PAGE[0], height), layout="constrained")
    axes = figure.subplots()
    axes.set_title(name, loc="left")
    if not purchases.features:
        axes.text(0.5, 0.5, "buys nothing", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return figure
    shares = np.array(purchases.shares)
    steps, lines = np.arange(shares.shape[1]) + 1, np.arange(len(shares))
    extent = (0.5, len(steps) + 0.5, len(lines) - 0.5, -0.5)
    mesh = axes.imshow(
        shares, "Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
    )
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_yticks(lines, [shorten(feature) for feature in purchases.features], fontsize=8.5)
    axes.set_xticks(steps[:: 1 + len(steps) // 8])
    axes.set_xlabel("Round" if evaluation.policy.most_rounds else "Step")
    figure.colorbar(mesh, ax=axes, format=PercentFormatter(1), aspect=30).outline.set_alpha(0)
    return figure


def intervals_plot(evaluation: Evaluation) -> Figure:
    figure, axes = half_page()
    curve = evaluation.methods[evaluation.chosen]
    axes.plot(curve.budgets, curve.widths, "o-", color=BLUE, markersize=3)
    for at in range(0, len(curve.budgets), 1 + len(curve.budgets) // 8):
        place = curve.budgets[at], curve.widths[at]
        held = f"{curve.coverage[at]:.0%}"
        axes.annotate(held, place, (0, 7), textcoords="offset points", ha="center")
    axes.set(xlabel="Budget", ylabel="Mean width", ylim=(0, 1.15 * max(curve.widths) or 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=not evaluation.problem.priced))
    return figure


def calibration_plot(bins: list[CalibrationBin], numbers: bool, positive: str) -> Figure:
    stated, observed, low, high = np.array(
        [(one.stated, one.observed.value, one.observed.low, one.observed.high) for one in bins]
    ).T
    figure, axes = half_page()
    top = max(high.max(), stated.max())
    ends = [min(low.min(), stated.min()), top] if numbers else [0, 1]
    axes.plot(ends, ends, color=INK, linewidth=1, linestyle="--", label="ideal")
    reach = [observed - low, high - observed]
    axes.errorbar(stated, observed, reach, fmt="o-", color=BLUE, lw=1, ms=4, label="policy")
    figure.legend(loc="outside upper center", ncols=2)
    if numbers:
        axes.set(xlabel="Prediction", ylabel="Observed mean")
        return figure
    # A rare outcome would otherwise leave every point in one corner.
    limits = np.array([-0.02, 1.02]) * min(1, 1.15 * top)
    axes.set(xlim=limits, ylim=limits, xlabel="Stated probability")
    axes.set_ylabel("Share that had it" if positive else "Share decided rightly")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def decision_curve_plot(validation: Validation) -> Figure:
    thresholds, benefit, low, high, everyone = np.array(
        [
            (p.threshold, p.policy.value, p.policy.low, p.policy.high, p.everyone.value)
            for p in validation.decision_curve
        ]
    ).T
    figure, axes = half_page()
    axes.fill_between(thresholds, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(thresholds, benefit, color=BLUE, label="policy")
    axes.plot(thresholds, everyone, color=ORANGE, linewidth=1.2, label="flag everyone")
    axes.axhline(0, color=INK, linewidth=1, linestyle="--", label="flag no one")
    own = validation.overall.figures.get("net_benefit")
    if own and validation.threshold:
        axes.plot(validation.threshold, own.value, "o", color=INK, label="its threshold")
    top = 1.1 * max(high[0], everyone[0], 0.01)
    bottom = min(-0.25 * top, 1.2 * own.value if own else 0)
    axes.set(xlim=(0, 1), ylim=(bottom, top), xlabel="Threshold probability", ylabel="Net benefit")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def half_page(extra_height: float = 0) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(HALF_PAGE[0], HALF_PAGE[1] + extra_height), layout="constrained")
    axes = figure.subplots()
    axes.grid()
    return figure, axes


def shorten(name: str, longest: int = LONGEST_NAME) -> str:
    return printable(name if len(name) <= longest else name[: longest - 1] + "…")
