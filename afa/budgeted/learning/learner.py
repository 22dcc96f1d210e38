"""Learning naive Bayes when labels are free and every cell costs money."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from afa.budgeted.learning import double_dp
from afa.budgeted.learning.double_dp import OptimalPurchases
from afa.budgeted.learning.losses import GiniLoss, Loss, TreeLoss
from afa.budgeted.learning.market import Market
from afa.budgeted.learning.strategies import HEURISTICS, Purchase, Situation, Strategy
from afa.budgeted.search import Prices, checked_units, price_list
from afa.budgeted.settings import DEPTH, MAX_LOSS_STATES, STRATEGY
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes, whole_numbers
from afa.budgeted.trees.planning import check_tree_size
from afa.budgeted.trees.solving import tree_problem
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY

STRATEGIES = {**HEURISTICS, "optimal": double_dp.optimal}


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

    def purchases(beliefs: Beliefs) -> Iterator[Learned]:
        bought: list[Purchase] = []
        left = total
        while True:
            now = Situation(beliefs, market.queues(), left, bought, loss, depth, random)
            if not now.possible.any():
                return
            feature, label = choose(now)
            if (found := _first_to_be_had(market, buy, feature, label, left)) is None:
                continue
            case, outcome = found
            if outcome not in range(sizes[feature]):
                raise InputError(f"feature {feature} of case {case} has no outcome {outcome!r}")
            bought.append(Purchase(feature, label, outcome, int(market.price(case, feature))))
            market.buy(case, feature)
            beliefs, left = beliefs.seeing(feature, label, int(outcome)), left - bought[-1].price
            yield Learned(case, feature, (total - left) / UNITS_PER_MONEY, beliefs.model)

    return purchases(beliefs)


def optimal_purchases(
    prior: ArrayLike,
    sizes: Sequence[int],
    budget: float,
    case_budget: float,
    *,
    prices: Prices | None = None,
    max_states: int = double_dp.MAX_LEARNER_STATES,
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
    double_dp.check_learner_size(beliefs, queues, total, problem.size, max_states)
    loss = TreeLoss(problem, np.random.default_rng(0))
    return double_dp.search_purchases(beliefs, queues, total, loss)


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise InputError(f"there is no strategy {name!r}; choose from {', '.join(STRATEGIES)}")
    return STRATEGIES[name]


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
