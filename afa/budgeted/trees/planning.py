"""Trees that buy features within a budget, then decide.

A planner says what each purchase is worth, one step ahead or up to the end of the budget.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from afa.budgeted.search import (
    TIE,
    Prices,
    TooLargeError,
    check_size,
    checked_units,
    first_best,
    price_list,
)
from afa.budgeted.settings import MAX_TREE_STATES
from afa.budgeted.trees.distributions import Distribution, Known
from afa.budgeted.trees.lattice import Lattice, Level, choose_moves, search_size
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY, PriceList

BUDGETS_CACHED = 4
STATES_CACHED = 2**15
MAX_NODES = 100_000


@dataclass(frozen=True)
class TreeProblem:
    distribution: Distribution
    prices: PriceList
    budget: int  # in units
    penalties: np.ndarray  # [true class, decided class]
    price_weight: float  # 1 counts prices, 0 only bounds them
    smoothing: float = 0.0  # imaginary cases in each leaf, in the overall class shares
    temperature: float = 1.0  # above 1 the stated probabilities are less sure; no decision changes

    @cached_property
    def size(self) -> float:
        model = self.distribution
        return search_size(model.sizes, self.prices, self.budget, model.rows, model.classes)

    @cached_property
    def tie(self) -> float:
        """Rounding errors grow with the amounts, so the margin for a tie does too."""
        prices = self.price_weight * min(self.budget, self.prices.total()) / UNITS_PER_MONEY
        return TIE * (abs(self.penalties).max() + prices)

    @cached_property
    def imaginary(self) -> np.ndarray:  # [classes]
        everyone = self.distribution.mass(())
        return self.smoothing * everyone / everyone.sum()

    def probabilities(self, known: Known) -> np.ndarray:
        mass = self.distribution.mass(known) + self.imaginary
        return tempered(mass / mass.sum(), self.temperature, self.penalties)

    def decision(self, mass: np.ndarray) -> np.ndarray:
        """[…, classes] → […]"""
        mass = mass + self.imaginary
        return first_best(-(mass / mass.sum(axis=-1, keepdims=True)) @ self.penalties, self.tie)

    def stopping_cost(self, mass: np.ndarray, spent: np.ndarray | int) -> np.ndarray:
        """Penalties and prices, summed over the cases that stop in these states."""
        penalty = ((mass + self.imaginary) @ self.penalties).min(axis=-1)
        return penalty + mass.sum(axis=-1) * self.weighted(spent)

    def cost_by_class(self, mass: np.ndarray, spent: np.ndarray | int) -> np.ndarray:
        """What one case of each class costs if it stops in these states: […, classes].

        It bears its share of the imaginary cases, or a feature would gain by being missing.
        """
        penalties = self.penalties.T[self.decision(mass)]
        shared = penalties @ self.imaginary / mass.sum(axis=-1) + self.weighted(spent)
        return penalties + shared[..., None]

    def price_of_unsplit(
        self, cases: np.ndarray, split: np.ndarray, features: np.ndarray, prices: np.ndarray
    ) -> np.ndarray | float:
        """What is paid by those of `cases` whose result leads to no state, for each move."""
        if (available := self.distribution.available) is None:
            return 0.0
        return np.maximum(available[features] * cases - split, 0) * self.weighted(prices)

    def weighted(self, spent: np.ndarray | int) -> np.ndarray:
        return np.asarray(self.price_weight / UNITS_PER_MONEY * spent)


def tempered(probabilities: np.ndarray, temperature: float, penalties: np.ndarray) -> np.ndarray:
    """[…, classes] → the same. Probabilities whose decision would change stay as they are."""
    if temperature == 1:
        return probabilities
    scaled = probabilities ** (1 / temperature)
    scaled /= scaled.sum(axis=-1, keepdims=True)
    same = (scaled @ penalties).argmin(axis=-1) == (probabilities @ penalties).argmin(axis=-1)
    return np.where(same[..., None], scaled, probabilities)


def check_tree_size(size: float, max_states: int) -> None:
    instead = "Lower the budget, use fewer features or bins, or use the greedy tree."
    check_size("The optimal tree", size, max_states, instead)


class GreedyPlanner:
    """Value of information: a purchase is judged as if it were the last."""

    def __init__(self, problem: TreeProblem) -> None:
        self.problem = problem
        self.gains = lru_cache(STATES_CACHED)(self._gains)

    def best(self, gains: np.ndarray) -> int | None:
        """The feature to buy; None to stop."""
        return int(first_best(gains, self.problem.tie)) if gains.max() > -np.inf else None

    def _gains(self, known: Known, budget: int) -> np.ndarray:
        """What each feature saves a case against stopping; -inf if nothing, or unaffordable.

        `budget` includes what `known` has cost. A case that lacks the feature is taken to stop.
        """
        problem, model = self.problem, self.problem.distribution
        bought = model.bought(known)
        spent, mass = problem.prices.total(bought), model.mass(known)
        totals = spent + problem.prices.costs(bought)
        items = np.flatnonzero((~bought & (totals <= budget))[model.owners])
        state = np.array([known], dtype=np.int64)
        masses = model.extend(state, np.zeros_like(items), items)
        possible = masses.any(axis=1)
        items, masses = items[possible], masses[possible]
        gains = np.full(len(bought), -np.inf)
        if not len(items):
            return gains
        features, by_class = model.owners[items], problem.cost_by_class(mass, spent)
        children = np.sort(np.column_stack([state.repeat(len(items), axis=0), items]), axis=1)
        costs = self._costs(children, masses, totals[features], budget)
        buying = mass @ by_class + np.bincount(features, costs - masses @ by_class, len(bought))
        split = np.bincount(features, masses.sum(axis=1), len(bought))
        buying += problem.price_of_unsplit(mass.sum(), split, np.arange(len(split)), totals - spent)
        gains[features] = ((problem.stopping_cost(mass, spent) - buying) / mass.sum())[features]
        return np.where(gains > problem.tie, gains, -np.inf)

    def _costs(
        self, states: np.ndarray, masses: np.ndarray, spent: np.ndarray, budget: int
    ) -> np.ndarray:
        return self.problem.stopping_cost(masses, spent)


class OptimalPlanner(GreedyPlanner):
    """Dynamic programming over all states, for the problem's budget or any smaller one."""

    def __init__(self, problem: TreeProblem, lattice: Lattice | None = None) -> None:
        """Pass the problem's `lattice` if it is at hand: it takes most of the time."""
        super().__init__(problem)
        self._lattice = lattice or Lattice(problem.distribution, problem.prices, problem.budget)
        levels = self._lattice.levels
        self._stopping = [problem.stopping_cost(level.mass, level.spent) for level in levels]
        self._unsplit = [self._cost_of_unsplit(*pair) for pair in pairwise(levels)]
        self._least_costs = lru_cache(BUDGETS_CACHED)(self._solve)

    def _cost_of_unsplit(self, above: Level, level: Level) -> np.ndarray:
        """[moves]: of the cases that lack the feature, or whose result leads to no state."""
        problem = self.problem
        cases, split = above.mass[level.origins], level.outcomes @ level.mass
        by_class = problem.cost_by_class(above.mass, above.spent)[level.origins]
        cost = np.einsum("mc,mc->m", cases - split, by_class)
        if problem.distribution.available is None:
            return cost
        prices = level.spent_after_move - above.spent[level.origins]
        ones = np.ones(problem.distribution.classes)
        return cost + problem.price_of_unsplit(cases @ ones, split @ ones, level.features, prices)

    def _solve(self, budget: int) -> list[np.ndarray]:
        levels, costs = self._lattice.levels, list(self._stopping)
        for depth in range(len(levels) - 1, 0, -1):
            level = levels[depth]
            affordable = level.spent <= budget
            if affordable.any():
                moves = level.outcomes @ np.where(affordable, costs[depth], np.inf)
                moves += self._unsplit[depth - 1]
                costs[depth - 1] = choose_moves(level, costs[depth - 1], moves)
        return costs

    def _costs(
        self, states: np.ndarray, masses: np.ndarray, spent: np.ndarray, budget: int
    ) -> np.ndarray:
        return self._least_costs(budget)[states.shape[1]][self._lattice.find(states)]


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

    def grow(known: Known, mass: np.ndarray) -> Tree:
        nonlocal nodes
        if (nodes := nodes + 1) > max_nodes:
            raise TooLargeError(f"The tree has more than {max_nodes:,} nodes. Lower the budget.")
        decision, total = int(problem.decision(mass)), mass.sum()
        errors = problem.penalties[:, decision]
        feature = planner.best(planner.gains(known, problem.budget))
        branches, penalty, price, paid = {}, mass @ errors, 0.0, 0.0
        if feature is not None:
            price = float(problem.prices.costs(model.bought(known))[feature] / UNITS_PER_MONEY)
            for outcome in range(model.sizes[feature]):
                if (part := model.mass(child := model.after(known, feature, outcome))).any():
                    branch = branches[outcome] = grow(child, part)
                    penalty += part.sum() * branch.expected_penalty - part @ errors
                    paid += part.sum() * (price + branch.expected_price)
            if model.available is not None:  # a result that leads to no branch is paid for too
                split = everyone.sum() * sum(branch.share for branch in branches.values())
                paid += price * max(model.available[feature] * total - split, 0)
        return Tree(
            decision=decision,
            probabilities=tuple(problem.probabilities(known).tolist()),
            share=float(total / everyone.sum()),
            expected_penalty=float(penalty / total),
            expected_price=float(paid / total),
            feature=feature,
            price=price,
            branches=branches,
        )

    return grow((), everyone)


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
