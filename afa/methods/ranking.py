"""Moved to `afa.graph`."""

from afa.graph import CLASSIFIER  # noqa: F401
