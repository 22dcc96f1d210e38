"""Looking ahead: a network says what each feature tells together with the best ones to follow it.

A plan is a feature and up to `HORIZON - 1` later purchases, each chosen once the results before it
are in. The selector starts the plan of most information per price, among those that the money left
can finish. So it buys a feature that pays only later when it has three to spend, and not with one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.masked_network import Array, Layers, hidden_layers
from afa.models.tables.network import KnownNetwork

HORIZON = 3
# A plan counts this much less for each later purchase, whose gain is less sure.
DISCOUNT = 0.85
DISCOUNTS = DISCOUNT ** np.arange(HORIZON, dtype=np.float32)[:, None]  # [horizons, 1]
SLACK = 0.25  # of a typical price: a plan's cost is an estimate


def plans(layers: Layers, sums: Array) -> Array:
    """From a first layer [..., units]: the log of each plan's information in nats, and the mean
    price of its later purchases in typical prices, also as a log: [..., 2, horizons, features].
    """
    outputs = layers.linear("plans", hidden_layers(layers, sums, "planning"))
    return outputs.reshape(*outputs.shape[:-1], 2, HORIZON, -1)


def relative_prices(schema: Schema, features: np.ndarray) -> tuple[np.ndarray, float]:
    """Of `features`, in typical prices; and that typical price, in units."""
    prices = (schema.price_list.prices + schema.price_list.fees)[features]
    return (prices / prices.mean()).astype(np.float32), float(prices.mean())


@dataclass(frozen=True)
class Lookahead(Part, kind="lookahead"):
    schema: Schema
    network: KnownNetwork  # with the layers of `plans`
    features: np.ndarray  # those that it plans for; any other comes after them
    reads_probabilities: ClassVar[bool] = False
    reads_budget: ClassVar[bool] = True

    @property
    def reads_absence(self) -> bool:
        return self.network.reads_absence

    @cached_property
    def _typical_price(self) -> float:
        return relative_prices(self.schema, self.features)[1]

    def score(self, state: State) -> np.ndarray:
        gains, later = self._plans(state)  # [cases, horizons, features] each
        first = np.maximum(state.costs[:, None, self.features], 1)
        later = later * np.arange(HORIZON)[:, None] * self._typical_price
        left = (state.budget - state.spent)[:, None, None] + SLACK * self._typical_price
        rates = DISCOUNTS * gains / (first + later) * ((later == 0) | (first + later <= left))
        return self._for_all(state, rates.max(axis=1))

    def information(self, state: State) -> np.ndarray:
        """What each feature alone should tell of the class, in nats: [cases, features]."""
        return self._for_all(state, self._plans(state)[0][:, 0])

    def _plans(self, state: State) -> np.ndarray:
        logs = plans(self.network, self.network.first_layer(state))
        return np.asarray(np.exp(logs.clip(-20, 5)).swapaxes(0, 1))

    def _for_all(self, state: State, planned: np.ndarray) -> np.ndarray:
        figures = np.zeros(state.mask.shape)
        figures[:, self.features] = planned
        return figures
