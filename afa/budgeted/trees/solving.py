"""Bounded active classifiers: trees that buy features within a budget, then decide."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from afa.budgeted.search import Prices, TooLargeError, checked_units, price_list
from afa.budgeted.settings import MAX_TREE_STATES
from afa.budgeted.trees.distributions import Distribution
from afa.budgeted.trees.planning import (
    GreedyPlanner,
    Known,
    OptimalPlanner,
    TreeProblem,
    check_tree_size,
)
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY

MAX_NODES = 100_000


@dataclass(frozen=True)
class Tree:
    """Buy `feature` and follow the branch of its outcome; where there is none, take `decision`.

    `share` of all cases get this far. Expectations are for one of them, from here on.
    """

    decision: int
    probabilities: tuple[float, ...]
    share: float
    expected_penalty: float
    expected_price: float = 0.0
    feature: int | None = None
    price: float = 0.0
    branches: dict[int, "Tree"] = field(default_factory=dict)


def optimal_tree(
    distribution: Distribution,
    budget: float,
    *,
    prices: Prices | None = None,
    penalties: ArrayLike | None = None,
    count_prices: bool = False,
    max_states: int = MAX_TREE_STATES,
) -> Tree:
    """The tree of least expected penalty, plus price if `count_prices`, within `budget`.

    By default a feature costs 1, and so does an error. `penalties` is [true][decided].
    """
    problem = tree_problem(distribution, budget, prices, penalties, count_prices)
    check_tree_size(problem.size, max_states)
    return grow_tree(OptimalPlanner(problem))


def greedy_tree(
    distribution: Distribution,
    budget: float,
    *,
    prices: Prices | None = None,
    penalties: ArrayLike | None = None,
    count_prices: bool = False,
) -> Tree:
    """Like `optimal_tree`, but it buys whatever has the greatest value of information."""
    problem = tree_problem(distribution, budget, prices, penalties, count_prices)
    return grow_tree(GreedyPlanner(problem))


def tree_problem(
    distribution: Distribution,
    budget: float,
    prices: Prices | None,
    penalties: ArrayLike | None,
    count_prices: bool,
) -> TreeProblem:
    classes = distribution.classes
    matrix = 1 - np.eye(classes) if penalties is None else np.asarray(penalties, dtype=np.float64)
    if matrix.shape != (classes, classes) or not np.isfinite(matrix).all():
        raise InputError(f"penalties must be a {classes} × {classes} table of numbers")
    listed, units = price_list(prices, len(distribution.sizes)), checked_units(budget, "the budget")
    return TreeProblem(distribution, listed, units, matrix, float(count_prices))


def grow_tree(planner: GreedyPlanner, max_nodes: int = MAX_NODES) -> Tree:
    """Follow the planner down every outcome that can occur."""
    problem, model = planner.problem, planner.problem.distribution
    nodes, everyone = 0, model.mass(())

    def grow(known: Known, mass: np.ndarray, bought: np.ndarray) -> Tree:
        nonlocal nodes
        if (nodes := nodes + 1) > max_nodes:
            raise TooLargeError(f"The tree has more than {max_nodes:,} nodes. Lower the budget.")
        decision, total = int(problem.decision(mass)), mass.sum()
        here = decision, tuple(problem.probabilities(known).tolist()), float(total / everyone.sum())
        errors = problem.penalties[:, decision]
        feature = planner.best(planner.gains(known, problem.budget))
        if feature is None:
            return Tree(*here, float(mass @ errors / total))
        price = float(problem.prices.costs(bought)[feature] / UNITS_PER_MONEY)
        after = bought | (np.arange(len(bought)) == feature)
        branches, penalty, paid = {}, mass @ errors, 0.0
        for outcome in range(model.sizes[feature]):
            child = tuple(sorted((*known, int(model.offsets[feature]) + outcome)))
            if (part := model.mass(child)).any():
                branch = branches[outcome] = grow(child, part, after)
                penalty += part.sum() * branch.expected_penalty - part @ errors
                paid += part.sum() * (price + branch.expected_price)
        if model.available is not None:  # a result that leads to no branch is paid for too
            split = everyone.sum() * sum(branch.share for branch in branches.values())
            paid += price * max(model.available[feature] * total - split, 0)
        expected = float(penalty / total), float(paid / total)
        return Tree(*here, *expected, feature, price, branches)

    return grow((), everyone, np.zeros(len(model.sizes), dtype=bool))


def pac_sample_size(
    *,
    features: int,
    outcomes: int,
    depth: int,
    classes: int,
    largest_cost: float,
    epsilon: float,
    delta: float,
) -> int:
    """Complete cases that put the empirical optimum within `epsilon` of the true one.

    That holds with probability 1 − `delta`. `outcomes` is the most that a feature has;
    `largest_cost` is the largest penalty, plus the budget if prices are counted.
    """
    if not (epsilon > 0 and 0 < delta < 1 and min(features, outcomes, classes) >= 1):
        raise InputError("epsilon and all counts must be above 0, and delta between 0 and 1")
    log_trees = math.log(classes)
    for _ in range(depth):
        log_trees = float(
            np.logaddexp(math.log(classes), math.log(features) + outcomes * log_trees)
        )
    cases = 2 * (largest_cost / epsilon) ** 2 * (math.log(2 / delta) + log_trees)
    if not math.isfinite(cases):
        raise TooLargeError("The PAC sample size is above 1e308. Lower the depth.")
    return math.ceil(cases)
