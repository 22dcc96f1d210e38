"""What a ward would do by hand: one panel for everyone, or a second one for those in doubt."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.losses import entropy
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.rounds import RoundPlanner
from afa.methods.orders import FixedOrder
from afa.methods.rounds.fixed import AllAtOnce, TwoSteps
from afa.methods.rounds.options import SIZES, stake


class _Panel(NamedTuple):
    """A beginning of an order, on held-out cases."""

    size: int
    bought: np.ndarray  # [cases, features]
    prices: np.ndarray  # [cases]
    stakes: np.ndarray  # [cases]: what the predictor expects to lose
    losses: np.ndarray  # [cases]: with penalties, half that and half what the labels show


@dataclass(frozen=True)
class Listed:
    """An order, and the finished method whose predictor decides on it."""

    order: list[int]
    method: Method

    def within(self, rounds: int) -> "Listed":
        """With its prerequisites, and without what these leave no round for."""
        if (prerequisites := self.method.schema.prerequisites) is None:
            return self
        depths = prerequisites.depths
        order = prerequisites.with_required([f for f in self.order if depths[f] < rounds])
        return Listed(order, self.method)

    def as_method(self, size: int, rounds: RoundPlanner) -> Method:
        selector, other = FixedOrder(self.order[:size]), self.method.cross_fitted
        cross_fitted = other and replace(other, selector=selector)
        return replace(self.method, selector=selector, rounds=rounds, cross_fitted=cross_fitted)


class Baselines:
    """Both are cut from the best of `lists`, by held-out `cases`."""

    def __init__(self, lists: list[Listed], cases: Cases) -> None:
        self._lists, self._cases, self._schema = lists, cases, lists[0].method.schema
        self._tried: dict[tuple[int, tuple[int, ...]], _Panel] = {}

    def panel(self) -> Method:
        """Of least price plus penalty."""
        trials = [
            (float((panel.prices + panel.losses).mean()), listed, panel.size)
            for listed in (one.within(1) for one in self._lists)
            for panel in self._panels(listed)
        ]
        _, listed, size = min(trials, key=lambda trial: trial[0])
        return listed.as_method(size, AllAtOnce(self._schema, 1))

    def two_steps(self) -> Method:
        """Without penalties the second step is the rest of the list, and limits stop a case."""
        schema, trials = self._schema, []
        for listed in (one.within(2) for one in self._lists):
            panels = self._panels(listed)
            for first, both in [*combinations(panels[1:], 2), (panels[-1], panels[-1])]:
                if schema.minimises_cost or both is panels[-1]:
                    trials.append((*self._best_threshold(first, both), listed, first, both))
        _, threshold, listed, first, both = min(trials, key=lambda trial: trial[0])
        steps = TwoSteps(schema, listed.order[: first.size], threshold * schema.minimises_cost)
        return listed.as_method(both.size, steps)

    def _best_threshold(self, first: _Panel, both: _Panel) -> tuple[float, float]:
        """The least mean cost, and the stake from which a case goes on for it."""
        second = self._schema.price_list.totals(both.bought & ~first.bought) / UNITS_PER_MONEY
        doubtful_first = np.argsort(-first.stakes, kind="stable")
        stakes = first.stakes[doubtful_first]
        changes = (second + both.losses - first.losses)[doubtful_first].cumsum()
        changes[:-1][stakes[:-1] == stakes[1:]] = np.inf  # no threshold parts equals
        last = int(changes.argmin())
        cost = (first.prices + first.losses).mean() + changes[last] / len(stakes)
        return float(cost), float(stakes[last] + np.append(stakes, 0)[last + 1]) / 2

    def _panels(self, listed: Listed) -> list[_Panel]:
        sizes = [0, *SIZES[len(listed.order) > SIZES].tolist(), len(listed.order)]
        return [self._panel(listed.method, listed.order[:size]) for size in dict.fromkeys(sizes)]

    def _panel(self, method: Method, order: list[int]) -> _Panel:
        if (key := (id(method), tuple(order))) in self._tried:
            return self._tried[key]
        schema, cases, predictor = self._schema, self._cases, method.on_validation().predictor
        trace = acquire(schema, FixedOrder(order), predictor, cases, predict_last=True)
        probabilities = trace.probabilities[:, -1]
        bought = np.zeros((len(cases), len(schema.features) + 1), dtype=bool)
        np.put_along_axis(bought, trace.order, True, axis=1)
        prior = float(entropy(np.bincount(cases.labels) / len(cases)))
        stakes = losses = stake(schema, probabilities, schema.budget, prior)
        if schema.minimises_cost:
            shown = schema.task.penalties(schema.task.truth(cases), method.decide(probabilities))
            losses = (method.expected_penalty(probabilities) + shown) / 2
        self._tried[key] = _Panel(len(order), bought[:, :-1], trace.spent[:, -1], stakes, losses)
        return self._tried[key]
