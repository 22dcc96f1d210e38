"""Results that hand a case to a clinician. A case with an alert is never called safe."""

from typing import Literal, NamedTuple

import numpy as np

from afa.core.method import Method
from afa.reading.cells.possible_values import with_unit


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
    return alerts
