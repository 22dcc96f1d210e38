"""Moved to `afa.graph`."""

from afa.graph import METHODS  # noqa: F401
