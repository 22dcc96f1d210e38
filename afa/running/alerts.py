"""Results that hand a case to a clinician. A case with an alert is never called safe."""

from typing import Literal, NamedTuple

import numpy as np

from afa.core.method import Method
from afa.core.records import LAST
from afa.core.saved_method import far_results
from afa.core.schema import Schema
from afa.reading.cells.possible_values import critical_range, with_unit

NOT_CLEARED = "A clinician must see this case: the model's estimate does not clear it."


class Alert(NamedTuple):
    kind: Literal["critical", "unusual"]
    columns: tuple[str, ...]
    text: str  # a sentence, which quotes the results


def alerts_of(method: Method, known: np.ndarray) -> list[Alert]:
    """Of one case's stored values [width], the critical ones first."""
    columns, alerts = method.schema.columns, critical_alerts(method.schema, known)
    if far := np.flatnonzero(far_results(method, known[None])).tolist():
        results = ", ".join(f"{columns[s].name} {with_unit(columns[s], known[s])}" for s in far)
        names = tuple(columns[slot].name for slot in far)
        alerts.append(Alert("unusual", names, f"Far from the training cases: {results}."))
    return alerts


def critical_alerts(schema: Schema, values: np.ndarray, remark: str = "") -> list[Alert]:
    alerts = []
    for slot in np.flatnonzero(schema.critical(values)).tolist():
        column, (low, high) = schema.columns[slot], schema.critical_limits[:, slot]
        side, limit = ("below", low) if values[slot] < low else ("above", high)
        beyond = f"{with_unit(column, values[slot])}, {side} {with_unit(column, limit)}{remark}"
        alerts.append(Alert("critical", (column.name,), f"Critical: {column.name} is {beyond}."))
    return alerts


def rules_in_words(schema: Schema) -> list[str]:
    """A sentence for each rule of the price list that a policy keeps."""
    conditional = {one.feature for one in schema.conditions}
    # A test's last earlier result has the same limits.
    critical = {column.name.removesuffix(LAST): critical_range(column) for column in schema.columns}
    return [
        *(
            f"{name} is always ordered{' where it is allowed' * (name in conditional)}."
            for name in schema.always
        ),
        *(f"{one.feature} is allowed only if {one.text}." for one in schema.conditions),
        *(
            f"{name} {limits} is critical: a clinician must see the case."
            for name, limits in critical.items()
            if limits
        ),
    ]
