"""Active model selection: spend a budget on flips, then name the coin likeliest to land heads."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import integrate, special

from afa.budgeted.search import (
    TIE,
    Chances,
    check_size,
    checked_units,
    count_within_budget,
    expectation,
    expectimax,
)
from afa.core.errors import InputError

MAX_COINS = 1000
MAX_FLIPS = 500
MAX_COIN_STATES = 300_000

# The budget left, then each coin's (alpha, beta, cost), sorted so that equal coins are exchanged.
Table = tuple[int, tuple[tuple[float, float, int], ...]]


class Coins:
    """Coins with Beta `priors`, given as (alpha, beta). A flip costs 1 unless `costs` is given."""

    def __init__(
        self,
        priors: Sequence[tuple[float, float]],
        budget: float,
        costs: Sequence[float] | None = None,
    ) -> None:
        if not 1 <= len(priors) <= MAX_COINS:
            raise InputError(f"there must be 1 to {MAX_COINS:,} coins, not {len(priors):,}")
        for prior in priors:
            if len(prior) != 2 or not all(0 < number < np.inf for number in prior):
                raise InputError(f"a prior must be two numbers above 0, not {tuple(prior)}")
        if costs is not None and len(costs) != len(priors):
            raise InputError(f"there are {len(priors)} coins but {len(costs)} costs")
        self.alpha, self.beta = np.array(priors, dtype=np.float64).T
        costs = [1.0] * len(priors) if costs is None else costs
        self.cost_units = np.array([checked_units(cost, "a flip's cost", True) for cost in costs])
        self.triples = [
            (float(alpha), float(beta), int(cost))
            for (alpha, beta), cost in zip(priors, self.cost_units, strict=True)
        ]
        self.budget_units = checked_units(budget, "the budget")
        self.most_flips = int(self.budget_units // self.cost_units.min())
        if self.most_flips > MAX_FLIPS:
            raise InputError(f"the budget buys {self.most_flips:,} flips; the limit is {MAX_FLIPS}")

    def __len__(self) -> int:
        return len(self.cost_units)

    @cached_property
    def expected_best(self) -> float:
        """E[max θ]: the value of knowing every coin."""
        # Break points keep the quadrature from stepping over a sharp prior.
        levels = np.array([1e-12, 0.5, 1 - 1e-12])[:, None]
        points = special.betaincinv(self.alpha, self.beta, levels).max(axis=1)
        area, *_ = integrate.quad(
            lambda t: special.betainc(self.alpha, self.beta, t).prod(),
            a=0,
            b=1,
            points=points,
            epsabs=1e-12,
            epsrel=1e-12,
            limit=200,
            full_output=True,
        )
        return 1 - area

    @cached_property
    def search_size(self) -> float:
        """The tables that can arise, counted again for each ten coins."""
        sources = (
            (cost, _tables_by_flips(copies, self.budget_units // cost))
            for (_, _, cost), copies in Counter(self.triples).items()
        )
        return count_within_budget(sources, self.budget_units) * max(1, len(self) / 10)


@dataclass(frozen=True)
class OptimalFlips:
    value: float  # the expected highest posterior mean at the end
    regret: float
    first_coins: tuple[int, ...]  # every coin that an optimal policy may flip now


def optimal_flips(coins: Coins, *, max_states: int = MAX_COIN_STATES) -> OptimalFlips:
    """The optimal policy. For its next move, ask again with the posteriors and what is left."""
    instead = "Lower the budget, or use look_ahead, kg_star or biased_robin."
    check_size("The optimal coin policy", coins.search_size, max_states, instead)
    start, values = _search(coins, max)
    first = [
        index
        for index, coin in enumerate(coins.triples)
        if coin[2] <= coins.budget_units
        and expectation(_flip(start, start[1].index(coin)), values) >= values[start] - TIE
    ]
    return OptimalFlips(values[start], coins.expected_best - values[start], tuple(first))


def random_value(coins: Coins) -> float:
    """The exact value of flipping at random."""
    start, values = _search(coins, lambda values: sum(values) / len(values))
    return values[start]


def _search(
    coins: Coins, combine: Callable[[Sequence[float]], float]
) -> tuple[Table, dict[Table, float]]:
    def moves(table: Table) -> list[Chances[Table]]:
        left, triples = table
        flips = {c: _flip(table, triples.index(c)) for c in set(triples) if c[2] <= left}
        return [flips[coin] for coin in triples if coin in flips]

    def highest_mean(table: Table) -> float:
        return max(alpha / (alpha + beta) for alpha, beta, _ in table[1])

    # A flip never lowers the expected highest mean, so stopping early need not be tried.
    start = (coins.budget_units, tuple(sorted(coins.triples)))
    return start, expectimax(start, moves, highest_mean, combine)


def _flip(table: Table, index: int) -> Chances[Table]:
    left, triples = table
    alpha, beta, cost = triples[index]
    others, mean = triples[:index] + triples[index + 1 :], alpha / (alpha + beta)
    return [
        (mean, (left - cost, tuple(sorted((*others, (alpha + 1, beta, cost)))))),
        (1 - mean, (left - cost, tuple(sorted((*others, (alpha, beta + 1, cost)))))),
    ]


def _tables_by_flips(copies: int, flips: int) -> np.ndarray:
    """How many results `copies` equal coins can show after 0, 1, … `flips` flips in all."""
    if copies == 1:
        return np.arange(1.0, flips + 2)
    ways = np.zeros((min(copies, flips) + 1, flips + 1))  # [coins flipped, flips]
    ways[0, 0] = 1
    for each in range(1, flips + 1):
        before = ways.copy()
        for count in range(1, min(copies, flips // each) + 1):
            results = special.comb(each + count, count)  # of `count` coins with `each` flips
            ways[count:, count * each :] += results * before[:-count, : flips + 1 - count * each]
    return ways.sum(axis=0)
