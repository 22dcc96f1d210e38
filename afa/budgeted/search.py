"""What the exact solvers share: ties, amounts, size limits, expectimax and the chances of draws."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from afa.core.errors import InputError
from afa.core.prices import MAX_MONEY, Feature, PriceList, to_units

TIE = 1e-12
COUNTLESS = 1e18  # sizes are not estimated beyond this
BUDGET_STEPS = 1000

Prices = Sequence[float] | Sequence[Feature]

State = TypeVar("State", bound=Hashable)
Chances = list[tuple[float, State]]  # where a move can lead, and how probably


class TooLargeError(InputError):
    """An exact search was refused before it began."""


def check_size(search: str, states: float, limit: int, instead: str) -> None:
    if states > limit:
        size = f"more than {COUNTLESS:.0e}" if states >= COUNTLESS else f"about {states:.2g}"
        raise TooLargeError(f"{search} needs {size} states and the limit is {limit:,}. {instead}")


def first_best(scores: np.ndarray, tie: float = TIE) -> np.ndarray:
    """The lowest index among the highest scores of the last axis."""
    return (scores >= scores.max(axis=-1, keepdims=True) - tie).argmax(axis=-1)


def checked_units(money: float, name: str, positive: bool = False) -> int:
    if not 0 <= money <= MAX_MONEY or (positive and to_units(money) == 0):
        least = "above 0" if positive else "at least 0"
        raise InputError(f"{name} must be {least} and at most {MAX_MONEY:,.0f}, not {money:g}")
    return to_units(money)


def price_list(prices: Prices | None, count: int) -> PriceList:
    """Plain numbers, or features where fees are shared. By default everything costs 1."""
    given: Iterable[float | Feature] = [1.0] * count if prices is None else prices
    features = tuple(
        price if isinstance(price, Feature) else Feature(str(index), (), float(price))
        for index, price in enumerate(given)
    )
    if len(features) != count:
        raise InputError(f"there are {count} features but {len(features)} prices")
    for feature in features:
        checked_units(feature.price, f"the price of feature {feature.name}")
    return PriceList(features)


def count_within_budget(sources: Iterable[tuple[int, np.ndarray]], budget: int) -> float:
    """How many ways there are to draw on independent sources without exceeding the budget.

    A source is its price and the number of ways to draw on it 0, 1, 2, … times. Spending is
    rounded to a thousandth of the budget.
    """
    ways = np.ones(1)  # by amount spent
    for price, by_draws in sources:
        spent = np.arange(min(len(by_draws), budget // price + 1)) * (price / max(budget, 1))
        steps = np.floor(spent * BUDGET_STEPS + 1e-9).astype(int)
        ways = np.convolve(ways, np.bincount(steps, by_draws[: len(steps)]))[: BUDGET_STEPS + 1]
        if not ways.sum() < COUNTLESS:
            return math.inf
    return float(ways.sum())


def expectimax(
    start: State,
    moves: Callable[[State], list[Chances[State]]],
    final_value: Callable[[State], float],
    combine: Callable[[Sequence[float]], float],
) -> dict[State, float]:
    """The value of every state: `combine` of its moves' expectations, or final if it has none."""
    values: dict[State, float] = {}
    stack: list[tuple[State, list[Chances[State]] | None]] = [(start, None)]
    while stack:
        state, options = stack.pop()
        if options is not None:
            values[state] = combine([expectation(chances, values) for chances in options])
        elif state not in values:
            if options := moves(state):
                stack.append((state, options))
                stack += [(s, None) for chances in options for _, s in chances if s not in values]
            else:
                values[state] = final_value(state)
    return values


def expectation(chances: Chances[State], values: dict[State, float]) -> float:
    return sum(chance * values[state] for chance, state in chances)


def beta_binomial(alpha: np.ndarray, beta: np.ndarray, draws: int) -> np.ndarray:
    """P(0, 1, … `draws` heads) for each coin: [draws + 1, coins].

    Built from the ratios of neighbours, which keeps exact ties within 1e-12; log-gammas do not.
    """
    heads = np.arange(draws)[:, None]
    ratios = (draws - heads) * (alpha + heads) / ((heads + 1) * (beta + (draws - heads - 1)))
    logs = np.concatenate([np.zeros((1, len(alpha))), np.log(ratios).cumsum(axis=0)])
    chances = np.exp(logs - logs.max(axis=0))
    return chances / chances.sum(axis=0)
