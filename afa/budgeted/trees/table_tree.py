"""A tree for a table: a few outcomes for each feature, a model of them, and its planner."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.distributions import (
    LEAST_ROWS,
    MISSING,
    Beliefs,
    Blend,
    Joint,
    NaiveBayes,
    common_outcomes,
)
from afa.budgeted.trees.lattice import Lattice, search_size
from afa.budgeted.trees.planning import GreedyPlanner, OptimalPlanner, TreeProblem, check_tree_size
from afa.core.dataset import Cases
from afa.core.layouts import Column
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema

SMALLEST_BIN = 0.02  # as a share of the rows, when cuts follow the labels
FLOAT_DIGITS = 9
FEWEST_IN_A_STUDY = 2  # it has few results, and must learn from what two of them share
# Where prices are only bounded, they still decide between trees of equal penalty.
TIE_BREAK = 1e-9
SMOOTHING = 2.0  # where none is given and none can be chosen


@dataclass(frozen=True)
class Bins:
    """A column's code is its category or range, from 1, with 0 for missing.

    A feature's outcome is the position of its columns' codes among those that are known. A panel's
    first outcome may be all zeros, and then stands for every other combination.
    """

    schema: Schema
    cuts: list[np.ndarray]  # per column: the top of each range but the last
    combinations: list[np.ndarray]  # per feature: [outcomes, its columns], sorted

    @staticmethod
    def fit(
        schema: Schema,
        values: np.ndarray,
        count: int,
        labels: np.ndarray | None = None,
        recorded: np.ndarray | None = None,
    ) -> "Bins":
        """Numbers are cut where the labels differ most, or without labels into equal shares.

        `recorded` are the `values` without those that were filled in.
        """
        recorded = values if recorded is None else recorded
        cuts = [
            _cuts(cells, count, labels, real) if is_ordered(column) else np.empty(0, np.float32)
            for column, cells, real in zip(schema.columns, values.T, recorded.T, strict=True)
        ]
        bins = Bins(schema, cuts, [])
        for feature, slots in enumerate(bins._slots):
            if len(slots) == 1:
                column = schema.columns[slots[0]]
                size = len(cuts[slots[0]]) + 1 if is_ordered(column) else _categories(column)
                seen = np.arange(1, size + 1)[:, None]
            else:
                least = FEWEST_IN_A_STUDY if labels is None else LEAST_ROWS
                seen = _common_combinations(bins._codes(values, feature), least)
            bins.combinations.append(seen if len(seen) else np.ones((1, len(slots)), dtype=int))
        return bins

    @property
    def sizes(self) -> np.ndarray:  # [features]
        return np.array([len(known) for known in self.combinations])

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """[cases, width] → [cases, features]; MISSING also for a combination without an outcome."""
        outcomes = np.full((len(values), len(self._slots)), MISSING)
        any_known = self.schema.by_feature(~np.isnan(values).all(axis=0))
        for feature in np.flatnonzero(any_known).tolist():
            codes = self._codes(values, feature)
            if codes.shape[1] == 1:
                outcomes[:, feature] = codes[:, 0] - 1
                continue
            known, wanted = _as_words(self.combinations[feature]), _as_words(codes)
            places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
            listed = known[places] == wanted
            other = MISSING if self.combinations[feature][0].any() else 0
            outcomes[:, feature] = np.where(listed, places, other)
            outcomes[~codes.any(axis=1), feature] = MISSING
        return outcomes

    @cached_property
    def _slots(self) -> list[np.ndarray]:
        return [self.schema.slots_of(feature) for feature in range(len(self.schema.features))]

    def _codes(self, values: np.ndarray, feature: int) -> np.ndarray:
        cells = values[:, self._slots[feature]]
        codes = np.nan_to_num(cells)
        for position, slot in enumerate(self._slots[feature]):
            if is_ordered(self.schema.columns[slot]):
                codes[:, position] = np.searchsorted(self.cuts[slot], cells[:, position])
        return (codes.astype(np.int64) + 1) * ~np.isnan(cells)


def most_outcomes(schema: Schema, values: np.ndarray, count: int) -> np.ndarray:
    """A quick bound on the outcomes that each feature shows, before any cut is chosen."""
    logs = np.zeros(schema.width)
    for slot, (column, cells) in enumerate(zip(schema.columns, values.T, strict=True)):
        distinct = max(1, len(np.unique(cells[~np.isnan(cells)])))
        logs[slot] = math.log(min(distinct, count) if is_ordered(column) else distinct)
    return np.exp(np.minimum(schema.by_feature(logs), math.log(len(values)))).round()


def is_ordered(column: Column) -> bool:
    return column.kind in ("numeric", "date")


def _categories(column: Column) -> int:
    return 2 if column.kind == "yes_no" else len(column.categories)


def _cuts(cells: np.ndarray, count: int, labels: np.ndarray | None, real: np.ndarray) -> np.ndarray:
    known = ~np.isnan(cells)
    distinct, ranks, counts = np.unique(cells[known], return_inverse=True, return_counts=True)
    if len(distinct) <= count and (labels is None or (counts >= LEAST_ROWS).all()):
        tops = np.arange(len(distinct) - 1)
    elif labels is None:
        shares = np.quantile(ranks, np.arange(1, count) / count, method="lower")
        tops = np.unique(np.minimum(shares, len(distinct) - 2))
    else:
        from sklearn.tree import DecisionTreeClassifier  # slow to import, and loading needs none

        least = max(LEAST_ROWS, math.ceil(SMALLEST_BIN * len(ranks)))
        tree = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=count, min_samples_leaf=least, random_state=0
        )
        nodes = tree.fit(ranks[:, None], labels[known]).tree_
        tops = np.sort(nodes.threshold[nodes.feature == 0]).astype(int)
    return np.array([_cut(distinct[top], distinct[top + 1], real) for top in tops], np.float32)


def _cut(low: np.float32, high: np.float32, real: np.ndarray) -> np.float32:
    """`low` if many cases have it. Else the roundest number between the two, which none has."""
    if (real == low).sum() < LEAST_ROWS:
        for digits in range(1, FLOAT_DIGITS):
            cut = np.float32(f"{low / 2 + high / 2:.{digits}g}")
            if low < cut < high:
                return cut
    return low


def _common_combinations(codes: np.ndarray, least: int) -> np.ndarray:
    """Those of fewer than `least` cases, which would be their rows, become one of all zeros."""
    seen, counts = np.unique(codes[codes.any(axis=1)], axis=0, return_counts=True)
    return np.unique(seen * (counts >= least)[:, None], axis=0)


def _as_words(codes: np.ndarray) -> np.ndarray:
    """Rows as byte strings that sort as the rows do."""
    return np.ascontiguousarray(codes, dtype=">u4").view(f"S{4 * codes.shape[1]}")[:, 0]


@dataclass(frozen=True, eq=False)
class TableTree:
    bins: Bins
    model: Joint | Blend | NaiveBayes
    count_prices: bool
    smoothing: float = 0.0
    greedy: bool = False
    temperature: float = 1.0
    lattice: Lattice | None = None  # the model's, if it is at hand

    @cached_property
    def problem(self) -> TreeProblem:
        schema = self.bins.schema
        prices, penalties = schema.price_list, schema.penalty_matrix
        budget = min(to_units(schema.budget), prices.total())
        tie_break = TIE_BREAK * penalties.max() * UNITS_PER_MONEY / max(budget, 1)
        weight = 1.0 if self.count_prices else tie_break
        return TreeProblem(
            self.model, prices, budget, penalties, weight, self.smoothing, self.temperature
        )

    @cached_property
    def planner(self) -> GreedyPlanner:
        if self.greedy:
            return GreedyPlanner(self.problem)
        return OptimalPlanner(self.problem, self.lattice)


def fit_table_tree(
    schema: Schema,
    cases: Cases,
    settings: ExactTreeSettings,
    greedy: bool = False,
    check_size: bool = True,
) -> TableTree:
    """The search itself runs when the planner is first needed."""
    check_size = check_size and not greedy
    classes, empirical = len(schema.classes), settings.distribution == "empirical"
    if check_size:  # before binning, which takes seconds on a large table
        sizes = most_outcomes(schema, cases.values, settings.bins)
        rows, budget = len(cases) if empirical else np.inf, to_units(schema.budget)
        size = search_size(sizes, schema.price_list, budget, rows, classes)
        check_tree_size(size, settings.max_states)
    bins = Bins.fit(schema, cases.values, settings.bins, cases.labels, cases.as_recorded.values)
    outcomes = bins.outcomes(cases.values)
    counted = settings.prices == "counted" or (
        settings.prices == "auto" and schema.penalties is not None
    )
    if empirical:
        joint = Joint(outcomes, cases.labels, sizes=bins.sizes, classes=classes)
        smoothing = SMOOTHING if settings.smoothing is None else settings.smoothing
        tree = TableTree(bins, Blend(joint, shrinkage=0), counted, smoothing, greedy)
    else:
        model = Beliefs.tally(common_outcomes(outcomes), cases.labels, bins.sizes, classes).model
        tree = TableTree(bins, model, counted, greedy=greedy)
    if check_size:
        check_tree_size(tree.problem.size, settings.max_states)
    return tree
