"""Learning naive Bayes when labels are free and every cell costs money.

The double dynamic program finds the best purchases for learning the best bounded classifier.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import comb

from afa.budgeted.learning.losses import GiniLoss, Loss, TreeLoss
from afa.budgeted.learning.strategies import (
    HEURISTICS,
    Action,
    Market,
    Purchase,
    Situation,
    Strategy,
)
from afa.budgeted.search import (
    TIE,
    Chances,
    Prices,
    TooLargeError,
    check_size,
    checked_units,
    count_within_budget,
    expectation,
    expectimax,
    price_list,
)
from afa.budgeted.settings import DEPTH, MAX_LOSS_STATES, STRATEGY
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes, whole_numbers
from afa.budgeted.trees.planning import check_tree_size, tree_problem
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY

MAX_LEARNER_STATES = 100_000
TREE_STATES_PER_STATE = 2000  # a state counts again for so many of the classifier's own search

# The budget left, and the (feature, class, outcome) of each purchase, sorted.
History = tuple[int, tuple[tuple[int, int, int], ...]]


@dataclass(frozen=True)
class OptimalPurchases:
    expected_error: float  # of the final classifier, on a new case
    first_purchases: tuple[Action, ...]  # every (feature, class) that an optimal learner may buy


@dataclass(frozen=True)
class Learned:
    """The state after one purchase."""

    case: int
    feature: int
    spent: float
    model: NaiveBayes


def learn_naive_bayes(
    labels: ArrayLike,
    sizes: Sequence[int],
    buy: Callable[[int, int], int | None],
    budget: float,
    *,
    prices: Prices | None = None,
    cell_prices: ArrayLike | None = None,
    case_budget: float | None = None,
    strategy: str = STRATEGY,
    depth: int = DEPTH,
    seed: int = 0,
) -> Iterator[Learned]:
    """Spend `budget` on cells, yielding the model after each purchase.

    `buy(case, feature)` is the only access to the data. It returns an outcome below
    `sizes[feature]`, or None for a cell that cannot be had, which costs nothing.
    `cell_prices` [cases, features] replaces `prices` in training. With `case_budget`, purchases
    are judged by the best tree within it; without, by the GINI loss of the whole model.
    """
    choose = strategy_named(strategy)
    if depth < 1:
        raise InputError(f"depth must be at least 1, not {depth}")
    known = whole_numbers(labels, "labels", 0)
    beliefs = _no_cells(np.bincount(known, minlength=2) / len(known), sizes)
    total, listed = checked_units(budget, "the budget"), price_list(prices, len(sizes))
    units = None if cell_prices is None else _cell_units(cell_prices, (len(known), len(sizes)))
    market = Market(known, len(beliefs.prior), listed, seed, units)
    random = np.random.default_rng(seed).spawn(1)[0]
    loss: Loss = GiniLoss(random)
    if case_budget is not None:
        problem = tree_problem(beliefs.model, case_budget, prices, None, False)
        check_tree_size(problem.size, MAX_LOSS_STATES)
        loss = TreeLoss(problem, random)

    def purchases(now: Situation) -> Iterator[Learned]:
        while now.possible.any():
            feature, label = choose(now)
            if found := _first_to_be_had(market, buy, feature, label, now.left):
                case, outcome = found
                if outcome not in range(sizes[feature]):
                    raise InputError(f"feature {feature} of case {case} has no outcome {outcome!r}")
                price = market.offer(case, feature).price
                market.buy(case, feature)
                bought = *now.purchases, Purchase(feature, label, outcome, price)
                seen = now.beliefs.seeing(feature, label, int(outcome))
                now = replace(now, beliefs=seen, left=now.left - price, purchases=bought)
                yield Learned(case, feature, (total - now.left) / UNITS_PER_MONEY, seen.model)
            now = replace(now, queues=market.queues())

    return purchases(Situation(beliefs, market.queues(), total, (), loss, depth, random))


def optimal_purchases(
    prior: ArrayLike,
    sizes: Sequence[int],
    budget: float,
    case_budget: float,
    *,
    prices: Prices | None = None,
    max_states: int = MAX_LEARNER_STATES,
) -> OptimalPurchases:
    """The least error that `budget` can buy for a tree that spends `case_budget` on a case.

    `prior` is P(class). Cases never run out, and each purchase is made on a new one.
    """
    beliefs, total = _no_cells(np.asarray(prior, float), sizes), checked_units(budget, "the budget")
    problem = tree_problem(beliefs.model, case_budget, prices, None, False)
    if problem.prices.free.any():
        raise InputError("every price must be above 0 when cases never run out")
    # A longer queue would be refused in any case.
    queues = [
        [np.full(min(total // price, max_states), price)] * len(beliefs.prior)
        for price in problem.prices.costs(np.zeros(len(sizes), dtype=bool))
    ]
    loss = TreeLoss(problem, np.random.default_rng(0))
    return _double_program(beliefs, queues, total, loss, max_states)


def _no_cells(prior: np.ndarray, sizes: Sequence[int]) -> Beliefs:
    outcomes = whole_numbers(sizes, "sizes", 1)
    return Beliefs(prior, tuple(np.ones((len(prior), size)) for size in outcomes))


def _first_to_be_had(
    market: Market, buy: Callable[[int, int], int | None], feature: int, label: int, left: int
) -> tuple[int, int] | None:
    """A refusal tells the strategy nothing, so the next case is tried without asking it again."""
    while (case := market.cheapest_case(feature, label, left)) is not None:
        if (outcome := buy(case, feature)) is not None:
            return case, outcome
        market.close(case, feature)
    return None


def _cell_units(cell_prices: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    table = np.asarray(cell_prices, dtype=np.float64)
    if table.shape != shape:
        raise InputError(f"cell_prices must be {shape[0]} cases by {shape[1]} features")
    amounts, which = np.unique(table, return_inverse=True)
    return np.array([checked_units(amount, "a cell's price") for amount in amounts])[which]


def _histories(beliefs: Beliefs, queues: list[list[np.ndarray]], budget: int) -> float:
    def sources() -> Iterator[tuple[int, np.ndarray]]:
        for counts, row in zip(beliefs.counts, queues, strict=True):
            for queue in filter(len, row):
                draws = np.arange((queue.cumsum() <= budget).sum() + 1)
                yield max(int(queue[0]), 1), comb(draws + counts.shape[1] - 1, draws)

    return count_within_budget(sources(), budget)


def _double_program(
    beliefs: Beliefs, queues: list[list[np.ndarray]], budget: int, loss: TreeLoss, max_states: int
) -> OptimalPurchases:
    size = _histories(beliefs, queues, budget) * max(1, loss.problem.size / TREE_STATES_PER_STATE)
    instead = "Lower a budget, or use biased_robin or randomised_look_ahead."
    check_size("The double dynamic program", size, max_states, instead)

    def options(history: History) -> dict[Action, Chances[History]]:
        left, bought = history
        seen, times = Counter(bought), Counter(purchase[:2] for purchase in bought)
        found = {}
        for feature, row in enumerate(queues):
            for label, queue in enumerate(row):
                if (place := times[feature, label]) < len(queue) and queue[place] <= left:
                    counts = beliefs.counts[feature][label].tolist()
                    results = [(feature, label, outcome) for outcome in range(len(counts))]
                    found[feature, label] = [
                        (
                            (count + seen[result]) / (sum(counts) + place),
                            (left - int(queue[place]), tuple(sorted((*bought, result)))),
                        )
                        for count, result in zip(counts, results, strict=True)
                    ]
        return found

    def final_loss(history: History) -> float:
        final = beliefs
        for result, times in Counter(history[1]).items():
            final = final.seeing(*result, times)
        return loss.value(final)

    start: History = (budget, ())
    values = expectimax(start, lambda history: list(options(history).values()), final_loss, min)
    best = values[start] + TIE * max(1, abs(values[start]))
    first = [action for action, ends in options(start).items() if expectation(ends, values) <= best]
    return OptimalPurchases(values[start], tuple(first))


def optimal(now: Situation) -> Action:
    """The double dynamic program, as a strategy."""
    if not isinstance(now.loss, TreeLoss):
        raise TooLargeError(
            "The strategy `optimal` needs a budget per case whose tree can be searched quickly. "
            "Give a small one, or use biased_robin or randomised_look_ahead."
        )
    best = _double_program(now.beliefs, now.queues, now.left, now.loss, MAX_LEARNER_STATES)
    return best.first_purchases[0]


STRATEGIES = {**HEURISTICS, "optimal": optimal}


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise InputError(f"there is no strategy {name!r}; choose from {', '.join(STRATEGIES)}")
    return STRATEGIES[name]
