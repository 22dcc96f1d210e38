"""Why a case has stopped."""

from typing import Literal, NamedTuple

import numpy as np

from afa.core.acquisition import Acquisition
from afa.core.method import Method
from afa.core.prices import to_units
from afa.core.state import STOP

Stopped = Literal["decided", "budget", "rounds", "unavailable"]


class Stop(NamedTuple):
    kind: Stopped
    sentence: str


NO_WORTH = Stop("decided", "Sure enough: nothing that is left is worth its price.")
NO_MONEY = Stop("budget", "Out of money: what it would order next does not fit the budget.")
NO_ROUND = Stop("rounds", "Out of rounds: there is none left for what it would order next.")


def why_stopped(method: Method, running: Acquisition) -> Stop:
    """For the one case of `running`, which orders nothing more."""
    state, schema = running.state, method.schema
    assert state.probabilities is not None
    if (rule := method.stop.sensitivity) and rule.reached(state.probabilities)[0]:
        return Stop("decided", "Sure enough: the risk is far enough from the threshold.")
    if (level := method.stop.level) and method.sure_at(level).reached(state.probabilities)[0]:
        return Stop("decided", f"Sure enough: {method.sure_at(level).description}.")
    left = ~(state.mask | state.unavailable)[0]
    if running.chains is not None:
        left &= ~running.chains.hopeless[0]
    if not left.any():
        return Stop("unavailable", "Nothing is left to be had.")
    if method.stop.price is not None:
        return _held_back(method, running) or NO_WORTH
    fits = state.costs[0] <= (state.budget - state.spent)[0]
    if getattr(method.selector, "is_list", False):
        left &= _listed(method, to_units(schema.budget))
        if not left.any():
            return Stop("decided", "The list is complete.")
        fits &= _listed(method, int(state.budget[0]))
    if hasattr(method.selector, "chart"):
        left &= method.selector.score(state)[0] > -np.inf
        if not left.any():
            return Stop("decided", "The flowchart ends here.")
    if not (left & fits).any():
        return NO_MONEY
    if not (left & fits & state.affordable[0]).any():
        return NO_ROUND
    return NO_WORTH if schema.minimises_cost else Stop("decided", "It sees no use in what is left.")


def _held_back(method: Method, running: Acquisition) -> Stop | None:
    """The limit that bars what the policy finds worth its price, if it finds anything so."""
    state, relaxed = running.state, running.relaxed(to_units(method.schema.budget))
    plan = relaxed.plan()
    if not len(wanted := plan.wanted[0, plan.features[0] != STOP]):
        return None
    money = (state.budget - state.spent)[0]
    if state.costs[0, wanted[0]] > money:
        return NO_MONEY
    if state.barred is not None and state.barred[0, wanted].any():
        return NO_ROUND
    ordered = np.isin([range(len(method.schema.features))], plan.features)
    return NO_MONEY if running.price_of(ordered)[0] > money else None


def _listed(method: Method, budget: int) -> np.ndarray:
    """[features]: on a list's order for this budget."""
    order = method.selector.at(budget)  # type: ignore[attr-defined]
    return np.isin(np.arange(len(method.schema.features)), order)
