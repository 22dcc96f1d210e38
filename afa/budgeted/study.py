"""A real study: the table and the ledger are its whole state, so it can stop at any time."""

from dataclasses import replace

import numpy as np

from afa.budgeted.learning.learner import strategy_named
from afa.budgeted.learning.losses import GiniLoss, Loss
from afa.budgeted.learning.market import Market
from afa.budgeted.learning.strategies import Purchase, Situation
from afa.budgeted.learning.tree_loss import TreeLoss
from afa.budgeted.ledger import Entry, Ledger
from afa.budgeted.settings import MAX_LOSS_STATES, ExactTreeSettings
from afa.budgeted.study_table import StudyTable
from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import Beliefs
from afa.budgeted.trees.flowchart import money
from afa.budgeted.trees.table_tree import TableTree
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.reading.tables.encoding import decode_value
from afa.reading.tables.spelling import name_key, quote, value_key

_MOVED = "If rows were sorted or removed, put them back; with --id from the start they may move."


class Study:
    """Making one brings the ledger up to date with the table; `notes` says what changed."""

    def __init__(self, table: StudyTable, ledger: Ledger) -> None:
        self.table, self.ledger, schema = table, ledger, table.schema
        self.notes: list[str] = []
        self._strategy = strategy_named(ledger.options.strategy)
        self._cases = {case: index for index, case in enumerate(table.cases)}
        self._features = {name_key(f.name): index for index, f in enumerate(schema.features)}
        self._filled = table.filled
        self._known = np.zeros_like(self._filled)  # free or paid for: all that the learner sees
        self._market = Market(
            table.labels, len(schema.classes), schema.price_list, ledger.options.seed, table.prices
        )
        self._admit_cases()
        self._replay()
        self._charge_new_cells()

    def refuse(self) -> None:
        """The cell that was asked for cannot be had. That costs nothing."""
        asked = self.ledger.asked
        if asked is None:
            raise InputError(
                "--unavailable answers a request, but none is open or its cell is filled in. "
                "Ask again without it."
            )
        self.ledger.unavailable.append(asked.model_copy(update={"price": 0.0}))
        self.ledger.asked = None
        self._market.close(self._cases[asked.case], self._features[asked.feature])
        self.notes.append(f"Recorded as unavailable: {self.describe(asked)}.")

    def ask(self) -> Entry | None:
        """The cell to buy next, which stands until it is answered; None once nothing fits."""
        ledger = self.ledger
        if ledger.asked is None or to_units(ledger.asked.price) > ledger.left:
            ledger.asked = self._choose()
        return ledger.asked

    def classifier(self) -> TableTree:
        """The best tree for what is known; the greedy one if that search is too large."""
        bins, outcomes = self._binned()
        tree = self._tree(bins, self._beliefs(outcomes, bins.sizes))
        return replace(tree, greedy=tree.problem.size > ExactTreeSettings().max_states)

    def describe(self, entry: Entry) -> str:
        id_column = self.ledger.options.id
        place = f"row {self.table.rows[self._cases[entry.case]]}"
        if id_column is not None:
            place = f"{id_column} {self.table.shown_ids[self._cases[entry.case]]} ({place})"
        feature = self.table.schema.features[self._features[entry.feature]]
        columns = f" ({', '.join(feature.columns)})" * (feature.columns != (feature.name,))
        return f"{feature.name}{columns} for {place}"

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

    def _replay(self) -> None:
        table, ledger = self.table, self.ledger
        for name, feature in self._features.items():
            cases = [self._cases[case] for case in ledger.free[name] if case in self._cases]
            self._known[cases, feature] = True
        for _, case, feature in self._located(ledger.paid):
            self._known[case, feature] = True
            self._market.buy(case, feature)
        for _, case, feature in self._located(ledger.unavailable):
            self._market.close(case, feature)
        for case, feature in np.argwhere(self._known & ~self._filled)[:1]:
            name = quote(table.schema.features[feature].name)
            problem = f"{table.name}, column {name}, row {table.rows[case]}: it is empty again."
            if ledger.options.id is None:
                raise InputError(f"{problem} Fill it back in. {_MOVED}")
            self.notes.append(f"Warning: {problem} It is not asked for twice.")
        # Price 0 means known from the start, so such a cell is empty because nobody knows it.
        closed = self._known | self._filled | table.schema.price_list.free & (table.prices == 0)
        for feature, cases in enumerate(closed.T):
            self._market.close(cases.nonzero()[0], feature)
        self._known &= self._filled

    def _charge_new_cells(self) -> None:
        """The cell asked for costs what was quoted. Others are charged while money lasts."""
        ledger, table = self.ledger, self.table
        open_request = self._located([ledger.asked] if ledger.asked else [])
        ledger.asked = None
        for entry, case, feature in open_request:
            if self._filled[case, feature]:
                self._pay(entry, case, feature)
            else:
                ledger.asked = entry
        spare = ledger.left - (to_units(ledger.asked.price) if ledger.asked else 0)
        unused = []
        for case, feature in np.argwhere(self._filled & ~self._known).tolist():
            price, entry = int(self._market.price(case, feature)), self._entry(case, feature)
            if price <= max(spare, 0):
                spare -= price
                self._pay(entry, case, feature, ", which was not asked for")
            else:
                unused.append(entry)
        if unused:
            self.notes.append(
                f"Warning: {len(unused):,} filled cells of {table.name} do not fit the budget and "
                f"are not used, first {self.describe(unused[0])}. Raise --learning-budget."
            )

    def _pay(self, entry: Entry, case: int, feature: int, remark: str = "") -> None:
        self.ledger.paid.append(entry)
        self._known[case, feature] = True
        self._market.buy(case, feature)
        schema = self.table.schema
        slots = schema.slots_of(feature)
        shown = ", ".join(
            decode_value(schema.columns[s], self.table.values[case, s]) for s in slots
        )
        self.notes.append(f"Paid {money(entry.price)} for {self.describe(entry)}{remark}: {shown}.")

    def _choose(self) -> Entry | None:
        table, ledger = self.table, self.ledger
        bins, outcomes = self._binned()
        # A column that has shown one result, or none, may yet show another.
        beliefs = self._beliefs(outcomes, np.maximum(bins.sizes, 2))
        purchases = [
            Purchase(feature, table.labels[case], outcomes[case, feature], to_units(entry.price))
            for entry, case, feature in self._located(ledger.paid)
            if self._known[case, feature]
        ]
        turn = len(ledger.paid), len(ledger.unavailable)
        random = np.random.default_rng([ledger.options.seed, *turn])
        problem = self._tree(bins, beliefs).problem
        loss: Loss = GiniLoss(random)
        if problem.size <= MAX_LOSS_STATES:
            loss = TreeLoss(problem, random)
        queues, depth = self._market.queues(), ledger.options.depth
        now = Situation(beliefs, queues, ledger.left, purchases, loss, depth, random)
        if not now.possible.any():
            return None
        feature, label = self._strategy(now)
        case = self._market.cheapest_case(feature, label, ledger.left)
        return None if case is None else self._entry(case, feature)

    def _binned(self) -> tuple[Bins, np.ndarray]:
        schema = self.table.schema
        values = np.where(self._known[:, schema.owners], self.table.values, np.nan)
        bins = Bins.fit(schema, values, self.ledger.options.bins)
        return bins, bins.outcomes(values)

    def _beliefs(self, outcomes: np.ndarray, sizes: np.ndarray) -> Beliefs:
        return Beliefs.tally(outcomes, self.table.labels, sizes, len(self.table.schema.classes))

    def _tree(self, bins: Bins, beliefs: Beliefs) -> TableTree:
        return TableTree(bins, beliefs.model, count_prices=bins.schema.penalties is not None)

    def _entry(self, case: int, feature: int) -> Entry:
        name = name_key(self.table.schema.features[feature].name)
        price = int(self._market.price(case, feature)) / UNITS_PER_MONEY
        return Entry(case=self.table.cases[case], feature=name, price=price)

    def _located(self, entries: list[Entry]) -> list[tuple[Entry, int, int]]:
        """Those whose case and feature are still in the table, with their positions."""
        return [
            (entry, self._cases[entry.case], self._features[entry.feature])
            for entry in entries
            if entry.case in self._cases and entry.feature in self._features
        ]
