"""The cells that a learner can still buy, and their prices. It holds none of their values."""

import numpy as np

from afa.core.prices import PriceList


class Market:
    def __init__(
        self,
        labels: np.ndarray,  # [cases]
        classes: int,
        prices: PriceList,
        seed: int,
        cell_prices: np.ndarray | None = None,  # [cases, features], in units, without fees
    ) -> None:
        shape = (len(labels), len(prices.prices))
        self.labels, self._prices = labels, prices
        self._base = np.broadcast_to(prices.prices if cell_prices is None else cell_prices, shape)
        self._open = np.ones(shape, dtype=bool)
        self._bought = np.zeros(shape, dtype=bool)
        # Cases at one price are taken in a random order, since a table's own may be sorted.
        shuffled = np.random.default_rng(seed).permutation(len(labels))
        self._members = [shuffled[labels[shuffled] == label] for label in range(classes)]
        self._offers: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def price(self, cases: np.ndarray | int, feature: int) -> np.ndarray:
        return self._base[cases, feature] + self.fee(cases, feature)

    def fee(self, cases: np.ndarray | int, feature: int) -> np.ndarray:
        """The part of the price that is a shared fee, not yet paid for these cases."""
        return self._prices.costs(self._bought[cases])[..., feature] - self._prices.prices[feature]

    def queues(self) -> list[list[np.ndarray]]:
        """For each feature and class, the prices of the open cells, cheapest first."""
        return [
            [self._offer(feature, label)[1] for label in range(len(self._members))]
            for feature in range(self._open.shape[1])
        ]

    def cheapest_case(self, feature: int, label: int, left: int) -> int | None:
        cases, prices = self._offer(feature, label)
        return int(cases[0]) if len(cases) and prices[0] <= left else None

    def least_tested_case(self, feature: int, label: int) -> int:
        """Of the cheapest. Then no one untypical case distorts what is learnt of many features."""
        cases, prices = self._offer(feature, label)
        cheapest = cases[prices == prices[0]]
        return int(cheapest[self._bought[cheapest].sum(axis=1).argmin()])

    def close(self, cases: np.ndarray | int, feature: int) -> None:
        """These cells are known already, or cannot be had."""
        self._open[cases, feature] = False
        for label in np.unique(self.labels[cases]):
            self._offers.pop((feature, label), None)

    def buy(self, case: int, feature: int) -> None:
        groups = self._prices.fee_groups
        self.close(case, feature)
        self._bought[case, feature] = True
        for other in np.flatnonzero(groups == groups[feature]).tolist():
            self._offers.pop((other, int(self.labels[case])), None)

    def _offer(self, feature: int, label: int) -> tuple[np.ndarray, np.ndarray]:
        if (feature, label) not in self._offers:
            cases = self._members[label][self._open[self._members[label], feature]]
            prices = self.price(cases, feature)
            order = np.argsort(prices, kind="stable")
            self._offers[feature, label] = cases[order], prices[order]
        return self._offers[feature, label]
