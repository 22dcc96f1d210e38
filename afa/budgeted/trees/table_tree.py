"""A bounded active classifier for a table: its bins, its model, and the planner for both."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from afa.budgeted.limits import TooLargeError
from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.bins import Bins, most_outcomes
from afa.budgeted.trees.distributions import Beliefs, Joint, NaiveBayes
from afa.budgeted.trees.lattice import search_size
from afa.budgeted.trees.planning import GreedyPlanner, OptimalPlanner, TreeProblem, check_tree_size
from afa.core.dataset import Cases
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema

# Where prices are only bounded, they still decide between trees of equal penalty.
THRIFT = 1e-9


@dataclass(frozen=True, eq=False)
class TableTree:
    bins: Bins
    model: Joint | NaiveBayes
    count_prices: bool
    smoothing: float = 0.0
    greedy: bool = False

    @cached_property
    def problem(self) -> TreeProblem:
        schema = self.bins.schema
        errors = 1 - np.eye(len(schema.classes))
        penalties = errors if schema.penalties is None else np.array(schema.penalties, dtype=float)
        budget = min(to_units(schema.budget), schema.price_list.total())
        thrift = THRIFT * penalties.max() * UNITS_PER_MONEY / max(budget, 1)
        weight = 1.0 if self.count_prices else thrift
        return TreeProblem(self.model, schema.price_list, budget, penalties, weight, self.smoothing)

    @cached_property
    def planner(self) -> GreedyPlanner:
        return (GreedyPlanner if self.greedy else OptimalPlanner)(self.problem)


def fit_table_tree(
    schema: Schema, cases: Cases, settings: ExactTreeSettings, greedy: bool = False
) -> TableTree:
    """The search itself runs when the planner is first needed."""
    if schema.image:
        raise TooLargeError("Exact trees are for tables. Use another method for images.")
    classes, empirical = len(schema.classes), settings.distribution == "empirical"
    if not greedy:  # before binning, which takes seconds on a large table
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
        order = np.lexsort(outcomes.T)  # a saved policy must not tell which row was which
        joint = Joint(outcomes[order], cases.labels[order], sizes=bins.sizes, classes=classes)
        tree = TableTree(bins, joint, counted, settings.smoothing, greedy)
    else:
        model = Beliefs.tally(outcomes, cases.labels, bins.sizes, classes).model
        tree = TableTree(bins, model, counted, greedy=greedy)
    if not greedy:
        check_tree_size(tree.problem.size, settings.max_states)
    return tree
