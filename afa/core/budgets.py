"""The budgets that training rollouts run under."""

import numpy as np

from afa.core.schema import Schema


def draw_budgets(
    schema: Schema, count: int, random: np.random.Generator, in_rounds: bool = False
) -> np.ndarray:
    """Money [count]. With prices half are smaller, so that one method serves every budget.

    Without prices or rounds, a smaller budget is a prefix of the full one's trace.
    """
    if not (schema.priced or in_rounds):
        return np.full(count, float(schema.budget))
    return np.minimum(1, random.integers(1, 201, count) / 100) * schema.budget
