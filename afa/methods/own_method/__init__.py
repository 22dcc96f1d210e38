"""Moved to `afa.graph`."""

from afa.graph import OWN_TRAINER, installed_methods  # noqa: F401
