"""Values that are possible, but far from any that the policy learned from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from afa.core.method import Method
from afa.reading.tables.possible_values import range_text, with_unit
from afa.reading.tables.spelling import listing, quote
from afa.running.observations import encode_known


def unusual_values(method: Method, values: Mapping[str, Any]) -> dict[str, str]:
    """A question for each raw value that is far out, by column. Ask before they are recorded.

    Any columns may be given. An unreadable or impossible value raises `InputError`.
    """
    if method.profile is None or method.profile.bounds is None:
        return {}
    stored, questions = encode_known(method.schema, values), {}
    for slot in np.flatnonzero(method.profile.far_out(stored[None])[0]):
        column = method.schema.columns[slot]
        usual = range_text(column, *method.profile.bounds[slot])
        questions[column.name] = (
            f"{column.name} of {with_unit(column, stored[slot])} is far from the training cases, "
            f"nearly all of which lie within {usual}. Is it right?"
        )
    return questions


def unusual_warning(method: Method, values: np.ndarray) -> str | None:
    """For a batch's stored `values` [cases, width]."""
    if method.profile is None or not (far := method.profile.far_out(values)).any():
        return None
    counts, columns = far.sum(axis=0), method.schema.columns
    slots = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    case, column = int(far[:, slots[0]].argmax()), columns[slots[0]]
    return (
        f"Warning: values far outside the training range: {counts.sum():,}, in "
        f"{listing(columns[slot].name for slot in slots)}. For one, case {case} has a "
        f"{quote(column.name)} of {with_unit(column, values[case, slots[0]])}. "
        "Check them and their units."
    )
