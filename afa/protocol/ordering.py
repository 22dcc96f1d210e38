"""Which orders a path of the flowchart may place, so that no case on it can break a rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from afa.core.method import Method
from afa.core.prices import to_units
from afa.protocol.chart import Box, Orders


@dataclass(frozen=True)
class Path:
    """What has been ordered on the way to a box."""

    features: frozenset[int] = frozenset()
    spent: int = 0  # in units, by a case that gets every result
    rounds: int = 0


class Rules:
    def __init__(self, policy: Method) -> None:
        self.schema, self.budget = policy.schema, to_units(policy.budget)
        self.rounds = policy.stop.rounds.count if policy.stop.rounds else None
        self.prices = policy.schema.price_list
        self.place = cache(self._place)
        features = {feature.name: index for index, feature in enumerate(self.schema.features)}
        columns = {column.name: index for index, column in enumerate(self.schema.columns)}
        # By feature: what it requires, and the columns of that of which one must have a result.
        self._needs: dict[int, list[tuple[int, list[int]]]] = {}
        for one in self.schema.requirements:
            feature, required = features[one.feature], features[one.required]
            slots = [columns[one.column]] if one.column else self.schema.slots_of(required).tolist()
            if not self.prices.free[feature]:
                self._needs.setdefault(feature, []).append((required, slots))

    def with_required(self, features: Iterable[int]) -> set[int]:
        """Those of them that are for sale, and all that they require."""
        found = {feature for feature in features if not self.prices.free[feature]}
        return found.union(*(self.with_required(self._required(feature)) for feature in found))

    def obtainable(self, values: np.ndarray) -> np.ndarray:
        """`values` [cases, width], without the results whose prerequisites cannot be had."""
        values = values.copy()
        for feature in sorted(self._needs, key=lambda one: len(self.with_required([one]))):
            for _, slots in self._needs[feature]:
                lacking = np.isnan(values[:, slots]).all(axis=1)
                values[np.ix_(lacking, self.schema.slots_of(feature))] = np.nan
        return values

    def price(self, before: Iterable[int], orders: Orders, had: np.ndarray) -> np.ndarray:
        """In units [cases], for cases that can have the features in `had` [cases, features]."""
        totals, new = self.prices.totals, [feature for features in orders for feature in features]
        if self.rounds:  # each round pays its own fees
            each = (totals(had & self._mask(features)) for features in orders)
            return sum(each, np.zeros(len(had), dtype=np.int64))
        earlier = had & self._mask(before)
        return totals(earlier | had & self._mask(new)) - totals(earlier)

    def after(self, path: Path, orders: Orders) -> Path:
        everything = np.ones((1, len(self.schema.features)), dtype=bool)
        spent = path.spent + int(self.price(path.features, orders, everything)[0])
        return Path(path.features.union(*orders), spent, path.rounds + len(orders))

    def dearest(self, box: Box, path: Path) -> int:
        """The most that a case can have spent by the end of the chart, in units."""
        path = self.after(path, box.orders)
        return max((self.dearest(branch, path) for branch in box.branches), default=path.spent)

    def _place(self, path: Path, wanted: frozenset[int]) -> tuple[Orders, Path] | None:
        """The orders that get `wanted`, and where they lead; None if that could break a rule."""
        left, orders = self.with_required(wanted) - path.features, []
        if not left:
            return (), path
        while left:
            orders.append(tuple(sorted(f for f in left if left.isdisjoint(self._required(f)))))
            left -= set(orders[-1])
        after = self.after(path, tuple(orders))
        if after.spent > self.budget or (self.rounds and after.rounds > self.rounds):
            return None
        return tuple(orders), after

    def _required(self, feature: int) -> list[int]:
        return [required for required, _ in self._needs.get(feature, ())]

    def _mask(self, features: Iterable[int]) -> np.ndarray:
        mask = np.zeros(len(self.schema.features), dtype=bool)
        mask[list(features)] = True
        return mask
