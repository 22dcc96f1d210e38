"""The greedy search behind the opening and every fixed list."""

from collections.abc import Callable, Mapping

import numpy as np

from afa.core.prices import to_units
from afa.core.schema import Schema

Order = tuple[int, ...]
# The order so far, the features that may follow [count], and each feature's price [features]
# → the fall in loss from each addition that was tried, of one feature or several.
Gains = Callable[[Order, np.ndarray, np.ndarray], Mapping[Order, float]]


def forward_selection(
    schema: Schema,
    gains: Gains,
    *,
    budget: int | None = None,  # in units; by default the schema's
    length: int | None = None,
    per_price: bool = True,
) -> Order:
    """Add what gains most per price, until nothing fits or `gains` tries nothing."""
    price_list, budget = schema.price_list, to_units(schema.budget) if budget is None else budget
    order: Order = ()
    while length is None or len(order) < length:
        mask = mask_of(schema, order)
        costs = price_list.costs(mask)
        fits = np.flatnonzero(~schema.settled(mask) & (costs <= budget - price_list.total(mask)))
        prices = np.maximum(costs, 1) if per_price else np.ones(len(costs))
        if not len(fits) or not (tried := gains(order, fits, prices)):
            break
        if max(tried.values()) > 0:  # a loss per price would favour the dearest
            tried = {added: gain / prices[list(added)].sum() for added, gain in tried.items()}
        order += max(tried, key=tried.__getitem__)
        order = _cheapest(schema, order)
    return order


def _cheapest(schema: Schema, order: Order) -> Order:
    """With a panel in place of its parts, where that costs less."""
    if (overlaps := schema.overlaps) is None:
        return order
    had = mask_of(schema, ())
    mask = mask_of(schema, order) & ~had
    restricted = {r.feature for r in schema.requirements} | {c.feature for c in schema.conditions}
    allowed = np.array([feature.name not in restricted for feature in schema.features])
    best = overlaps.cheapest(mask, overlaps.columns(mask) & ~overlaps.columns(had), allowed)
    return (*(f for f in order if best[f]), *np.flatnonzero(best & ~mask).tolist())


def mask_of(schema: Schema, order: Order) -> np.ndarray:
    """[features]: those of `order`, the free ones and the mandatory ones."""
    everyones = schema.price_list.free | schema.is_always
    return np.isin(np.arange(len(schema.features)), order) | everyones


def singly(features: np.ndarray, gains: np.ndarray) -> dict[Order, float]:
    """As `Gains` gives them, from [count] each."""
    return {(f,): gain for f, gain in zip(features.tolist(), gains.tolist(), strict=True)}
