"""Columns that would make a policy look better than it is. Test rows are not consulted."""

import re

import numpy as np

from afa.core.columns import Column
from afa.reading.tables.spelling import quote

ENOUGH_ROWS = 20
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|mrn|uuid)($|[\W_]))|[a-z]I[Dd]$"
    r"|(?i:^(pid(num)?|(patient|subject|record|case)[\W_]?(id|no|nr|num|number)?\.?)$)"
)
_PERSON = r"(patient|patienten|pat|pt|subject|subj|participant|person|member|individual)"
_PERSON_NAME = re.compile(
    rf"(?i)(^|[\W_])(unique)?{_PERSON}[\W_]?(id($|[\W_])|(identifier|no|nr|nbr|num|number|key|#)\.?$)"
    r"|(^|[\W_])mrn($|[\W_])|^(patient|subject|participant|id|pid(num)?|u?subjid|eid)$"
    r"|^(medical[\W_]?record|nhs|hospital)[\W_]?(no|num|number)\.?$"
)
_ROW_NUMBER_NAME = re.compile(r"(?i)^(index$|unnamed\b)")


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_named_as_person(name)


def is_named_as_person(name: str) -> bool:
    return bool(_PERSON_NAME.search(name))


def numbers_the_rows(column: Column, values: np.ndarray) -> bool:
    """An id or a running number, in which the copies of a row may well differ."""
    values = values[~np.isnan(values)]
    if len(values) < ENOUGH_ROWS or (values != values.round()).any():
        return False
    return _looks_like_id(column, np.unique(values), len(values))


def is_free_text(distinct: int, filled: int) -> bool:
    """Text that hardly ever repeats is an id, a name or a remark."""
    return filled >= ENOUGH_ROWS and distinct > 0.9 * filled


def suspicion(column: Column, values: np.ndarray, labels: np.ndarray) -> str | None:
    filled = ~np.isnan(values)
    values, labels = values[filled], labels[filled]
    if len(values) < ENOUGH_ROWS:
        return None
    distinct, codes = np.unique(values, return_inverse=True)
    if _looks_like_id(column, distinct, len(values)):
        return (
            f"Warning: {quote(column.name)} looks like an id. Leave it out with --ignore, or name "
            "it with --group if a patient has several rows."
        )
    if len(distinct) <= len(values) / 5 and _gives_away(codes, labels):
        return (
            f"Warning: {quote(column.name)} looks like a copy of the label. Leave it out with "
            "--ignore unless it is known before the decision."
        )
    return None


def _looks_like_id(column: Column, distinct: np.ndarray, filled: int) -> bool:
    if column.kind == "date" or (distinct != distinct.round()).any():
        return False
    if is_named_as_id(column.name) or _ROW_NUMBER_NAME.search(column.name):
        return len(distinct) > ENOUGH_ROWS / 2
    return len(distinct) == filled and distinct[-1] - distinct[0] < 2 * filled


def _gives_away(codes: np.ndarray, labels: np.ndarray) -> bool:
    """Whether knowing the value removes nearly all errors of guessing the commonest class."""
    classes = labels.max() + 1
    pairs, counts = np.unique(codes * classes + labels, return_counts=True)
    right = np.zeros(codes.max() + 1, dtype=np.int64)
    np.maximum.at(right, pairs // classes, counts)
    return bool(len(labels) - right.sum() < 0.02 * (len(labels) - np.bincount(labels).max()))
