"""The candidates that are derived from trained methods: lists that stop, and fixed rounds."""

from dataclasses import replace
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
    orders = [(one, list_of(one).at(to_units(schema.budget))) for one in (stopped, fixed_list)]
    if not schema.minimises_cost:
        panels = _panels(*orders[0], cases, rounds=2)
        pairs = [(first, panels[-1]) for first in panels[1:] or panels]
        return fixed_list.stopping(rounds=AllAtOnce(schema, 1)), _two_steps(pairs)
    planner = with_rounds(adaptive, dataset, schema.rounds or 1, seed).stop.rounds
    if isinstance(planner, LearnedRounds) and planner.options.overlap:
        usual = planner.options.usual
        commonest = np.argsort(-usual, kind="stable")[: np.count_nonzero(usual)]
        orders.append((adaptive, commonest.tolist()))
    singles: list[_Panel] = []
    pairs = []
    for decider, order in orders:
        panels = _panels(decider, order, cases, rounds=2)
        singles += _panels(decider, order, cases, rounds=1) if schema.prerequisites else panels
        pairs += [*combinations(panels[1:], 2), (panels[-1], panels[-1])]
    best = min(singles, key=lambda panel: panel.cost)
    return best.ordered_in(AllAtOnce(schema, 1)), _two_steps(pairs)


class _Panel(NamedTuple):
    """Features that are ordered together, and how held-out cases fare on them."""

    features: list[int]
    decider: Candidate  # whose predictor decides on them
    bought: np.ndarray  # [cases, features]
    expected: np.ndarray  # [cases]: what the predictor expects to lose
    losses: np.ndarray  # [cases]: with penalties, half that and half what the labels show
    cost: float  # the mean of price plus loss

    def ordered_in(self, rounds: RoundPlanner) -> Candidate:
        selector, parts = FixedOrder(self.features), self.decider.cross_fitted
        parts = parts and replace(parts, selector=selector)
        stop = Stopping(rounds=rounds)
        return replace(self.decider, selector=selector, stop=stop, cross_fitted=parts)


def _panels(decider: Candidate, order: list[int], cases: Cases, rounds: int) -> list[_Panel]:
    """Ever more of `order`, with its prerequisites, and without what these leave no round for."""
    if prerequisites := decider.schema.prerequisites:
        order = prerequisites.with_required([f for f in order if prerequisites.depths[f] < rounds])
    sizes = dict.fromkeys([0, *SIZES[len(order) > SIZES].tolist(), len(order)])
    return [_panel(decider, order[:size], cases) for size in sizes]


def _panel(decider: Candidate, features: list[int], cases: Cases) -> _Panel:
    schema, predictor = decider.schema, decider.out_of_fold().predictor
    trace = acquire(schema, FixedOrder(features), predictor, cases, predict_last=True)
    probabilities = trace.probabilities[:, -1]
    prior = float(entropy(np.bincount(cases.labels) / len(cases)))
    expected = losses = expected_loss(schema, probabilities, schema.budget, prior)
    if schema.minimises_cost:
        shown = schema.task.penalties(schema.task.truth(cases), decider.decide(probabilities))
        losses = (decider.expected_penalty(probabilities) + shown) / 2
    cost = float((trace.spent[:, -1] + losses).mean())
    return _Panel(features, decider, trace.bought(schema), expected, losses, cost)


def _two_steps(pairs: list[tuple[_Panel, _Panel]]) -> Candidate:
    """The best pair of a first panel and one that holds it. Without penalties, every case goes on
    to the second step, unless its limits stop it.
    """
    first, both = min(pairs, key=lambda pair: _best_threshold(*pair)[0])
    schema = first.decider.schema
    threshold = _best_threshold(first, both)[1] if schema.minimises_cost else 0.0
    return both.ordered_in(TwoSteps(schema, first.features, threshold))


def _best_threshold(first: _Panel, both: _Panel) -> tuple[float, float]:
    """The least mean cost, and the expected loss from which a case goes on for it."""
    second = first.decider.schema.price_list.totals(both.bought & ~first.bought) / UNITS_PER_MONEY
    doubtful_first = np.argsort(-first.expected, kind="stable")
    expected = first.expected[doubtful_first]
    changes = (second + both.losses - first.losses)[doubtful_first].cumsum()
    changes[:-1][expected[:-1] == expected[1:]] = np.inf  # a threshold cannot split a tie
    last = int(changes.argmin())
    cost = first.cost + changes[last] / len(expected)
    return float(cost), float(expected[last] + np.append(expected, 0)[last + 1]) / 2
