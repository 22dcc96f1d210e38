"""Whether a new policy beats the champion, on validation rows that neither trained on."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.schema import Schema
from afa.evaluation.scoring import ROUNDING, case_objectives, sample_cases

MIN_CASES = 10


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str


def row_keys(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For the training and the validation cases: keys that stay when rows are added or moved.

    Equal rows are told apart by their order in the file. Labels are left out, as they get fixed.
    """
    splits = (dataset.train, dataset.validation, dataset.test)
    hashes = [_hash(row.tobytes()) for cases in splits for row in _canonical(dataset.schema, cases)]
    keys, seen = np.empty(len(hashes), np.uint64), Counter[bytes]()
    for index in np.concatenate([cases.ids for cases in splits]).argsort(kind="stable").tolist():
        seen[hashes[index]] += 1
        keys[index] = int.from_bytes(_hash(b"%d" % seen[hashes[index]] + hashes[index]))
    train, validation, _ = np.split(keys, np.cumsum([len(cases) for cases in splits[:2]]))
    return train, validation


def judge(
    challenger: Method, champion: Method, cases: Cases, unseen: np.ndarray, max_cases: int
) -> Verdict:
    """`cases` are the challenger's validation rows; the champion did not train on the `unseen`."""
    if difference := _difference(challenger.schema, champion.schema):
        return Verdict(False, f"not comparable: the {difference} changed")
    cases = sample_cases(cases[unseen], max_cases)
    if len(cases) < MIN_CASES or len(np.unique(cases.labels)) < 2:
        return Verdict(False, f"not comparable: {len(cases)} validation rows are new to both")
    new = case_objectives(challenger, cases).mean()
    old = case_objectives(champion, _recoded(cases, challenger.schema, champion.schema)).mean()
    measure, sign = ("mean cost", 1) if champion.schema.penalties else ("mean score", -1)
    reason = f"{measure} {sign * new:.4f} against {sign * old:.4f} on {len(cases)} validation rows"
    return Verdict(new < old - ROUNDING, reason)


def _difference(new: Schema, old: Schema) -> str | None:
    """Categories may come and go; all else defines the job that a policy does."""
    if [(c.name, c.kind, c.form) for c in new.columns] != [
        (c.name, c.kind, c.form) for c in old.columns
    ]:
        return "columns"
    names = {"classes": "classes", "image": "patches", "features": "prices", "budget": "budget"}
    for field, name in (names | {"penalties": "penalties"}).items():
        if getattr(new, field) != getattr(old, field):
            return name
    return None


def _recoded(cases: Cases, new: Schema, old: Schema) -> Cases:
    """In the champion's codes. A category that it has never seen is unavailable to it."""
    codes = {
        position: [
            was.categories.index(c) if c in was.categories else np.nan for c in now.categories
        ]
        for position, (now, was) in enumerate(zip(new.columns, old.columns, strict=True))
        if now.categories != was.categories
    }
    return replace(cases, values=_translated(cases.values, codes))


def _canonical(schema: Schema, cases: Cases) -> np.ndarray:
    """With categories coded by their text, since a new one shifts the others' numbers."""
    codes = {
        position: [float(int.from_bytes(_hash(c.encode())[:3])) for c in column.categories]
        for position, column in enumerate(schema.columns)
        if column.categories
    }
    return _translated(cases.values, codes)


def _translated(values: np.ndarray, codes: dict[int, list[float]]) -> np.ndarray:
    values = values.copy() if codes else values
    for position, table in codes.items():
        known = ~np.isnan(values[:, position])
        values[known, position] = np.array(table)[values[known, position].astype(int)]
    return values


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
