"""Features that may be ordered only once other results are in, or only if those allow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np

from afa.core.conditions import Condition
from afa.core.state import STOP, State

if TYPE_CHECKING:
    from afa.core.schema import Schema


@dataclass(frozen=True)
class Requirement:
    feature: str
    required: str  # a feature
    column: str | None = None  # of `required`, where that one result is enough


@dataclass(frozen=True)
class Chains:
    """What each case has yet to get before it can order each feature."""

    missing: dict[int, np.ndarray]  # by dependent feature: [cases, features], direct or not
    waits: np.ndarray  # [cases, features]: the rounds that must pass first
    hopeless: np.ndarray  # [cases, features]: what it requires cannot be had, or rules it out

    def missing_for(self, features: np.ndarray) -> np.ndarray:
        """[cases] → [cases, features]."""
        found = np.zeros(self.waits.shape, dtype=bool)
        for feature in self.missing.keys() & set(features.tolist()):
            found[features == feature] = self.missing[feature][features == feature]
        return found

    def first_for(self, features: np.ndarray, ordered: np.ndarray) -> np.ndarray:
        """What to order for the sake of `features` [cases]: each itself, or a prerequisite.

        STOP where all that can be ordered for it yet is in `ordered` [cases, features].
        """
        missing = self.missing_for(features)
        ready = missing & (self.waits == 0) & ~ordered
        instead = np.where(ready.any(axis=1), ready.argmax(axis=1), STOP)
        return np.where(missing.any(axis=1), instead, features)


class Prerequisites:
    """Until a condition holds, its feature requires those that bring the columns that it reads."""

    def __init__(self, schema: "Schema") -> None:
        self._prices, self._columns = schema.price_list, schema.columns
        features = {feature.name: index for index, feature in enumerate(schema.features)}
        slots = {column.name: index for index, column in enumerate(schema.columns)}
        # By feature: what it requires, which column of that, and for which condition.
        direct: dict[int, list[tuple[int, int | None, Condition | None]]] = {}
        for one in schema.requirements:
            need = features[one.required], None if one.column is None else slots[one.column], None
            direct.setdefault(features[one.feature], []).append(need)
        for condition in schema.conditions:
            read = sorted(slots[name] for name in condition.columns)
            needs = [(int(schema.owners[slot]), slot, condition) for slot in read]
            direct.setdefault(features[condition.feature], []).extend(needs)
        graph = {feature: [need[0] for need in needs] for feature, needs in direct.items()}
        order = TopologicalSorter(graph).static_order()
        self._direct = {feature: direct[feature] for feature in order if feature in direct}

    @property
    def depths(self) -> np.ndarray:
        """[features]: the rounds that must pass before each, for a case with nothing given."""
        depths = np.zeros(len(self._prices.features), dtype=np.int64)
        for feature, needs in self._direct.items():
            depths[feature] = max(
                depths[other] + (not self._prices.free[other]) for other, *_ in needs
            )
        return depths

    def with_required(self, order: Sequence[int]) -> list[int]:
        """`order`, with each feature after all that it requires and that is for sale."""
        placed: dict[int, None] = {}

        def place(feature: int) -> None:
            if feature not in placed and not self._prices.free[feature]:
                for required, *_ in self._direct.get(feature, ()):
                    place(required)
                placed[feature] = None

        for feature in order:
            place(feature)
        return list(placed)

    def chains(self, state: State) -> Chains:
        missing: dict[int, np.ndarray] = {}
        waits, hopeless = np.zeros(state.mask.shape, dtype=np.int64), np.zeros_like(state.mask)
        has = state.mask & ~state.unavailable  # a free feature is in the mask even when empty
        for feature, needs in self._direct.items():
            own = missing[feature] = np.zeros_like(state.mask)
            held = {c: c.holds(state.known, self._columns) for *_, c in needs if c}
            to_come = np.zeros(state.known.shape if held else 0, dtype=bool)
            for required, slot, condition in needs:
                unmet = ~has[:, required] if slot is None else np.isnan(state.known[:, slot])
                over = state.mask[:, required] | state.unavailable[:, required]
                over |= hopeless[:, required]
                if condition:
                    to_come[:, slot] = unmet = unmet & ~over
                    unmet = unmet & ~held[condition]
                hopeless[:, feature] |= unmet & over
                waits[:, feature] = np.maximum(waits[:, feature], unmet * (waits[:, required] + 1))
                own[:, required] |= unmet
                if required in missing:
                    own |= missing[required] & unmet[:, None]
            for condition in held:
                hopeless[:, feature] |= ~condition.holds(state.known, self._columns, to_come)
        return Chains(missing, waits, hopeless)

    def costs(self, chains: Chains, paid: np.ndarray, in_rounds: bool) -> np.ndarray:
        """Each feature's price with that of its missing prerequisites: [cases, features].

        `paid` [cases, features] have paid their fees. In rounds, each wait pays them anew.
        """
        prices = self._prices
        costs = prices.costs(paid).copy()
        for feature, missing in chains.missing.items():
            rows = missing.any(axis=1)
            chain, waits = missing[rows], chains.waits[rows]
            chain[:, feature] = True
            if in_rounds:
                parts = (chain & (waits == wait) for wait in range(waits.max(initial=0) + 1))
                costs[rows, feature] = sum(map(prices.totals, parts))
            else:
                costs[rows, feature] = prices.totals(chain | paid[rows]) - prices.totals(paid[rows])
        return costs
