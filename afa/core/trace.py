"""The record of a batch of cases."""

from dataclasses import dataclass

import numpy as np

from afa.core.state import STOP


@dataclass(frozen=True)
class Trace:
    """What was bought and believed. After a case stops, its spend and probabilities repeat.

    A step's probabilities are those on which the case bought its next feature, or stopped.
    """

    order: np.ndarray  # [cases, steps], padded with STOP
    spent: np.ndarray  # [cases, steps + 1], in money
    probabilities: np.ndarray  # [cases, steps + 1, classes]; no classes without a predictor
    asks: "Trace | None" = None  # where absence is evidence: with unavailable features as steps

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.order != STOP).sum(axis=1)

    @property
    def by_ask(self) -> "Trace":
        """With a step for every point at which the probabilities moved and a case could stop."""
        return self.asks or self

    def __getitem__(self, rows: np.ndarray) -> "Trace":
        asks = self.asks and self.asks[rows]
        return Trace(self.order[rows], self.spent[rows], self.probabilities[rows], asks)

    def with_asks(self, asked: np.ndarray) -> "Trace":
        """From a trace whose `order` has STOP wherever `asked` [cases, steps] was unavailable."""
        received, rows = self.order != STOP, np.arange(len(asked))[:, None]
        steps = np.argsort(~received, axis=1, kind="stable")[:, : received.sum(axis=1).max()]
        last = np.full((len(asked), 1), asked.shape[1])
        before = np.hstack([np.where(received[rows, steps], steps, last), last])
        asks = Trace(asked, self.spent, self.probabilities)
        spent, probabilities = self.spent[rows, before], self.probabilities[rows, before]
        return Trace(self.order[rows, steps], spent, probabilities, asks)

    @staticmethod
    def join(traces: list["Trace"]) -> "Trace":
        padded = [trace.padded(max(t.order.shape[1] for t in traces)) for trace in traces]
        return Trace(
            np.concatenate([trace.order for trace in padded]),
            np.concatenate([trace.spent for trace in padded]),
            np.concatenate([trace.probabilities for trace in padded]),
            Trace.join([t.by_ask for t in traces]) if any(t.asks for t in traces) else None,
        )

    def padded(self, steps: int) -> "Trace":
        after = ((0, 0), (0, steps - self.order.shape[1]))
        held = np.minimum(np.arange(steps + 1), self.order.shape[1])
        order = np.pad(self.order, after, constant_values=STOP)
        return Trace(order, self.spent[:, held], self.probabilities[:, held], self.asks)
