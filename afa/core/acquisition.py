"""The one acquisition loop, for training rollouts, evaluation, batches and live cases.

It alone enforces the budget, shared fees, availability, stop rules and no repeats, and it hands
selectors and predictors the received values only.
"""

from collections.abc import Sequence

import numpy as np

from afa.core.dataset import Cases
from afa.core.prices import UNITS_PER_MONEY, to_unit_array
from afa.core.schema import Schema
from afa.core.state import STOP, Predictor, Selector, State, StopRule, reads_absence
from afa.core.trace import Trace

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
        values: np.ndarray,  # [cases, width]: only the free features are read
        budget: np.ndarray,  # [cases], in units
        ids: np.ndarray | None = None,
        stop_rules: Sequence[StopRule] = (),
        unavailable: np.ndarray | None = None,  # [cases, features]: known to be so from the start
    ) -> None:
        # Then an order that is cancelled is a step too, as it moves the probabilities.
        self.reads_absence = reads_absence(selector, predictor)
        self.asked: list[np.ndarray] = []  # each step's features [cases], received or not
        self._selector, self._predictor, self._stop_rules = selector, predictor, stop_rules
        self._slots, self._prices = schema.slots, schema.price_list
        self._scores: np.ndarray | None = None
        count, free = len(values), self._prices.free
        mask = np.tile(free, (count, 1))
        self.pending = np.zeros_like(mask)  # [cases, features]: ordered, with no result yet
        self.state = State(
            ids=np.arange(count) if ids is None else ids,
            known=np.where(free[schema.owners], values, np.nan).astype(np.float32),
            mask=mask,
            unavailable=np.zeros_like(mask) if unavailable is None else unavailable.copy(),
            order=np.empty((count, 0), dtype=np.int64),
            costs=self._prices.costs(mask),
            budget=budget,
            spent=np.zeros(count, dtype=np.int64),
            active=np.ones(count, dtype=bool),
        )
        self._predict()

    @property
    def orderable(self) -> np.ndarray:
        """[cases, features]. Pending orders hold their money until they are cancelled."""
        state = self.state
        if not self.pending.any():
            return state.affordable & state.active[:, None]
        taken = state.mask | self.pending
        left = state.budget - self._prices.totals(taken)
        return ~taken & (self._prices.costs(taken) <= left[:, None]) & state.active[:, None]

    def suggest(self) -> np.ndarray:
        """The feature to order next, or STOP: [cases]."""
        allowed = self.orderable & ~self.state.unavailable
        if not allowed.any():
            return np.full(len(allowed), STOP)
        if self._scores is None:
            self._scores = self._selector.score(self.state)
        scores = np.where(allowed, self._scores, -np.inf)
        for rule in self._stop_rules:
            scores = rule.restrict(self.state, scores)
        return np.where(scores.max(axis=1) == -np.inf, STOP, scores.argmax(axis=1))

    def order(self, features: np.ndarray) -> None:
        cells = _cells(features)
        if not self.orderable[cells].all():
            raise ValueError("an order is a repeat, over budget, or for a case that has stopped")
        self.pending[cells] = True

    def cancel(self, features: np.ndarray) -> None:
        """Record that these features cannot be had. That costs nothing."""
        cells = _cells(features)
        self.pending[cells], self.state.unavailable[cells] = False, True
        if self.reads_absence:
            self._step(features, np.full_like(features, STOP))

    def receive(self, features: np.ndarray, values: np.ndarray) -> None:
        """Take one step; a case that receives nothing stops.

        `values` [cases, widest feature] follows `schema.slots`.
        """
        self._record(features, values)
        self._step(features, features)

    def step_from(self, values: np.ndarray) -> bool:
        """Ask each case's next feature of `values` [cases, width]; False once all are done."""
        asked, received = np.full((2, len(values)), STOP)
        choosing = self.state.active
        while choosing.any():
            wanted = np.where(choosing, self.suggest(), STOP)
            self.order(wanted)
            missing = (wanted != STOP) & np.isnan(self._values_of(wanted, values)).all(axis=1)
            asked[choosing] = wanted[choosing]
            received[choosing] = np.where(missing, STOP, wanted)[choosing]
            cells = _cells(np.where(missing, wanted, STOP))
            self.pending[cells], self.state.unavailable[cells] = False, True
            choosing = missing & (not self.reads_absence)
        if (asked == STOP).all():
            return False
        self._record(received, self._values_of(received, values))
        self._step(asked, received)
        return True

    def _record(self, features: np.ndarray, values: np.ndarray) -> None:
        state, (rows, received) = self.state, _cells(features)
        if not self.pending[rows, received].all():
            raise ValueError("a result came for a feature that was not ordered")
        self.pending[rows, received] = False
        state.spent = state.spent.copy()
        state.spent[rows] += state.costs[rows, received]
        state.known[rows[:, None], self._slots[received]] = values[rows]
        state.mask[rows, received] = True

    def _step(self, asked: np.ndarray, received: np.ndarray) -> None:
        state = self.state
        self.asked.append(asked)
        state.order = np.column_stack([state.order, received])
        state.active = asked != STOP
        state.costs = self._prices.costs(state.mask)
        self._scores = None
        self._predict()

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
) -> Trace:
    """Run cases whose values are all at hand to their end. Their labels are not read.

    `budget` is money, for all or per case; by default the schema's. With `predict_last` the
    predictor is asked only at the end, and earlier probabilities are NaN. `max_steps` counts
    unavailable features too where they are evidence.
    """
    units = to_unit_array(np.broadcast_to(schema.budget if budget is None else budget, len(cases)))
    stepwise, last = (None, predictor) if predict_last else (predictor, None)
    traces = []
    for rows in batch_slices(schema, len(cases)):
        values, ids = cases.values[rows], cases.ids[rows]
        start = values, units[rows], ids, stop_rules, lacking(schema, values)
        running = Acquisition(schema, selector, stepwise, *start)
        traces.append(_finish(running, values, max_steps, last))
    return Trace.join(traces)


def lacking(schema: Schema, values: np.ndarray) -> np.ndarray:
    """The free features that these cases do not have: [cases, features]."""
    return schema.price_list.free & ~schema.layout.available(values)


def _finish(
    running: Acquisition, values: np.ndarray, max_steps: int | None, last: Predictor | None
) -> Trace:
    state, spent, beliefs = running.state, [], []
    while True:
        spent.append(state.spent)
        beliefs.append(values[:, :0] if state.probabilities is None else state.probabilities)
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
