"""Running a flowchart through the acquisition loop, under its policy's rules."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.trace import Trace
from afa.methods.rounds.fixed import AllAtOnce
from afa.protocol.chart import Box


@dataclass(frozen=True)
class _Reader:
    """A selector and predictor that does what the boxes say."""

    schema: Schema
    chart: Box
    reads_absence: ClassVar[bool] = True  # "no result" is an arrow like any other

    def score(self, state: State) -> np.ndarray:
        scores, settled = np.full(state.mask.shape, -np.inf), state.mask | state.unavailable
        if self.schema.prerequisites:
            settled |= self.schema.prerequisites.chains(state).hopeless
        waiting = [(self.chart, np.arange(len(scores)))]
        while waiting:
            box, rows = waiting.pop()
            for features in box.orders:
                cells = np.ix_(rows, np.array(features))
                scores[cells] = np.where(settled[cells], -np.inf, 0.0)
                rows = rows[settled[cells].all(axis=1)]
            waiting += box.parted(state.known, rows)
        return scores

    def predict(self, state: State) -> np.ndarray:
        return np.eye(len(self.schema.classes), dtype=np.float32)[self.chart.decide(state.known)]


def follow(chart: Box, policy: Method, cases: Cases) -> tuple[Trace, np.ndarray]:
    """The trace, and the decisions [cases]."""
    schema, reader = policy.schema, _Reader(policy.schema, chart)
    rounds = AllAtOnce(schema, policy.rounds.count) if policy.rounds else None
    trace = acquire(schema, reader, reader, cases, policy.budget, rounds=rounds)
    return trace, trace.probabilities[:, -1].argmax(axis=1)
