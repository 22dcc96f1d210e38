"""Selectors that follow an order, and the one order that comes closest to an adaptive method."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import STOP, State
from afa.core.trace import Trace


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
class RandomOrder(Part, kind="random_order"):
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


def list_of(method: Method) -> FixedOrder | ListPerBudget:
    assert isinstance(method.selector, FixedOrder | ListPerBudget)
    return method.selector


def consensus_order(
    schema: Schema, cases: Cases, trace: Trace, rest: list[int] | None = None
) -> list[int]:
    """Every feature that is for sale. For a method that follows one order, it is that order.

    Each place goes to the feature that most often comes next, among the cases that can have it.
    What no case bought follows in the order of `rest`, or else by price.
    """
    available, rows = schema.layout.available(cases.values), np.arange(len(cases))
    placed = np.append(schema.price_list.free, True)  # the last entry stands for STOP
    bought = trace.padded(trace.order.shape[1] + 1).order
    order: list[int] = []
    while (waiting := ~placed[bought]).any():
        going_on = waiting.any(axis=1)
        upcoming = bought[rows, waiting.argmax(axis=1)][going_on]
        counts = np.bincount(upcoming, minlength=len(schema.features))
        order.append(int((counts / (available[going_on].sum(axis=0) + 1)).argmax()))
        placed[order[-1]] = True
    rest = rest or schema.price_list.costs(placed[:-1]).argsort(kind="stable").tolist()
    return order + [feature for feature in rest if not placed[feature]]


def departures(schema: Schema, cases: Cases, trace: Trace, budget: float) -> float:
    """The share of cases that bought other features than as many steps of one order would.

    Stopping, and passing over what is unavailable or too dear, are no departures.
    """
    one_order = FixedOrder(consensus_order(schema, cases, trace))
    steps = trace.order.shape[1]
    listed = acquire(schema, one_order, None, cases, budget, max_steps=steps).padded(steps).order
    listed = np.where(trace.order == STOP, STOP, listed)
    return float((np.sort(listed, axis=1) != np.sort(trace.order, axis=1)).any(axis=1).mean())
