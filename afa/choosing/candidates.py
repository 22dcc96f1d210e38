"""The candidates that are derived from trained methods: lists that stop, and fixed rounds."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method, Stopping
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.state import RoundPlanner, Selector
from afa.core.tasks import entropy
from afa.models.calibration import uncalibrated
from afa.models.cross_fitting import Candidate, CrossFitted, shared_folds
from afa.selectors.lists import FixedOrder, consensus_order, list_of
from afa.stopping.fitting import best_candidate, with_rounds, with_stop_rule
from afa.stopping.rounds import SIZES, AllAtOnce, LearnedRounds, TwoSteps, expected_loss

CONSENSUS_CASES = 1000


def stopped_list(
    dataset: Dataset, fixed_list: Candidate, adaptive: Candidate, pooled: Candidate, seed: int
) -> Candidate:
    """The fixed list's order, going on past its end, with the predictor of `adaptive`.

    So that adapting is not credited with a better order or predictor, it may also take the order
    that `adaptive` follows most, the predictor of `pooled`, or the fixed list as it is.
    """
    final = _orders(fixed_list, adaptive, dataset.train.sample(CONSENSUS_CASES, seed))
    # The same once more for each held-out fold, from what has not seen that fold.
    folds, by_fold = shared_folds([fixed_list, adaptive], dataset), []
    for fold in folds:
        sample = fold.train.sample(CONSENSUS_CASES // len(folds), seed)
        by_fold.append(_orders(fixed_list.without(fold), adaptive.without(fold), sample))
    if dataset.schema.minimises_cost:
        # A near tie can put a dear feature into the refit's usual order, which no fold has judged.
        final = final[0], by_fold[0][1]

    def with_order(model: Candidate, index: int) -> Candidate:
        selectors = [orders[index] for orders in by_fold]
        parts = CrossFitted.of(selectors, model.out_of_fold().predictor, folds)
        parts = replace(parts, ids=np.intersect1d(parts.ids, model.held_out(dataset).ids))
        return replace(model, selector=final[index], cross_fitted=parts)

    models = [adaptive] if pooled is adaptive else [adaptive, pooled]
    variants = [with_order(model, index) for model in models for index in range(len(final))]
    fresh = [replace(uncalibrated(one), stop=Stopping()) for one in (*variants, fixed_list)]
    return with_stop_rule(best_candidate(fresh, dataset, seed, margin=0), dataset, seed)


def _orders(listed: Method, adaptive: Method, cases: Cases) -> tuple[Selector, Selector]:
    """The list followed by the adaptive selector's usual order, and that order alone."""
    schema, selector = adaptive.schema, adaptive.selector
    read = getattr(selector, "reads_probabilities", True)
    trace = acquire(schema, selector, adaptive.predictor if read else None, cases)
    usual = consensus_order(schema, cases, trace)
    if adaptive.stop.rounds:  # what it orders in rounds comes first
        usual = consensus_order(schema, cases, adaptive.run(cases), usual)
    return list_of(listed).followed_by(usual), FixedOrder(usual)


def fixed_rounds(
    dataset: Dataset,
    fixed_list: Candidate,
    stopped: Candidate,
    adaptive: Candidate,
    cases: Cases,
    seed: int,
) -> tuple[Candidate, Candidate]:
    """One panel for everyone; and one with a second panel for those in doubt.

    With penalties both take the first few features of either list, or of what `adaptive` usually
    buys: those that cost least on held-out `cases`. Without penalties, their limits cut
    the lists to length.
    """
    schema = dataset.schema
    orders = [_Order(list_of(m).at(to_units(schema.budget)), m) for m in (stopped, fixed_list)]
    if not schema.minimises_cost:
        panel = fixed_list.stopping(rounds=AllAtOnce(schema, 1))
        return panel, _PanelSearch(orders[:1], cases).two_steps()
    planner = with_rounds(adaptive, dataset, schema.rounds or 1, seed).stop.rounds
    if isinstance(planner, LearnedRounds) and planner.options.overlap:
        usual = planner.options.usual
        commonest = np.argsort(-usual, kind="stable")[: np.count_nonzero(usual)]
        orders.append(_Order(commonest.tolist(), adaptive))
    search = _PanelSearch(orders, cases)
    return search.one_step(), search.two_steps()


@dataclass(frozen=True)
class _Order:
    features: list[int]
    decider: Candidate  # whose predictor decides on them

    def within(self, rounds: int) -> "_Order":
        """With its prerequisites, and without what these leave no round for."""
        if (prerequisites := self.decider.schema.prerequisites) is None:
            return self
        possible = [f for f in self.features if prerequisites.depths[f] < rounds]
        return _Order(prerequisites.with_required(possible), self.decider)

    def as_candidate(self, size: int, rounds: RoundPlanner) -> Candidate:
        selector, parts = FixedOrder(self.features[:size]), self.decider.cross_fitted
        return replace(
            self.decider,
            selector=selector,
            stop=Stopping(rounds=rounds),
            cross_fitted=parts and replace(parts, selector=selector),
        )


class _Panel(NamedTuple):
    """The first `size` features of an order, on held-out cases."""

    size: int
    bought: np.ndarray  # [cases, features]
    prices: np.ndarray  # [cases]
    expected: np.ndarray  # [cases]: what the predictor expects to lose
    losses: np.ndarray  # [cases]: with penalties, half that and half what the labels show


class _PanelSearch:
    def __init__(self, orders: list[_Order], cases: Cases) -> None:
        self._orders, self._cases, self._schema = orders, cases, orders[0].decider.schema
        self._tried: dict[tuple[int, tuple[int, ...]], _Panel] = {}

    def one_step(self) -> Candidate:
        """Of least price plus penalty."""
        trials = [
            (float((panel.prices + panel.losses).mean()), order, panel.size)
            for order in (one.within(1) for one in self._orders)
            for panel in self._panels(order)
        ]
        _, order, size = min(trials, key=lambda trial: trial[0])
        return order.as_candidate(size, AllAtOnce(self._schema, 1))

    def two_steps(self) -> Candidate:
        """Without penalties the second step is the rest of the list, and limits stop a case."""
        schema, trials = self._schema, []
        for order in (one.within(2) for one in self._orders):
            panels = self._panels(order)
            for first, both in [*combinations(panels[1:], 2), (panels[-1], panels[-1])]:
                if schema.minimises_cost or both is panels[-1]:
                    trials.append((*self._best_threshold(first, both), order, first, both))
        _, threshold, order, first, both = min(trials, key=lambda trial: trial[0])
        steps = TwoSteps(schema, order.features[: first.size], threshold * schema.minimises_cost)
        return order.as_candidate(both.size, steps)

    def _best_threshold(self, first: _Panel, both: _Panel) -> tuple[float, float]:
        """The least mean cost, and the expected loss from which a case goes on for it."""
        second = self._schema.price_list.totals(both.bought & ~first.bought) / UNITS_PER_MONEY
        doubtful_first = np.argsort(-first.expected, kind="stable")
        expected = first.expected[doubtful_first]
        changes = (second + both.losses - first.losses)[doubtful_first].cumsum()
        changes[:-1][expected[:-1] == expected[1:]] = np.inf  # a threshold cannot split a tie
        last = int(changes.argmin())
        cost = (first.prices + first.losses).mean() + changes[last] / len(expected)
        return float(cost), float(expected[last] + np.append(expected, 0)[last + 1]) / 2

    def _panels(self, order: _Order) -> list[_Panel]:
        features = order.features
        sizes = dict.fromkeys([0, *SIZES[len(features) > SIZES].tolist(), len(features)])
        return [self._panel(order.decider, features[:size]) for size in sizes]

    def _panel(self, decider: Candidate, features: list[int]) -> _Panel:
        if (key := (id(decider), tuple(features))) in self._tried:
            return self._tried[key]
        schema, cases, predictor = self._schema, self._cases, decider.out_of_fold().predictor
        trace = acquire(schema, FixedOrder(features), predictor, cases, predict_last=True)
        probabilities = trace.probabilities[:, -1]
        bought = np.zeros((len(cases), len(schema.features) + 1), dtype=bool)
        np.put_along_axis(bought, trace.order, True, axis=1)
        prior = float(entropy(np.bincount(cases.labels) / len(cases)))
        expected = losses = expected_loss(schema, probabilities, schema.budget, prior)
        if schema.minimises_cost:
            shown = schema.task.penalties(schema.task.truth(cases), decider.decide(probabilities))
            losses = (decider.expected_penalty(probabilities) + shown) / 2
        panel = _Panel(len(features), bought[:, :-1], trace.spent[:, -1], expected, losses)
        return self._tried.setdefault(key, panel)
