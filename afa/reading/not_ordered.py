"""What an empty cell of a test means: that nobody ordered it, or that it could not be had."""

from collections.abc import Collection
from dataclasses import replace
from typing import get_args

import numpy as np

from afa.core.dataset import SPLITS, Dataset
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.budgets import settle_budget
from afa.reading.cells.spelling import heading_key, listing, quote
from afa.reading.prices import PriceFile
from afa.reading.spec import Empty, TableKeys

# Of the rows to learn from. Results that are rarer cannot show what a test would tell of the rest.
RAREST_ORDER, FEWEST_RESULTS = 0.05, 10
_OTHERWISE = "If such a test cannot be had, say so with --empty unavailable, or in the price list."


def with_not_ordered(
    dataset: Dataset,
    listed: PriceFile | None,
    keys: TableKeys,
    allow: Collection[str],
    notes: list[str],
) -> Dataset:
    """Notes the features in the schema, and leaves out those that were hardly ever ordered."""
    schema, cases = dataset.schema, dataset.development
    given = _meanings(listed) if listed else {}
    meanings = [given.get(feature.name, keys.empty) for feature in schema.features]
    wanted = ~schema.price_list.free & [meaning != "unavailable" for meaning in meanings]
    counts = (~np.isnan(cases.values)).sum(axis=0)
    rare = wanted[schema.owners] & (counts < max(RAREST_ORDER * len(cases), FEWEST_RESULTS))
    rare &= counts < len(cases) / 2
    # What a rule needs stays, however rare.
    required = {one.required for one in schema.requirements} | set(schema.always)
    allow = set(allow).union(*(condition.columns for condition in schema.conditions))
    rare &= ~schema.shown(np.array([feature.name in required for feature in schema.features]))
    rare &= [column.heading not in allow for column in schema.columns]
    rare &= np.isnan(schema.critical_limits).all(axis=0)
    if rare.any():
        names = listing(column.name for column in np.array(schema.columns)[rare])
        if (rare | schema.price_list.free[schema.owners]).all():
            raise InputError(f"Hardly any row has a result for {names}. {_OTHERWISE}")
        notes.append(
            f"Warning: {names} left out: hardly any row has a result, so the records cannot show "
            "what others would get. To use one all the same, name it with --allow."
        )
    bought = wanted[schema.owners] & ~rare
    if (counts[bought] < len(cases)).any():
        notes.append(
            f"Empty cells of tests ({1 - counts[bought].mean() / len(cases):.1%}) count as not "
            f"ordered: a policy that orders one gets a result, and pays. {_OTHERWISE}"
        )
    kept = _only(schema, ~rare)
    names_wanted = {feature.name for feature in np.array(schema.features)[wanted]}
    kept = replace(kept, not_ordered=tuple(f.name for f in kept.features if f.name in names_wanted))
    if not rare.any():
        return replace(dataset, schema=kept)
    kept = replace(kept, budget=settle_budget(keys.budget, kept.features, kept.priced))
    splits = (getattr(dataset, split) for split in SPLITS)
    train, validation, test = (replace(own, values=own.values[:, ~rare]) for own in splits)
    return replace(dataset, schema=kept, train=train, validation=validation, test=test)


def _meanings(listed: PriceFile) -> dict[str, str]:
    """By the price list's `empty`, for the features that have one on any of their rows."""
    table, cells = listed.table, listed.table.entries("empty")
    found: dict[str, str] = {}
    for name, row in ((one, at) for one, rows in listed.rows.items() for at in rows if cells[at]):
        if (meaning := heading_key(cells[row])) not in get_args(Empty):
            problem = f"{quote(cells[row])} is neither not_ordered nor unavailable."
            raise table.error("empty", problem, row)
        if found.setdefault(name, meaning) != meaning:
            raise table.error("empty", "the rows of one panel differ. Choose one meaning.", row)
    return found


def _only(schema: Schema, kept: np.ndarray) -> Schema:
    """With the `kept` [columns], and the features that have any of them."""
    columns = tuple(column for column, keep in zip(schema.columns, kept, strict=True) if keep)
    names, places = {column.name for column in columns}, np.flatnonzero(schema.by_feature(kept))
    features = tuple(
        replace(feature, columns=tuple(name for name in feature.columns if name in names))
        for feature in (schema.features[place] for place in places)
    )
    names = {feature.name for feature in features}
    return replace(
        schema,
        columns=columns,
        features=features,
        requirements=tuple(one for one in schema.requirements if one.feature in names),
        conditions=tuple(one for one in schema.conditions if one.feature in names),
        minutes=schema.minutes and tuple(schema.minutes[place] for place in places),
    )
