"""Matching the rows of two versions of a table."""

import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema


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


def recoded(cases: Cases, new: Schema, old: Schema) -> Cases:
    """In the codes of `old`. A category that it has never seen is unavailable to it."""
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
