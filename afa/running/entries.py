"""What has been entered for one case, and where the acquisition loop stands after it."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import Acquisition
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Label, Schema
from afa.core.state import STOP, Plan


@dataclass(frozen=True)
class Step:
    """A case just after one purchase; step 0, with no feature, is before any."""

    feature: str | None
    spent: float
    probabilities: dict[Label, float]  # empty for a number
    prediction: float | None = None  # these two only of a number
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Entries:
    """Features are indices. Without rounds, each that is entered is a round of its own."""

    schema: Schema
    values: np.ndarray  # [width]: NaN unless entered
    given: np.ndarray  # [width]: known from the start
    sources: np.ndarray  # [width]: the feature that brought each value; STOP for none
    at_start: frozenset[int] = frozenset()  # answered outside any round: free, or unavailable
    ended: tuple[tuple[int, ...], ...] = ()  # rounds
    planned: tuple[int, ...] = ()  # the round that has begun
    entered: tuple[int, ...] = ()  # of that round, whether planned or not

    def has_result(self, feature: int) -> bool:
        """Whether anything came of asking for it."""
        return bool((self.sources[self.schema.slots[feature]] == feature).any())

    def is_known(self, feature: int) -> bool:
        return (
            self.has_result(feature) or not np.isnan(self.values[self.schema.slots[feature]]).any()
        )

    @property
    def received(self) -> list[int]:
        """In the round that has begun."""
        return list(filter(self.has_result, self.entered))

    def with_values(self, feature: int, values: np.ndarray) -> "Entries":
        slots = self.schema.slots[feature, : len(values)]
        new = np.isnan(self.values[slots]) & ~np.isnan(values)
        changed, sources = self.values.copy(), self.sources.copy()
        changed[slots[new]], sources[slots[new]] = values[new], feature
        return replace(self, values=changed, sources=sources)


class Progress:
    """The loop after the rounds that have ended. It has seen nothing of one that has not."""

    def __init__(self, method: Method, budget: int, entries: Entries) -> None:
        self._method, self._schema = method, method.schema
        free, empty = self._schema.price_list.free, np.isnan(entries.values[self._schema.slots])
        lacking = [f for f in entries.at_start if not free[f] or empty[f].all()]
        self.running = Acquisition(
            self._schema,
            method.selector,
            method.predictor,
            entries.values[None],
            np.array([budget]),
            stop_rules=method.stop_rules,
            unavailable=np.isin([range(len(self._schema.features))], lacking),
            given=entries.given[None] if entries.given.any() else None,
            rounds=method.stop.rounds,
        )
        self._plan: Plan | None = None
        self.steps = [self.now]
        self.beliefs = [self.probabilities]  # at the start, and after each round
        for features in entries.ended:
            self.end_round(features, entries)

    @property
    def probabilities(self) -> np.ndarray:  # [classes]
        probabilities = self.running.state.probabilities
        assert probabilities is not None  # a method always has a predictor
        return probabilities[0].astype(np.float64)

    @property
    def now(self) -> Step:
        """What is believed, with no purchase."""
        now = self.probabilities
        if intervals := self._method.intervals:
            low, high = intervals.of(now).tolist()
            return Step(None, 0.0, {}, float(self._method.decide(now)), (low, high))
        return Step(None, 0.0, dict(zip(self._schema.classes, now.tolist(), strict=True)))

    @property
    def plan(self) -> Plan:
        self._plan = self._plan or self.running.plan()
        return self._plan

    def end_round(self, features: tuple[int, ...], entries: Entries) -> None:
        running, self._plan = self.running, None
        received = list(filter(entries.has_result, features))
        self.steps += self.held_steps(received)
        running.order(np.array([[*received, STOP]]))
        if features:
            # Of a column that several features hold, a later one may have brought the value.
            values = np.where(
                np.isin(entries.sources, features), entries.values, running.state.known
            )
            running.receive(np.array([features]), values)
        running.end_round()
        last = self.steps.pop()
        self.steps.append(replace(self.now, feature=last.feature, spent=last.spent))
        self.beliefs.append(self.probabilities)

    def spend_with(self, features: list[int]) -> int:
        """In units, were these bought in the next round."""
        wanted = np.isin([range(len(self._schema.features))], features)
        return int((self.running.state.spent + self.running.price_of(wanted))[0])

    def needs_with(self, features: list[int]) -> int:
        """`spend_with` these, and the money that mandatory features then still need."""
        due, reserved = self.running.mandatory()
        if due is not None:
            features = [*features, *np.flatnonzero(due[0]).tolist()]
        return self.spend_with(features) + int(np.sum(reserved))

    def held_steps(self, received: list[int]) -> list[Step]:
        """The purchases of a round that has not ended, which leave the probabilities alone."""
        return [
            replace(
                self.now,
                feature=self._schema.features[feature].name,
                spent=self.spend_with(received[: place + 1]) / UNITS_PER_MONEY,
            )
            for place, feature in enumerate(received)
        ]
