"""A flowchart at work: as a selector and predictor, and beside its policy on the same cases."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import TypeAdapter

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.method import Method, Stopping
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.trace import Trace
from afa.metrics.intervals import Interval, bounded_mean
from afa.metrics.measure import figures_of, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.support import support_of
from afa.selectors.flowchart.chart import Box, Comparison, Figure
from afa.stopping.rounds import AllAtOnce

# The names under which a protocol stores its figures, and theirs in the measure.
FIGURES = {
    "spend": "mean_spend",
    "error": "error",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "cost": "mean_cost",
}


@dataclass(frozen=True)
class Flowchart(Part, kind="flowchart"):
    """Orders what the boxes say, and believes what was true of the training cases in each."""

    schema: Schema
    chart: Box
    reads_absence: ClassVar[bool] = True  # "no result" is an arrow like any other
    reads_probabilities: ClassVar[bool] = False

    def export(self) -> dict[str, Any]:
        return {"chart": TypeAdapter(Box).dump_python(self.chart, mode="json")}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        return cls(schema, TypeAdapter(Box).validate_python(stored["chart"]))

    def score(self, state: State) -> np.ndarray:
        scores = np.full(state.mask.shape, -np.inf)
        for _, rows, awaited in self._positions(state):
            scores[np.ix_(rows, np.array(awaited, dtype=np.int64))] = 0
        return scores

    def predict(self, state: State) -> np.ndarray:
        probabilities = np.empty((len(state.mask), len(self.schema.classes)), dtype=np.float32)
        for box, rows, _ in self._positions(state):
            probabilities[rows] = box.probabilities
        return probabilities

    def refers(self, state: State) -> bool:
        """Whether any case has ended where training shows no way."""
        return any(box.referred and len(rows) for box, rows, _ in self._positions(state))

    def _positions(self, state: State) -> Iterator[tuple[Box, np.ndarray, tuple[int, ...]]]:
        """Each box with the cases that have got that far, and the features that they await."""
        settled = state.mask | state.unavailable
        if self.schema.prerequisites:
            settled |= self.schema.prerequisites.chains(state).hopeless
        waiting = [(self.chart, np.arange(len(settled)))]
        while waiting:
            box, rows = waiting.pop()
            for features in box.orders:
                done = settled[np.ix_(rows, np.array(features))].all(axis=1)
                yield box, rows[~done], features
                rows = rows[done]
            if box.question is None:
                yield box, rows, ()
            waiting += box.parted(state.known, rows)


def rounds_of(policy: Method) -> AllAtOnce | None:
    """A chart orders each box's features together, within its policy's rounds."""
    return AllAtOnce(policy.schema, policy.stop.rounds.count) if policy.stop.rounds else None


def follow(chart: Box, policy: Method, cases: Cases) -> tuple[Trace, np.ndarray]:
    """The printed chart under its policy's rules: the trace, and the decisions [cases]."""
    schema, reader = policy.schema, Flowchart(policy.schema, chart)
    trace = acquire(schema, reader, None, cases, policy.budget, rounds=rounds_of(policy))
    received = (trace.order[..., None] == np.arange(len(schema.features))).any(axis=1)
    seen = schema.shown(received | schema.price_list.free)
    return trace, chart.decide(np.where(seen, cases.values, np.nan))


def compare(chart: Box, policy: Method, cases: Cases) -> Comparison:
    found = pooled([_compared(chart, policy, draw) for draw in cases.draws])
    figures = {key: Figure(*map(astuple, spans.values())) for key, spans in found.items()}
    reader = Flowchart(policy.schema, chart)
    on_paper = Method(
        policy.schema, reader, reader, Stopping(policy.budget, rounds=rounds_of(policy))
    )
    support = support_of(on_paper, cases)
    remark = (support.withheld or support.assumption) if support else None
    return Comparison(len(cases), figures, remark)


def _compared(chart: Box, policy: Method, cases: Cases) -> dict[str, dict[str, Interval]]:
    """For each figure, the parts of a `Figure` in their order."""
    schema, cap, (trace, decisions) = policy.schema, policy.budget, follow(chart, policy, cases)
    theirs = run_policy(policy, cap, cases)
    own = replace(theirs, decisions=decisions, spent=trace.spent[:, -1])
    positive, everyone = cases.labels == schema.positive_class, np.ones(len(cases), dtype=bool)
    gained = (own.decisions == cases.labels).astype(float) - (theirs.decisions == cases.labels)
    # Each case's difference, the most that it could be, and the cases that count.
    differences = {
        "spend": (own.spent - theirs.spent, cap, everyone),
        "error": (-gained, 1, everyone),
        "sensitivity": (gained, 1, positive),
        "specificity": (gained, 1, ~positive),
        "cost": (own.costs - theirs.costs, cap + np.ptp(schema.penalty_matrix), everyone),
    }
    of_chart, of_policy, figures = figures_of(own), figures_of(theirs), {}
    for key, (values, most, rows) in differences.items():
        if (found := of_chart.get(FIGURES[key])) and (other := of_policy[FIGURES[key]]):
            difference = bounded_mean(values[rows], -most, most, cases[rows].groups)
            figures[key] = {"protocol": found, "policy": other, "protocol_vs_policy": difference}
    return figures
