"""Following a policy through results that clinicians ordered, whether it asked for them or not."""

from collections.abc import Collection, Mapping
from typing import Any

from afa.core.errors import InputError
from afa.core.prices import Feature
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.running.case import Case


def follow(
    method: SavedMethod,
    budget: float,
    values: Mapping[str, Any],
    pending: Collection[str] = (),
    chart: Mapping[str, Any] | None = None,
) -> tuple[Case, set[str]]:
    """The case up to the first order that is not answered, and the columns asked for before it.

    As in `afa predict`, the policy sees only what it asks for. So its cap and its promises hold.
    `values` has None for a result that cannot be had, and an InputError for one that is unreadable.
    """
    case, priced = Case(method, budget, chart), priced_features(method.schema)
    asked, had = set(chart or ()), set(chart or ())
    for _ in method.schema.features:  # none is asked for twice
        wanted = case.next_round()
        answers = {n: values.get(n) for feature in wanted for n in feature.columns if n not in had}
        if errors := [value for value in answers.values() if isinstance(value, InputError)]:
            raise errors[0]
        # A panel is in once any result is that no other feature brought, and none is pending.
        news = [set(feature.columns) - asked for feature in wanted if feature in priced]
        waits = (new and (new.isdisjoint(values) or not new.isdisjoint(pending)) for new in news)
        if not wanted or any(waits):
            break
        case.observe(answers)
        had |= {name for name, value in answers.items() if value is not None}
        asked |= answers.keys()
    return case, asked


def priced_features(schema: Schema) -> list[Feature]:
    return [f for f, free in zip(schema.features, schema.price_list.free, strict=True) if not free]


def priced_with(schema: Schema, columns: Collection[str]) -> list[Feature]:
    """The priced features that these results came from. A panel is not taken for a part of it."""
    priced, found = priced_features(schema), []
    left = {name for feature in priced for name in feature.columns if name in columns}
    while left:
        found.append(max(priced, key=lambda f: (len(left.intersection(f.columns)), -f.price)))
        left -= set(found[-1].columns)
    return found
