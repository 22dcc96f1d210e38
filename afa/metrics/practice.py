"""Current practice: what the records show was ordered, and what a predictor makes of it."""

import numpy as np

from afa.core.acquisition import Acquisition, batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.metrics.measure import Decided

PRACTICE = "current_practice"


def shows_practice(schema: Schema, cases: Cases) -> bool:
    """Whether the records tell of anything but ordering, once, all that can be had."""
    if cases.billed is not None or not schema.not_ordered:
        return cases.billed is not None
    return not schema.layout.available(cases.as_recorded.values)[:, schema.is_not_ordered].all()


def recorded_probabilities(method: Method, cases: Cases) -> np.ndarray:
    """[cases, classes]: the predictor's, from every recorded result and no filled-in one."""
    schema, recorded, found = method.schema, cases.as_recorded, []
    for rows in batch_slices(schema, len(cases)):
        values = recorded.values[rows]
        state = Acquisition(
            schema,
            method.selector,
            method.predictor,
            values,
            budget=np.zeros(len(values), dtype=np.int64),
            ids=cases.ids[rows],
            unavailable=~schema.layout.available(values) & ~schema.is_not_ordered,
            given=~np.isnan(values),
        ).state
        assert state.probabilities is not None
        found.append(state.probabilities)
    return np.concatenate(found, dtype=np.float64)


def run_practice(method: Method, cases: Cases) -> Decided:
    """`method` only decides. Without bills, each recorded feature and each fee is paid once."""
    schema, spent = method.schema, cases.billed
    if spent is None:
        spent = schema.bill(cases.as_recorded.values) / UNITS_PER_MONEY
    most = max(schema.price_list.total() / UNITS_PER_MONEY, float(spent.max()))
    return Decided.of(method, cases, most, recorded_probabilities(method, cases), spent)
