"""Embeddings that are kept during a stage, since it meets the same masked cases many times."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

MAX_BYTES = 1_500_000_000


class Kept:
    """When it is full, the oldest go."""

    def __init__(self) -> None:
        self._embeddings: OrderedDict[int, np.ndarray] = OrderedDict()

    def get(self, key: int) -> np.ndarray | None:
        return self._embeddings.get(key)

    def add(self, key: int, embedding: np.ndarray) -> None:
        self._embeddings[key] = embedding.copy()
        if len(self._embeddings) * embedding.nbytes > MAX_BYTES:
            self._embeddings.popitem(last=False)


KEPT: ContextVar[Kept | None] = ContextVar("kept", default=None)


@contextmanager
def reusing_embeddings() -> Iterator[None]:
    """Outside it nothing is kept, so a policy at work holds no trace of earlier cases."""
    token = KEPT.set(Kept())
    try:
        yield
    finally:
        KEPT.reset(token)
