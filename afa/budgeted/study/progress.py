"""How good a study's classifier is and what more results would add."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from afa.budgeted.learning.outlook import Truths, draw_truths, expected_fall, losses, sample_leaves
from afa.budgeted.search import TooLargeError
from afa.budgeted.settings import LEVEL, STRATEGY, TAILS
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.study import Study, unseen_headings
from afa.budgeted.trees.distributions import MISSING, Beliefs
from afa.budgeted.trees.flowchart import (
    Results,
    as_text,
    counted,
    flowchart,
    money,
    percent,
    with_interval,
)
from afa.budgeted.trees.planning import grow_tree
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, to_units
from afa.metrics.intervals import Interval
from afa.reading.cells.spelling import listing

TRUTHS = 500
LEAF_SHARE = 1 / 500
WIDE = 0.1  # an interval of the error that calls for a warning
FEWEST_IMAGINED, MOST_IMAGINED = 20, 100  # purchases; between them, as many as last time

CURVE_ROWS = 8
BAR_WIDTH = 40
NODES_PRINTED = 2000


@dataclass(frozen=True)
class Forecast:
    purchases: int
    price: float
    ordered: bool  # or only imagined
    error_fall: float
    cost_fall: float


class Progress:
    def __init__(self, study: Study) -> None:
        self._study, ledger, tree = study, study.ledger, study.classifier
        self._random = np.random.default_rng(ledger.options.seed)
        leaves = sample_leaves(tree.planner, LEAF_SHARE, self._random)
        self._used = tree.model.bought(tuple(item for leaf in leaves for item in leaf.known))
        self._truths = self._draw(study.beliefs)
        errors, costs = losses(tree.problem, leaves, self._truths)
        self.point = CurvePoint(
            spent=ledger.spent / UNITS_PER_MONEY,
            purchases=len(ledger.paid),
            case_budget=ledger.options.case_budget,
            error=from_draws(errors),
            cost=from_draws(costs) if tree.count_prices else None,
        )

    @property
    def is_wide(self) -> bool:
        return self.point.error.high - self.point.error.low > WIDE

    @property
    def uses_features(self) -> bool:
        return bool(self._used.any())

    def forecast(self) -> Forecast | None:
        """For the open worklists; without any, for some more purchases, whatever the budget.

        None if there is nothing left to buy.
        """
        study = self._study
        orders, price = study.awaited, study.ledger.committed
        ordered = any(order.worklist for order in study.ledger.pending)
        if not ordered:
            last = sum(order.worklist == study.ledger.worklists for order in study.ledger.orders)
            count = min(max(last, FEWEST_IMAGINED), MOST_IMAGINED)
            more = study.plan(count - len(orders), to_units(MAX_MONEY), STRATEGY)
            orders += [(each.feature, int(study.table.labels[each.case])) for each in more]
            price += sum(each.price for each in more)
        if not orders:
            return None
        beliefs = study.open_beliefs
        falls = expected_fall(
            study.open_problem, beliefs, self._draw(beliefs), orders, self._random
        )
        return Forecast(len(orders), price / UNITS_PER_MONEY, ordered, *falls.tolist())

    def evidence(self, paths: list[Results], decision: int) -> str:
        """How likely a leaf's decision may really be, and the results that it rests on."""
        study, offsets = self._study, self._study.beliefs.model.offsets
        if not paths:
            return "no result like it so far"
        states = (tuple(offsets[feature] + outcome for feature, outcome in path) for path in paths)
        mass = np.sum([self._truths.mass(known) for known in states], axis=0)
        chance = from_draws(mass[:, decision] / np.maximum(mass.sum(axis=1), 1e-300))
        counts = (study.shared_outcomes != MISSING).sum(axis=0)
        features = study.table.schema.features
        behind = ", ".join(f"{counts[f]:,} of {features[f].name}" for f, _ in paths[0])
        source = f"results: {behind}" if behind else f"{len(study.outcomes):,} outcomes, no result"
        return f"may be {percent(chance.low)} to {percent(chance.high)}; {source}"

    def _draw(self, beliefs: Beliefs) -> Truths:
        # What matters is whether the tree's own features err together.
        outcomes = np.where(self._used, self._study.outcomes, MISSING)
        return draw_truths(beliefs, outcomes, self._study.table.labels, TRUTHS, self._random)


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
        value, low, high = (f"{figure:,.{digits}f}" for figure in astuple(point.measure))
        middle, left, right = (round(figure * scale) for figure in astuple(point.measure))
        bar = " " * min(left, middle) + "-" * (middle - left) + "o" + "-" * (right - middle)
        yield f"{money(point.spent):>12}{value:>10}  {f'{low} to {high}':<18}|{bar}"


def from_draws(draws: np.ndarray) -> Interval:
    return Interval(float(draws.mean()), *np.quantile(draws, TAILS).tolist())
