"""Moved to `afa.selectors.settings`."""

from afa.selectors.settings import RivalSettings  # noqa: F401
