"""The record of a batch of cases."""

from dataclasses import dataclass

import numpy as np

from afa.core.state import STOP


@dataclass(frozen=True)
class Trace:
    """What was bought and believed. After a case stops, its spend and probabilities repeat."""

    order: np.ndarray  # [cases, steps], padded with STOP
    spent: np.ndarray  # [cases, steps + 1], in money
    probabilities: np.ndarray  # [cases, steps + 1, classes]; no classes without a predictor

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.order != STOP).sum(axis=1)

    @staticmethod
    def join(traces: list["Trace"]) -> "Trace":
        padded = [trace.padded(max(t.order.shape[1] for t in traces)) for trace in traces]
        return Trace(
            np.concatenate([trace.order for trace in padded]),
            np.concatenate([trace.spent for trace in padded]),
            np.concatenate([trace.probabilities for trace in padded]),
        )

    def padded(self, steps: int) -> "Trace":
        after = ((0, 0), (0, steps - self.order.shape[1]))
        held = np.minimum(np.arange(steps + 1), self.order.shape[1])
        order = np.pad(self.order, after, constant_values=STOP)
        return Trace(order, self.spent[:, held], self.probabilities[:, held])
