"""What a flowchart may order next under its policy's cap, rounds and rules, and at what price."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from afa.core.method import Method
from afa.core.prices import to_units
from afa.selectors.flowchart.chart import Box, Orders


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
        self._conditions = {features[one.feature]: one for one in self.schema.conditions}
        for feature, condition in self._conditions.items():  # it alone says which results will do
            read = (self.schema.owners[columns[name]] for name in sorted(condition.columns))
            self._needs.setdefault(feature, []).extend((int(owner), []) for owner in read)
        self.mandatory = frozenset(self.with_required(features[one] for one in self.schema.always))

    def with_required(self, features: Iterable[int]) -> set[int]:
        """Those of them that are for sale, and all that they require."""
        found = {feature for feature in features if not self.prices.free[feature]}
        return found.union(*(self.with_required(self._required(feature)) for feature in found))

    def obtainable(self, values: np.ndarray) -> np.ndarray:
        """`values` [cases, width], without the results that may not be ordered."""
        values = values.copy()
        for feature in sorted(self._needs, key=lambda one: len(self.with_required([one]))):
            barred = np.zeros(len(values), dtype=bool)
            for slots in (slots for _, slots in self._needs[feature] if slots):
                barred |= np.isnan(values[:, slots]).all(axis=1)
            if condition := self._conditions.get(feature):
                barred |= ~condition.holds(values, self.schema.columns)
            values[np.ix_(barred, self.schema.slots_of(feature))] = np.nan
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

    def next_prices(self, path: Path) -> np.ndarray:
        """What `place` would add to the spend for each feature [features]; inf where it fails."""
        ordered = self._mask(path.features)
        units = self.prices.costs(ordered & (not self.rounds)).astype(np.float64)
        units[(path.spent + units > self.budget) | (path.rounds == self.rounds)] = np.inf
        units[self.schema.settled(ordered) | self.prices.free] = 0
        for feature in range(len(units)) if self.mandatory and not path.features else self._needs:
            placed = self.place(path, frozenset([feature]))
            units[feature] = placed[1].spent - path.spent if placed else np.inf
        return units

    def dearest(self, box: Box, path: Path) -> int:
        """The most that a case can have spent by the end of the chart, in units."""
        path = self.after(path, box.orders)
        return max((self.dearest(branch, path) for branch in box.branches), default=path.spent)

    def _place(self, path: Path, wanted: frozenset[int]) -> tuple[Orders, Path] | None:
        """The orders that get `wanted`, and where they lead; None if that could break a rule."""
        settled = self.schema.settled(self._mask(path.features))
        left = self.with_required(f for f in wanted | self.mandatory if not settled[f])
        left, orders = left - path.features, list[tuple[int, ...]]()
        if not left:
            return (), path
        while left:
            now = {f for f in left if left.isdisjoint(self._required(f))}
            orders.append(self._cheapest(now, path.features.union(*orders)))
            left -= now
        orders = list(filter(None, orders))
        after = self.after(path, tuple(orders))
        if after.spent > self.budget or (self.rounds and after.rounds > self.rounds):
            return None
        return tuple(orders), after

    def _cheapest(self, features: set[int], before: frozenset[int]) -> tuple[int, ...]:
        """A panel in place of its parts, where that costs less. What has prerequisites stays."""
        if (overlaps := self.schema.overlaps) is None:
            return tuple(sorted(features))
        named = set(self._needs)
        mask = self._mask(features - named)
        needed = overlaps.columns(mask) & ~overlaps.columns(self._mask(before | features & named))
        best = overlaps.cheapest(mask, needed, ~self._mask(named | before) & ~self.prices.free)
        return tuple(sorted({*np.flatnonzero(best).tolist(), *features & named}))

    def _required(self, feature: int) -> list[int]:
        return [required for required, _ in self._needs.get(feature, ())]

    def _mask(self, features: Iterable[int]) -> np.ndarray:
        mask = np.zeros(len(self.schema.features), dtype=bool)
        mask[list(features)] = True
        return mask
