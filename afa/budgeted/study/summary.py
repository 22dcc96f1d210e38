"""What a study says of itself after each step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from afa.budgeted.estimates import LEVEL
from afa.budgeted.limits import TooLargeError
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.policy import unseen_headings
from afa.budgeted.study.progress import WIDE, Forecast, Progress
from afa.budgeted.study.study import Study
from afa.budgeted.trees.flowchart import as_text, counted, flowchart, money
from afa.budgeted.trees.solving import grow_tree
from afa.core.prices import UNITS_PER_MONEY
from afa.reading.tables.spelling import listing

CURVE_ROWS = 8
BAR_WIDTH = 40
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
    yield f"Expected error on new cases: {now.error.describe()}."
    if now.cost:
        yield f"Expected price plus penalty: {now.cost.describe(2)}."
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
        yield f"At a mean price of {price} a case, expect an error of {error.describe()}."
    except TooLargeError:
        yield f"The tree has more than {NODES_PRINTED:,} nodes and is not printed."
    if progress.uses_features and not tree.count_prices:
        yield (
            "Without --penalties, any test that may lower the error is bought. For a smaller and "
            "cheaper tree, give them, or lower --case-budget."
        )
    if progress.uses_features and (unseen := unseen_headings(study)):
        yield f"The policy leaves out {listing(unseen)}, of which the study has no result."
    if progress.is_wide:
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
        value, low, high = (f"{figure:,.{digits}f}" for figure in point.measure)
        middle, left, right = (round(figure * scale) for figure in point.measure)
        bar = " " * min(left, middle) + "-" * (middle - left) + "o" + "-" * (right - middle)
        yield f"{money(point.spent):>12}{value:>10}  {f'{low} to {high}':<18}|{bar}"
