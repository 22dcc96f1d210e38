"""Selectors that follow an order: one for all, one per budget, a random one, or a recorded one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from afa.core.parts import Part
from afa.core.state import State


def order_scores(order: list[int], features: int) -> np.ndarray:
    """[features]: falling along `order`, and -inf outside it."""
    scores = np.full(features, -np.inf, dtype=np.float32)
    scores[order] = -np.arange(len(order))
    return scores


@dataclass(frozen=True)
class FixedOrder(Part, kind="order_policy"):
    order: list[int]
    is_list: ClassVar[bool] = True
    reads_probabilities: ClassVar[bool] = False

    def score(self, state: State) -> np.ndarray:
        return np.broadcast_to(order_scores(self.order, state.mask.shape[1]), state.mask.shape)

    def followed_by(self, others: list[int]) -> "FixedOrder":
        return FixedOrder(list(dict.fromkeys(self.order + others)))

    def at(self, budget: int) -> list[int]:
        """The order under a budget, in units."""
        return self.order


@dataclass(frozen=True)
class ListPerBudget(Part, kind="list_per_budget"):
    """Follows the dearest list that the budget covers."""

    orders: list[list[int]]
    costs: list[int]  # in units, rising from 0
    is_list: ClassVar[bool] = True
    reads_probabilities: ClassVar[bool] = False

    def score(self, state: State) -> np.ndarray:
        if id(self) not in state.memory:
            table = np.stack([order_scores(order, state.mask.shape[1]) for order in self.orders])
            state.memory[id(self)] = table[np.searchsorted(self.costs, state.budget, "right") - 1]
        return state.memory[id(self)]

    def followed_by(self, others: list[int]) -> "ListPerBudget":
        return ListPerBudget([list(dict.fromkeys(o + others)) for o in self.orders], self.costs)

    def at(self, budget: int) -> list[int]:
        return self.orders[np.searchsorted(self.costs, budget, "right") - 1]


@dataclass(frozen=True)
class RandomOrder:
    """A control. A case's order depends on its id and the seed alone, not on its batch."""

    seed: int

    def score(self, state: State) -> np.ndarray:
        if id(self) not in state.memory:
            features = state.mask.shape[1]
            cells = state.ids[:, None] * features + np.arange(features)
            bits = cells.astype(np.uint64) + np.random.SeedSequence(self.seed).generate_state(1)
            for multiplier in np.random.SeedSequence(0).generate_state(3, np.uint64) | np.uint64(1):
                bits *= multiplier
                bits ^= bits >> np.uint64(32)
            state.memory[id(self)] = bits / 2.0**64
        return state.memory[id(self)]


@dataclass(frozen=True)
class Replay:
    """Makes recorded purchases again. A case's id is its row in `order`."""

    order: np.ndarray  # [cases, steps], padded with STOP

    def score(self, state: State) -> np.ndarray:
        wanted = self.order[state.ids, state.step : state.step + 1]  # no column past the end
        bought = (wanted[..., None] == np.arange(state.mask.shape[1])).any(axis=1)
        return np.where(bought, 0.0, -np.inf)
