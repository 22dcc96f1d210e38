"""One-way fingerprints, by which a policy knows its training rows without holding any."""

import hashlib

import numpy as np

FINGERPRINT_BYTES = 5  # a stored format
CHANCE_BITS = 16  # a new case equals some fingerprinted row about once in 2**16 cases, at most
FEW_VALUES = 20  # a column with no more is like a category
MOST_REPEATS = 1e-4  # of the cases
BUCKET_BITS = 20
ROWS_PER_CHUNK = 2**14


def distinctive_fingerprints(values: np.ndarray) -> np.ndarray:
    """One for each row that is too unusual for another case to equal it by chance."""
    measured, categorical = _information(values)
    needed = np.log2(len(values)) + CHANCE_BITS
    distinctive = measured + categorical >= needed
    fingerprints = fingerprints_of(values)[distinctive]
    # Categories that go together carry far less than their sum. Repeats among the rows that rely
    # on categories show when that is so.
    by_measurements = measured[distinctive] >= needed
    others = fingerprints[~by_measurements]
    if len(others) - len(np.unique(others)) > MOST_REPEATS * len(values):
        return fingerprints[by_measurements]
    return fingerprints


def _information(values: np.ndarray) -> np.ndarray:
    """Each row's -log2 frequency, summed over columns of many values and of few: [2, cases].

    Empty cells add nothing, since whole panels are left out together.
    """
    bits = np.zeros((2, len(values)))
    for column in values.T:
        cells = _canonical(column)
        # Counting in hashed buckets spares a sort; a shared bucket only understates.
        hashed = cells.view("<u4") * np.uint32(2654435761) >> np.uint32(32 - BUCKET_BITS)
        counts = np.bincount(hashed)
        information = np.log2(len(cells) / counts[hashed])
        bits[int(np.count_nonzero(counts) <= FEW_VALUES)] += information * np.isfinite(cells)
    return bits


def fingerprints_of(values: np.ndarray) -> np.ndarray:
    """[cases, width] → [cases] int64, the same on every machine."""
    digests = (
        hashlib.blake2b(row, digest_size=FINGERPRINT_BYTES).digest()
        for start in range(0, len(values), ROWS_PER_CHUNK)
        for row in _canonical(values[start : start + ROWS_PER_CHUNK])
    )
    return np.fromiter(map(int.from_bytes, digests), np.int64, len(values))


def _canonical(values: np.ndarray) -> np.ndarray:
    """A copy in which equal cells have equal bytes: zero has no sign, and empty is infinity."""
    cells = np.array(values, dtype="<f4", order="C")
    cells += 0
    cells[np.isnan(cells)] = np.inf
    return cells
