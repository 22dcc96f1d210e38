"""The method `exact_tree` as a selector and predictor, in the two forms that a policy stores.

Even a table of counts would give rows away, by its rare cells and by the differences between its
cells. So an empirical tree is saved grown: with the class shares at its nodes, each of which stands
for at least five cases, and a naive Bayes model for what the tree does not foresee.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from afa.budgeted.trees.distributions import (
    LEAST_ROWS,
    MISSING,
    Beliefs,
    Blend,
    Joint,
    Known,
    NaiveBayes,
    common_outcomes,
)
from afa.budgeted.trees.planning import GreedyPlanner, TreeProblem
from afa.budgeted.trees.table_tree import Bins, TableTree
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import STOP, State
from afa.models.cross_fitting import Candidate

# Among fallbacks of equal worth, prefer one that helps by itself to one that only leads on.
OWN_WORTH = 1e-6

Place = tuple[Known, int, GreedyPlanner]  # the items taken in; the budget to plan with, and how

# Each further tree may spend at most this share of what the one before it can cost.
BUDGET_STEP = 0.97


def as_method(tree: TableTree, smaller_budgets: bool = True) -> Candidate:
    """One that holds no rows. Without `smaller_budgets` it is made sooner, for its own alone."""
    part = GrownTree.of(tree, smaller_budgets) if isinstance(tree.model, Blend) else ExactTree(tree)
    return Candidate(tree.bins.schema, part, part)


@dataclass(frozen=True, eq=False)
class ExactTree(Part, kind="exact_tree"):
    """It stores the model and not the tree, so it can plan for any budget and from any state.

    The model is naive Bayes; or in a policy of formats 1 to 3, it may be the binned rows.
    """

    tree: TableTree
    rows: dict[str, Any] | None = None  # as they were stored

    def score(self, state: State) -> np.ndarray:
        places, which, _ = self._places(state)
        scores = np.array([self._scores(*place) for place in places])
        return scores[which]

    def predict(self, state: State) -> np.ndarray:
        places, which, outcomes = self._places(state)
        if isinstance(self.tree.model, NaiveBayes):
            probabilities = self.tree.model.probabilities(outcomes)
        else:
            problem = self.tree.problem
            probabilities = np.array([problem.probabilities(known) for known, *_ in places])[which]
        return probabilities.astype(np.float32)

    def export(self) -> dict[str, Any]:
        tree, model = self.tree, self.tree.model
        stored = self.rows
        if isinstance(model, NaiveBayes):
            stored = {"prior": model.prior, "likelihoods": model.likelihoods}
        return {
            "cuts": tree.bins.cuts,
            "combinations": tree.bins.combinations,
            "model": stored,
            "count_prices": tree.count_prices,
            "smoothing": tree.smoothing,
            "greedy": tree.greedy,
        }

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Any:
        if "roots" in stored:
            return GrownTree.restore(stored, schema)
        bins, arrays = Bins(schema, stored["cuts"], stored["combinations"]), stored["model"]
        options = {key: stored[key] for key in ("count_prices", "smoothing", "greedy")}
        if "prior" in arrays:
            return cls(TableTree(bins, NaiveBayes(**arrays), **options))
        classes = len(schema.classes)
        rows = Joint(arrays["outcomes"], arrays["labels"], sizes=bins.sizes, classes=classes)
        shrinkage, least_rows, temperature = arrays.get("blend", (None, None, 1.0))
        model = rows if shrinkage is None else Blend(rows, shrinkage, least_rows)
        return cls(TableTree(bins, model, temperature=temperature, **options), arrays)

    @cached_property
    def _one_step(self) -> GreedyPlanner:
        return GreedyPlanner(self.tree.problem)

    def _scores(self, known: Known, budget: int, planner: GreedyPlanner) -> np.ndarray:
        gains = planner.gains(known, budget)
        if (best := planner.best(gains)) is None:
            return gains
        scores = gains + OWN_WORTH * np.maximum(self._one_step.gains(known, budget), 0)
        scores[best] = 2 * scores.max()  # ties are settled as in the drawn tree
        return scores

    def _places(self, state: State) -> tuple[list[Place], np.ndarray, np.ndarray]:
        """The distinct places that cases have reached, which is each case's, and the outcomes."""
        step, found = state.memory.get(id(self), (None, None))
        if step != state.step:
            outcomes = self.tree.bins.outcomes(state.known)
            given = np.pad(state.mask & ~self.tree.problem.prices.free, ((0, 0), (0, 1)))
            np.put_along_axis(given, state.order, False, axis=1)
            columns = [state.budget[:, None], state.order, outcomes, given[:, :-1]]
            rows, which = np.unique(np.hstack(columns), axis=0, return_inverse=True)
            cuts = np.cumsum([1, state.step, outcomes.shape[1]])
            parts = (part.tolist() for part in np.split(rows, cuts, axis=1))
            places = [self._walk(row[0][0], *row[1:]) for row in zip(*parts, strict=True)]
            found = places, which, outcomes
            state.memory[id(self)] = state.step, found
        return found

    def _walk(self, budget: int, order: list[int], outcomes: list[int], given: list[int]) -> Place:
        """Replay a case's purchases, after the features that it was `given` [features]."""
        planner, model = self.tree.planner, self.tree.model
        prices, own = planner.problem.prices, planner.problem.budget
        # Without prices, a smaller budget has to give a prefix of the trace.
        budget = min(budget, own) if self.tree.bins.schema.priced else own
        known: Known = ()
        usable = np.array(outcomes) != MISSING
        bought, used = np.zeros_like(usable), np.zeros_like(usable)
        purchases = (f for f in (*np.flatnonzero(given).tolist(), *order) if f != STOP)
        if any(given):  # the solved states end at the budget, which given results go beyond
            planner, budget = self._one_step, budget + prices.total(np.array(given, dtype=bool))
        while True:
            # Money that went on a result which could not be used is gone all the same.
            lost = prices.total(bought) - prices.total(used) if (bought != used).any() else 0
            gains = planner.gains(known, budget - lost)
            wanted = planner.best(np.where(usable | ~(prices.free | bought), gains, -np.inf))
            # The tree reads a free feature when it needs it, and that is not a step.
            reading = wanted is not None and prices.free[wanted]
            if (feature := wanted if reading else next(purchases, None)) is None:
                return known, budget - lost, planner
            bought[feature] = True
            extended = model.after(known, feature, outcomes[feature])
            if usable[feature] and model.mass(extended).any():
                known, used[feature] = extended, True
            elif feature == wanted:  # too few training cases had this result here: a leaf
                budget = -1
            else:
                usable[feature] = False


class Node(TypedDict):
    """As it is stored: without a `Tree`'s shares of cases, which would give counts away."""

    probabilities: list[float]
    feature: int | None  # to get next
    branches: list["Node | None"]  # by outcome; a result without a branch ends the tree here
    instead: "Node | None"  # if the feature cannot be had, and enough training cases lacked it too
    final: bool  # False where too few training cases came this way to grow the tree on


@dataclass(frozen=True, eq=False)
class GrownTree(Part, kind="exact_tree"):
    schema: Schema
    cuts: list[np.ndarray]
    combinations: list[np.ndarray]
    roots: list[Node]  # for ever smaller budgets
    costs: list[int]  # in units: the most that each of these trees spends
    likelihoods: list[np.ndarray]
    count_prices: bool

    @staticmethod
    def of(tree: TableTree, smaller_budgets: bool = True) -> "GrownTree":
        assert isinstance(tree.model, Blend)
        bins, rows = tree.bins, tree.model.cases
        roots, costs, budget = [], [], tree.problem.budget
        while True:
            roots.append(_grow(tree, budget, (), rows.outcomes, lacking=()))
            costs.append(_most_spent(roots[-1], tree.problem, np.zeros(len(bins.sizes), bool)))
            # Without prices, a smaller budget has to give a prefix of the trace.
            if not (smaller_budgets and bins.schema.priced and costs[-1]):
                break
            budget = int(BUDGET_STEP * costs[-1])
        common = common_outcomes(rows.outcomes)
        likelihoods = Beliefs.tally(common, rows.labels, bins.sizes, rows.classes).model.likelihoods
        return GrownTree(
            bins.schema, bins.cuts, bins.combinations, roots, costs, likelihoods, tree.count_prices
        )

    def score(self, state: State) -> np.ndarray:
        cases, which = self._distinct(state)
        return np.array([self._scores(*case) for case in cases])[which]

    def predict(self, state: State) -> np.ndarray:
        cases, which = self._distinct(state)
        found = [self._follow(root, outcomes, tried)[1] for root, _, outcomes, tried in cases]
        return np.array(found, dtype=np.float32)[which]

    @cached_property
    def _bins(self) -> Bins:
        return Bins(self.schema, self.cuts, self.combinations)

    @cached_property
    def _model(self) -> NaiveBayes:
        return NaiveBayes(self.roots[0]["probabilities"], self.likelihoods)

    @cached_property
    def _problem(self) -> TreeProblem:
        return TableTree(self._bins, self._model, self.count_prices).problem

    def _distinct(
        self, state: State
    ) -> tuple[Iterator[tuple[Node, int, np.ndarray, np.ndarray]], np.ndarray]:
        """Each distinct tree, money left, outcomes and features tried; and which is whose."""
        outcomes = np.where(state.mask, self._bins.outcomes(state.known), MISSING)
        tried = state.mask | state.unavailable | self._problem.prices.free
        trees = (np.array(self.costs[:-1]) > state.budget[:, None]).sum(axis=1)
        table = np.column_stack([trees, state.budget - state.spent, outcomes, tried])
        rows, which = np.unique(table, axis=0, return_inverse=True)
        count = outcomes.shape[1]
        cases = ((self.roots[r[0]], r[1], r[2:-count], r[-count:] > 0) for r in rows)
        return cases, which

    def _follow(
        self, node: Node, outcomes: np.ndarray, tried: np.ndarray
    ) -> tuple[Node, np.ndarray, bool]:
        """Where a case is, its probabilities, and whether the tree has foreseen all it knows."""
        unread = outcomes != MISSING
        while (feature := node["feature"]) is not None and tried[feature]:
            if outcomes[feature] == MISSING:
                node = node["instead"] or _end(node["probabilities"], final=False)
            else:
                unread[feature] = False
                node = node["branches"][outcomes[feature]] or _end(node["probabilities"])
        if node["final"]:  # a tree reads the free features that it needs
            unread &= ~self._problem.prices.free
        probabilities = np.array(node["probabilities"])
        for item in (self._model.offsets + outcomes)[unread]:
            probabilities *= self._model.table[item]
            probabilities /= probabilities.sum()
        return node, probabilities, node["final"] and not unread.any()

    def _scores(self, root: Node, left: int, outcomes: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """The tree's feature first, then those to get if it cannot be had."""
        problem, tried, bought = self._problem, tried.copy(), outcomes != MISSING
        prices, wanted = problem.weighted(problem.prices.costs(bought)), []
        while True:
            node, probabilities, foreseen = self._follow(root, outcomes, tried)
            risk = (probabilities @ problem.penalties).min()
            if (feature := node["feature"]) is None:
                break
            if not foreseen:  # other results may have settled the case, or taken the money
                needed = _most_spent(node, problem, bought) - problem.prices.total(bought)
                if risk <= prices[feature] or needed > left:
                    break
            wanted.append(feature)
            tried[feature] = True
        scores = np.full(len(tried), -np.inf)
        if not foreseen:  # the value of information, one step ahead
            risks = ((probabilities * self._model.table) @ problem.penalties).min(axis=1)
            gains = risk - np.bincount(self._model.owners, risks) - prices
            scores = np.where((gains > problem.tie) & ~tried, gains, -np.inf)
        scores[wanted] = max(scores.max(), 0) + np.arange(len(wanted), 0, -1)
        return scores


def _end(probabilities: list[float], final: bool = True) -> Node:
    return Node(probabilities=probabilities, feature=None, branches=[], instead=None, final=final)


def _grow(
    tree: TableTree, budget: int, known: Known, rows: np.ndarray, lacking: tuple[int, ...]
) -> Node:
    """`rows` [cases, features] are those that get here. They bound the size of the tree."""
    planner, model = tree.planner, tree.model
    node = _end(
        tree.problem.probabilities(known).tolist(), final=len(rows) >= LEAST_ROWS or not known
    )
    gains = planner.gains(known, budget).copy()
    gains[list(lacking)] = -np.inf
    if not node["final"] or (feature := planner.best(gains)) is None:
        return node
    node["feature"] = feature
    for outcome in range(model.sizes[feature]):
        child = model.after(known, feature, outcome)
        below, possible = rows[rows[:, feature] == outcome], model.mass(child).any()
        node["branches"].append(_grow(tree, budget, child, below, lacking) if possible else None)
    if len(without := rows[rows[:, feature] == MISSING]) >= LEAST_ROWS:
        node["instead"] = _grow(tree, budget, known, without, (*lacking, feature))
    return node


def _most_spent(node: Node, problem: TreeProblem, bought: np.ndarray) -> int:
    """In units, with what `bought` [features] has cost."""
    if node["feature"] is None:
        return problem.prices.total(bought)
    after = bought | (np.arange(len(bought)) == node["feature"])
    ends = [_most_spent(branch, problem, after) for branch in node["branches"] if branch]
    if node["instead"]:
        ends.append(_most_spent(node["instead"], problem, bought))
    return max(ends, default=problem.prices.total(after))
