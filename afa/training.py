"""Moved to `afa.in_memory`."""

from afa.in_memory import train_policy  # noqa: F401
