"""What a study has learnt from the results that it may use, what it buys next, and its policy."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from afa.budgeted.learning.learner import strategy_named
from afa.budgeted.learning.losses import GiniLoss, Loss, TreeLoss
from afa.budgeted.learning.market import BatchPlanner, Planned
from afa.budgeted.learning.strategies import Action, Purchase
from afa.budgeted.settings import MAX_LOSS_STATES, ExactTreeSettings
from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Order
from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import Beliefs
from afa.budgeted.trees.planning import TreeProblem
from afa.budgeted.trees.table_tree import TableTree
from afa.core.prices import to_units


class Study:
    def __init__(self, accounts: Accounts) -> None:
        self.accounts, self.table, self.ledger = accounts, accounts.table, accounts.ledger
        self._options, schema = self.ledger.options, self.table.schema
        strategy_named(self._options.strategy)
        self.values = np.where(accounts.known[:, schema.owners], self.table.values, np.nan)
        self._bins = Bins.fit(schema, self.values, self._options.bins)
        self.outcomes = self._bins.outcomes(self.values)  # [cases, features]
        self.beliefs = self._tally(self._bins.sizes)
        # A column that has shown one result, or none, may yet show another.
        self.open_beliefs = self._tally(np.maximum(self._bins.sizes, 2))

    def ask(self) -> Order | None:
        """The one cell to buy next, which stands until it is answered; None once nothing fits."""
        if self.ledger.asked is None:
            for planned in self.plan(1, self.ledger.left):
                self.ledger.asked = self.accounts.order(planned)
        return self.ledger.asked

    def order_worklist(self, count: int | None, money: int | None) -> list[Order]:
        """At most `count` purchases, for at most `money` (in units), within the budget."""
        ledger = self.ledger
        planned = self.plan(count, ledger.left if money is None else min(money, ledger.left))
        # A laboratory works patient by patient. The sort is stable, so a fee's order stays first.
        planned.sort(key=lambda each: each.case)
        worklist, first = ledger.worklists + 1, len(ledger.orders) + 1
        orders = [self.accounts.order(p, first + i, worklist) for i, p in enumerate(planned)]
        ledger.orders += orders
        return orders

    def plan(self, count: int | None, money: int, strategy: str | None = None) -> list[Planned]:
        """What would be bought next, on top of the open orders. Nothing is ordered."""
        ledger, labels, located = self.ledger, self.table.labels, self.accounts.located
        purchases = [
            Purchase(feature, labels[case], self.outcomes[case, feature], to_units(entry.price))
            for entry, case, feature in located(ledger.paid)
            if self.accounts.known[case, feature]
        ]
        turn = len(ledger.paid), len(ledger.unavailable), len(ledger.orders)
        random = np.random.default_rng([self._options.seed, *turn])
        loss: Loss = GiniLoss(random)
        if self.open_problem.size <= MAX_LOSS_STATES:
            loss = TreeLoss(self.open_problem, random)
        choose = strategy_named(strategy or self._options.strategy)
        market, depth = deepcopy(self.accounts.market), self._options.depth
        planner = BatchPlanner(market, self.open_beliefs, purchases, choose, loss, depth, random)
        for order, case, feature in located(ledger.pending):
            planner.imagine(feature, labels[case], to_units(order.price))
        return list(islice(planner.plan(money), count))

    @property
    def can_buy(self) -> bool:
        queues, left = self.accounts.market.queues(), self.ledger.left
        return any(len(queue) and queue[0] <= left for row in queues for queue in row)

    @property
    def awaited(self) -> list[Action]:
        """The feature and class of each open order."""
        pending = self.accounts.located(self.ledger.pending)
        return [(feature, int(self.table.labels[case])) for _, case, feature in pending]

    @cached_property
    def classifier(self) -> TableTree:
        """The best tree for what is known; the greedy one if that search is too large."""
        tree = self._tree(self.beliefs)
        return replace(tree, greedy=tree.problem.size > ExactTreeSettings().max_states)

    @cached_property
    def open_problem(self) -> TreeProblem:
        return self._tree(self.open_beliefs).problem

    def _tally(self, sizes: np.ndarray) -> Beliefs:
        classes = len(self.table.schema.classes)
        return Beliefs.tally(self.outcomes, self.table.labels, sizes, classes)

    def _tree(self, beliefs: Beliefs) -> TableTree:
        return TableTree(self._bins, beliefs.model, self.table.schema.penalties is not None)


def unseen_headings(study: Study) -> list[str]:
    headings = [column.heading for column in study.table.schema.columns]
    seen = {headings[slot] for slot in np.flatnonzero(~np.isnan(study.values).all(axis=0))}
    return [heading for heading in dict.fromkeys(headings) if heading not in seen]


def policy_tree(study: Study) -> TableTree:
    """Without the columns that have no result: nothing shows how to read them in new cases."""
    tree, schema, unseen = study.classifier, study.table.schema, set(unseen_headings(study))
    slots = [slot for slot, column in enumerate(schema.columns) if column.heading not in unseen]
    if not slots:  # a policy needs a column; one without categories takes any text in a file
        columns = tuple(replace(column, kind="categorical") for column in schema.columns)
        return replace(tree, bins=replace(tree.bins, schema=replace(schema, columns=columns)))
    columns = tuple(schema.columns[slot] for slot in slots)
    names = {column.name for column in columns}
    features = tuple(
        replace(feature, columns=kept)
        for feature in schema.features
        if (kept := tuple(name for name in feature.columns if name in names))
    )
    schema, values = replace(schema, columns=columns, features=features), study.values[:, slots]
    bins = Bins.fit(schema, values, study.ledger.options.bins)
    outcomes, classes = bins.outcomes(values), len(schema.classes)
    beliefs = Beliefs.tally(outcomes, study.table.labels, bins.sizes, classes)
    return replace(tree, bins=bins, model=beliefs.model)
