"""Embeddings that are kept during a stage, since it meets the same masked cases many times."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

KEPT: ContextVar[OrderedDict[int, np.ndarray] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing_embeddings() -> Iterator[None]:
    """Outside it nothing is kept, so a policy at work holds no trace of earlier cases."""
    token = KEPT.set(OrderedDict())
    try:
        yield
    finally:
        KEPT.reset(token)
