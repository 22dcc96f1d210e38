"""Ordering everything: what it costs, and what it scores."""

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.evaluation.outcomes import Outcomes
from afa.models.classifier import FullModel


def order_everything(schema: Schema, complete: FullModel, cases: Cases) -> Outcomes:
    """One point. As for any method, a feature that a case cannot have is not charged."""
    batches = [cases[rows] for rows in batch_slices(schema, len(cases))]
    return Outcomes.join(
        [
            Outcomes.of(
                schema,
                schema.task.truth(b),
                _spend(schema, b)[:, None],
                complete.probabilities(b.values)[:, None],
            )
            for b in batches
        ]
    )


def _spend(schema: Schema, cases: Cases) -> np.ndarray:
    return schema.price_list.totals(schema.layout.available(cases.values)) / UNITS_PER_MONEY
