"""Which feature of which class to buy next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from afa.budgeted.learning.losses import Loss
from afa.budgeted.search import TIE, first_best
from afa.budgeted.trees.distributions import Beliefs

TEMPERATURE = 0.1  # of the randomised look-ahead, as a share of the range of scores

Action = tuple[int, int]  # feature, class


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
    return now.action(first_best(-now.loss.expected(now.beliefs, now.draws(1)).ravel()))


def look_ahead(now: Situation) -> Action:
    return now.action(first_best(-now.loss.expected(now.beliefs, now.draws(now.depth)).ravel()))


def randomised_look_ahead(now: Situation) -> Action:
    scores = now.loss.expected(now.beliefs, now.draws(now.depth))[now.possible]
    spread = np.ptp(scores)
    chances = softmax(-scores / (TEMPERATURE * spread)) if spread > TIE else None
    return now.action(now.random.choice(np.flatnonzero(now.possible), p=chances))


Strategy = Callable[[Situation], Action]

LOOKING_AHEAD = (greedy, look_ahead, randomised_look_ahead)
HEURISTICS: dict[str, Strategy] = {
    strategy.__name__: strategy
    for strategy in (
        round_robin,
        uniform_expenditure,
        biased_robin,
        greedy,
        look_ahead,
        randomised_look_ahead,
    )
}
