"""Running a method over budgets, batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.state import STOP, Predictor, State
from afa.core.trace import Trace
from afa.metrics.scores import Outcomes

VALUES_PER_SWEEP = 2**23


@dataclass(frozen=True)
class Sweep:
    """One batch of cases at several budgets.

    With prices or rounds each budget is its own run. Else there is one, and a budget is a prefix.
    """

    method: Method
    cases: Cases
    trace: Trace  # [runs × cases], run by run
    rows: np.ndarray  # [cases, budgets]: the row of `trace`
    steps: np.ndarray  # [cases, budgets]: the step of `trace.by_ask` at which that row is read

    @property
    def stoppable(self) -> Trace:
        """`trace.by_ask`, to be cut where a stop rule is first met."""
        schema, asks = self.method.schema, self.trace.by_ask
        if not schema.always:
            return asks
        # A panel may bring a mandatory feature's columns; only the first that does so counts.
        columns = schema.shown(np.eye(len(schema.features), dtype=bool))
        brings = np.pad(columns[:, schema.shown(schema.is_always)], ((0, 1), (0, 0)))[asks.order]
        return asks.held_until((brings & (brings.cumsum(axis=1) == 1)).any(axis=2))

    def outcomes(self, levels: Sequence[float | None] = (None,)) -> Outcomes:
        """The points are budgets × stop levels; a level cuts a trace short."""
        schema, trace, cuts = self.method.schema, self.stoppable, []
        for level in levels:
            reached = np.zeros(trace.spent.shape, dtype=bool)
            if level is not None:
                reached |= self.method.sure_at(level).reached(trace.probabilities)
            reached[:, -1] = True
            cuts.append(np.minimum(self.steps, reached.argmax(axis=1)[self.rows]))
        steps = np.stack(cuts, axis=2).reshape(len(self.cases), -1)
        rows = self.rows.repeat(len(levels), axis=1)
        spent, probabilities = trace.spent[rows, steps], trace.probabilities[rows, steps]
        truth, decisions = schema.task.truth(self.cases), self.method.decide(probabilities)
        found = Outcomes.of(schema, truth, spent, probabilities, decisions)
        return replace(found, intervals=self.method.intervals)

    def last_run(self) -> Trace:
        """The trace at the highest budget."""
        return self.trace[self.rows[:, -1]]

    def judged_by(self, predictor: Predictor) -> "Sweep":
        """The same purchases, with another predictor's probabilities."""
        positions = np.arange(len(self.trace.order))
        cases = replace(self.cases[positions % len(self.cases)], ids=positions)
        replay = Replay(self.trace.order)
        asks = self.trace.by_ask
        steps = self.steps
        if self.trace.asks:  # count the purchases among them
            bought = self.trace.order[:, None, :] == asks.order[..., None]
            bought = bought.any(axis=2) & (asks.order != STOP)
            steps = np.pad(bought.cumsum(axis=1), ((0, 0), (1, 0)))[self.rows, steps]
        schema = replace(self.method.schema, always=())  # or it would reorder the purchases
        return replace(self, trace=acquire(schema, replay, predictor, cases), steps=steps)


def sweeps(
    method: Method, cases: Cases, budgets: Sequence[float], ends_only: bool = False
) -> Iterator[Sweep]:
    """With `ends_only`, a run may lack the probabilities from before its last step."""
    schema, prefixes = method.schema, method.budgets_are_prefixes
    runs = np.array([schema.budget] if prefixes and len(budgets) > 1 else budgets)
    per_run = max(schema.width, (schema.most_steps + 1) * len(schema.classes))
    size = max(16, min(VALUES_PER_SWEEP // (len(runs) * per_run), 8192))
    for start in range(0, len(cases), size):
        batch = cases[start : start + size]
        count = len(batch)
        repeated = batch[np.tile(np.arange(count), len(runs))]
        trace = method.run(repeated, runs.repeat(count), ends_only=ends_only)
        rows = np.arange(len(runs) * count).reshape(len(runs), count).T
        steps = trace.by_ask.lengths[rows]
        if ends_only:
            steps[:] = trace.by_ask.order.shape[1]
        if prefixes:  # a case ends with the purchase that uses up its budget
            short = trace.by_ask.spent[:, None, :] < np.array(budgets, dtype=np.int64)[:, None]
            steps = np.minimum(steps, short.sum(axis=2)[rows, np.arange(len(budgets))])
        yield Sweep(method, batch, trace, np.broadcast_to(rows, steps.shape), steps)


def outcomes_at(
    method: Method,
    cases: Cases,
    budgets: Sequence[float],
    levels: Sequence[float | None] = (None,),
) -> Outcomes:
    ends_only = not method.budgets_are_prefixes and not any(levels)
    parts = sweeps(method, cases, budgets, ends_only)
    return Outcomes.join([sweep.outcomes(levels) for sweep in parts])


def objective_budgets(schema: Schema) -> list[float]:
    return [schema.budget] if schema.minimises_cost else schema.curve_budgets


def objectives(outcomes: Outcomes) -> np.ndarray:
    """[cases], lower is better: price plus penalty where that is the aim, else −the mean score."""
    if outcomes.schema.minimises_cost:
        return outcomes.costs[:, 0]
    return -outcomes.shares().mean(axis=1)


def case_objectives(method: Method, cases: Cases) -> np.ndarray:
    return objectives(outcomes_at(method, cases, objective_budgets(method.schema)))


def sample_cases(cases: Cases, limit: int) -> Cases:
    """About `limit` cases at most, in whole groups, and never without a rare class."""
    sample = cases.sample(limit, 0)
    lost = np.setdiff1d(cases.labels, sample.labels)
    if not len(lost):
        return sample
    kept = np.isin(cases.ids, sample.ids)
    kept[[(cases.labels == label).argmax() for label in lost]] = True
    return cases[kept]


@dataclass(frozen=True)
class Replay:
    """Makes recorded purchases again. A case's id is its row in `order`."""

    order: np.ndarray  # [cases, steps], padded with STOP

    def score(self, state: State) -> np.ndarray:
        wanted = self.order[state.ids, state.step : state.step + 1]  # no column past the end
        bought = (wanted[..., None] == np.arange(state.mask.shape[1])).any(axis=1)
        return np.where(bought, 0.0, -np.inf)
