"""A study at one moment: its accounts, what it has learnt, what it buys next, and its policy."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import compress, islice
from typing import TypeVar

import numpy as np

from afa.budgeted.learning.learner import strategy_named
from afa.budgeted.learning.losses import GiniLoss, Loss, TreeLoss
from afa.budgeted.learning.strategies import Action, BatchBuyer, Market, Planned, Purchase
from afa.budgeted.settings import MAX_LOSS_STATES, ExactTreeSettings
from afa.budgeted.study.ledger import Entry, Ledger, Order
from afa.budgeted.study.table import StudyTable
from afa.budgeted.trees.distributions import Beliefs, NaiveBayes, common_outcomes
from afa.budgeted.trees.flowchart import money
from afa.budgeted.trees.planning import TreeProblem
from afa.budgeted.trees.table_tree import FEWEST_IN_A_STUDY, Bins, TableTree
from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.reading.cells.encoding import decode_value
from afa.reading.cells.spelling import name_key, quote, value_key

PAYMENTS_LISTED = 5
_MOVED = "If rows were sorted or removed, put them back; with --id from the start they may move."

Listed = TypeVar("Listed", bound=Entry)


class Accounts:
    """Making one pays for the results that have come; `notes` says what changed."""

    def __init__(self, table: StudyTable, ledger: Ledger, unavailable: bool = False) -> None:
        """`unavailable` says that the single cell asked for cannot be had."""
        self.table, self.ledger = table, ledger
        self.notes: list[str] = []
        self._cases = {case: index for index, case in enumerate(table.cases)}
        self._features = {name_key(f.name): i for i, f in enumerate(table.schema.features)}
        self._filled = table.schema.layout.available(table.values)
        self._admit_cases()
        self._pay_for_orders()
        if unavailable:
            self._refuse_request()
        if ledger.asked and ledger.left < 0:  # the budget has been lowered
            ledger.cancel(ledger.asked)
        self.known = self._free_or_paid()  # [cases, features]: all that the learner sees
        self.market = self._market()
        self._charge_unasked_cells()

    def order(self, planned: Planned, number: int = 0, worklist: int = 0) -> Order:
        """Take the cell off the market."""
        self.market.buy(planned.case, planned.feature)
        feature = self.table.schema.features[planned.feature]
        return Order(
            case=self.table.cases[planned.case],
            feature=name_key(feature.name),
            price=planned.price / UNITS_PER_MONEY,
            number=number,
            worklist=worklist,
            group=feature.group and name_key(feature.group),
            fee=planned.fee / UNITS_PER_MONEY,
        )

    def describe(self, entry: Entry) -> str:
        if not self.located([entry]):
            return f"{entry.feature} for {entry.case} (no longer in the table)"
        id_column = self.ledger.options.id
        place = f"row {self.table.rows[self._cases[entry.case]]}"
        if id_column is not None:
            place = f"{id_column} {self.table.shown_ids[self._cases[entry.case]]} ({place})"
        feature = self.table.schema.features[self._features[entry.feature]]
        columns = f" ({', '.join(feature.columns)})" * (feature.columns != (feature.name,))
        return f"{feature.name}{columns} for {place}"

    def located(self, entries: Sequence[Listed]) -> list[tuple[Listed, int, int]]:
        """Those whose case and feature are still in the table, with their positions."""
        return [
            (entry, self._cases[entry.case], self._features[entry.feature])
            for entry in entries
            if entry.case in self._cases and entry.feature in self._features
        ]

    def _admit_cases(self) -> None:
        """New cases bring their filled cells for free."""
        table, ledger, by_position = self.table, self.ledger, self.ledger.options.id is None
        labels = [value_key(table.schema.classes[label]) for label in table.labels]
        gone = ledger.labels.keys() - self._cases.keys()
        if gone and (by_position or len(gone) == len(ledger.labels)):
            raise InputError(f"{table.name} lacks {len(gone):,} of the ledger's cases. {_MOVED}")
        for index, (case, label) in enumerate(zip(table.cases, labels, strict=True)):
            if case not in ledger.labels:
                for name in ledger.free.keys() & self._features.keys():
                    ledger.free[name] += [case] * bool(self._filled[index, self._features[name]])
            elif by_position and label != ledger.labels[case]:
                raise InputError(
                    f"{table.name}, row {table.rows[index]}: the label was "
                    f"{quote(ledger.labels[case])} and is now {quote(label)}. {_MOVED}"
                )
            ledger.labels[case] = label
        # So does each column when it is first seen.
        for name, feature in self._features.items():
            if name not in ledger.free:
                ledger.free[name] = [table.cases[i] for i in self._filled[:, feature].nonzero()[0]]

    def _pay_for_orders(self) -> None:
        """An order costs what was quoted."""
        ledger, paid = self.ledger, []
        for order in ledger.pending:
            if self._has_come(order):
                paid.append(ledger.pay(order))
        self._note_payments(paid, "")
        if ledger.asked and not self.located([ledger.asked]):
            ledger.cancel(ledger.asked)
        if lost := [order for order in ledger.pending if not self.located([order])]:
            self.notes.append(
                f"Warning: {len(lost):,} open orders are for cases or columns that have left "
                f"{self.table.name}, first order {lost[0].number}. They count against the budget "
                "until their sheet answers them or says 'cancelled'; a column must be back first."
            )

    def _has_come(self, order: Order) -> bool:
        if (feature := self._features.get(order.feature)) is None:
            return False
        if order.case in self._cases:
            return bool(self._filled[self._cases[order.case], feature])
        columns = self.table.headings(feature)
        return any(order.case in self.ledger.results.get(name_key(c), ()) for c in columns)

    def _refuse_request(self) -> None:
        if (asked := self.ledger.asked) is None:
            raise InputError(
                "--unavailable answers a single request, but none is open or its cell is filled "
                "in. Ask again without it. On a worksheet, write 'unavailable' as the result."
            )
        self.ledger.refuse(asked)
        self.notes.append(f"Recorded as unavailable: {self.describe(asked)}.")

    def _free_or_paid(self) -> np.ndarray:
        table, ledger, known = self.table, self.ledger, np.zeros_like(self._filled)
        for name, feature in self._features.items():
            known[[self._cases[c] for c in ledger.free[name] if c in self._cases], feature] = True
        for _, case, feature in self.located(ledger.paid):
            known[case, feature] = True
        emptied = known & ~self._filled
        for order, case, feature in self.located(ledger.orders):
            # A sheet may withdraw its result, and that moves no row.
            emptied[case, feature] &= order.state != "paid" or not ledger.results
        for case, feature in np.argwhere(emptied)[:1]:
            name = quote(table.schema.features[feature].name)
            problem = f"{table.name}, column {name}, row {table.rows[case]}: it is empty again."
            if ledger.options.id is None:
                raise InputError(f"{problem} Fill it back in. {_MOVED}")
            self.notes.append(f"Warning: {problem} It is not asked for twice.")
        return known

    def _market(self) -> Market:
        """The cells that can still be ordered, at their prices given what is paid and pending."""
        table, ledger, prices = self.table, self.ledger, self.table.schema.price_list
        classes = len(table.schema.classes)
        market = Market(table.labels, classes, prices, ledger.options.seed, table.prices)
        for _, case, feature in self.located(ledger.paid):
            market.buy(case, feature)
        for order, case, feature in self.located(ledger.pending):
            if (group := table.schema.features[feature].group) and order.group is None:
                # Format 1 did not say which part of a request's price is a fee.
                fee = min(int(market.fee(case, feature)), to_units(order.price))
                order.group, order.fee = name_key(group), fee / UNITS_PER_MONEY
            market.buy(case, feature)
        for _, case, feature in self.located(ledger.unavailable):
            market.close(case, feature)
        # Price 0 means known from the start, so such a cell is empty because nobody knows it.
        closed = self.known | self._filled | prices.free & (table.prices == 0)
        for feature, cases in enumerate(closed.T):
            market.close(cases.nonzero()[0], feature)
        return market

    def _charge_unasked_cells(self) -> None:
        """They are charged while money lasts."""
        spare, paid, unused = self.ledger.left, [], []
        self.known &= self._filled
        for case, feature in np.argwhere(self._filled & ~self.known).tolist():
            price, fee = int(self.market.price(case, feature)), int(self.market.fee(case, feature))
            if price <= max(spare, 0):
                spare -= price
                paid.append(self.ledger.pay(self.order(Planned(case, feature, price, fee))))
                self.known[case, feature] = True
            else:
                name = name_key(self.table.schema.features[feature].name)
                unused.append(Entry(case=self.table.cases[case], feature=name, price=0))
        self._note_payments(paid, ", not asked for")
        if unused:
            self.notes.append(
                f"Warning: {len(unused):,} filled cells of {self.table.name} do not fit the budget "
                f"and are not used, first {self.describe(unused[0])}. Raise --learning-budget."
            )

    def _note_payments(self, paid: list[Entry], remark: str) -> None:
        schema, located = self.table.schema, self.located(paid)
        if len(paid) > PAYMENTS_LISTED or len(located) < len(paid):
            total = sum(to_units(entry.price) for entry in paid) / UNITS_PER_MONEY
            self.notes.append(f"Paid {money(total)} for {len(paid):,} results{remark}.")
            return
        for entry, case, feature in located:
            values = self.table.values[case]
            shown = (decode_value(schema.columns[s], values[s]) for s in schema.slots_of(feature))
            what = f"{self.describe(entry)}{remark}: {', '.join(shown)}"
            self.notes.append(f"Paid {money(entry.price)} for {what}.")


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
        planner = BatchBuyer(market, self.open_beliefs, purchases, choose, loss, depth, random)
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
