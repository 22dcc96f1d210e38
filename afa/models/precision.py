"""Moved to `afa.models.training`."""

from afa.models.training import has_bfloat16  # noqa: F401
