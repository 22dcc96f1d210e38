"""Choosing many purchases together, before any of their results is known."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from afa.budgeted.learning.losses import Loss
from afa.budgeted.learning.market import Market
from afa.budgeted.learning.strategies import LOOKING_AHEAD, Purchase, Situation, Strategy
from afa.budgeted.limits import TIE
from afa.budgeted.trees.distributions import Beliefs

LEAST_GAIN = 1e-9  # so that of purchases that all gain nothing, the cheapest comes first
STALE_GROWTH = 1.05  # counts that have grown by less keep their gain, which speeds long worklists


@dataclass(frozen=True)
class Planned:
    case: int
    feature: int
    price: int  # in units, with the fee
    fee: int


class BatchPlanner:
    """Runs a strategy on, with imagined results in place of those that are still to come.

    A look-ahead imagines the average result. That leaves the model as it is but surer, so each
    order lowers the worth of the next of its kind. The other strategies need a definite result,
    which is drawn from the beliefs.
    """

    def __init__(
        self,
        market: Market,
        beliefs: Beliefs,
        purchases: list[Purchase],
        strategy: Strategy,
        loss: Loss,
        depth: int,
        random: np.random.Generator,
    ) -> None:
        self._market, self._beliefs, self._purchases = market, beliefs, list(purchases)
        self._strategy, self._depth, self._random = strategy, depth, random
        self._averages = strategy in LOOKING_AHEAD
        self._loss = _PerPrice(loss, market) if self._averages else loss

    def imagine(self, feature: int, label: int, price: int) -> None:
        """Take in an order whose result has not come."""
        shares = self._beliefs.model.likelihoods[feature][label]
        outcome = int(self._random.choice(len(shares), p=shares))
        self._purchases.append(Purchase(feature, label, outcome, price))
        if self._averages:
            self._beliefs = self._beliefs.adding(feature, label, shares)
        else:
            self._beliefs = self._beliefs.seeing(feature, label, outcome)

    def plan(self, money: int) -> Iterator[Planned]:
        """Purchases, made in the market, for as long as `money` (in units) lasts."""
        market = self._market
        while True:
            seen = self._purchases, self._loss, self._depth, self._random
            now = Situation(self._beliefs, market.queues(), money, *seen)
            if not now.possible.any():
                return
            feature, label = self._strategy(now)
            case = market.least_tested_case(feature, label)
            price, fee = int(market.price(case, feature)), int(market.fee(case, feature))
            market.buy(case, feature)
            self.imagine(feature, label, price)
            money -= price
            yield Planned(case, feature, price, fee)


class _PerPrice:
    """Scores purchases by what they gain for their price, under beliefs whose means stay put.

    So a gain needs working out again only when its own draws have changed or its counts have grown.
    """

    def __init__(self, loss: Loss, market: Market) -> None:
        self._loss, self._market = loss, market
        # Each becomes [features, classes]: the gains, and what they were worked out for.
        self._gains = self._draws = self._counts = np.zeros((1, 1))
        self.change = loss.change

    def gains(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        counts = np.array([table.sum(axis=1) for table in beliefs.counts])
        stale = (draws != self._draws) | (counts > STALE_GROWTH * self._counts)
        if stale.any():
            self._gains = np.where(stale, self._loss.gains(beliefs, draws * stale), self._gains)
            self._draws, self._counts = draws, np.where(stale, counts, self._counts)
        return self._gains

    def expected(self, beliefs: Beliefs, draws: np.ndarray) -> np.ndarray:
        gains, queues = self.gains(beliefs, draws), self._market.queues()
        prices = np.ones(draws.shape)
        for (feature, label), count in np.ndenumerate(draws):
            prices[feature, label] = max(queues[feature][label][:count].sum(), 1)
        worth = np.where(gains > TIE, gains + LEAST_GAIN, LEAST_GAIN) / prices
        return np.where(draws > 0, -worth / worth[draws > 0].max(), np.inf)
