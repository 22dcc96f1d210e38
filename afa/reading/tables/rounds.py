"""A data set's limit on rounds."""

from dataclasses import replace
from numbers import Integral

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.tables.spelling import listing

MAX_ROUNDS = 100


def with_round_limit(dataset: Dataset, rounds: int | None, notes: list[str]) -> Dataset:
    if rounds is None:
        return dataset
    if (
        isinstance(rounds, bool)
        or not isinstance(rounds, Integral)
        or not 1 <= rounds <= MAX_ROUNDS
    ):
        raise InputError(f"rounds must be a whole number from 1 to {MAX_ROUNDS}, not {rounds!r}")
    schema = replace(dataset.schema, rounds=int(rounds))
    notes.append(f"Rounds: at most {rounds}. A shared fee is paid in each round that needs it.")
    if late := _too_late(schema, int(rounds)):
        raise InputError(
            f"With --rounds {rounds}, the prerequisites of {listing(late)} leave no round to order "
            f"{'them' if len(late) > 1 else 'it'} in. Allow more rounds, or use --ignore."
        )
    return replace(dataset, schema=schema)


def _too_late(schema: Schema, rounds: int) -> list[str]:
    if schema.prerequisites is None:
        return []
    waits = zip(schema.features, schema.prerequisites.depths, strict=True)
    return [feature.name for feature, wait in waits if wait >= rounds]
