"""The method `exact_tree` as it is saved: grown trees, and no training row or joint table.

Even a table of counts would give rows away, by its rare cells and by the differences between its
cells. So a policy keeps the class shares at the nodes of its trees, each of which stands for at
least five cases, and a naive Bayes model for what the trees do not foresee.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import (
    LEAST_ROWS,
    MISSING,
    Blend,
    NaiveBayes,
    common_naive_bayes,
)
from afa.budgeted.trees.planning import Known, TreeProblem
from afa.budgeted.trees.table_tree import TableTree
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State

# Each further tree may spend at most this share of what the one before it can cost.
BUDGET_STEP = 0.97


class Node(TypedDict):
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
        model = common_naive_bayes(rows.outcomes, rows.labels, bins.sizes, rows.classes)
        return GrownTree(
            schema=bins.schema,
            cuts=bins.cuts,
            combinations=bins.combinations,
            roots=roots,
            costs=costs,
            likelihoods=model.likelihoods,
            count_prices=tree.count_prices,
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
        width = outcomes.shape[1]
        cases = ((self.roots[r[0]], r[1], r[2:-width], r[-width:] > 0) for r in rows)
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
        child = tuple(sorted((*known, int(model.offsets[feature]) + outcome)))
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
