"""One case, worked through in raw names and units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.acquisition import Acquisition
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, Feature, to_units
from afa.core.schema import Label
from afa.core.state import STOP
from afa.running.observations import encode_observation


@dataclass(frozen=True)
class Step:
    """A case just after one purchase; step 0, with no feature, is before any."""

    feature: str | None
    spent: float
    probabilities: dict[Label, float]


class Case:
    """Ask `next_feature`, answer with `observe`, and read the decision at any time."""

    def __init__(self, method: Method, budget: float) -> None:
        self._method, self._schema, self._budget = method, method.schema, to_units(budget)
        self._values = np.full((1, self._schema.width), np.nan, dtype=np.float32)
        self._free = np.flatnonzero(self._schema.price_list.free).tolist()
        self._bought: list[int] = []
        self._known: set[int] = set()  # bought, or free and given
        self._unavailable: set[int] = set()
        self._running: Acquisition | None = None
        self._steps: list[Step] = []

    def next_feature(self) -> Feature | None:
        """What to get next, free features first; None when it is time to decide."""
        index = self._suggest()
        return None if index == STOP else self._schema.features[index]

    def observe(self, values: Mapping[str, Any]) -> None:
        """Record raw values by column; a feature with nothing but None is unavailable, and free.

        Any feature that fits the budget may be given, suggested or not. Several are taken in the
        order that the policy asks for them. If this raises, nothing was recorded.
        """
        given = encode_observation(self._schema, values)
        self._check(given)
        while given:
            index = self._suggest() if len(given) > 1 else STOP
            if index not in given:
                index = min(given)
            self._record(index, given.pop(index))

    @property
    def probabilities(self) -> dict[Label, float]:
        return dict(self.steps[-1].probabilities)

    @property
    def decision(self) -> Label:
        """By the policy's threshold, else the class of least expected penalty, or the likeliest."""
        probabilities = np.array(list(self.probabilities.values()))
        return self._schema.classes[int(self._method.decide(probabilities))]

    @property
    def spent(self) -> float:
        return self.steps[-1].spent

    @property
    def steps(self) -> list[Step]:
        self._acquisition()
        return list(self._steps)

    @property
    def affordable(self) -> dict[Feature, float]:
        """What can still be observed, with its price now, any unpaid shared fee included."""
        state = self._acquisition().state
        indices = [index for index in self._free if index not in self._known]
        indices += np.flatnonzero(state.affordable[0]).tolist()
        costs = state.costs[0].tolist()
        return {self._schema.features[i]: costs[i] / UNITS_PER_MONEY for i in sorted(indices)}

    def _suggest(self) -> int:
        for index in self._free:
            if index not in self._known and index not in self._unavailable:
                return int(index)
        return int(self._acquisition().suggest()[0])

    def _check(self, given: dict[int, np.ndarray]) -> None:
        features = self._schema.features
        if repeated := sorted(given.keys() & self._known):
            raise InputError(
                f"{features[repeated[0]].name!r} is already known; to change it, start a new case"
            )
        wanted = [index for index, values in given.items() if not np.isnan(values).all()]
        mask = np.zeros(len(features), dtype=bool)
        mask[self._bought + wanted] = True
        total = self._schema.price_list.total(mask)
        if total > self._budget:
            names = ", ".join(repr(features[i].name) for i in wanted if i not in self._free)
            raise InputError(
                f"{names} would bring the spend to {total / UNITS_PER_MONEY:.15g}, "
                f"over the budget of {self._budget / UNITS_PER_MONEY:.15g}"
            )

    def _record(self, index: int, values: np.ndarray) -> None:
        if np.isnan(values).all():
            self._unavailable.add(index)
            if index in self._free:
                self._running = None
            if self._running is not None:
                self._running.cancel(np.array([index]))
                self._steps[-1] = self._step(self._running, self._steps[-1].feature)
            return
        self._known.add(index)
        if index in self._unavailable:  # it has turned up after all, so its absence was no evidence
            self._unavailable.remove(index)
            self._running = None
        self._values[0, self._schema.slots[index, : len(values)]] = values
        if index in self._free:
            # Free values count as known from the start, so every step so far must be redone.
            self._running = None
            return
        self._buy(self._acquisition(), index)
        self._bought.append(index)

    def _acquisition(self) -> Acquisition:
        if self._running is None:
            method, budget = self._method, np.array([self._budget])
            running = Acquisition(
                self._schema,
                method.selector,
                method.predictor,
                self._values,
                budget,
                stop_rules=method.stop_rules,
                unavailable=np.isin([range(len(self._schema.features))], [*self._unavailable]),
            )
            self._steps = [self._step(running, None)]
            for index in self._bought:
                self._buy(running, index)
            self._running = running
        return self._running

    def _buy(self, running: Acquisition, index: int) -> None:
        running.order(np.array([index]))
        running.receive(np.array([index]), self._values[:, self._schema.slots[index]])
        self._steps.append(self._step(running, self._schema.features[index].name))

    def _step(self, running: Acquisition, feature: str | None) -> Step:
        state = running.state
        assert state.probabilities is not None  # a method always has a predictor
        probabilities = zip(self._schema.classes, state.probabilities[0].tolist(), strict=True)
        return Step(feature, int(state.spent[0]) / UNITS_PER_MONEY, dict(probabilities))
