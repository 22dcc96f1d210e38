"""Following a policy through results that clinicians ordered, whether it asked for them or not."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.training_profile import SavedMethod
from afa.reading.cells.encoding import decode_value
from afa.running.case import Case


@dataclass
class Known:
    """By column. A test that is in none of these has not been ordered."""

    values: dict[str, Any] = field(default_factory=dict)  # None where a result cannot be had
    pending: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)  # with the reason

    @property
    def results(self) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if value is not None}

    @property
    def ordered(self) -> set[str]:
        return {*self.results, *self.pending, *self.unreadable}


def follow(
    method: SavedMethod, budget: float, known: Known, chart: Mapping[str, Any] | None = None
) -> tuple[Case, set[str]]:
    """The case up to the first order that is not answered, and the columns that it was given.

    As in `afa predict`, the policy sees only what it asks for. So its cap and its promises hold.
    """
    case = Case(method, budget, chart)
    given = {name for name, value in (chart or {}).items() if value is not None}
    free = set(np.array(method.schema.features)[method.schema.price_list.free])
    tried = set(given)
    for _ in method.schema.features:  # none is asked for twice
        wanted = case.next_round()
        names = [name for feature in wanted for name in feature.columns if name not in given]
        if reasons := [known.unreadable[name] for name in names if name in known.unreadable]:
            raise InputError(reasons[0])
        # A panel is in once any result is that no other feature brought, and none is pending.
        news = [set(feature.columns) - tried for feature in wanted if feature not in free]
        waits = any(new and new.isdisjoint(known.values) for new in news)
        if not wanted or waits or not known.pending.isdisjoint(set().union(*news)):
            break
        case.observe({name: known.values.get(name) for name in names})
        given |= known.results.keys() & names
        tried |= set(names)
    return case, given


def priced_with(schema: Schema, columns: Collection[str]) -> list[Feature]:
    """The priced features that these results came from. A panel is not taken for a part of it."""
    left, found = set(columns), []
    priced = [
        f for f, free in zip(schema.features, schema.price_list.free, strict=True) if not free
    ]
    while left and priced:
        best = max(priced, key=lambda f: (len(left.intersection(f.columns)), -f.price))
        if left.isdisjoint(best.columns):
            break
        found.append(best)
        left -= set(best.columns)
    return found


def logged_values(schema: Schema, stored: np.ndarray) -> dict[str, Any]:
    """The filled ones of `stored` [width], spelt so that a table of them reads back the same."""
    filled = (pair for pair in zip(schema.columns, stored, strict=True) if not np.isnan(pair[1]))
    return {
        column.name: (float if column.kind == "numeric" else str)(decode_value(column, value))
        for column, value in filled
    }


def logged_advice(schema: Schema, case: Case) -> dict[str, Any]:
    """Fields of a line of the log."""
    priced = {feature.name for feature in np.array(schema.features)[~schema.price_list.free]}
    awaited = [feature.name for feature in case.next_round()]
    asked = [*(step.feature for step in case.steps), *awaited]
    return {
        "advised": [name for name in asked if name in priced],
        "awaited": awaited,
        "decision": case.decision,
        "probabilities": {str(label): share for label, share in case.probabilities.items()},
        "alerts": [alert.text for alert in case.alerts],
    }
