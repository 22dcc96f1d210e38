"""A study at one moment: what it has learnt, what it buys next, and its policy."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice

import numpy as np

from afa.budgeted.learning.learner import strategy_named
from afa.budgeted.learning.losses import GiniLoss, Loss, TreeLoss
from afa.budgeted.learning.strategies import Offer, Purchase, Situation, plan_batch
from afa.budgeted.settings import MAX_LOSS_STATES, ExactTreeSettings
from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Order
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes, common_outcomes
from afa.budgeted.trees.planning import TreeProblem
from afa.budgeted.trees.table_tree import FEWEST_IN_A_STUDY, Bins, TableTree
from afa.core.layouts import RARE, Column
from afa.core.prices import to_units


class Study:
    def __init__(self, accounts: Accounts) -> None:
        self.accounts, self.table, self.ledger = accounts, accounts.table, accounts.ledger
        self._options, schema = self.ledger.options, self.table.schema
        strategy_named(self._options.strategy)
        self.values = np.where(accounts.known[:, schema.owners], self.table.values, np.nan)
        self._bins = Bins.fit(schema, self.values, self._options.bins)
        self.outcomes = self._bins.outcomes(self.values)  # [cases, features]
        labels, classes, sizes = self.table.labels, len(schema.classes), self._bins.sizes
        # The policy holds these counts, so they leave out what would tell of one patient.
        self.shared_outcomes = common_outcomes(self.outcomes, FEWEST_IN_A_STUDY)
        self.beliefs = Beliefs.tally(self.shared_outcomes, labels, sizes, classes)
        # For buying. A column that has shown one result, or none, may yet show another.
        self.open_beliefs = Beliefs.tally(self.outcomes, labels, np.maximum(sizes, 2), classes)

    def ask(self) -> Order | None:
        """The one cell to buy next, which stands until it is answered; None once nothing fits."""
        if self.ledger.asked is None:
            for offer in self.plan(1, self.ledger.left):
                self.ledger.asked = self.accounts.order(offer)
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

    def plan(self, count: int | None, money: int, strategy: str | None = None) -> list[Offer]:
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
        now = Situation(self.open_beliefs, market.queues(), money, purchases, loss, depth, random)
        return list(islice(plan_batch(choose, now, market, self.awaited), count))

    @property
    def can_buy(self) -> bool:
        queues, left = self.accounts.market.queues(), self.ledger.left
        return any(len(queue) and queue[0] <= left for row in queues for queue in row)

    @property
    def awaited(self) -> list[tuple[int, int, int]]:
        """The feature, class and price (in units) of each open order."""
        pending, labels = self.accounts.located(self.ledger.pending), self.table.labels
        return [(feature, int(labels[case]), to_units(o.price)) for o, case, feature in pending]

    @cached_property
    def classifier(self) -> TableTree:
        """The best tree for what is known; the greedy one if that search is too large."""
        tree = self._tree(self.beliefs)
        return replace(tree, greedy=tree.problem.size > ExactTreeSettings().max_states)

    @cached_property
    def open_problem(self) -> TreeProblem:
        return self._tree(self.open_beliefs).problem

    def _tree(self, beliefs: Beliefs) -> TableTree:
        return TableTree(self._bins, beliefs.model, self.table.schema.penalties is not None)


def unseen_headings(study: Study) -> list[str]:
    headings = [column.heading for column in study.table.schema.columns]
    seen = {headings[slot] for slot in np.flatnonzero(~np.isnan(study.values).all(axis=0))}
    return [heading for heading in dict.fromkeys(headings) if heading not in seen]


def policy_tree(study: Study) -> TableTree:
    """The classifier, without the names of categories that one patient has.

    Columns that have no result are left out too: nothing shows how to read them in new cases.
    """
    tree, schema, unseen = study.classifier, study.table.schema, set(unseen_headings(study))
    slots = [slot for slot, column in enumerate(schema.columns) if column.heading not in unseen]
    if not slots:  # a policy needs a column; one without categories takes any text in a file
        columns = tuple(replace(c, kind="categorical", categories=()) for c in schema.columns)
        return replace(tree, bins=replace(tree.bins, schema=replace(schema, columns=columns)))
    named, features, combinations, likelihoods = {}, [], [], []
    for index, feature in enumerate(schema.features):
        codes = {}
        for slot, own in zip(schema.slots_of(index), tree.bins.combinations[index].T, strict=True):
            if slot in slots:
                named[slot], codes[slot] = _pooled(schema.columns[slot], study.values[:, slot], own)
        if codes:
            features.append(replace(feature, columns=tuple(named[slot].name for slot in codes)))
            # Rare categories have the same likelihoods, so their sum changes no probability.
            merged, which = np.unique(np.array([*codes.values()]).T, axis=0, return_inverse=True)
            combinations.append(merged)
            likelihoods.append(study.beliefs.model.likelihoods[index] @ np.eye(len(merged))[which])
    schema = replace(schema, columns=tuple(named[slot] for slot in slots), features=tuple(features))
    bins = Bins(schema, [tree.bins.cuts[slot] for slot in slots], combinations)
    return replace(tree, bins=bins, model=NaiveBayes(study.beliefs.prior, likelihoods))


def _pooled(column: Column, cells: np.ndarray, codes: np.ndarray) -> tuple[Column, np.ndarray]:
    """The column with its rare categories as one, and what its `codes` in `Bins` become."""
    rare = np.array([(cells == i).sum() < FEWEST_IN_A_STUDY for i in range(len(column.categories))])
    if not rare.any():
        return column, codes
    kept = tuple(compress(column.categories, ~rare))
    new_codes = np.array([0, *np.where(rare, len(kept) + 1, (~rare).cumsum())])
    return replace(column, categories=(*kept, RARE)), new_codes[codes]
