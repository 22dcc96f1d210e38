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
    budgets = np.minimum(1, random.integers(1, 201, count) / 100) * schema.budget
    # Trees would put the step from "nothing left" to "one more" a little off a whole number.
    return budgets if schema.priced else np.minimum(np.ceil(budgets), schema.budget)
