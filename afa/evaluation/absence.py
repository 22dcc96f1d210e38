"""The columns whose being empty tells of the class, and what the saved policy makes of them."""

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.state import reads_absence
from afa.core.trace import Trace
from afa.evaluation.choice import Choice
from afa.evaluation.results import Absences, AbsentColumn
from afa.models.tables.columns import absence_findings


def absences(choice: Choice, method: Method, cases: Cases, trace: Trace) -> Absences | None:
    """Found on training and validation cases. `trace` is the saved `method`'s, on test `cases`."""
    schema = method.schema
    findings = absence_findings(schema, choice.dataset.development) if schema.columns else []
    if not findings:
        return None
    available = schema.layout.available(cases.values)
    telling = {found.column for found in findings if found.mainly_absence}
    # A list's models are fitted to its columns as they come, gaps and all.
    listed = choice.absence_allowed and getattr(method.selector, "is_list", False)
    counted = listed or reads_absence(method.selector, method.predictor)
    columns, for_absence = [], []
    for found in findings:
        feature = int(schema.owners[found.column])
        ordered = (trace.order == feature).any(axis=1).sum() / max(available[:, feature].sum(), 1)
        # A panel may be ordered for the sake of its other columns.
        if counted and ordered and telling >= set(schema.slots_of(feature).tolist()):
            for_absence.append(schema.features[feature].name)
        gaps = np.subtract(found.class_shares_absent, found.class_shares_present)
        about = schema.positive_class if schema.is_binary else int(np.abs(gaps).argmax())
        weights = schema.numbers.means if schema.numbers else np.eye(len(gaps))[about]
        columns.append(
            AbsentColumn(
                name=schema.columns[found.column].name,
                absent=found.share_absent,
                about=about,
                share_without=float(np.dot(found.class_shares_absent, weights)),
                share_with=float(np.dot(found.class_shares_present, weights)),
                mainly_absence=found.mainly_absence,
                ordered=None if schema.price_list.free[feature] else ordered,
            )
        )
    columns.sort(key=_weight, reverse=True)
    return Absences(columns=columns, counted=counted, asked_for_it=[*dict.fromkeys(for_absence)])


def _weight(column: AbsentColumn) -> float:
    """The variance of the class that absence explains."""
    return column.absent * (1 - column.absent) * (column.share_without - column.share_with) ** 2
