"""How good a study's classifier is and what more results would add."""

from dataclasses import dataclass

import numpy as np

from afa.budgeted.learning.outlook import Truths, draw_truths, expected_fall, losses, sample_leaves
from afa.budgeted.settings import STRATEGY, TAILS
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.study import Study
from afa.budgeted.trees.distributions import MISSING, Beliefs
from afa.budgeted.trees.wording import Route, percent
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, to_units
from afa.metrics.intervals import Interval

TRUTHS = 500
LEAF_SHARE = 1 / 500
FEWEST_IMAGINED, MOST_IMAGINED = 20, 100  # purchases; between them, as many as last time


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
        self.uses_features, self._truths = self._used.any(), self._draw(study.beliefs)
        errors, costs = losses(tree.problem, leaves, self._truths)
        self.point = CurvePoint(
            spent=ledger.spent / UNITS_PER_MONEY,
            purchases=len(ledger.paid),
            case_budget=ledger.options.case_budget,
            error=from_draws(errors),
            cost=from_draws(costs) if tree.count_prices else None,
        )

    def forecast(self) -> Forecast | None:
        """For the open worklists; without any, for some more purchases, whatever the budget.

        None if there is nothing left to buy.
        """
        study = self._study
        orders, price = [each[:2] for each in study.awaited], study.ledger.committed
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

    def evidence(self, paths: list[Route], decision: int) -> str:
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


def from_draws(draws: np.ndarray) -> Interval:
    return Interval(float(draws.mean()), *np.quantile(draws, TAILS).tolist())
