"""The record of a batch of cases."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from afa.core.schema import Schema
from afa.core.state import STOP


class Round(NamedTuple):
    """Features that were ordered together. Each array is [cases, count]."""

    asked: np.ndarray  # padded with STOP
    received: np.ndarray  # STOP also for what was unavailable
    spent: np.ndarray  # in all, once each was paid for; in money


@dataclass(frozen=True)
class Trace:
    """What was bought and believed. After a case stops, its spend and probabilities repeat.

    A step's probabilities are those on which the case bought its next feature, or stopped. So
    within a round they change only with its last step.
    """

    order: np.ndarray  # [cases, steps], padded with STOP
    spent: np.ndarray  # [cases, steps + 1], in money
    probabilities: np.ndarray  # [cases, steps + 1, classes]; no classes without a predictor
    asks: "Trace | None" = None  # with unavailable features as steps, where any took one
    rounds: np.ndarray | None = None  # [cases, steps]: see `step_rounds`

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.order != STOP).sum(axis=1)

    @property
    def by_ask(self) -> "Trace":
        """With a step for every point at which the probabilities moved and a case could stop."""
        return self.asks or self

    @property
    def step_rounds(self) -> np.ndarray:
        """[cases, steps]: from 1, and 0 for STOP. Without rounds each step is one."""
        if self.rounds is not None:
            return self.rounds
        return (self.order != STOP) * np.arange(1, self.order.shape[1] + 1)

    @staticmethod
    def of_rounds(rounds: list[Round], probabilities: np.ndarray, numbered: bool) -> "Trace":
        """`probabilities` [cases, rounds + 1, classes] are from before any, and after each."""
        count = len(probabilities)
        if not rounds:
            return Trace(np.empty((count, 0), dtype=np.int64), np.zeros((count, 1)), probabilities)
        asked, received, spent = map(np.hstack, zip(*rounds, strict=True))
        numbers = np.repeat(np.arange(1, len(rounds) + 1), [r.asked.shape[1] for r in rounds])
        rows, steps = np.arange(count)[:, None], front(asked != STOP)
        asked, received = asked[rows, steps], received[rows, steps]
        numbers = numbers[steps] * (asked != STOP)
        spent = np.pad(spent[rows, steps] * (asked != STOP), ((0, 0), (1, 0)))
        # The rounds that have ended before each step; past a case's last, all of them.
        upcoming = np.pad(numbers, ((0, 0), (0, 1)))
        ended = np.where(upcoming > 0, upcoming - 1, len(rounds))
        spent = np.maximum.accumulate(spent, axis=1)
        by_ask = Trace(
            asked, spent, probabilities[rows, ended], rounds=numbers if numbered else None
        )
        return by_ask if (asked == received).all() else by_ask._of_purchases(received != STOP)

    def held_until(self, mandatory: np.ndarray) -> "Trace":
        """For cutting short. No case stops before the last round that has a step in `mandatory`
        [cases, steps], so its earlier spend and probabilities become those after that round.
        """
        rounds = self.step_rounds
        last = (rounds * mandatory).max(axis=1, keepdims=True, initial=0)
        earliest = ((rounds > 0) & (rounds <= last)).sum(axis=1, keepdims=True)
        cells = (
            np.arange(len(rounds))[:, None],
            np.maximum(np.arange(rounds.shape[1] + 1), earliest),
        )
        return replace(self, spent=self.spent[cells], probabilities=self.probabilities[cells])

    def bought(self, schema: Schema) -> np.ndarray:  # [cases, features]
        mask = np.zeros((len(self.order), len(schema.features) + 1), dtype=bool)
        np.put_along_axis(mask, self.order, True, axis=1)
        return mask[:, :-1]  # STOP was the last

    def seen(self, schema: Schema) -> np.ndarray:
        """[cases, width]: the values that were bought, or are free."""
        return schema.shown(self.bought(schema) | schema.price_list.free)

    def __getitem__(self, rows: np.ndarray) -> "Trace":
        asks = self.asks and self.asks[rows]
        rounds = None if self.rounds is None else self.rounds[rows]
        return Trace(self.order[rows], self.spent[rows], self.probabilities[rows], asks, rounds)

    def _of_purchases(self, received: np.ndarray) -> "Trace":
        """With only the steps that `received` [cases, steps] something, and itself as `asks`."""
        rows, steps = np.arange(len(received))[:, None], front(received)
        kept, last = received[rows, steps], np.full((len(received), 1), received.shape[1])
        before = np.hstack([np.where(kept, steps, last), last])
        return Trace(
            order=np.where(kept, self.order[rows, steps], STOP),
            spent=self.spent[rows, before],
            probabilities=self.probabilities[rows, before],
            asks=self,
            rounds=None if self.rounds is None else self.rounds[rows, steps] * kept,
        )

    @staticmethod
    def join(traces: list["Trace"]) -> "Trace":
        padded = [trace.padded(max(t.order.shape[1] for t in traces)) for trace in traces]
        in_rounds = any(trace.rounds is not None for trace in traces)
        return Trace(
            np.concatenate([trace.order for trace in padded]),
            np.concatenate([trace.spent for trace in padded]),
            np.concatenate([trace.probabilities for trace in padded]),
            Trace.join([t.by_ask for t in traces]) if any(t.asks for t in traces) else None,
            np.concatenate([trace.step_rounds for trace in padded]) if in_rounds else None,
        )

    def padded(self, steps: int) -> "Trace":
        after = ((0, 0), (0, steps - self.order.shape[1]))
        held = np.minimum(np.arange(steps + 1), self.order.shape[1])
        order = np.pad(self.order, after, constant_values=STOP)
        rounds = None if self.rounds is None else np.pad(self.rounds, after)
        return Trace(order, self.spent[:, held], self.probabilities[:, held], self.asks, rounds)


def front(kept: np.ndarray) -> np.ndarray:
    """Positions [cases, most kept] that bring each row's `kept` entries to its front, in order."""
    return np.argsort(~kept, axis=1, kind="stable")[:, : kept.sum(axis=1).max()]
