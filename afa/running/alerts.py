"""Results that hand a case to a clinician. A case with an alert is never called safe."""

from typing import Literal, NamedTuple

import numpy as np

from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.training_profile import far_results
from afa.reading.cells.possible_values import critical_range, with_unit

NOT_CLEARED = "A clinician must see this case: the model's estimate does not clear it."


class Alert(NamedTuple):
    kind: Literal["critical", "unusual"]
    columns: tuple[str, ...]
    text: str  # a sentence, which quotes the results


def alerts_of(method: Method, known: np.ndarray) -> list[Alert]:
    """Of one case's stored values [width], the critical ones first."""
    schema, alerts = method.schema, []
    for slot in np.flatnonzero(schema.critical(known)).tolist():
        column, value = schema.columns[slot], float(known[slot])
        low = value < schema.critical_limits[0, slot]
        limit = with_unit(column, float(schema.critical_limits[int(not low), slot]))
        beyond = f"{with_unit(column, value)}, {'below' if low else 'above'} {limit}"
        alerts.append(Alert("critical", (column.name,), f"Critical: {column.name} is {beyond}."))
    if far := [schema.columns[slot] for slot in np.flatnonzero(far_results(method, known))]:
        values = (with_unit(one, known[schema.columns.index(one)]) for one in far)
        results = ", ".join(f"{one.name} {value}" for one, value in zip(far, values, strict=True))
        text = f"Far from the training cases: {results}."
        alerts.append(Alert("unusual", tuple(column.name for column in far), text))
    return alerts


def rules_in_words(schema: Schema) -> list[str]:
    """A sentence for each rule of the price list that a policy keeps."""
    conditional = {one.feature for one in schema.conditions}
    return [
        *(
            f"{name} is always ordered{' where it is allowed' * (name in conditional)}."
            for name in schema.always
        ),
        *(f"{one.feature} is allowed only if {one.text}." for one in schema.conditions),
        *(
            f"{column.name} {limits} is critical: a clinician must see the case."
            for column in schema.columns
            if (limits := critical_range(column))
        ),
    ]
