"""What `afa budgeted next` says of a study, and the drawing of its learning curve."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from afa.budgeted.search import TooLargeError
from afa.budgeted.settings import LEVEL
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.progress import Forecast, Progress
from afa.budgeted.study.study import Study, unseen_headings
from afa.budgeted.trees.planning import grow_tree
from afa.budgeted.trees.wording import as_text, counted, flowchart, money, with_interval
from afa.core.prices import UNITS_PER_MONEY
from afa.reading.cells.spelling import listing
from pipeline.report.colours import BLUE, INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDE = 0.1  # an interval of the error that calls for a warning
CURVE_ROWS, BAR_WIDTH = 8, 40
NODES_PRINTED = 2000


def spending(study: Study, path: Path) -> Iterator[str]:
    ledger = study.ledger
    spent, committed = (money(n / UNITS_PER_MONEY) for n in (ledger.spent, ledger.committed))
    ordered = any(order.worklist for order in ledger.pending)
    pending = f", with {committed} more in {counted(len(ledger.pending), 'open order')}" * ordered
    budget = money(ledger.options.learning_budget)
    yield f"Spent {spent} of {budget}{pending}. The ledger is {path}."
    if ordered and ledger.left < 0:
        yield (
            "Warning: the open orders exceed the budget. Raise --learning-budget, or write "
            "'cancelled' as their results."
        )
    if waiting := study.table.waiting:
        yield f"Waiting for an outcome: {counted(waiting, 'row')}. No test is ordered for them yet."


def outlook(curve: list[CurvePoint], forecast: Forecast | None) -> Iterator[str]:
    now = curve[-1]
    yield f"Expected error on new cases: {with_interval(now.error)}."
    if now.cost:
        yield f"Expected price plus penalty: {with_interval(now.cost, 2)}."
    if len(curve) > 1:
        yield from _curve(curve)
    if forecast:
        what = f"the {counted(forecast.purchases, 'open order')}"
        if not forecast.ordered:
            what = counted(forecast.purchases, "more purchase")
        fall = f"the error by {_about(forecast.error_fall, 3)}"
        if now.cost:
            fall = f"price plus penalty by {_about(forecast.cost_fall, 2)} a case"
        yield f"Spending {money(forecast.price)} on {what} should lower {fall}."


def next_step(study: Study, over: bool, has_sheet: bool, spend: float | None) -> Iterator[str]:
    if asked := study.ledger.asked:
        yield f"Next: get {study.accounts.describe(asked)}, at a price of {money(asked.price)}."
        yield "Fill it in, save the table and ask again; or ask again with --unavailable."
        if not study.ledger.orders:
            yield "To order many tests at once, use --batch N or --spend N."
    elif over:
        yield "The study is over: no cell that is left fits the budget."
    elif has_sheet:
        return
    elif not study.can_buy:
        yield "Nothing more fits the budget. Hand in the open orders' results with --results."
    elif spend:
        yield f"No test can be had for {money(spend)}. Raise --spend."
    else:
        yield "Order the next worklist with --batch N or --spend N, or stop with --finish."


def conclusion(study: Study, progress: Progress) -> Iterator[str]:
    tree, error = study.classifier, progress.point.error
    if tree.greedy:
        yield "The optimal tree is too large to search at this budget, so the policy is greedy."
    try:
        grown = grow_tree(tree.planner, NODES_PRINTED)
        yield as_text(flowchart(grown, tree.bins, progress.evidence))
        price = f"{grown.expected_price:,.2f}"
        yield f"At a mean price of {price} a case, expect an error of {with_interval(error)}."
    except TooLargeError:
        yield f"The tree has more than {NODES_PRINTED:,} nodes and is not printed."
    if progress.uses_features and not tree.count_prices:
        yield (
            "Without --penalties, any test that may lower the error is bought. For a smaller and "
            "cheaper tree, give them, or lower --case-budget."
        )
    if progress.uses_features and (unseen := unseen_headings(study)):
        yield f"The policy leaves out {listing(unseen)}, of which the study has no result."
    if error.high - error.low > WIDE:
        yield (
            f"Warning: the error may be anything from {error.low:.2f} to {error.high:.2f}, an "
            f"interval wider than {WIDE}. Too little is known to rely on this policy."
        )
    if not progress.uses_features:
        yield "Warning: so far no test is worth getting, so all cases are decided alike."
    if pending := study.ledger.pending:
        yield f"The policy was made without {counted(len(pending), 'open order')}."
    yield "The figures come from a model. Check the policy on new cases with `afa evaluate`."


def _about(amount: float, digits: int) -> str:
    if round(amount, digits) <= 0:
        return f"less than {10**-digits:.{digits}f}"
    return f"about {amount:,.{digits}f}"


def _curve(curve: list[CurvePoint]) -> Iterator[str]:
    """The first point, the last, and some between, each with its interval as a bar."""
    shown = np.unique(np.linspace(0, len(curve) - 1, CURVE_ROWS).round().astype(int))
    scale = BAR_WIDTH / max(1e-9, *(point.measure.high for point in curve))
    name, digits = ("cost", 2) if curve[-1].cost else ("error", 3)
    yield f"{'spent':>12}{name:>10}  {LEVEL:.0%} interval"
    for point in (curve[index] for index in shown):
        value, low, high = (f"{figure:,.{digits}f}" for figure in astuple(point.measure))
        middle, left, right = (round(figure * scale) for figure in astuple(point.measure))
        bar = " " * min(left, middle) + "-" * (middle - left) + "o" + "-" * (right - middle)
        yield f"{money(point.spent):>12}{value:>10}  {f'{low} to {high}':<18}|{bar}"


def paint_curve(
    figure: "Figure", curve: list[CurvePoint], forecast: Forecast | None, label: str
) -> None:
    figure.set(size_inches=(7, 4), layout_engine="constrained")
    axes, last = figure.subplots(), curve[-1]
    spent = [point.spent for point in curve]
    values, lows, highs = zip(*(astuple(point.measure) for point in curve), strict=True)
    axes.fill_between(spent, lows, highs, color=BLUE, alpha=0.12, linewidth=0)
    axes.vlines(spent, lows, highs, color=BLUE, alpha=0.4, label=f"{LEVEL:.0%} interval")
    axes.plot(spent, values, "o-", color=BLUE, markersize=4, label="expected")
    if forecast:
        fall = forecast.error_fall if last.cost is None else forecast.cost_fall
        x, y = [last.spent, last.spent + forecast.price], [values[-1], values[-1] - fall]
        name = "the open orders" if forecast.ordered else f"{forecast.purchases} more purchases"
        axes.plot(x, y, "o--", color=INK, mfc="white", markevery=[1], label=f"after {name}")
    measure = "Error" if last.cost is None else "Price plus penalty"
    axes.set(xlabel="Spent on the study", ylabel=f"{measure} on a new case", ylim=(0, None))
    axes.set_title(f"Learning curve for {label}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
