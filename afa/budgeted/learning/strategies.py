"""The cells that a learner can still buy, and which to buy next: one at a time, or in a batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from afa.budgeted.learning.losses import Loss
from afa.budgeted.search import TIE, first_best
from afa.budgeted.trees.distributions import Beliefs
from afa.core.prices import PriceList

TEMPERATURE = 0.1  # of the randomised look-ahead, as a share of the range of scores

Action = tuple[int, int]  # feature, class

LEAST_GAIN = 1e-9  # so that of purchases that all gain nothing, the cheapest comes first
STALE_GROWTH = 1.05  # counts that have grown by less keep their gain, which speeds long worklists


@dataclass(frozen=True)
class Purchase:
    feature: int
    label: int
    outcome: int
    price: int  # in units


@dataclass(frozen=True)
class Situation:
    """All that a strategy may see."""

    beliefs: Beliefs
    queues: list[list[np.ndarray]]  # [feature][class]: the open cells' prices, cheapest first
    left: int  # in units
    purchases: Sequence[Purchase]
    loss: Loss
    depth: int
    random: np.random.Generator

    def draws(self, most: int) -> np.ndarray:
        """How many cells, up to `most`, could be bought of each alone: [features, classes]."""
        return np.array(
            [[(queue[:most].cumsum() <= self.left).sum() for queue in row] for row in self.queues]
        )

    @cached_property
    def possible(self) -> np.ndarray:  # [features, classes]
        return np.array([[len(q) > 0 and q[0] <= self.left for q in row] for row in self.queues])

    def action(self, position: int | np.ndarray) -> Action:
        return divmod(int(position), self.possible.shape[1])


def _next_in_turn(possible: np.ndarray, start: int) -> int:
    return int(np.roll(possible, -start).argmax() + start) % len(possible)


def round_robin(now: Situation) -> Action:
    """Each feature in turn, once for each class."""
    last, classes = now.purchases[-1:], now.possible.shape[1]
    start = last[0].feature * classes + last[0].label + 1 if last else 0
    return now.action(_next_in_turn(now.possible.ravel(), start))


def uniform_expenditure(now: Situation) -> Action:
    spent, bought = np.zeros(len(now.possible)), np.zeros(now.possible.shape)
    for purchase in now.purchases:
        spent[purchase.feature] += purchase.price
        bought[purchase.feature, purchase.label] += 1
    feature = int(np.where(now.possible.any(axis=1), spent, np.inf).argmin())
    return feature, int(np.where(now.possible[feature], bought[feature], np.inf).argmin())


def biased_robin(now: Situation) -> Action:
    start = 0
    if now.purchases:
        last = now.purchases[-1]
        before = now.beliefs.seeing(last.feature, last.label, last.outcome, times=-1)
        start = last.feature + (now.loss.change(before, now.beliefs, last.feature) >= -TIE)
    feature = _next_in_turn(now.possible.max(axis=1), start)
    shares = now.beliefs.prior * now.possible[feature]
    return feature, int(now.random.choice(len(shares), p=shares / shares.sum()))


def greedy(now: Situation) -> Action:
    return now.action(first_best(now.loss.gains(now.beliefs, now.draws(1)).ravel()))


def look_ahead(now: Situation) -> Action:
    return now.action(first_best(now.loss.gains(now.beliefs, now.draws(now.depth)).ravel()))


def randomised_look_ahead(now: Situation) -> Action:
    gains = now.loss.gains(now.beliefs, now.draws(now.depth))[now.possible]
    spread = np.ptp(gains)
    chances = softmax(gains / (TEMPERATURE * spread)) if spread > TIE else None
    return now.action(now.random.choice(np.flatnonzero(now.possible), p=chances))


Strategy = Callable[[Situation], Action]

IN_TURN = (round_robin, uniform_expenditure, biased_robin)
LOOKING_AHEAD = (greedy, look_ahead, randomised_look_ahead)
HEURISTICS: dict[str, Strategy] = {each.__name__: each for each in IN_TURN + LOOKING_AHEAD}


@dataclass(frozen=True)
class Offer:
    case: int
    feature: int
    price: int  # in units, with the fee
    fee: int  # the part of the price that is a shared fee, not yet paid for this case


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
        self._queues: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def offer(self, case: int, feature: int) -> Offer:
        fee = int(self._fee(case, feature))
        return Offer(case, feature, int(self._base[case, feature]) + fee, fee)

    def queues(self) -> list[list[np.ndarray]]:
        """For each feature and class, the prices of the open cells, cheapest first."""
        return [
            [self._queue(feature, label)[1] for label in range(len(self._members))]
            for feature in range(self._open.shape[1])
        ]

    def cheapest_case(self, feature: int, label: int, left: int) -> int | None:
        cases, prices = self._queue(feature, label)
        return int(cases[0]) if len(cases) and prices[0] <= left else None

    def least_tested_case(self, feature: int, label: int) -> int:
        """Of the cheapest. Then no one untypical case distorts what is learnt of many features."""
        cases, prices = self._queue(feature, label)
        cheapest = cases[prices == prices[0]]
        return int(cheapest[self._bought[cheapest].sum(axis=1).argmin()])

    def close(self, cases: np.ndarray | int, feature: int) -> None:
        """These cells are known already, or cannot be had."""
        self._open[cases, feature] = False
        for label in np.unique(self.labels[cases]):
            self._queues.pop((feature, label), None)

    def buy(self, case: int, feature: int) -> None:
        groups = self._prices.fee_groups
        self.close(case, feature)
        self._bought[case, feature] = True
        for other in np.flatnonzero(groups == groups[feature]).tolist():
            self._queues.pop((other, int(self.labels[case])), None)

    def _fee(self, cases: np.ndarray | int, feature: int) -> np.ndarray:
        return self._prices.costs(self._bought[cases])[..., feature] - self._prices.prices[feature]

    def _queue(self, feature: int, label: int) -> tuple[np.ndarray, np.ndarray]:
        if (feature, label) not in self._queues:
            cases = self._members[label][self._open[self._members[label], feature]]
            prices = self._base[cases, feature] + self._fee(cases, feature)
            order = np.argsort(prices, kind="stable")
            self._queues[feature, label] = cases[order], prices[order]
        return self._queues[feature, label]


def plan_batch(
    strategy: Strategy,
    now: Situation,
    market: Market,
    awaited: Iterable[tuple[int, int, int]] = (),  # the feature, class and price of open orders
) -> Iterator[Offer]:
    """Buy in `market` while money is left, with imagined results for those still to come.

    A look-ahead imagines the average result. That leaves the model as it is but surer, so each
    order lowers the worth of the next of its kind. The other strategies need a definite result,
    which is drawn from the beliefs.
    """

    def imagining(now: Situation, feature: int, label: int, price: int) -> Situation:
        shares = now.beliefs.model.likelihoods[feature][label]
        outcome = int(now.random.choice(len(shares), p=shares))
        result = shares if strategy in LOOKING_AHEAD else np.eye(len(shares))[outcome]
        purchases = *now.purchases, Purchase(feature, label, outcome, price)
        return replace(now, beliefs=now.beliefs.adding(feature, label, result), purchases=purchases)

    if strategy in LOOKING_AHEAD:
        now = replace(now, loss=_PerPrice(now.loss, market))
    for feature, label, price in awaited:
        now = imagining(now, feature, label, price)
    while now.possible.any():
        feature, label = strategy(now)
        offer = market.offer(market.least_tested_case(feature, label), feature)
        market.buy(offer.case, feature)
        now = replace(now, queues=market.queues(), left=now.left - offer.price)
        now = imagining(now, feature, label, offer.price)
        yield offer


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
        prices, queues = np.ones(draws.shape), self._market.queues()
        for (feature, label), count in np.ndenumerate(draws):
            prices[feature, label] = max(queues[feature][label][:count].sum(), 1)
        worth = (np.where(self._gains > TIE, self._gains, 0) + LEAST_GAIN) / prices
        return np.where(draws > 0, worth / worth[draws > 0].max(), -np.inf)
