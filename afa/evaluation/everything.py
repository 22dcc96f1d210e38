"""Ordering everything: what it costs, and what it scores."""

from collections.abc import Callable

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.evaluation.outcomes import Outcomes
from afa.methods.ranking.rankings import availability


def order_everything(
    schema: Schema, predict: Callable[[Cases], np.ndarray], cases: Cases
) -> Outcomes:
    """One point. As for any method, a feature that a case cannot have is not charged."""
    batches = [cases[rows] for rows in batch_slices(schema, len(cases))]
    return Outcomes.join(
        [
            Outcomes.of(schema, b.labels, _spend(schema, b)[:, None], predict(b)[:, None])
            for b in batches
        ]
    )


def _spend(schema: Schema, cases: Cases) -> np.ndarray:
    prices = schema.price_list
    available = availability(schema, cases.values)  # [cases, features]
    units = available @ prices.prices
    for group in np.unique(prices.groups[prices.fees > 0]):
        units += prices.fees[group] * available[:, prices.groups == group].any(axis=1)
    return units / UNITS_PER_MONEY
