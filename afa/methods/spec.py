"""Moved to `afa.core.step`."""

from afa.core.step import LAST_STAGE, RIVALS_STAGE, MethodSpec, Step  # noqa: F401
