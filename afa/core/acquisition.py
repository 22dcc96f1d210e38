"""The one acquisition loop, for training rollouts, evaluation, batches and live cases.

It alone enforces the budget, shared fees, availability, prerequisites, conditions, mandatory
features, rounds, stop rules and no repeats, and it hands selectors and predictors the received and
given values only. It goes round by round; without a planner, a round holds one feature.

Mandatory features come first, and no stop rule holds until they are in. The limits that training
tries are raised to what they need; a user's are refused before they get here.
"""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases
from afa.core.overlaps import Overlaps
from afa.core.prerequisites import Chains
from afa.core.prices import UNITS_PER_MONEY, to_unit_array, to_units
from afa.core.schema import Schema
from afa.core.state import (
    STOP,
    Choices,
    Plan,
    Predictor,
    RoundPlanner,
    Selector,
    State,
    StopRule,
    reads_absence,
)
from afa.core.stop_rules import ProbabilityRule
from afa.core.trace import Round, Trace

VALUES_PER_BATCH = 2**22


class Acquisition:
    """A batch of cases. A round is planned, ordered, received and ended.

    Every `features` is [cases, count], padded with STOP.
    """

    def __init__(
        self,
        schema: Schema,
        selector: Selector,
        predictor: Predictor | None,
        values: np.ndarray,  # [cases, width]: only the free features and `given` are read
        budget: np.ndarray,  # [cases], in units
        ids: np.ndarray | None = None,
        stop_rules: Sequence[StopRule] = (),
        unavailable: np.ndarray | None = None,  # [cases, features]; by default, the empty free ones
        given: np.ndarray | None = None,  # [cases, width]: known already, unless empty
        rounds: RoundPlanner | None = None,
    ) -> None:
        # An unavailable feature takes no step, unless it uses a round or moves the probabilities.
        self.skips_unavailable = rounds is None and not reads_absence(selector, predictor)
        self.chains: Chains | None = None
        self._selector, self._predictor, self._stop_rules = selector, predictor, stop_rules
        self._slots, self._prices = schema.slots, schema.price_list
        self._prerequisites, self._rounds = schema.prerequisites, rounds
        self._overlaps, self._always = schema.overlaps, schema.is_always if schema.always else None
        self._scores: np.ndarray | None = None
        if schema.always:
            budget = np.maximum(budget, to_units(schema.least_budget))
        count, free = len(values), self._prices.free
        if unavailable is None:
            unavailable = free & ~schema.layout.available(values)
        mask, shown = np.tile(free, (count, 1)), free[schema.owners]
        if given is not None:
            given = given & ~shown & ~np.isnan(values)
            mask, shown = mask | given[:, self._slots].all(axis=2), shown | given
        self.pending = np.zeros_like(mask)  # [cases, features]: ordered, with no result yet
        self._paid = np.zeros_like(mask)  # bought, with a fee that still covers its fee group
        self.state = State(
            ids=np.arange(count) if ids is None else ids,
            known=np.where(shown, values, np.nan).astype(np.float32),
            mask=mask,
            unavailable=unavailable.copy(),
            order=np.empty((count, 0), dtype=np.int64),
            costs=self._prices.costs(self._paid),
            budget=budget,
            spent=np.zeros(count, dtype=np.int64),
            active=np.ones(count, dtype=bool),
            given=given,
            rounds_left=None if rounds is None else max(rounds.count, schema.least_rounds),
        )
        self._reprice()
        self._predict()

    @property
    def orderable(self) -> np.ndarray:
        """[cases, features]. Pending orders hold their money until their results come."""
        state = self.state
        fits = state.affordable
        due, reserved = self.mandatory()
        if due is not None or self.pending.any():
            held = self.pending if due is None else self.pending | due
            left = state.budget - state.spent - self.price_of(held) - reserved
            costs = self._prices.costs(self._paid | held)
            fits = fits & ~self.pending & (held | (costs <= left[:, None]))
        if self.chains is not None:
            fits = fits & (self.chains.waits == 0)
        return fits & state.active[:, None]

    @property
    def owed(self) -> np.ndarray:
        """[cases, features]: mandatory, and neither had nor ruled out."""
        if self._always is None:
            return np.zeros_like(self.pending)
        owed = self._always & ~(self.state.mask | self.state.unavailable)
        return np.asarray(owed if self.chains is None else owed & ~self.chains.hopeless)

    def mandatory(self) -> tuple[np.ndarray | None, np.ndarray | int]:
        """What is due now [cases, features], and the money [cases] kept for what must wait."""
        if self._always is None or not (owed := self.owed).any():
            return None, 0
        waiting = owed & (self.chains is not None and self.chains.waits > 0)
        return owed & ~waiting, waiting @ (self._prices.prices + self._prices.fees)

    def price_of(self, features: np.ndarray) -> np.ndarray:
        """Of ordering these [cases, features] now, with their unpaid fees: [cases], in units."""
        return self._prices.totals(self._paid | features) - self._prices.totals(self._paid)

    def choices(self) -> Choices:
        """What each case may want next, once the stop rules have had their say."""
        state, allowed = self.state, self.orderable
        if self.chains is not None:
            later = (self.chains.waits > 0) & ~self.owed
            allowed |= later & state.affordable & state.active[:, None]
        allowed &= ~state.unavailable
        if not allowed.any():
            return Choices(np.full(allowed.shape, -np.inf), allowed, self.chains)
        if self._scores is None:
            self._scores = self._selector.score(state)
        scores = wanted = np.where(allowed, self._scores, -np.inf)
        for rule in self._stop_rules:
            scores = rule.restrict(state, scores)
        due, reserved = self.mandatory()
        if due is not None:
            due = due & allowed
            if self._overlaps and self._rounds is None:  # a round is weighed as a whole
                due = self._with_panel(due, np.where(due, -np.inf, wanted), self._overlaps)
            scores = np.where(due.any(axis=1, keepdims=True), wanted, scores)
            scores[due & (scores == -np.inf)] = 0
        return Choices(scores, allowed, self.chains, due, reserved, self._overlaps)

    def _with_panel(self, due: np.ndarray, scores: np.ndarray, overlaps: Overlaps) -> np.ndarray:
        """`due`, with the panel that is wanted next in place of what it holds of that.

        The case might have stopped before the panel, so this may add no more than it can save.
        """
        for rule in self._stop_rules:
            if not isinstance(rule, ProbabilityRule):  # which must only cut a trace short
                scores = rule.restrict(self.state, scores)
        panel = np.arange(due.shape[1]) == scores.argmax(axis=1, keepdims=True)
        panel &= (scores > -np.inf) & self.orderable
        held = due & overlaps.within(overlaps.columns(panel))
        pays = self.price_of(panel) <= 2 * self.price_of(held)
        return np.where(pays[:, None], due & ~held | panel, due)

    def plan(self) -> Plan:
        """A round's columns come for the least money, as by a panel in place of its parts."""
        choices = self.choices()
        if self._rounds is None or (choices.scores == -np.inf).all():
            plan = choices.best()
        else:
            plan = self._rounds.plan(self.state, choices)
        if (overlaps := self._overlaps) is None:
            return plan
        planned = (plan.features[..., None] == np.arange(len(self._slots))).any(axis=1)
        needed = overlaps.columns(planned) & np.isnan(self.state.known)
        best = overlaps.cheapest(planned, needed, choices.allowed & self.orderable, self.price_of)
        ordered = np.argsort(~best, axis=1, kind="stable")[:, : plan.features.shape[1]]
        cheaper = np.where(np.take_along_axis(best, ordered, axis=1), ordered, STOP)
        same = (best == planned).all(axis=1, keepdims=True)
        features, wanted = np.where(same, [plan.features, plan.wanted], cheaper)
        return replace(plan, features=features, wanted=wanted)

    def order(self, features: np.ndarray) -> None:
        rows, places = np.nonzero(features != STOP)
        cells, pending = (rows, features[rows, places]), self.pending.copy()
        pending[cells] = True
        keeps_rules = self.orderable[cells].all()
        if features.shape[1] > 1:
            keeps_rules &= (self.price_of(pending) <= self.state.budget - self.state.spent).all()
            keeps_rules &= pending.sum() == self.pending.sum() + len(rows)
        if not keeps_rules:
            raise ValueError(
                "an order is a repeat, over budget, ahead of a prerequisite, after the last round, "
                "or for a case that has stopped"
            )
        self.pending = pending

    def receive(self, features: np.ndarray, values: np.ndarray) -> Round:
        """Their results, from `values` [cases, width]. One that is empty there is unavailable,
        and costs nothing. A case that asked for nothing stops.
        """
        state, received, spent = self.state, features.copy(), np.empty(features.shape)
        for place, asked in enumerate(features.T):
            received[self._drop_unavailable(asked, values), place] = STOP
            self._record(received[:, place], values)
            spent[:, place] = state.spent / UNITS_PER_MONEY
        self._reprice()
        if not self.skips_unavailable or (received != STOP).any():
            state.order = np.hstack([state.order, received])
            state.active = (features != STOP).any(axis=1)
            self._scores = None
            self._predict()
        return Round(features, received, spent)

    def end_round(self) -> None:
        """Where rounds are counted, fees are due again in the next."""
        if self.state.rounds_left is not None:
            self.state.rounds_left -= 1
            self._paid[:] = False
            self._reprice()

    def advance(self, values: np.ndarray) -> Round | None:
        """Each case's next round, from `values` [cases, width]; None once all are done."""
        features = self.plan().features
        while self.pass_over(features[:, 0], values):
            features = self.plan().features
        return None if (features == STOP).all() else self.play(features, values)

    def pass_over(self, asked: np.ndarray, values: np.ndarray) -> bool:
        """Whether any of `asked` [cases] is unavailable and takes no step: then plan again."""
        if not (self.skips_unavailable and self._drop_unavailable(asked, values).any()):
            return False
        self._reprice()
        return True

    def play(self, features: np.ndarray, values: np.ndarray) -> Round:
        """A whole round: ordered, received and ended."""
        self.order(features)
        results = self.receive(features, values)
        self.end_round()
        return results

    def fork(self) -> "Acquisition":
        """The same cases, to try something on."""
        other = copy(self)
        other.state = deepcopy(self.state)
        other.pending, other._paid = self.pending.copy(), self._paid.copy()
        return other

    def relaxed(self, money: int) -> "Acquisition":
        """A fork with `money` units left and one more round, to see what the limits held back."""
        other = self.fork()
        state, other._scores = other.state, None
        state.budget, state.memory = state.spent + money, {}
        if state.rounds_left is not None:
            state.rounds_left += 1
        other._reprice()
        return other

    def _drop_unavailable(self, asked: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Notes where `asked` [cases] brings nothing new, and returns that."""
        cells = np.arange(len(asked))[:, None], self._slots[asked]
        nothing = np.isnan(values[cells])
        if self.state.given is not None or self._overlaps:
            nothing |= ~np.isnan(self.state.known[cells])
        missing = (asked != STOP) & nothing.all(axis=1)
        self.pending[missing, asked[missing]] = False
        self.state.unavailable[missing, asked[missing]] = True
        return missing

    def _record(self, received: np.ndarray, values: np.ndarray) -> None:
        """`received` [cases] is paid for, and becomes known."""
        state, rows = self.state, np.flatnonzero(received != STOP)
        features = received[rows]
        if not self.pending[rows, features].all():
            raise ValueError("a result came for a feature that was not ordered")
        self.pending[rows, features] = False
        state.spent = state.spent.copy()
        state.spent[rows] += self._prices.costs(self._paid)[rows, features]
        cells = rows[:, None], self._slots[features]
        state.known[cells] = values[cells]
        state.mask[rows, features] = self._paid[rows, features] = True

    def _reprice(self) -> None:
        state, left = self.state, self.state.rounds_left
        if overlaps := self._overlaps:  # what has nothing new to ask for is settled
            filled, asked = ~np.isnan(state.known), state.mask | state.unavailable
            settled = overlaps.within(filled | overlaps.columns(asked)) & overlaps.shared
            settled &= ~(asked | self.pending)
            state.mask |= settled & overlaps.touching(filled)
            state.unavailable |= settled & ~state.mask
        if self._prerequisites is None:
            state.costs = self._prices.costs(self._paid)
            state.barred = np.ones_like(state.mask) if left == 0 else None
            return
        self.chains = chains = self._prerequisites.chains(state)
        state.costs = self._prerequisites.costs(chains, self._paid, in_rounds=left is not None)
        state.barred = chains.hopeless | (False if left is None else chains.waits >= left)

    def _predict(self) -> None:
        if self._predictor is None:
            return
        state = self.state
        latest = self._predictor.predict(state)
        if state.probabilities is not None:
            latest = np.where(state.active[:, None], latest, state.probabilities)
        state.probabilities = latest


def acquire(
    schema: Schema,
    selector: Selector,
    predictor: Predictor | None,
    cases: Cases,
    budget: float | np.ndarray | None = None,
    *,
    stop_rules: Sequence[StopRule] = (),
    max_steps: int | None = None,
    predict_last: bool = False,
    given: np.ndarray | None = None,
    rounds: RoundPlanner | None = None,
) -> Trace:
    """Run cases whose values are all at hand to their end. Their labels are not read.

    `budget` is money, for all or per case; by default the schema's. `given` [width] or
    [cases, width] marks values that are known from the start. With `predict_last` the predictor is
    asked only at the end, and earlier probabilities are NaN. `max_steps` counts unavailable
    features too where they are evidence.
    """
    units = to_unit_array(np.broadcast_to(schema.budget if budget is None else budget, len(cases)))
    traces = []
    for rows in batch_slices(schema, len(cases)):
        values = cases.values[rows]
        running = Acquisition(
            schema,
            selector,
            None if predict_last else predictor,
            values,
            units[rows],
            ids=cases.ids[rows],
            stop_rules=stop_rules,
            given=None if given is None else np.broadcast_to(given, cases.values.shape)[rows],
            rounds=rounds,
        )
        traces.append(_run_to_end(running, values, max_steps, predictor if predict_last else None))
    return Trace.join(traces)


def _beliefs(state: State) -> np.ndarray:
    return state.known[:, :0] if state.probabilities is None else state.probabilities


def _run_to_end(
    running: Acquisition, values: np.ndarray, max_steps: int | None, last: Predictor | None
) -> Trace:
    state, rounds, beliefs = running.state, [], [_beliefs(running.state)]
    while state.step != max_steps and (results := running.advance(values)):
        rounds.append(results)
        beliefs.append(_beliefs(state))
    if last is not None:
        state.active = np.ones_like(state.active)
        final = last.predict(state)
        beliefs = [np.full_like(final, np.nan)] * len(rounds) + [final]
    probabilities = np.stack(beliefs, axis=1, dtype=np.float32)
    return Trace.of_rounds(rounds, probabilities, numbered=state.rounds_left is not None)


def batch_slices(schema: Schema, count: int) -> list[slice]:
    """Cut `count` cases into batches that keep memory bounded."""
    size = int(np.clip(VALUES_PER_BATCH // schema.width, 16, schema.layout.most_cases_per_batch))
    return [slice(start, start + size) for start in range(0, count, size)]
