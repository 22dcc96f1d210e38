"""A bounded active classifier for a table: its bins, its model, and the planner for both."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.bins import Bins, most_outcomes
from afa.budgeted.trees.distributions import Blend, Joint, NaiveBayes, common_naive_bayes
from afa.budgeted.trees.lattice import Lattice, search_size
from afa.budgeted.trees.planning import GreedyPlanner, OptimalPlanner, TreeProblem, check_tree_size
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema

if TYPE_CHECKING:
    from afa.core.dataset import Cases

# Where prices are only bounded, they still decide between trees of equal penalty.
TIE_BREAK = 1e-9
SMOOTHING = 2.0  # where none is given and none can be chosen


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
        errors = 1 - np.eye(len(schema.classes))
        penalties = errors if schema.penalties is None else np.array(schema.penalties, dtype=float)
        budget = min(to_units(schema.budget), schema.price_list.total())
        tie_break = TIE_BREAK * penalties.max() * UNITS_PER_MONEY / max(budget, 1)
        weight = 1.0 if self.count_prices else tie_break
        regularisation = self.smoothing, self.temperature
        return TreeProblem(
            self.model, schema.price_list, budget, penalties, weight, *regularisation
        )

    @cached_property
    def planner(self) -> GreedyPlanner:
        if self.greedy:
            return GreedyPlanner(self.problem)
        return OptimalPlanner(self.problem, self.lattice)


def fit_table_tree(
    schema: Schema,
    cases: "Cases",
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
    bins = Bins.fit(schema, cases.values, settings.bins, cases.labels)
    outcomes = bins.outcomes(cases.values)
    counted = settings.prices == "counted" or (
        settings.prices == "auto" and schema.penalties is not None
    )
    if empirical:
        joint = Joint(outcomes, cases.labels, sizes=bins.sizes, classes=classes)
        smoothing = SMOOTHING if settings.smoothing is None else settings.smoothing
        tree = TableTree(bins, Blend(joint, shrinkage=0), counted, smoothing, greedy)
    else:
        model = common_naive_bayes(outcomes, cases.labels, bins.sizes, classes)
        tree = TableTree(bins, model, counted, greedy=greedy)
    if check_size:
        check_tree_size(tree.problem.size, settings.max_states)
    return tree
