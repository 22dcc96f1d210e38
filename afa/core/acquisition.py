"""The one acquisition loop, for training rollouts, evaluation, batches and live cases.

It alone enforces the budget, shared fees, availability, prerequisites, rounds, stop rules and no
repeats, and it hands selectors and predictors the received and given values only.
"""

from collections.abc import Sequence
from copy import copy, deepcopy

import numpy as np

from afa.core.dataset import Cases
from afa.core.prerequisites import Chains
from afa.core.prices import UNITS_PER_MONEY, to_unit_array
from afa.core.rounds import Choices, Plan, RoundPlanner
from afa.core.schema import Schema
from afa.core.state import STOP, Predictor, Selector, State, StopRule, reads_absence
from afa.core.trace import Round, Trace

VALUES_PER_BATCH = 2**22


class Acquisition:
    """A batch of cases. A feature is ordered, and later either received or cancelled.

    Every `features` [cases] holds STOP for the cases that are left out.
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
        unavailable: np.ndarray | None = None,  # [cases, features]: known to be so from the start
        given: np.ndarray | None = None,  # [cases, width]: known already, unless empty
        rounds: RoundPlanner | None = None,
    ) -> None:
        # Then an order that is cancelled is a step too, as it moves the probabilities.
        self.reads_absence = reads_absence(selector, predictor)
        self.asked: list[np.ndarray] = []  # each step's features [cases], received or not
        self.chains: Chains | None = None
        self._selector, self._predictor, self._stop_rules = selector, predictor, stop_rules
        self._slots, self._prices = schema.slots, schema.price_list
        self._prerequisites, self._rounds = schema.prerequisites, rounds
        self._scores: np.ndarray | None = None
        count, free = len(values), self._prices.free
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
            unavailable=np.zeros_like(mask) if unavailable is None else unavailable.copy(),
            order=np.empty((count, 0), dtype=np.int64),
            costs=self._prices.costs(self._paid),
            budget=budget,
            spent=np.zeros(count, dtype=np.int64),
            active=np.ones(count, dtype=bool),
            given=given,
            rounds_left=None if rounds is None else rounds.count,
        )
        self._reprice()
        self._predict()

    @property
    def orderable(self) -> np.ndarray:
        """[cases, features]. Pending orders hold their money until they are cancelled."""
        state = self.state
        fits = state.affordable
        if self.pending.any():
            left = state.budget - state.spent - self.price_of(self.pending)
            costs = self._prices.costs(self._paid | self.pending)
            fits = fits & ~self.pending & (costs <= left[:, None])
        if self.chains is not None:
            fits = fits & (self.chains.waits == 0)
        return fits & state.active[:, None]

    def price_of(self, features: np.ndarray) -> np.ndarray:
        """Of ordering these [cases, features] now, with their unpaid fees: [cases], in units."""
        return self._prices.totals(self._paid | features) - self._prices.totals(self._paid)

    def choices(self) -> Choices:
        """What each case may want next, once the stop rules have had their say."""
        state, allowed = self.state, self.orderable
        if self.chains is not None:
            allowed |= (self.chains.waits > 0) & state.affordable & state.active[:, None]
        allowed &= ~state.unavailable
        if self._rounds is not None:  # its rules go by the probabilities, so they stop whole cases
            allowed = self._restricted(np.where(allowed, 0.0, -np.inf)) == 0
        if not allowed.any():
            return Choices(np.full(allowed.shape, -np.inf), allowed, self.chains)
        if self._scores is None:
            self._scores = self._selector.score(state)
        scores = self._restricted(np.where(allowed, self._scores, -np.inf))
        return Choices(scores, allowed, self.chains)

    def suggest(self) -> np.ndarray:
        """The feature to order next, or STOP: [cases]."""
        scores = self.choices().scores
        wanted = np.where(scores.max(axis=1) == -np.inf, STOP, scores.argmax(axis=1))
        return wanted if self.chains is None else self.chains.first_for(wanted, self.pending)

    def plan(self) -> Plan:
        """The next round. Without rounds it holds one feature."""
        choices = self.choices()
        if self._rounds is not None and choices.allowed.any():
            return self._rounds.plan(self.state, choices)
        scores = np.pad(choices.scores, ((0, 0), (0, 1)), constant_values=-np.inf)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :2]
        best[np.take_along_axis(scores, best, axis=1) == -np.inf] = STOP
        return Plan(self.suggest()[:, None], best[:, :1], best[:, 1])

    def order(self, features: np.ndarray) -> None:
        """[cases], or [cases, count] for several at once."""
        table = features.reshape(len(features), -1)
        rows, places = np.nonzero(table != STOP)
        pending = self.pending.copy()
        pending[rows, table[rows, places]] = True
        keeps_rules = self.orderable[rows, table[rows, places]].all()
        if table.shape[1] > 1:
            keeps_rules &= (self.price_of(pending) <= self.state.budget - self.state.spent).all()
            keeps_rules &= pending.sum() == self.pending.sum() + len(rows)
        if not keeps_rules:
            raise ValueError(
                "an order is a repeat, over budget, ahead of a prerequisite, after the last round, "
                "or for a case that has stopped"
            )
        self.pending = pending

    def cancel(self, features: np.ndarray) -> None:
        """Record that these features cannot be had. That costs nothing."""
        self._record_unavailable(features)
        if self.reads_absence:
            self._step([features], [np.full_like(features, STOP)])
        else:
            self._reprice()

    def receive(self, features: np.ndarray, values: np.ndarray) -> None:
        """Take one step; a case that receives nothing stops.

        `values` [cases, widest feature] follows `schema.slots`.
        """
        self._record(features, values)
        self._step([features], [features])

    def receive_together(self, features: np.ndarray, values: np.ndarray) -> Round:
        """The results of `features` [cases, count], from `values` [cases, width], all at once."""
        received, spent = [], []
        for asked in features.T:
            missing = self._lacks(asked, values)
            self._record_unavailable(np.where(missing, asked, STOP))
            received.append(np.where(missing, STOP, asked))
            self._record(received[-1], self._values_of(asked, values))
            spent.append(self.state.spent / UNITS_PER_MONEY)
        self._step(list(features.T), received)
        return Round(features, np.column_stack(received), np.column_stack(spent))

    def end_round(self) -> None:
        """From here on its fees are due again, and its results count as prerequisites."""
        assert self.state.rounds_left is not None
        self.state.rounds_left -= 1
        self._paid[:] = False
        self._reprice()

    def round_from(self, values: np.ndarray) -> Round | None:
        """Ask each case's next round of `values` [cases, width]; None once all are done."""
        features = self.plan().features
        if (features == STOP).all():
            return None
        self.order(features)
        results = self.receive_together(features, values)
        self.end_round()
        return results

    def step_from(self, values: np.ndarray) -> bool:
        """Ask each case's next feature of `values` [cases, width]; False once all are done."""
        asked, received = np.full((2, len(values)), STOP)
        choosing = self.state.active
        while choosing.any():
            wanted = np.where(choosing, self.suggest(), STOP)
            self.order(wanted)
            missing = self._lacks(wanted, values)
            asked[choosing] = wanted[choosing]
            received[choosing] = np.where(missing, STOP, wanted)[choosing]
            self._record_unavailable(np.where(missing, wanted, STOP))
            choosing = missing & (not self.reads_absence)
            if self.chains is not None and choosing.any():
                self._reprice()
        if (asked == STOP).all():
            return False
        self._record(received, self._values_of(received, values))
        self._step([asked], [received])
        return True

    def fork(self) -> "Acquisition":
        """The same cases, to try something on."""
        other = copy(self)
        other.state, other.asked = deepcopy(self.state), list(self.asked)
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

    def _restricted(self, scores: np.ndarray) -> np.ndarray:
        for rule in self._stop_rules:
            scores = rule.restrict(self.state, scores)
        return scores

    def _lacks(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[cases]: whether asking brings nothing that was not given."""
        nothing = np.isnan(self._values_of(features, values))
        if self.state.given is not None:
            nothing |= self._values_of(features, self.state.given)
        return (features != STOP) & nothing.all(axis=1)

    def _record_unavailable(self, features: np.ndarray) -> None:
        cells = _cells(features)
        self.pending[cells], self.state.unavailable[cells] = False, True

    def _record(self, features: np.ndarray, values: np.ndarray) -> None:
        state, (rows, received) = self.state, _cells(features)
        if not self.pending[rows, received].all():
            raise ValueError("a result came for a feature that was not ordered")
        self.pending[rows, received] = False
        state.spent = state.spent.copy()
        state.spent[rows] += self._prices.costs(self._paid)[rows, received]
        cells, results = (rows[:, None], self._slots[received]), values[rows]
        if state.given is not None:
            results = np.where(state.given[cells], state.known[cells], results)
        state.known[cells] = results
        state.mask[rows, received] = self._paid[rows, received] = True

    def _step(self, asked: list[np.ndarray], received: list[np.ndarray]) -> None:
        state = self.state
        self.asked += asked
        state.order = np.column_stack([state.order, *received])
        state.active = (np.array(asked) != STOP).any(axis=0)
        self._scores = None
        if self._rounds is None:  # else the round's end does
            self._reprice()
        self._predict()

    def _reprice(self) -> None:
        state, left = self.state, self.state.rounds_left
        if self._prerequisites is None:
            state.costs = self._prices.costs(self._paid)
            state.barred = np.ones_like(state.mask) if left == 0 else None
            return
        self.chains = chains = self._prerequisites.chains(state)
        state.costs = self._prerequisites.costs(chains, self._paid, in_rounds=left is not None)
        state.barred = chains.hopeless | (False if left is None else chains.waits >= left)

    def _values_of(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, self._slots[features], axis=1)

    def _predict(self) -> None:
        if self._predictor is None:
            return
        state = self.state
        latest = self._predictor.predict(state)
        if state.probabilities is not None:
            latest = np.where(state.active[:, None], latest, state.probabilities)
        state.probabilities = latest


def _cells(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.flatnonzero(features != STOP)
    return rows, features[rows]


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
    features too where they are evidence. Neither of these two is for `rounds`.
    """
    assert rounds is None or (max_steps is None and not predict_last)
    units = to_unit_array(np.broadcast_to(schema.budget if budget is None else budget, len(cases)))
    stepwise, last = (None, predictor) if predict_last else (predictor, None)
    traces = []
    for rows in batch_slices(schema, len(cases)):
        values, ids = cases.values[rows], cases.ids[rows]
        known = None if given is None else np.broadcast_to(given, cases.values.shape)[rows]
        start = values, units[rows], ids, stop_rules, lacking(schema, values), known, rounds
        running = Acquisition(schema, selector, stepwise, *start)
        traces.append(
            _in_rounds(running, values) if rounds else _in_steps(running, values, max_steps, last)
        )
    return Trace.join(traces)


def lacking(schema: Schema, values: np.ndarray) -> np.ndarray:
    """The free features that these cases do not have: [cases, features]."""
    return schema.price_list.free & ~schema.layout.available(values)


def _beliefs(state: State) -> np.ndarray:
    return state.known[:, :0] if state.probabilities is None else state.probabilities


def _in_rounds(running: Acquisition, values: np.ndarray) -> Trace:
    rounds, beliefs = [], [_beliefs(running.state)]
    while (results := running.round_from(values)) is not None:
        rounds.append(results)
        beliefs.append(_beliefs(running.state))
    return Trace.of_rounds(rounds, np.stack(beliefs, axis=1, dtype=np.float32))


def _in_steps(
    running: Acquisition, values: np.ndarray, max_steps: int | None, last: Predictor | None
) -> Trace:
    state, spent, beliefs = running.state, [], []
    while True:
        spent.append(state.spent)
        beliefs.append(_beliefs(state))
        if state.step == max_steps or not running.step_from(values):
            break
    if last is not None:
        state.active = np.ones_like(state.active)
        final = last.predict(state)
        beliefs = [np.full_like(final, np.nan)] * state.step + [final]
    money = np.stack(spent, axis=1) / UNITS_PER_MONEY
    trace = Trace(state.order, money, np.stack(beliefs, axis=1, dtype=np.float32))
    if running.reads_absence and running.asked:
        return trace.with_asks(np.column_stack(running.asked))
    return trace


def batch_slices(schema: Schema, count: int) -> list[slice]:
    """Cut `count` cases into batches that keep memory bounded."""
    size = int(np.clip(VALUES_PER_BATCH // schema.width, 16, schema.layout.most_cases_per_batch))
    return [slice(start, start + size) for start in range(0, count, size)]
