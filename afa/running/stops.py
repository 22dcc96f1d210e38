"""Why a case has stopped."""

from typing import Literal, NamedTuple

import numpy as np

from afa.core.acquisition import Acquisition
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_units

Stopped = Literal["decided", "budget", "rounds", "unavailable"]


class Stop(NamedTuple):
    kind: Stopped
    sentence: str


def why_stopped(method: Method, running: Acquisition) -> Stop:
    """For the one case of `running`, which orders nothing more."""
    state, schema = running.state, method.schema
    assert state.probabilities is not None
    if (rule := method.sensitivity_rule) and rule.reached(state.probabilities)[0]:
        return Stop("decided", "Sure enough: the risk is far enough from the threshold.")
    if method.confidence and state.probabilities.max() >= np.float32(method.confidence):
        return Stop(
            "decided", f"Sure enough: it has reached {100 * method.confidence:g}% confidence."
        )
    left = ~(state.mask | state.unavailable)[0]
    if running.chains is not None:
        left &= ~running.chains.hopeless[0]
    if not left.any():
        return Stop("unavailable", "Nothing is left to be had.")
    costs = state.costs[0]
    weighs_prices = method.price_rule is not None
    at_stake = float(schema.expected_penalty(state.probabilities)[0])
    no_worth = Stop("decided", "Sure enough: nothing that is left is worth its price.")
    if weighs_prices and at_stake <= costs[left].min() / UNITS_PER_MONEY:
        return no_worth
    fits = costs <= (state.budget - state.spent)[0]
    no_money = Stop("budget", "Out of money: what it would order next does not fit the budget.")
    if getattr(method.selector, "is_list", False):
        left &= _listed(method, to_units(schema.budget))
        if not left.any():
            return Stop("decided", "The list is complete.")
        fits &= _listed(method, int(state.budget[0]))
    if not (left & fits).any():
        return no_money
    if not (left & fits & state.affordable[0]).any():
        return Stop("rounds", "Out of rounds: there is none left for what it would order next.")
    return no_worth if schema.minimises_cost else Stop("decided", "It sees no use in what is left.")


def _listed(method: Method, budget: int) -> np.ndarray:
    """[features]: on a list's order for this budget."""
    order = method.selector.at(budget)  # type: ignore[attr-defined]
    return np.isin(np.arange(len(method.schema.features)), order)
