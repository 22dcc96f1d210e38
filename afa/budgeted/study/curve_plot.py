"""A study's learning curve as a picture."""

from matplotlib.figure import Figure

from afa.budgeted.estimates import LEVEL
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.progress import Forecast
from afa.budgeted.trees.drawing import INK

BLUE = "#0b6bcb"


def curve_figure(curve: list[CurvePoint], forecast: Forecast | None, label: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, last = figure.subplots(), curve[-1]
    spent = [point.spent for point in curve]
    values, lows, highs = zip(*(point.measure for point in curve), strict=True)
    axes.fill_between(spent, lows, highs, color=BLUE, alpha=0.12, linewidth=0)
    axes.vlines(spent, lows, highs, color=BLUE, alpha=0.4, label=f"{LEVEL:.0%} interval")
    axes.plot(spent, values, "o-", color=BLUE, markersize=4, label="expected")
    if forecast:
        fall = forecast.error_fall if last.cost is None else forecast.cost_fall
        ends = [last.spent, last.spent + forecast.price], [values[-1], values[-1] - fall]
        name = "the open orders" if forecast.ordered else f"{forecast.purchases} more purchases"
        axes.plot(*ends, "o--", color=INK, mfc="white", markevery=[1], label=f"after {name}")
    measure = "Error" if last.cost is None else "Price plus penalty"
    axes.set(xlabel="Spent on the study", ylabel=f"{measure} on a new case", ylim=(0, None))
    axes.set_title(f"Learning curve for {label}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
