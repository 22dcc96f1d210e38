"""Settling a study's ledger with its table: what is free, paid for, and still for sale."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from afa.budgeted.learning.strategies import Market, Offer
from afa.budgeted.study.ledger import Entry, Ledger, Order
from afa.budgeted.study.table import StudyTable
from afa.budgeted.trees.wording import money
from afa.core.errors import InputError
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

    def order(self, offer: Offer, number: int = 0, worklist: int = 0) -> Order:
        """Take the cell off the market."""
        self.market.buy(offer.case, offer.feature)
        feature = self.table.schema.features[offer.feature]
        return Order(
            case=self.table.cases[offer.case],
            feature=name_key(feature.name),
            price=offer.price / UNITS_PER_MONEY,
            number=number,
            worklist=worklist,
            group=feature.group and name_key(feature.group),
            fee=offer.fee / UNITS_PER_MONEY,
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
        ledger = self.ledger
        self._note_payments([ledger.pay(o) for o in ledger.pending if self._has_come(o)], "")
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
                fee = min(market.offer(case, feature).fee, to_units(order.price))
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
            if (offer := self.market.offer(case, feature)).price <= max(spare, 0):
                spare -= offer.price
                paid.append(self.ledger.pay(self.order(offer)))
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
